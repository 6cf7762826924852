"""/a2a/{agent}. The library takes half a second to load, so it is loaded by the first request."""

from urllib.parse import quote

from fastapi import APIRouter, Request, Response

from taskhand._core import jsonio
from taskhand_api.access import routing
from taskhand_api.access.auth import Submitter
from taskhand_api.http.responses import Json
from taskhand_api.services import Api

CARD_SECONDS = 60

router = APIRouter(prefix="/a2a/{agent}", route_class=routing.Route)


@router.get("/.well-known/agent-card.json")
async def get_agent_card(api: Api, caller: Submitter, request: Request, agent: str) -> Response:
    from taskhand_api.adapters.a2a import card

    caller.require_access(agent)
    url = f"{_base_url(request)}/a2a/{quote(agent, safe='@')}"
    shown = card.describe(await api.catalog.stored(agent), url, api.settings)
    headers = {"ETag": f'"{jsonio.fingerprint(shown)}"', "Cache-Control": f"private, max-age={CARD_SECONDS}"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Json(shown, headers=headers)


@router.post("/")  # many clients add one, and follow no redirect
@router.post("")
async def call_agent(api: Api, caller: Submitter, request: Request, agent: str) -> Response:
    from taskhand_api.adapters.a2a import transport

    caller.require_access(agent)
    return await transport.serve(api, caller, agent, request, _base_url(request))


def _base_url(request: Request) -> str:
    """As the client reached us. A proxy's word needs no trust, since only that client gets the answer."""
    url = request.base_url
    for part, header in (("scheme", "x-forwarded-proto"), ("netloc", "x-forwarded-host")):
        if said := request.headers.get(header, "").partition(",")[0].strip():
            url = url.replace(**{part: said})
    return str(url).rstrip("/")
