"""/metrics"""

import asyncio

from fastapi import Response
from fastapi.responses import PlainTextResponse

from taskhand._store.reports import metrics
from taskhand_api.access import routing
from taskhand_api.access.auth import Reader
from taskhand_api.services import Api

router = routing.router("", "metrics")


@router.get("/metrics", response_class=PlainTextResponse)
async def get_metrics(api: Api, caller: Reader) -> Response:
    """Prometheus metrics of the whole fleet. Every API process gives the same."""
    from taskhand_api.routes.operations import prometheus  # its library is slow to import

    caller.require_operator()
    caller.require_every_agent()
    measured = await api.store.read(metrics.read, api.store.dialect)
    text = await asyncio.to_thread(prometheus.render, measured, redis_up=api.broker.health == "ok")
    return Response(text, media_type=prometheus.MEDIA_TYPE)
