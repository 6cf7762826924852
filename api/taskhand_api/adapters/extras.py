"""The adapters whose protocol's library is an extra. Without it, their addresses say what to install."""

from importlib import import_module
from importlib.util import find_spec

from fastapi import APIRouter

from taskhand.errors import NotFoundError


def router_of(extra: str) -> APIRouter:
    """The extra `ag-ui` is served under `/ag-ui` by `adapters/ag_ui/routes.py`, on the library `ag_ui`."""
    name = extra.replace("-", "_")
    if find_spec(name) is not None:
        router: APIRouter = import_module(f"taskhand_api.adapters.{name}.routes").router
        return router

    async def missing_extra() -> None:
        message = f'This protocol is not installed. Install "taskhand[{extra}]", and start the API again.'
        raise NotFoundError(message, code="missing_extra")

    router = APIRouter(prefix=f"/{extra}")
    router.add_api_route("/{rest:path}", missing_extra, methods=["GET", "POST", "PUT", "DELETE"])
    return router
