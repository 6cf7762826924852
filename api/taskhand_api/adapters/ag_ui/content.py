"""What a page sends, as the parts of a job. All of it may come from a browser, so none of it is trusted."""

from collections.abc import Sequence

from ag_ui import core as ag

from taskhand._core import jsonio, validation
from taskhand._core.chat.messages import TOOL_NAME
from taskhand._core.jobs import kinds
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec, ToolSpec
from taskhand.errors import InvalidInputError

MAX_TOOLS = 100

Content = str | list[ag.ContentPart]


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part.text for part in content if isinstance(part, ag.TextPart))


def result_of(message: ag.ToolMessage) -> str:
    return "\n".join(filter(None, [message.error and f"Error: {message.error}", text_of(message.content)]))


def context_of(run: ag.RunAgentInput) -> list[JsonObject]:
    """With the page's system messages: only whoever defines an agent writes its system prompt."""
    instructions = (one for one in run.messages if isinstance(one, ag.SystemMessage | ag.DeveloperMessage))
    return [
        *({"description": "Instructions", "value": one.content} for one in instructions),
        *({"description": one.description, "value": one.value} for one in run.context or ()),
    ]


def note(context: Sequence[JsonObject], state: JsonObject, earlier: Sequence[ag.Message]) -> list[JsonObject]:
    """What the model reads after the user's words, as an attachment."""
    sections = [f"{one['description']}:\n{one['value']}" for one in context]
    if state:
        sections.append(f"The page's own copy of the state, where it differs:\n{jsonio.dumps(state)}")
    if lines := [line for message in earlier for line in _lines(message)]:
        sections.append("\n".join(["Earlier messages:", *lines]))
    return [{"type": "text", "text": "\n\n".join(["From the user's page:", *sections])}] if sections else []


def _lines(message: ag.Message) -> list[str]:
    if isinstance(message, ag.UserMessage):
        return [f"user: {text_of(message.content)}"]
    if isinstance(message, ag.ToolMessage):
        return [f"tool: {result_of(message)}"]
    if isinstance(message, ag.AssistantMessage):
        calls = [f"{call.function.name}({call.function.arguments})" for call in message.tool_calls or ()]
        return [f"assistant: {said}" for said in (message.content, *calls) if said]
    return []


def tools_of(run: ag.RunAgentInput, spec: AgentSpec) -> list[JsonObject]:
    if not run.tools:
        return []
    if (
        not kinds.answers_aloud("agent", spec, JobOptions())
        or spec.flush_memory
        or spec.tool_mode == "no_tools"
    ):
        raise InvalidInputError(
            f'"{spec.name}" cannot call front-end tools: that needs the tools strategy, a text answer and a '
            "history. Offer them to other agents only, as by CopilotKit's agentId.",
            code="unsupported_parameter",
        )
    if len(run.tools) > MAX_TOOLS:
        raise InvalidInputError(f"tools: there may be at most {MAX_TOOLS}.")
    return [_tool(tool).model_dump(exclude_defaults=True) for tool in run.tools]


def _tool(tool: ag.Tool) -> ToolSpec:
    try:
        if not TOOL_NAME.fullmatch(tool.name):
            raise InvalidInputError("its name must be at most 64 letters, digits, _ and -")
        if not tool.parameters:
            return ToolSpec(name=tool.name, description=tool.description)
        validation.check_schema(tool.parameters)
    except InvalidInputError as error:
        raise InvalidInputError(f'The tool "{tool.name[:80]}": {error.message}.') from None
    return ToolSpec(name=tool.name, description=tool.description, parameters=tool.parameters)
