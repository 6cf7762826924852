"""A run and its steps as spans, by OpenTelemetry's conventions for generative AI."""

from collections.abc import Awaitable, Callable
from typing import Any

from opentelemetry.trace import Span, SpanKind, StatusCode

from taskhand._core import jsonio, tenancy
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.logs import scrub
from taskhand._core.tracing import Traces
from taskhand._store.db.tables.jobs import StepRow, WholeJob
from taskhand._store.records.messages import system_key
from taskhand_workers.engine.runner import Outcome
from taskhand_workers.run.journal import Journal

MAX_CONTENT_CHARACTERS = 50_000


async def traced(
    traces: Traces,
    job: WholeJob,
    journal: Journal,
    run: Callable[[], Awaitable[Outcome]],
    *,
    with_content: bool,
) -> Outcome:
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": job.agent,
        "gen_ai.conversation.id": tenancy.plain(job.conversation_id),
        "taskhand.tenant": job.tenant,
        "taskhand.job.id": job.id,
    }
    parent = job.options.traceparent
    with traces.span(f"invoke_agent {job.agent}", "CONSUMER", parent, attributes) as (span, traceparent):
        job.options.traceparent = traceparent  # which its children inherit
        steps = _StepSpans(traces, journal, with_content)
        journal.on_step = steps.update
        try:
            outcome = await run()
        finally:
            steps.end_all()
        span.set_attribute("taskhand.run.outcome", outcome.detail)
        if outcome.state == "failed":
            _mark_failed(span, outcome.detail)
        return outcome


class _StepSpans:
    """Only what this run really does: a replayed step makes no span."""

    def __init__(self, traces: Traces, journal: Journal, with_content: bool) -> None:
        self._tracer, self._journal, self._with_content = traces.tracer, journal, with_content
        self._open: dict[str, Span] = {}

    def update(self, step: StepRow, began: bool) -> None:
        if (began or step.status != "started") and (span := self._open.pop(step.key, None)):
            if not began:
                self._describe_end(span, step)
            span.end()
        if began:
            self._open[step.key] = self._begin(step)

    def end_all(self) -> None:
        while self._open:
            self._open.popitem()[1].end()

    def _begin(self, step: StepRow) -> Span:
        attributes = {"taskhand.step.key": step.key}
        if step.kind == "model":
            attributes |= {"gen_ai.operation.name": "chat", "gen_ai.request.model": step.name}
            attributes["gen_ai.provider.name"] = "openai"
            return self._tracer.start_span(f"chat {step.name}", kind=SpanKind.CLIENT, attributes=attributes)
        attributes |= {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": step.name}
        return self._tracer.start_span(f"execute_tool {step.name}", attributes=attributes)

    def _describe_end(self, span: Span, step: StepRow) -> None:
        if step.usage:
            span.set_attribute("gen_ai.usage.input_tokens", step.usage["input_tokens"])
            span.set_attribute("gen_ai.usage.output_tokens", step.usage["output_tokens"])
        if step.error:
            _mark_failed(span, step.failure["code"])
        for name, value in self._content(step).items() if self._with_content else ():
            span.set_attribute(name, scrub(jsonio.as_text(value))[:MAX_CONTENT_CHARACTERS])

    def _content(self, step: StepRow) -> JsonObject:
        if step.kind != "model":
            return {"gen_ai.tool.call.arguments": step.input, "gen_ai.tool.call.result": step.output}
        messages = self._journal.messages
        content: JsonObject = {
            "gen_ai.input.messages": [_parts(messages[key]) for key in step.input["messages"]]
        }
        if system := system_key(step.input):
            content["gen_ai.system_instructions"] = _parts(messages[system])["parts"]
        if step.key in messages:
            reason = "tool_call" if messages[step.key].get("tool_calls") else "stop"
            content["gen_ai.output.messages"] = [_parts(messages[step.key]) | {"finish_reason": reason}]
        return content


def _parts(message: Message) -> JsonObject:
    content = message.get("content") or []
    if message["role"] == "tool":
        return {
            "role": "tool",
            "parts": [{"type": "tool_call_response", "id": message["tool_call_id"], "response": content}],
        }
    texts = [content] if isinstance(content, str) else [part["text"] for part in content if "text" in part]
    parts: list[Any] = [{"type": "text", "content": text} for text in texts]
    parts += [
        {"type": "tool_call", "id": call["id"], **call["function"]} for call in message.get("tool_calls", ())
    ]
    return {"role": message["role"], "parts": parts}


def _mark_failed(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)
