"""A job as a chat completion, whole or in chunks."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from fastapi.sse import format_sse_event

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.jobs import WholeJob
from taskhand.errors import TaskhandError
from taskhand_api.adapters.openai import errors
from taskhand_api.adapters.openai.answers import Retried, Words, follow_answer, output_text, usage
from taskhand_api.services import Services


def completion(job: WholeJob) -> JsonObject:
    message = {"role": "assistant", "content": output_text(job), "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    return _head(job, "chat.completion") | {"choices": [choice], "usage": usage(job, "prompt", "completion")}


async def chunks(
    api: Services, job: WholeJob, *, include_usage: bool
) -> AsyncGenerator[JsonObject | str | None]:
    head = _head(job, "chat.completion.chunk")

    def chunk(finish_reason: str | None = None, **delta: str) -> JsonObject:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    yield chunk(role="assistant", content="")
    sent = _Sent()
    try:
        async with aclosing(follow_answer(api, job)) as answer:
            async for item in answer:
                if item is None:
                    yield None
                elif isinstance(item, Retried):
                    sent.restart(item.step)
                elif isinstance(item, Words):
                    if text := sent.add(item.step, item.text):
                        yield chunk(content=text)
                else:
                    if item.status != "succeeded":
                        raise errors.job_failure(item)
                    if text := sent.complete(output_text(item)):
                        yield chunk(content=text)
                    yield chunk("stop")
                    if include_usage:
                        yield head | {"choices": [], "usage": usage(item, "prompt", "completion")}
                    yield "[DONE]"
                    return
        raise errors.server_stopping(job)
    except TaskhandError as error:
        yield errors.error_document(error)


class _Sent:
    """A chat stream cannot take text back, so a retried call may only repeat what was sent, and go on."""

    def __init__(self) -> None:
        self._step: str | None = None
        self._sent = self._received = ""

    def restart(self, step: str) -> None:
        if step == self._step:
            self._received = ""

    def add(self, step: str, text: str) -> str:
        gap = ""
        if step != self._step:  # the model spoke before it called a tool
            gap, self._step, self._sent, self._received = "\n\n" if self._sent else "", step, "", ""
        self._received += text
        if self._sent.startswith(self._received):
            return ""
        if not self._received.startswith(self._sent):
            raise _changed_answer()
        new, self._sent = self._received[len(self._sent) :], self._received
        return gap + new

    def complete(self, output: str) -> str:
        if self._received != self._sent:
            raise _changed_answer()
        return "" if output == self._sent else self.add("", output)


def _changed_answer() -> TaskhandError:
    message = "The model's answer was cut off, and began otherwise when asked again. The job goes on."
    return TaskhandError(message, code="stream_interrupted")


def frame(item: JsonObject | str) -> bytes:
    return format_sse_event(data_str=jsonio.as_text(item))


def _head(job: WholeJob, kind: str) -> JsonObject:
    return {"id": f"chatcmpl-{job.id}", "object": kind, "created": int(job.created_at), "model": job.agent}
