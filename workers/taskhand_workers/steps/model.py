"""A model call: the thread's next round, tried until it is answered."""

import asyncio
import logging
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from taskhand._core import tenancy
from taskhand._core.chat.transcript import as_sent, loss, shorten
from taskhand._core.jobs import outward
from taskhand._core.jsonio import JsonObject, Message
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.records import steps
from taskhand._store.records.messages import PINNED
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.models.endpoints import key_setting
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, Reply
from taskhand_workers.models.outages import back_off_seconds
from taskhand_workers.models.wires.endings import Paused
from taskhand_workers.steps import providers, steering, wait
from taskhand_workers.steps.admission import Admission
from taskhand_workers.steps.files.showing import Showing
from taskhand_workers.steps.thread import Thread

HAND_OVER_SECONDS = 1
MAX_RESAMPLES = 2
"""How often a reply that is no answer is asked for again, in one step."""
MAX_RESENDS = 10

_ABOUT_THE_KEY = ("model_auth", "insufficient_quota", "rate_limited")
_NO_ANSWER = (
    "Your last reply was empty, or had a tool call that could not be read. "
    "Make a valid call, or else give your answer, however short."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Answer:
    key: str
    message: Message
    invalid_calls: dict[str, str]
    """By call id, why a tool call must not run."""

    @property
    def text(self) -> str:
        return self.message.get("content") or ""


async def call_model(thread: Thread) -> Answer:
    """Raises `ModelError` if the model cannot answer, and `Suspend` for a long back-off."""
    journal, key = thread.run.journal, thread.model_key
    steering.hear(thread.run, key)
    thread.hear_steering()
    if key not in journal.steps or journal.steps[key].status != "succeeded":
        await ModelCall(thread, key).complete()
    thread.unsent_keys = []
    thread.append(key)
    thread.last_model_key = key
    thread.round += 1
    return Answer(key, journal.messages[key], (journal.steps[key].output or {}).get("invalid_calls", {}))


class ModelCall:
    is_verbatim = False
    """Whether its messages go as they are, never steered or shortened."""

    def __init__(self, thread: Thread, key: str) -> None:
        self._thread, self._key = thread, key
        self._run, self._journal = thread.run, thread.run.journal
        self._admission = Admission(thread.run, key)
        self._files = Showing(thread.run, is_verbatim=self.is_verbatim)
        step = self._journal.steps.get(key)
        latest = step or self._journal.steps.get(thread.last_model_key or "")
        self._system_key: str | None = latest.input["system"] if latest else None
        self._shortened: int = latest.input["shortened"] if latest else 0
        # A back-off carries on across runs; a retry of the whole job begins it anew.
        outage = step.output if step and step.status != "failed" and step.output else {}
        self._failures: int = outage.get("failures", 0)
        self._waited: float = outage.get("waited_seconds", 0.0)
        self._failed: list[Endpoint] = []
        self._resamples = self._resends = 0
        self._note: str | None = None
        self._paused: tuple[Endpoint, Message] | None = None
        """The start of a reply that a server has paused. No other can go on with it."""

    async def complete(self) -> None:
        try:
            await self._until_answered()
        finally:
            self._files.release()

    async def _until_answered(self) -> None:
        outages = self._run.host.outages
        while True:
            self._run.before_step()
            secrets_set_at, endpoints = self._journal.secrets_set_at, await self._endpoints()
            endpoint = outages.choose(self._worth_trying(endpoints))
            request = await self._begin(endpoint)
            if self._journal.secrets_set_at != secrets_set_at:  # its key may have changed while it waited
                self._admission.withdraw()
                continue
            began = time.monotonic()
            try:
                reply = await self._send(endpoint, request)
            except ModelError as error:
                self._admission.settle(endpoint, error.usage, error)
                await self._recover(error, endpoint, endpoints, time.monotonic() - began)
            except BaseException:
                self._admission.abandon(endpoint)
                raise
            else:
                self._admission.settle(endpoint, reply.usage)
                return self._record(reply)

    async def _endpoints(self) -> list[Endpoint]:
        host, job = self._run.host, self._run.job
        try:
            # An eval would credit a fallback's answers to the model that it names.
            return self._choices()[: 1 if job.options.in_eval else None]
        except ModelError as error:  # it is this worker's environment that lacks the model or its key
            told = self._as_told(error)
            if await host.is_for_others({(job.agent, job.queue)}):
                raise Suspend("agent_error", told.message, delay_seconds=HAND_OVER_SECONDS) from error
            own = host.specs.get(job.agent)
            differs = not own or own.hash != job.spec_hash or "model_entry" in job.options.overrides
            log.warning("%s", error.message)
            if error.lacks and job.agent not in host.model_faults and differs:
                raise self._run.missing_code(error.lacks) from error  # another version, or a fork, needs it
            raise told from None

    def _as_told(self, error: ModelError, endpoint: Endpoint | None = None) -> ModelError:
        """A tenant's job stores nothing of the operator's where the tenant reads, so no door can show it."""
        if self._run.job.tenant == tenancy.DEFAULT:
            return error
        message = outward.told(error.message, error.code)
        if endpoint and endpoint.key_owner and error.code in _ABOUT_THE_KEY:
            message += f" Its key is {key_setting(endpoint)}."
        return ModelError(message, code=error.code, remedy=error.remedy)

    def _choices(self) -> list[Endpoint]:
        run, as_of = self._run, self._journal.secrets_set_at
        if as_of not in run.endpoints:
            run.endpoints = {as_of: run.host.endpoints(run.spec, run.agent, run.secrets)}
        return run.endpoints[as_of]

    def _worth_trying(self, endpoints: list[Endpoint]) -> list[Endpoint]:
        """Once the time for retries is up, only those that this call has yet to try."""
        if self._waited <= self._run.host.settings.model_retry_seconds or not self._failed:
            return endpoints
        return [endpoint for endpoint in endpoints if endpoint not in self._failed]

    async def _begin(self, endpoint: Endpoint) -> ModelRequest:
        """Wait for admission and open the step; give what to send."""
        await self._write_system_message()
        if self._paused and self._paused[0] != endpoint:
            self._paused = None
        request = await self._files.resolve(endpoint, self._request())
        admit, began = partial(self._admission.enter, endpoint, request), time.monotonic()
        try:
            request = await self._journal.start_with(
                self._key, "model", endpoint.model_name, self._reference(), admit
            )
            if self._journal.unread and not self.is_verbatim:
                request = await self._take_steering(endpoint)
            await self._run.confirm_claim(began)
        except BaseException:
            self._admission.withdraw()
            raise
        return request

    async def _send(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        run, tries = self._run, self._journal.tries(self._key)
        typed = self._thread.output_schema is not None
        live = run.host.live_text.answer(run.job.conversation_id, run.job.id, self._key, tries, typed=typed)
        with live as on_text:
            try:
                return await run.host.models.call(endpoint, request, on_text)
            except asyncio.CancelledError:
                self._keep_partial_text()
                raise

    def _keep_partial_text(self) -> None:
        host, job = self._run.host, self._run.job
        if text := user_code.storable(host.live_text.so_far(job.conversation_id, job.id, self._key)):
            keep = partial(steps.keep_partial_text, job_id=job.id, key=self._key, text=text)
            host.store.write(keep, job_id=job.id, size=len(text))

    async def _write_system_message(self) -> None:
        """It is stored only where it is not the spec's own, and again only when it has changed."""
        text = await providers.system_prompt(self._run, self._thread.system_prompt)
        if not text:
            self._system_key = None
            return
        body, job = {"role": "system", "content": text}, self._run.job
        if text == self._run.spec.system_prompt and "system_prompt" not in job.options.overrides:
            self._system_key = PINNED + job.spec_hash
            self._journal.messages[self._system_key] = body
            return
        if self._system_key is not None and self._system_key.startswith(PINNED):
            self._system_key = None
        # A run that was sent away before it opened the step may have left its text under the next key.
        number = self._journal.tries(self._key)
        while self._system_key is None or self._journal.message(self._system_key, body) != body:
            self._system_key = f"{self._key}/system:{number}"
            number += 1

    async def _take_steering(self, endpoint: Endpoint) -> ModelRequest:
        await steering.take(self._run, self._key)
        self._thread.hear_steering()
        self._paused = None  # it answers what was asked before
        request = await self._files.resolve(endpoint, self._request())
        self._journal.amend(self._key, input=self._reference())
        if not self._admission.is_budgeted:
            return request
        self._admission.withdraw()  # the request has outgrown its reservation
        return await self._admission.enter(endpoint, request, _moving_again)

    def _reference(self) -> JsonObject:
        """What the call sends, by key. It goes on from the last call, so storage grows evenly."""
        thread = self._thread
        sent: dict[str, Any] = {"system": self._system_key, "shortened": self._shortened}
        if self._system_key is not None and self._system_key.startswith(PINNED):
            sent |= {"system": None, "pinned": self._system_key}
        sent["messages"] = list(thread.unsent_keys)
        if self._note:
            sent["note"] = self._note
        if thread.last_model_key is not None:
            return sent | {"after": thread.last_model_key}
        pinned = self._run.spec.tools
        tools = [tool.name if tool in pinned else tool.model_dump() for tool in thread.tools]
        return sent | {
            "history": thread.history is not None,
            "tools": tools,
            "output_schema": thread.output_schema,
        }

    def _messages(self) -> list[Message]:
        system = [self._journal.messages[self._system_key]] if self._system_key else []
        return [*system, *(self._thread.history or ()), *self._thread.messages]

    def _request(self) -> ModelRequest:
        spec, messages = self._run.spec, self._messages()
        # A level that an earlier, longer round needed may have nothing left to take from this one.
        while self._shortened and shorten(messages, self._shortened) is None:
            self._shortened -= 1
        notes = [loss(messages, self._shortened).note()] if self._shortened else []
        self._note = "\n\n".join(notes + [_NO_ANSWER] * bool(self._resamples)) or None
        sent = as_sent(messages, self._shortened, self._note)
        return ModelRequest(
            messages=[*sent, self._paused[1]] if self._paused else sent,
            tools=self._thread.tools,
            output_schema=self._thread.output_schema,
            parameters=spec.model_api_parameters,
            tenants_cap=self._run.job.options.max_tokens,
            prompted_tools=spec.tool_mode == "prompted_tools",
        )

    def _warn_of_loss(self) -> None:
        messages = self._messages()
        lost, first_own = loss(messages, self._shortened), len(messages) - len(self._thread.messages)
        own = sum(index >= first_own for index in (*lost.dropped, *lost.cut))
        earlier = len(lost.dropped) + len(lost.cut) - own
        for code, count, whose in (
            ("history_shortened", earlier, "earlier turns'"),
            ("input_shortened", own, "this job's"),
        ):
            if count:
                text = f"To fit the model's context, {self._key} cut or left out {count} of {whose} messages."
                self._journal.warn(code, text)

    def _record(self, reply: Reply) -> None:
        if self._shortened:
            self._warn_of_loss()
        self._thread.record(self._key, reply.message)
        output = {"invalid_calls": dict(reply.invalid_calls)} if reply.invalid_calls else None
        self._journal.finish(self._key, "succeeded", output=output)

    async def _recover(
        self, error: ModelError, endpoint: Endpoint, endpoints: list[Endpoint], took: float
    ) -> None:
        """Return to try again, or raise."""
        host = self._run.host
        if error.remedy in ("shorten", "resample") or isinstance(error, Paused):
            self._paused = (endpoint, error.so_far) if isinstance(error, Paused) else None
        if self._asks_again_at_once(error):
            return None
        told = self._as_told(error, endpoint)
        failure = {"code": error.code, "message": user_code.storable(told.message)}
        if told is not error:
            failure["traceback"] = user_code.storable(error.message)  # which only the operator reads
        if error.remedy == "retry":
            self._run.discount(took)
            self._waited += took
            host.outages.report(endpoint, error)
            if endpoint not in self._failed:
                self._failed.append(endpoint)
            if host.outages.any_up(self._worth_trying(endpoints)):
                log.warning("%s Trying the fallback.", error.message)
                return None
            delay = back_off_seconds(self._failures, error.retry_after_seconds)
            if self._waited + delay <= host.settings.model_retry_seconds:
                return await self._wait(failure, delay)
        if told is not error:
            log.warning("%s", error.message)
        self._journal.finish(self._key, "failed", error=failure)
        raise told from None

    def _asks_again_at_once(self, error: ModelError) -> bool:
        may_shorten = error.remedy == "shorten" and not self.is_verbatim
        if may_shorten and shorten(self._messages(), self._shortened + 1) is not None:
            self._shortened += 1
        elif error.remedy == "resample" and self._resamples < MAX_RESAMPLES:
            self._resamples += 1
        elif error.remedy == "resend" and self._resends < MAX_RESENDS:
            self._resends += 1
        else:
            return self._admission.widen_cap(error) or self._files.adapts_to(error)
        log.info("%s Asking again.", error.message)
        return True

    async def _wait(self, failure: JsonObject, delay: float) -> None:
        self._failures += 1
        self._waited += delay
        outage = {"failures": self._failures, "waited_seconds": self._waited}
        self._journal.amend(self._key, status="waiting", error=failure, output=outage)
        again = f"Trying again in {delay:.1f} s."
        log.warning("%s %s", failure.get("traceback", failure["message"]), again)
        reason = f"{failure['message']} {again}"
        await wait.sleep(
            self._run, "rate_limit" if failure["code"] == "rate_limited" else "retry", reason, delay
        )


def _moving_again(tx: Transaction, job: JobRow) -> None:
    job.waiting_on = job.waiting_reason = None
