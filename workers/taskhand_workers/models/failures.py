"""What a server's error means: whether to try again, and which setting to change."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from taskhand._core.jobs import outward
from taskhand._core.jsonio import as_text, clean_text
from taskhand_workers.models.endpoints import DUMMY_KEY, host, is_claude, key_setting, setting, url_setting
from taskhand_workers.models.exchange import OPENAI, Endpoint, ModelError, Remedy

MAX_QUOTED_CHARS = 500
MAX_RETRY_AFTER_SECONDS = 3600

_OVERFLOW = re.compile(
    "context_length_exceeded|exceed_context_size|maximum context length|(prompt|input) is too long"
    "|exceeds the (available )?context|exceeds the maximum number of tokens"
    "|exceed context limit|document_text_limit_exceeded"
)
_SPENT = re.compile(
    "insufficient_quota|billing_hard_limit_reached|credit balance is too low|limit: 0(?![0-9.])"
    "|spend_limit_reached|reached your specified .{0,20}usage limits"
)
_FILTERED = re.compile("content_filter|_policy")
_MISSAMPLED = re.compile("tool_use_failed|json_validate_failed|output_parse_failed")
_OVER_THE_LIMIT = re.compile(r"limit:? (\d{1,15}),(?: used:? \d+,)? requested:? ~?(\d{1,15})")
# For an error inside a 200, which has no status of its own. The first that matches counts.
_STATUS_BY_NAME = (
    (re.compile("image|data_residency"), 400),
    (re.compile("overloaded"), 529),
    (re.compile("billing_error"), 402),
    (re.compile("request_too_large"), 413),
    (re.compile("rate_limit|resource_exhausted|too_many_requests"), 429),
    (re.compile("api_key|authentication|permission|unauthenticated|unauthorized"), 401),
    (re.compile("not_found"), 404),
    (re.compile("invalid_|bad_?request|unsupported"), 400),
)
_SHORTEST_SECRET = 4


def refused(
    endpoint: Endpoint, status: int, body: Any, headers: Mapping[str, str], hints: Mapping[str, str]
) -> ModelError:
    """For an error status, or for an error that came inside a 200. `hints` are the wire's."""
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict) and error.get("error"):
        error = error["error"]
    details = error if isinstance(error, dict) else {"message": error}
    said = as_text(details.get("message") or details.get("detail") or error or "")
    names = " ".join(str(details.get(member)) for member in ("code", "type", "status")).lower()
    if isinstance(more := details.get("details"), dict):
        names += f" {more.get('error_code')}"
    if status < 300:
        status = _inner_status(details, names)
    answered = f"answered {status}: {quote(endpoint, said)}" if said else f"answered {status}."
    evidence = f"{names} {said[:2000].lower()}"

    def fail(code: str, advice: str, remedy: Remedy = "fail") -> ModelError:
        return failure(endpoint, code, f"{answered} {advice}", remedy)

    if status == 402 or _SPENT.search(evidence):
        return fail("insufficient_quota", f"Add credit to the account, or set {key_setting(endpoint)}.")
    if status in (413, 429) and _can_never_pass(evidence):
        advice = (
            f"No wait can help: send less input, lower {setting(endpoint, 'max_tokens')}, or raise the limit."
        )
        return fail("context_overflow", advice, "shorten")
    if _MISSAMPLED.search(names):
        return no_answer(endpoint, answered)
    if status == 429:
        advice = (
            f"To stay under the limit, set {setting(endpoint, 'requests_per_minute or tokens_per_minute')}."
        )
        return failure(endpoint, "rate_limited", f"{answered} {advice}", "retry", _retry_after(headers))
    if status == 413 or _OVERFLOW.search(evidence):
        return fail("context_overflow", "Send less input, or use a model with a larger context.", "shorten")
    if status in (408, 409) or (status >= 500 and status not in (501, 505)):
        return failure(endpoint, "model_unavailable", answered, "retry", _retry_after(headers))
    if _FILTERED.search(names):
        return fail("content_filter", "The provider's content filter blocked the input.")
    if status in (401, 403):
        return fail("model_auth", f"Set {key_setting(endpoint)}.")
    if status in (404, 405) or status < 400 or "model_not_found" in names:
        name_setting = (
            setting(endpoint, "model_name") if endpoint.entry else "the agent's model or TASKHAND_MODEL"
        )
        advice = f"Check {name_setting}, and {url_setting(endpoint)}."
        if is_claude(endpoint) and endpoint.maker is OPENAI:
            advice += ' To call Anthropic, give the model an entry with api = "anthropic".'
        return fail("model_not_found", advice)
    return fail("model_bad_request", _request_advice(endpoint, evidence, hints))


def _can_never_pass(evidence: str) -> bool:
    """Whether one request is larger than all that a rate limit allows."""
    sizes = _OVER_THE_LIMIT.search(evidence)
    return int(sizes[2]) > int(sizes[1]) if sizes else "request too large" in evidence


def _inner_status(details: Mapping[str, Any], names: str) -> int:
    for member in ("code", "status"):
        if re.fullmatch("[45][0-9][0-9]", str(details.get(member))):
            return int(details[member])
    if _FILTERED.search(names) or _MISSAMPLED.search(names):
        return 400
    return next((status for pattern, status in _STATUS_BY_NAME if pattern.search(names)), 500)


def _request_advice(endpoint: Endpoint, evidence: str, hints: Mapping[str, str]) -> str:
    for word, key in hints.items():
        if word in evidence:
            return f"Set {setting(endpoint, key)}."
    if re.search("(?<![a-z])image.{0,80}(exceed|too.large|below|above)", evidence):
        return "Send fewer or smaller pictures. With taskhand[images], workers scale uploaded ones down."
    if re.search("(?<![a-z])image", evidence):
        return "Check the job's attachments, and that the model takes images."
    if re.search("response_format|json_schema|text.format|grammar", evidence):
        return (
            f"If the server lacks JSON Schema output, set {setting(endpoint, 'native_json_schema = false')}."
        )
    if re.search("(?<![a-z])tool", evidence):
        return f"If the model lacks tool calls, set {setting(endpoint, 'native_tools = false')}."
    if re.search("(?<![a-z])stream", evidence):
        return f"If the server cannot stream, set {setting(endpoint, 'stream = false')}."
    return "Check the model's settings and the agent's model_api_parameters."


def unavailable(endpoint: Endpoint, what: str) -> ModelError:
    return failure(endpoint, "model_unavailable", what, "retry")


def no_answer(endpoint: Endpoint, what: str) -> ModelError:
    return failure(endpoint, "no_answer", what, "resample")


def failure(
    endpoint: Endpoint,
    code: str,
    what: str,
    remedy: Remedy = "fail",
    retry_after_seconds: float | None = None,
) -> ModelError:
    message = f"{outward.opening(endpoint.model_name, host(endpoint.base_url))} {what}"
    return ModelError(message, code=code, remedy=remedy, retry_after_seconds=retry_after_seconds)


def quote(endpoint: Endpoint, text: str) -> str:
    """Words from outside, fit for a message: short, on one line, and without the endpoint's secrets."""
    url = urlsplit(endpoint.base_url)
    values = [endpoint.api_key, url.password or "", *(value for _, value in parse_qsl(url.query))]
    for value in endpoint.extra_headers.values():
        values += [value, value.rpartition(" ")[2]]  # with and without a scheme such as "Bearer"
    for secret in sorted(values, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET and secret != DUMMY_KEY:
            text = text.replace(secret, "***")
    words = " ".join(clean_text(text[: MAX_QUOTED_CHARS * 4]).split())
    return f'"{words[:MAX_QUOTED_CHARS]}{"..." if len(words) > MAX_QUOTED_CHARS else ""}".'


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        value = headers.get(name, "")
        try:
            date = parsedate_tz(value)
            seconds = mktime_tz(date) - time.time() if date else float(value) * unit
        except (ValueError, OverflowError):
            continue
        if math.isfinite(seconds):
            return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)
    return None
