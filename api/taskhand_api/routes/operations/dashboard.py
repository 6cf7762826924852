"""The dashboard's files, and the API's reference page. They hold no data, so they need no key."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.staticfiles import StaticFiles

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
)
# With no Trusted Types policy allowed, the browser refuses to parse any string as HTML or script.
_DASHBOARD_POLICY = f"{_POLICY}img-src 'self'; require-trusted-types-for 'script'; trusted-types 'none'"
# Swagger UI renders our descriptions as HTML, and has its icons inline.
_REFERENCE_POLICY = f"{_POLICY}img-src 'self' data:"
_HEADERS = {
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",  # revalidated, so that an upgrade never mixes old modules with new
}
_OURS = StaticFiles(directory=Path(__file__).parents[2] / "dashboard")
_SWAGGER_UI = StaticFiles(packages=[("fastapi_swagger", "resources")])

router = APIRouter(include_in_schema=False)


@router.get("/")
async def get_dashboard(request: Request) -> Response:
    return await get_dashboard_file(request, "index.html")


@router.get("/docs")
async def get_docs(request: Request) -> Response:
    return await _serve(_OURS, request, "docs.html", _REFERENCE_POLICY)


@router.get("/docs/swagger-{name}")
async def get_docs_file(request: Request, name: str) -> Response:
    return await _serve(_SWAGGER_UI, request, f"swagger-{name}", _REFERENCE_POLICY)


@router.get("/dashboard/{path:path}")
async def get_dashboard_file(request: Request, path: str) -> Response:
    return await _serve(_OURS, request, path, _DASHBOARD_POLICY)


async def _serve(files: StaticFiles, request: Request, path: str, policy: str) -> Response:
    response = await files.get_response(path, request.scope)
    response.headers.update(_HEADERS | {"Content-Security-Policy": policy})
    return response
