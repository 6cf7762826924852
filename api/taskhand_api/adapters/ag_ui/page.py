"""What the page holds, and the events that bring it up to date. Nothing that it has is sent again."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from ag_ui import core as ag

from taskhand._core.jsonio import JsonObject, fingerprint

Events = Iterator[ag.BaseEvent]


def warning(code: str, message: str) -> ag.CustomEvent:
    return ag.CustomEvent(name="job.warning", value={"code": code, "message": message})


class Page:
    def __init__(self, messages: list[ag.Message]) -> None:
        self._messages = {one.id: one.model_copy() for one in messages}
        said = (one for one in messages if isinstance(one, ag.AssistantMessage))
        self._calls = {call.id for one in said for call in one.tool_calls or ()}
        self._results = {one.tool_call_id: one for one in messages if isinstance(one, ag.ToolMessage)}
        self._state: JsonObject | None = None
        self._open: str | None = None
        self._steps: Counter[str] = Counter()

    def say(self, id: str, offset: int, text: str) -> Events:
        """A retried call begins again at offset 0. Words are taken back only where it then differs."""
        if not text.startswith(self._text(id)[offset : offset + len(text)]):
            yield from self._cut(id, offset)
        held = self._text(id)
        if new := text[len(held) - offset :]:
            if self._open != id:
                yield from self._end_text()
                self._open = id
                yield ag.TextMessageStartEvent(message_id=id, role="assistant")
            self._assistant(id).content = held + new
            yield ag.TextMessageContentEvent(message_id=id, delta=new)

    def settle(self, id: str, text: str) -> Events:
        """The message is exactly this, whatever has streamed."""
        yield from self.say(id, 0, text)
        if len(self._text(id)) > len(text):
            yield from self._cut(id, len(text))
        yield from self._end_text()

    def has_call(self, id: str) -> bool:
        return id in self._calls

    def call(self, id: str, parent_id: str, name: str, arguments: str) -> Events:
        if id in self._calls:
            return
        self._calls.add(id)
        parent = self._assistant(parent_id)
        made = ag.ToolCall(id=id, function=ag.FunctionCall(name=name, arguments=arguments))
        parent.tool_calls = [*(parent.tool_calls or ()), made]
        yield ag.ToolCallStartEvent(tool_call_id=id, tool_call_name=name, parent_message_id=parent_id)
        yield ag.ToolCallArgsEvent(tool_call_id=id, delta=arguments)
        yield ag.ToolCallEndEvent(tool_call_id=id)

    def result(self, call_id: str, content: str) -> Events:
        """It replaces one that the page made up, as CopilotKit does for a call that it has approved."""
        held = self._results.get(call_id)
        if held is None or held.content != content:
            id = held.id if held else f"{call_id}/result"
            result = ag.ToolMessage(id=id, tool_call_id=call_id, content=content)
            self._messages[id] = self._results[call_id] = result
            yield ag.ToolCallResultEvent(message_id=id, tool_call_id=call_id, content=content)

    def state(self, state: JsonObject) -> Events:
        held, self._state = self._state, state
        if held is None:
            yield ag.StateSnapshotEvent(snapshot=state)
            return
        delta: list[Any] = [{"op": "remove", "path": _pointer(name)} for name in held if name not in state]
        delta += [
            {"op": "add", "path": _pointer(name), "value": value}
            for name, value in state.items()
            if name not in held or fingerprint(held[name]) != fingerprint(value)  # to Python, 0 is False
        ]
        if delta:
            yield ag.StateDeltaEvent(delta=delta)

    def begin_step(self, name: str) -> Events:
        """The protocol knows a step by its name, so those of one name that overlap are one."""
        self._steps[name] += 1
        if self._steps[name] == 1:
            yield ag.StepStartedEvent(step_name=name)

    def end_step(self, name: str) -> Events:
        if self._steps[name] == 1:
            yield ag.StepFinishedEvent(step_name=name)
        self._steps -= Counter([name])

    def close(self) -> Events:
        """A run may not finish with anything open."""
        yield from self._end_text()
        yield from (ag.StepFinishedEvent(step_name=name) for name in self._steps)
        self._steps.clear()

    def _text(self, id: str) -> str:
        message = self._messages.get(id)
        return (message.content or "") if isinstance(message, ag.AssistantMessage) else ""

    def _assistant(self, id: str) -> ag.AssistantMessage:
        if not isinstance(message := self._messages.get(id), ag.AssistantMessage):
            message = self._messages[id] = ag.AssistantMessage(id=id)
        return message

    def _end_text(self) -> Events:
        if self._open is not None:
            yield ag.TextMessageEndEvent(message_id=self._open)
            self._open = None

    def _cut(self, id: str, length: int) -> Events:
        """Only a snapshot of all messages can take text back."""
        yield from self._end_text()
        message = self._assistant(id)
        message.content = self._text(id)[:length]
        if not (message.content or message.tool_calls):
            del self._messages[id]
        yield ag.MessagesSnapshotEvent(messages=[one.model_copy() for one in self._messages.values()])


def _pointer(name: str) -> str:
    return "/" + name.replace("~", "~0").replace("/", "~1")
