"""What every wire sends: the messages, which features are native, and the parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from taskhand._core.chat.transcript import with_instructions
from taskhand._core.jsonio import JsonObject, Message, fingerprint
from taskhand._core.spec import ToolSpec
from taskhand_workers.models.endpoints import is_openai
from taskhand_workers.models.exchange import Endpoint, ModelRequest, given_parameters
from taskhand_workers.models.sizing import CAP_NAMES, output_cap
from taskhand_workers.models.wires import prompted
from taskhand_workers.models.wires.strict import OutputFormat, output_format

# The call sets these itself; `n` would multiply the cost past its reservation.
_RESERVED = frozenset({*CAP_NAMES, "model", "messages", "input", "stream", "n", "background"})
_NEED_TOOLS = frozenset({"tool_choice", "parallel_tool_calls"})


@dataclass(slots=True)
class PreparedRequest:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec]
    """Those that are offered natively."""
    format: OutputFormat | None
    """The schema that is sent natively."""
    reads_calls: bool
    """Whether tool calls come back inside the text."""
    parameters: JsonObject
    cap: int | None
    origin: str
    """Stands for this server, model and wire in a message's `_provider`."""

    def echo(self, message: Message) -> JsonObject:
        """What this provider sent with the message and wants back; nothing of another's."""
        provider: JsonObject = message.get("_provider") or {}
        return provider if provider.get("origin") == self.origin else {}


def prepare(endpoint: Endpoint, request: ModelRequest, api: str) -> PreparedRequest:
    """`api` is the wire that was chosen, where the model's settings leave that open."""
    spec, messages, schema = endpoint.spec, request.messages, request.output_schema
    in_text = request.prompted_tools or not spec.native_tools
    instructions = []
    if in_text:
        messages = prompted.without_tool_messages(messages)
        if request.tools:
            instructions.append(prompted.tools_prompt(request.tools))

    # Other servers than OpenAI's turn a format into a grammar: it rules out tool calls, and the model never
    # reads its descriptions. So they get the schema in the prompt, and as a format only without tools.
    native_format = None
    if schema is not None:
        if spec.native_json_schema and (not request.tools or (is_openai(endpoint) and not in_text)):
            native_format = output_format(schema)
        if native_format is None or not is_openai(endpoint):
            instructions.append(prompted.schema_prompt(native_format.schema if native_format else schema))
    if instructions:
        messages = with_instructions(messages, "\n\n".join(instructions))

    tools = () if in_text else request.tools
    return PreparedRequest(
        messages=messages,
        tools=tools,
        format=native_format,
        reads_calls=in_text and bool(request.tools),
        parameters=_parameters(endpoint, request, has_tools=bool(tools)),
        cap=output_cap(endpoint, request),
        origin=_origin(endpoint.base_url, endpoint.model_name, api),
    )


def _parameters(endpoint: Endpoint, request: ModelRequest, *, has_tools: bool) -> JsonObject:
    given = given_parameters(endpoint, request)
    return {k: v for k, v in given.items() if k not in _RESERVED and (has_tools or k not in _NEED_TOOLS)}


@lru_cache(maxsize=256)
def _origin(base_url: str, model_name: str, api: str) -> str:
    return fingerprint([base_url, model_name, api])[:12]
