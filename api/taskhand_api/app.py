"""The FastAPI application."""

import asyncio
import gc
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager
from functools import cache, partial

from fastapi import FastAPI
from fastapi.middleware.cors import CORSMiddleware

from taskhand._core.settings import Settings
from taskhand._store.jobs.submission import NewJob
from taskhand_api import openapi
from taskhand_api.access.guard import Guard
from taskhand_api.access.keyring import Cutoff
from taskhand_api.adapters import extras
from taskhand_api.adapters.openai import routes as openai
from taskhand_api.http import problems
from taskhand_api.routes import (
    approvals,
    batches,
    conversations,
    evals,
    events,
    files,
    jobs,
    memory,
    questions,
    schedules,
    socket,
    webhooks,
)
from taskhand_api.routes.operations import (
    dashboard,
    fleet,
    health,
    keys,
    metrics,
    stats,
    tenants,
    usage,
    versions,
)
from taskhand_api.services import Services

# A request is tried against each in turn, so the busiest come first.
_ROUTERS = [
    jobs.router,
    events.router,
    conversations.router,
    socket.router,
    approvals.router,
    questions.router,
    files.router,
    batches.router,
    evals.router,
    schedules.router,
    fleet.router,
    versions.router,
    memory.router,
    usage.router,
    stats.router,
    keys.router,
    tenants.router,
    webhooks.router,
    openai.router,
    metrics.router,
    health.router,
    dashboard.router,
]
_EXTRAS = ["a2a", "ag-ui"]


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        services = app.state.services = Services(settings)
        app.state.keyring = services.keyring
        if traced is not None:
            services.traced = traced
        _end_streams_on_signal(services)
        gc.freeze()  # what is loaded by now stays, so the collector need not walk it again and again
        async with services.running():
            yield

    app = FastAPI(
        lifespan=lifespan,
        docs_url=None,  # these two load their scripts from another site
        redoc_url=None,
        strict_content_type=False,  # `Guard` is what keeps other sites out
        # Its spans would hold each address, and with it any conversation token.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        generate_unique_id_function=lambda route: route.name,
    )
    for router in _ROUTERS:
        app.include_router(router)
    for extra in _EXTRAS:  # each has a schema of its own, and ours must not depend on what is installed
        app.include_router(extras.router_of(extra), include_in_schema=False)
    problems.install(app)
    if settings.admin_key:
        app.add_middleware(Cutoff)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Retry-After", "Location", "Content-Disposition", "Content-Range"],
        )
    traced = _trace(app) if settings.traces else None
    app.add_middleware(Guard, settings=settings)
    app.openapi = cache(partial(openapi.describe, app, _ROUTERS))  # type: ignore[method-assign]
    return app


def _trace(app: FastAPI) -> Callable[[NewJob], AbstractContextManager[object]]:
    from taskhand._core.tracing import Traces
    from taskhand_api.jobs import spans

    app.add_middleware(spans.RememberTraceparent)
    return partial(spans.submission_span, Traces("taskhand-api"))


def _end_streams_on_signal(services: Services) -> None:
    """The server waits for open requests before it stops, and a stream would never end by itself."""
    if threading.current_thread() is not threading.main_thread():
        return
    loop = asyncio.get_running_loop()

    def handle(previous: Callable[..., object], *arguments: object) -> None:
        loop.call_soon_threadsafe(services.hub.close)
        previous(*arguments)

    for number in (signal.SIGTERM, signal.SIGINT):
        if callable(previous := signal.getsignal(number)):
            signal.signal(number, partial(handle, previous))
