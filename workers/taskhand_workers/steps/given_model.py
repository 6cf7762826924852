"""A model call whose request another framework has made. That framework owns the conversation."""

import secrets
from contextlib import suppress
from dataclasses import replace

from typing_extensions import override

from taskhand._core import jsonio
from taskhand._core.chat.model_text import find_json, is_json
from taskhand._core.jsonio import JsonObject, Message
from taskhand._loading.project import LoadedAgent
from taskhand_workers.models.exchange import Endpoint, ModelRequest, Reply
from taskhand_workers.run.run import Run
from taskhand_workers.steps.model import ModelCall
from taskhand_workers.steps.thread import Thread

OWN_MODEL = "default"
"""Names the workflow's `model`, or else the default one."""


class GivenCall(ModelCall):
    """`sent` is the request by its keys in the journal."""

    is_verbatim = True

    def __init__(self, run: Run, key: str, model: str, request: ModelRequest, sent: JsonObject) -> None:
        super().__init__(Thread(run=run, system_prompt="", output_schema=request.output_schema), key)
        self._model, self._given, self._sent = model, request, sent

    @override
    def _choices(self) -> list[Endpoint]:
        spec, agent, embeds = self._run.spec, self._run.agent, self._given.to_embed is not None
        # A fork or a fallback must not change an embedding's model: nothing would show the vectors useless.
        if embeds and spec.model_override:
            spec = spec.with_overrides({"model_override": None, "model_entry": None})
        if self._model != OWN_MODEL:
            pinned = spec.model_entry if spec.model_override else None
            spec = spec.with_overrides({"model": self._model, "model_entry": pinned})
            agent = LoadedAgent(spec)  # the headers in the workflow's own block are not for this server
        found = self._run.host.endpoints(spec, agent, self._run.secrets)
        if not embeds:
            return found
        return [
            replace(one, spec=one.spec.model_copy(update={"output_usd_per_million": 0.0}))
            for one in found
            if one.model_name == found[0].model_name
        ]

    @override
    def _messages(self) -> list[Message]:
        return list(self._given.messages)

    @override
    def _request(self) -> ModelRequest:
        return replace(self._given, messages=super()._request().messages)

    @override
    def _reference(self) -> JsonObject:
        sent = {name: value for name, value in self._sent.items() if name != "note"}
        return sent | {"shortened": 0} | ({"note": self._note} if self._note else {})

    @override
    def _record(self, reply: Reply) -> None:
        message, used = reply.message, reply.usage
        text = message["content"]
        if self._given.output_schema and not (reply.is_cut_off or "tool_calls" in message or is_json(text)):
            # A model that had the schema only in its prompt may put a fence around its answer.
            with suppress(ValueError):
                message = message | {"content": jsonio.dumps(find_json(text))}
        self._journal.message(self._key, message)
        # The step's usage would not do: it counts failed tries too, and a fork has none.
        tokens = [used.input_tokens, used.output_tokens, used.cached_tokens, used.reasoning_tokens]
        output = {"id": secrets.token_hex(12), "created": int(self._journal.now()), "tokens": tokens}
        faults = {"invalid_calls": dict(reply.invalid_calls), "is_cut_off": reply.is_cut_off}
        output |= {name: fault for name, fault in faults.items() if fault}
        self._journal.finish(self._key, "succeeded", output=output)
