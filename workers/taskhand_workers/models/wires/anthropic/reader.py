"""A message of the Messages API, streamed or whole, into a partial reply."""

from dataclasses import dataclass, field

from taskhand._core.jsonio import JsonObject, as_text, clean, dumps, parse
from taskhand_workers.models.usage import read_messages_usage
from taskhand_workers.models.wires import endings
from taskhand_workers.models.wires.anthropic import history
from taskhand_workers.models.wires.partial import PartialReply
from taskhand_workers.models.wires.visible_text import mend
from taskhand_workers.models.wires.wire import Reader

_BETWEEN_TEXTS = "\n\n"
_PIECES = {"thinking_delta": "thinking", "input_json_delta": "partial_json"}


@dataclass(slots=True)
class _Block:
    start: JsonObject
    pieces: list[str] = field(default_factory=list)

    def whole(self) -> JsonObject:
        kind, text = self.start["type"], mend("".join(self.pieces))
        if kind in ("text", "thinking"):
            return self.start | {kind: (self.start.get(kind) or "") + text}
        return self.start | {"input": parse(text)} if text else self.start


class MessagesReader(Reader):
    def __init__(self, partial: PartialReply) -> None:
        self._partial = partial
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._usage: JsonObject = {}

    def read_whole(self, message: JsonObject) -> None:
        self._begin(message, message["content"])
        self._end(message, message.get("stop_reason") or endings.UNSTATED)

    def read_event(self, event: JsonObject) -> None:
        kind = event["type"]
        if kind == "content_block_delta":
            self._add(self._by_index[event["index"]], event["delta"])
        elif kind == "content_block_start":
            self._by_index[event["index"]] = self._open(event["content_block"])
        elif kind == "message_start":
            self._begin(event["message"], event["message"].get("content") or [])
        elif kind == "message_delta":
            # Its counts are totals, and a null one leaves the earlier count standing.
            self._usage |= {name: n for name, n in (event.get("usage") or {}).items() if n is not None}
            if reason := event["delta"].get("stop_reason"):
                self._end(event["delta"], reason)

    def _begin(self, message: JsonObject, blocks: list[JsonObject]) -> None:
        self._usage = dict(message.get("usage") or {})
        self._partial.began = True
        self._partial.so_far = read_messages_usage(self._usage)
        for block in (*history.paused_blocks(self._partial.prepared), *blocks):
            self._open(block)

    def _open(self, start: JsonObject) -> _Block:
        partial, block = self._partial, _Block(dict(start))
        if start["type"] == "text":
            # Citations split one text into blocks, even in the middle of a sentence.
            if partial.text and self._blocks[-1].start["type"] != "text":
                partial.stream_text(_BETWEEN_TEXTS)
            if start.get("text"):
                partial.stream_text(start["text"])
        else:
            partial.count(len(dumps(clean(start))))
        if start["type"] == "tool_use":
            call = partial.new_call(start.get("id"))
            call.name, call.arguments = str(start.get("name") or ""), block.pieces
        self._blocks.append(block)
        return block

    def _add(self, block: _Block, delta: JsonObject) -> None:
        kind = delta["type"]
        if kind == "text_delta":
            self._partial.stream_text(delta["text"])
            block.pieces.append(delta["text"])
        elif kind in _PIECES:
            self._partial.add(block.pieces, delta[_PIECES[kind]])
        elif kind == "signature_delta":
            block.start["signature"] = delta["signature"]
        elif kind == "citations_delta":
            self._partial.count(len(dumps(delta)))
            block.start["citations"] = [*(block.start.get("citations") or ()), delta["citation"]]

    def _end(self, ending: JsonObject, reason: str) -> None:
        partial = self._partial
        partial.finish_reason = str(reason)
        partial.reported = read_messages_usage(self._usage) if self._usage else None
        if reason == "refusal":
            details = ending.get("stop_details") or {}
            partial.add(
                partial.refusal, details.get("explanation") or details.get("category") or "no reason given"
            )
        for block in self._blocks:
            if block.start["type"] == "tool_use" and not any(block.pieces):
                block.pieces.append(as_text(clean(block.start.get("input") or {})))
        if reason == "pause_turn" and partial.calls:  # they must be answered before it can go on
            partial.finish_reason = "tool_use"
        elif reason == "pause_turn":
            echo = {"origin": partial.prepared.origin, "paused": True, **self._echo(has_own_text=False)}
            raise endings.Paused(
                partial.endpoint, {"role": "assistant", "content": "", "_provider": clean(echo)}
            )
        if any(block.start["type"] not in ("text", "tool_use") for block in self._blocks):
            texts = sum(block.start["type"] == "text" for block in self._blocks)
            partial.echo |= self._echo(has_own_text=texts == 1)

    def _echo(self, *, has_own_text: bool) -> JsonObject:
        """The blocks in their order, since thinking and the server's own tools must go back as they came."""
        blocks = []
        for block in self._blocks:
            kind = block.start["type"]
            if kind == "tool_use":
                blocks.append(history.OWN_CALL)
            elif kind == "text" and has_own_text and not block.start.get("citations"):
                blocks.append(history.OWN_TEXT)
            elif kind != "text" or block.whole()["text"].strip():
                try:
                    blocks.append(block.whole())
                except ValueError:  # the input of a server's tool, in a reply that was cut off
                    continue
        return {"blocks": blocks, "prefix": history.prefixes(self._partial.prepared)[-1]}
