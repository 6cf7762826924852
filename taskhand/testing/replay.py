"""Running an agent against a recording, as the files from `taskhand jobs export` do."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from taskhand._core.jsonio import JsonObject, dumps
from taskhand._core.schemas.jobs import Job
from taskhand._core.spec import ModelSpec
from taskhand._local import Hooks, run
from taskhand._tools import Tool
from taskhand.errors import ToolError
from taskhand.testing._server import Script, ScriptedModel

__all__ = ["ToolCall", "replay"]


@dataclass(frozen=True)
class ToolCall:
    """A recorded call, with what it returned or the error that the model was told.

    A workflow's step is one too, and so is its `sleep`, `signal` or `question`, whose error is its timeout.
    """

    name: str
    arguments: JsonObject
    _: KW_ONLY
    result: Any = None
    error: str | None = None
    cancelled: bool = False
    """Of a wait that the workflow gave up, since another ended first."""


def replay(
    agent: str,
    input: Any = None,
    *,
    replies: Script,
    tool_calls: Sequence[ToolCall] = (),
    real_tools: Collection[str] = (),
    **options: Any,
) -> Job:
    """Run today's definition of `agent`, with the model and the tools answering from a recording.

    No tool runs unless `real_tools` names it, and one named there asks for no approval. Being idempotent
    is not enough, since a replay has new idempotency keys. `options` are those of `taskhand.run`.
    Raises `AssertionError` for a model or tool call that is not in the recording, and for a reply left over.
    """
    unused = list(tool_calls)
    surprises: list[str] = []

    def take(name: str, arguments: JsonObject) -> ToolCall | None:
        recorded = next((c for c in unused if (c.name, c.arguments) == (name, arguments)), None)
        if recorded is not None:
            unused.remove(recorded)
        return recorded

    def end_wait(kind: str, arguments: JsonObject) -> JsonObject | None:
        if (recorded := take(kind, arguments)) is None:
            raise AssertionError("\n".join([*surprises, f"Unrecorded wait: {kind} {dumps(arguments)}."]))
        return None if recorded.cancelled else {"output": recorded.result, "error": recorded.error}

    def stand_in(tool: Tool) -> Tool:
        name = tool.spec.name
        if name in real_tools:
            return replace(tool, needs_approval=lambda _: False)

        def bind(arguments: JsonObject) -> dict[str, Any]:
            tool.bind(arguments)  # today's signature must still take them
            return {"arguments": arguments}

        async def answer(arguments: JsonObject) -> Any:
            if (recorded := take(name, arguments)) is None:
                surprises.append(f"Unrecorded tool call: {name} {dumps(arguments)}.")
                raise ToolError(surprises[-1])
            if recorded.error is not None:
                raise ToolError(recorded.error)
            return recorded.result

        return Tool(tool.spec, answer, True, None, bind, lambda _: False)

    with ScriptedModel(replies) as server:
        model = ModelSpec(model_name="replay", base_url=server.base_url)
        hooks = Hooks(model=model, replace_tool=stand_in, end_wait=end_wait)
        job = run(agent, input, keep=False, _hooks=hooks, **options)
        if surprises:
            raise AssertionError("\n".join(surprises))
    return job
