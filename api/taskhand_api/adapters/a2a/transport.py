"""The library's JSON-RPC transport, within our limits on bodies and on slow clients."""

import logging

from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.utils.errors import ContentTypeNotSupportedError, JSONParseError
from fastapi import Request, Response
from sse_starlette import EventSourceResponse

from taskhand.errors import BadRequestError
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.a2a.errors import Refusal
from taskhand_api.adapters.a2a.handler import Handler
from taskhand_api.http import bodies
from taskhand_api.http.responses import SLOW_CLIENT_SECONDS, Json
from taskhand_api.services import Services

# It would log whole bodies, credentials too, and a traceback for each of a client's mistakes.
logging.getLogger("a2a").setLevel(logging.CRITICAL)


async def serve(api: Services, caller: Caller, agent: str, request: Request, base_url: str) -> Response:
    claims_json = "json" in request.headers.get("content-type", "json")
    try:
        request = await bodies.read_json(request)
    except BadRequestError as error:
        kind = JSONParseError if claims_json else ContentTypeNotSupportedError
        return Json(build_error_response(None, kind(error.message)))
    try:
        response = await JsonRpcDispatcher(Handler(api, caller, agent, request, base_url)).handle_requests(
            request
        )
    except Refusal as refusal:
        raise refusal.error from None
    if isinstance(response, EventSourceResponse):
        response.send_timeout = SLOW_CLIENT_SECONDS
    return response
