"""One exchange with a model server: what is asked, what comes back and how it can fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.spec import ModelSpec, ToolSpec
from taskhand.errors import TaskhandError

Remedy = Literal["retry", "shorten", "resample", "resend", "fail"]
"""`resample` asks again for a reply that was no answer; `resend` sends a request that is now mended."""


@dataclass(frozen=True, kw_only=True)
class Maker:
    """Whose API a wire speaks. Its server and variables stand in for the settings that a model lacks."""

    name: str
    url: str
    url_variable: str
    key_variable: str
    version_path: str = ""
    """The end of a base URL, where it is the custom to write one without it."""
    extra: str | None = None
    """The extra of taskhand that its API needs, named as the module that it installs."""
    bills_cache_writes: bool = False
    """Whether any server with its API may."""


OPENAI = Maker(
    name="OpenAI",
    url="https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variable="OPENAI_API_KEY",
)


@dataclass(frozen=True)
class Endpoint:
    """A model that can be called: its settings resolved on this worker."""

    spec: ModelSpec
    model_name: str
    base_url: str
    api_key: str = field(repr=False)
    extra_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    entry: str | None = None
    """Its name in taskhand.toml."""
    key_owner: str | None = None
    """The tenant whose secret its key is. Such a key has limits and outages of its own."""
    maker: Maker = OPENAI
    """That of the wire which `spec.api` names."""


@dataclass(frozen=True)
class ModelRequest:
    messages: Sequence[Message]
    """As stored, so an assistant message may hold a `_provider` member."""
    tools: Sequence[ToolSpec] = ()
    output_schema: JsonObject | None = None
    parameters: JsonObject = field(default_factory=dict)
    prompted_tools: bool = False
    """Describe the tools in the prompt even if the server has native tool calls."""
    output_cap: int | None = None
    """A cap on output tokens, for where neither the model's settings nor `parameters` set a lower one."""
    tenants_cap: int | None = None
    """The same, asked for by a tenant and not by a budget."""
    strict_tools: frozenset[str] = frozenset()
    """The names of those whose arguments the server is to hold to their schema."""
    takes_cut_text: bool = False
    """Whether text that is cut off at the cap in `parameters` is a reply, and not an error."""
    to_embed: Sequence[str | list[int]] | None = None
    """Asks for vectors, which come under the reply's `_provider`. One message has the inputs as its parts."""


def given_parameters(endpoint: Endpoint, request: ModelRequest) -> JsonObject:
    """The request's, over the model's own."""
    spec = endpoint.spec
    given: JsonObject = {} if spec.temperature is None else {"temperature": spec.temperature}
    given |= spec.extra_body
    given |= request.parameters
    given |= given.pop("extra_body", None) or {}  # as the OpenAI SDK's users write it
    if spec.num_ctx is not None:
        given["options"] = {"num_ctx": spec.num_ctx, **given.get("options", {})}
    return given


@dataclass(frozen=True, slots=True)
class Tokens:
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None


@dataclass(frozen=True)
class Reply:
    message: Message
    """An assistant message that is valid in any later request. What must be echoed to this provider
    alone (reasoning, signatures) is under `_provider`."""
    usage: Tokens
    invalid_calls: Mapping[str, str] = field(default_factory=dict)
    """By call id, why a tool call must not run: its arguments were cut off or not a JSON object."""
    is_cut_off: bool = False


class ModelError(TaskhandError):
    """A call that gave no reply. The message never holds a key."""

    def __init__(
        self,
        message: str,
        *,
        code: str,
        remedy: Remedy = "fail",
        retry_after_seconds: float | None = None,
        lacks: str | None = None,
    ) -> None:
        super().__init__(message, code=code)
        self.remedy = remedy
        self.retry_after_seconds = retry_after_seconds
        self.lacks = lacks
        """The entry or the variable that this worker does not have, and another may."""
        self.usage: Tokens | None = None
        """What the failed call cost all the same, reported or estimated; `None` if it never began."""
        self.is_lost = False
        """The server may have gone on with the call, and has not said what it cost."""
