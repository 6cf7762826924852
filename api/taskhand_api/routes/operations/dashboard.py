"""The dashboard's files, and the API's reference page. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

_HEADERS = {
    # With no Trusted Types policy allowed, the browser refuses to parse any string as HTML or script.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidated, so that an upgrade never mixes old modules with new
}
_FILES = StaticFiles(directory=Path(__file__).parents[2] / "dashboard")

router = APIRouter(include_in_schema=False)


@router.get("/")
async def get_dashboard(request: Request) -> Response:
    return await get_dashboard_file(request, "index.html")


@router.get("/docs")
async def get_docs(request: Request) -> Response:
    return await get_dashboard_file(request, "docs.html")


@router.get("/dashboard/{path:path}")
async def get_dashboard_file(request: Request, path: str) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_HEADERS)
    return response
