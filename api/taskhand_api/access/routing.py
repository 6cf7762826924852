"""What a route does before its handler: it sheds load, identifies the caller, and reads body and query."""

from collections.abc import Callable, Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from taskhand_api.access import auth
from taskhand_api.http import bodies, parameters, problems

Handler = Callable[[Request], Coroutine[Any, Any, Response]]


class Route(APIRoute):
    def get_route_handler(self) -> Handler:
        handle = super().get_route_handler()
        # The OpenAI protocol's clients, and probes, add parameters of their own.
        known = parameters.query_names(self) if self.path.startswith("/v1/") else None

        async def check_then_handle(request: Request) -> Response:
            if request.method != "GET":
                request.app.state.services.store.require_pace()
            if self.body_field is not None:
                await auth.identify(request)  # first, so that a stranger's body is never read
                request = await bodies.read_json(request)
            if known is not None and request.scope["query_string"]:
                await auth.identify(request)
                parameters.refuse_unknown(request, known)
            return await handle(request)

        return check_then_handle


def router(prefix: str, tag: str) -> APIRouter:
    return APIRouter(prefix=prefix, tags=[tag], route_class=Route, responses=problems.DOCUMENTED)
