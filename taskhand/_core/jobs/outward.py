"""A model's failure as others than the operator read it: a tenant, a token, or another job's model.

The whole message has the server's address, the operator's settings, and the provider's words about the
operator's account. It is known by its opening, wherever another message has quoted it.
"""

import re

_WHOLE = re.compile(r'(The model "[^"]*") at \S+ .*?( Trying again in [\d.]+ s\.)?\Z', re.DOTALL)
_OTHERWISE = "cannot be used. The operator can see why."
_BY_CAUSE = {
    **dict.fromkeys(("rate_limited", "rate_limit"), "is at its rate limit, which will pass."),
    **dict.fromkeys(("model_unavailable", "retry"), "is not available at the moment."),
    "model_auth": "has no key that it accepts. The operator can see why.",
    "insufficient_quota": "has no credit left on its account. The operator can see more.",
    "model_bad_request": "cannot take this request. Check the input and its files, or ask the operator why.",
    "context_overflow": "cannot take so much. Send less input.",
    "input_truncated": "read only a part of the input. Send less.",
    "output_truncated": "was cut off at its limit on output. Ask for a shorter answer.",
    "reply_too_large": "sent too large a reply. Ask for a shorter answer.",
    "content_filter": "was stopped by the provider's content filter.",
    "no_answer": "gave no answer that could be used. Try again.",
}


def opening(model: str, host: str) -> str:
    """Of every message that tells of a model's server or key."""
    return f'The model "{model}" at {host}'


def told(message: str, cause: str | None) -> str:
    """`cause` is the error's code, or what the job waits on. Any other message stays as it is."""
    what = _BY_CAUSE.get(cause or "", _OTHERWISE)
    return _WHOLE.sub(lambda found: f"{found[1]} {what}{found[2] or ''}", message)
