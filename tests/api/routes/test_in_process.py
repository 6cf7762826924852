"""Faults that a real server cannot be made to show quickly."""

import asyncio
import sys

import pytest
from fastapi import APIRouter, FastAPI, Request
from httpx2 import ASGITransport, AsyncClient

from taskhand.errors import BadRequestError
from taskhand_api.adapters import extras
from taskhand_api.adapters.openai import routes
from taskhand_api.http import bodies, problems


async def test_a_body_that_falls_silent_is_given_up(monkeypatch):
    monkeypatch.setattr(bodies, "SILENCE_SECONDS", 0.01)
    request = Request({"type": "http", "headers": []}, asyncio.Event().wait)
    with pytest.raises(BadRequestError, match="stopped before it was complete"):
        await anext(bodies.pieces(request, 100, "Too large."))


async def test_an_unexpected_fault_tells_openai_clients_not_to_repeat():
    app, router = FastAPI(), APIRouter(route_class=routes.router.route_class)
    router.post("/")(lambda: 1 / 0)
    app.include_router(router)
    async with AsyncClient(transport=ASGITransport(app)) as client:
        response = await client.post("http://127.0.0.1/")
    assert (response.status_code, response.json()["error"]["code"]) == (500, "internal_error")
    assert response.headers["x-should-retry"] == "false"


async def test_a_protocol_without_its_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ag_ui", None)
    app = FastAPI()
    app.include_router(extras.router_of("ag-ui"))
    problems.install(app)
    async with AsyncClient(transport=ASGITransport(app)) as client:
        problem = (await client.post("http://127.0.0.1/ag-ui/assistant", json={})).json()
    assert (problem["status"], problem["code"]) == (404, "missing_extra")
    assert "taskhand[ag-ui]" in problem["detail"]
