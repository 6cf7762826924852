"""A workflow's model calls as steps. A framework sends its whole history each time; we store what is new."""

import hashlib
from collections import defaultdict
from dataclasses import replace
from itertools import accumulate

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.spec import ToolSpec
from taskhand._store.db.tables.jobs import StepRow
from taskhand._store.records.messages import sent_keys
from taskhand_workers.models.exchange import ModelError, ModelRequest
from taskhand_workers.models.sizing import CAP_NAMES
from taskhand_workers.run.run import Run
from taskhand_workers.steps.calls import Call
from taskhand_workers.steps.given_model import GivenCall
from taskhand_workers.workflows.client.replies import Recorded
from taskhand_workers.workflows.client.requests import Asked, canonical


class Exchanges:
    def __init__(self, run: Run) -> None:
        self._run, self._journal = run, run.journal
        self._first_to_send: dict[str, str] = {}
        """By the digest of a list of messages, the first answered step whose own began with them."""
        self._replies: dict[str, str] = {}
        """Steps by the digest of their reply: alone, and at the end of what they sent."""

    def call(self, asked: Asked) -> Call:
        """In any thread. It gives a `Recorded`, or raises `ModelError`."""
        blank = self._run.secrets.blank
        asked = replace(asked, messages=[blank(one) | {"role": one["role"]} for one in asked.messages])
        # Kept apart, so that a system prompt which changes does not break the chain of calls.
        has_system = asked.messages[0]["role"] == "system" and len(asked.messages) > 1
        system, messages = (asked.messages[0], asked.messages[1:]) if has_system else (None, asked.messages)
        known_by = _with_equal_calls_sorted(asked.messages)
        prefixes = list(accumulate(map(_digest, known_by[has_system:]), _joined))

        async def perform(key: str) -> None:
            step = self._journal.steps.get(key)
            # One that was tried before stays as it was: a fork keeps only what began before it.
            sent = step.input if step else self._refer(asked, system, messages, prefixes)
            try:
                await GivenCall(self._run, key, asked.model, self._request(asked, sent), sent).complete()
            except ModelError:
                if not self._journal.is_done(key):  # nothing was sent, as when the model is not configured
                    raise

        def read(step: StepRow) -> Recorded:
            if step.error is not None:
                raise ModelError(step.error["message"], code=step.error["code"])
            reply = self._journal.messages[step.key]
            if asked.to_embed is None:
                for prefix in prefixes:
                    self._first_to_send.setdefault(prefix, step.key)
                digest = _digest(canonical(reply))
                self._replies[digest] = self._replies[_joined(prefixes[-1], digest)] = step.key
            return Recorded(step.name, reply, step.output)

        arguments = {"messages": known_by, **_offer(asked), "parameters": blank(asked.parameters)}
        return Call("model", asked.model, arguments, perform, read, self._arguments_of)

    def _refer(
        self, asked: Asked, system: Message | None, messages: list[Message], prefixes: list[str]
    ) -> JsonObject:
        offer = {"role": "offer", **_offer(asked)}  # in the form of a message, to be stored once as they are
        sent: JsonObject = {
            "offer": self._store(offer),
            "parameters": self._run.secrets.blank(asked.parameters),
        }
        sent["system"] = system and self._store(system)
        # Never among a round's results, whose order a prefix leaves open.
        cuts = (n for n in range(len(messages) - 1, 0, -1) if messages[n]["role"] != "tool")
        if kept := next((n for n in cuts if prefixes[n - 1] in self._first_to_send), 0):
            sent |= {"after": self._first_to_send[prefixes[kept - 1]], "kept": kept}
        # A reply goes back as it was recorded, with the reasoning and signatures that its provider wants.
        sent["messages"] = [
            self._replies.get(prefix) or self._replies.get(_digest(message)) or self._store(message)
            for message, prefix in zip(messages[kept:], prefixes[kept:], strict=True)
        ]
        return sent

    def _store(self, message: Message) -> str:
        self._journal.message(key := f"said:{_digest(message)}", message)
        return key

    def _messages(self, sent: JsonObject) -> list[Message]:
        keys = [sent["system"], *sent_keys(self._journal.steps, sent)]
        return [self._journal.messages[key] for key in keys if key]

    def _request(self, asked: Asked, sent: JsonObject) -> ModelRequest:
        return ModelRequest(
            messages=self._messages(sent),
            tools=[
                ToolSpec(name=tool["name"], description=tool["description"], parameters=tool["parameters"])
                for tool in asked.tools
            ],
            output_schema=asked.output_schema,
            parameters=asked.parameters,
            strict_tools=frozenset(tool["name"] for tool in asked.tools if tool["strict"]),
            takes_cut_text=any(name in asked.parameters for name in CAP_NAMES),
            to_embed=asked.to_embed,
        )

    def _arguments_of(self, step: StepRow) -> JsonObject:
        offer = self._journal.messages[step.input["offer"]]
        return {
            "messages": _with_equal_calls_sorted([*map(canonical, self._messages(step.input))]),
            "tools": offer["tools"],
            "output_schema": offer["output_schema"],
            "parameters": step.input["parameters"],
        }


def _with_equal_calls_sorted(messages: list[Message]) -> list[Message]:
    """A reply's equal tool calls may run in threads, and so get each other's results on a replay."""
    places: defaultdict[object, list[int]] = defaultdict(list)
    calls: dict[str, object] = {}
    for index, message in enumerate(messages):
        calls |= {call["id"]: (index, *call["function"].values()) for call in message.get("tool_calls", ())}
        if message.get("tool_call_id") in calls:
            places[calls[message["tool_call_id"]]].append(index)
    found = list(messages)
    for equal in (each for each in places.values() if len(each) > 1):
        results = sorted((messages[index]["content"] for index in equal), key=jsonio.dumps)
        for index, result in zip(equal, results, strict=True):
            found[index] = messages[index] | {"content": result}
    return found


def _offer(asked: Asked) -> JsonObject:
    return {"tools": asked.tools, "output_schema": asked.output_schema}


def _digest(value: JsonObject) -> str:
    return hashlib.sha256(jsonio.dump_bytes(value)).hexdigest()[:24]


def _joined(first: str, second: str) -> str:
    return hashlib.sha256(f"{first}{second}".encode()).hexdigest()[:24]
