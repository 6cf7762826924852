"""The span of a submission, which joins the caller's trace to the workers'."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from taskhand._core.tracing import Traces
from taskhand._store.jobs.submission import NewJob

_traceparent: ContextVar[str | None] = ContextVar("traceparent", default=None)


class RememberTraceparent:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            _traceparent.set(Headers(scope=scope).get("traceparent"))
        await self._app(scope, receive, send)


@contextmanager
def submission_span(traces: Traces, new: NewJob) -> Iterator[None]:
    attributes = {"gen_ai.agent.name": new.spec.name, "taskhand.job.id": new.id}
    span = traces.span(f"submit {new.spec.name}", "PRODUCER", _traceparent.get(), attributes)
    with span as (_, traceparent):
        new.options.traceparent = traceparent
        yield
