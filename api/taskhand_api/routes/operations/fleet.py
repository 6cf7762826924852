"""/v1/agents, /v1/tools and /v1/workers"""

import asyncio
from collections import Counter
from dataclasses import asdict, replace
from functools import partial

from fastapi import Response

from taskhand._core.jsonio import JsonObject
from taskhand._core.logs import scrub
from taskhand._core.schemas.jobs import AgentInfo, Page, ToolInfo, WorkerInfo
from taskhand._core.settings import fault_at_start
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store.db.tables.fleet import WorkerRow
from taskhand._store.jobs import reading
from taskhand._store.records.agents import fleet
from taskhand._store.records.agents.catalog import Unreadable
from taskhand._store.records.documents import document
from taskhand_api.access import routing
from taskhand_api.access.auth import Admin, Caller, Reader
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, Limit
from taskhand_api.http.responses import Json, following, page
from taskhand_api.live.fleet_view import FleetView
from taskhand_api.services import Api, Services

router = routing.router("/v1", "fleet")


@router.get("/agents", response_model=Page[AgentInfo])
async def list_agents(
    api: Api, caller: Reader, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """Each with its status, load and schemas."""
    api.catalog.invalidate()
    agents, view = caller.among(await api.catalog.listing()), await _view(api, caller)
    return page((_agent(view, spec) for spec in following(agents, cursor)), limit, "name")


@router.get("/agents/{name}", response_model=AgentInfo)
async def get_agent(api: Api, caller: Reader, name: str) -> Response:
    """Its status, load and schemas."""
    caller.require_access(name)
    spec = await api.catalog.find(name)
    shown = _agent(await _view(api, caller), spec)
    # A worker that cannot read its settings never gets far enough to say so.
    if shown["status"] == "offline" and caller.is_operator and caller.agents is None:
        fault = await asyncio.to_thread(fault_at_start, api.settings.config)
        shown["problem"] = fault and scrub(f"No worker can start on the API's config folder: {fault}")
    return Json(shown)


@router.post("/agents/{name}/start", response_model=AgentInfo)
async def start_agent(api: Api, caller: Admin, name: str) -> Response:
    """Let a stopped agent's jobs run again."""
    return await _set_stopped(api, caller, name, stopped=False)


@router.post("/agents/{name}/stop", response_model=AgentInfo)
async def stop_agent(api: Api, caller: Admin, name: str) -> Response:
    """Its jobs are still accepted, and wait. Those that are running go on."""
    return await _set_stopped(api, caller, name, stopped=True)


async def _set_stopped(api: Services, caller: Caller, name: str, *, stopped: bool) -> Json:
    caller.require_agent(name)
    spec = await api.catalog.find(name)
    await api.store.write(partial(fleet.set_stopped, name=name, stopped=stopped))
    return Json(_agent(await _view(api, caller), spec))


@router.get("/tools", response_model=Page[ToolInfo])
async def list_tools(
    api: Api, caller: Reader, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """The tools of every agent, and the registries of the live workers."""
    specs = caller.among(await api.catalog.agents()).values()
    tools = {tool.name: tool.model_dump() for spec in specs for tool in spec.tools}
    for worker, status, _running in await api.store.read(fleet.workers, api.store.dialect):
        if status == "alive" and caller.agents is None and caller.is_operator:
            tools = worker.tools | tools
    rest = following(dict(sorted(tools.items())), cursor)
    return page((document(ToolInfo, tool) for tool in rest), limit, "name")


@router.get("/workers", response_model=Page[WorkerInfo])
async def list_workers(
    api: Api, caller: Reader, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """With their load, and the faults in their config folders."""
    caller.require_operator()
    workers = await api.store.read(fleet.workers, api.store.dialect)
    return page(following({row[0].id: _worker(caller, *row) for row in workers}, cursor), limit)


async def _view(api: Services, caller: Caller) -> FleetView:
    if not caller.is_operator:
        own = await api.store.read(reading.load, api.store.dialect, caller.tenant)
        return replace(await api.fleet.get(), jobs=Counter(own), hides_workers=True)
    api.fleet.invalidate()
    return await api.fleet.get()


def _agent(view: FleetView, spec: AgentSpec | Unreadable) -> JsonObject:
    if isinstance(spec, Unreadable):
        blank = _agent(view, AgentSpec(name=spec.name, queue=spec.queue))
        return blank | {
            "strategy": "unknown",
            "status": "error",
            "problem": None if view.hides_workers else spec.problem,
            "spec_hash": spec.hash,
            "version": version_of(spec.hash),
        }
    shown = {"name", "description", "strategy", "queue", "capabilities", "specializations"}
    return {
        **spec.model_dump(include=shown | {"input_schema", "output_schema", "state_schema"}),
        **asdict(view.standing(spec)),
        "tools": [tool.name for tool in spec.tools] + [f"mcp:{name}" for name in spec.mcp_servers],
        "actions": [document(ToolInfo, action.model_dump()) for action in spec.actions],
        "instructions": spec.system_prompt,
        "spec_hash": spec.hash,
        "version": spec.version,
    }


def _worker(caller: Caller, worker: WorkerRow, status: str, running: int) -> JsonObject:
    agents = sorted(caller.among(worker.agents))
    problems = worker.problems if caller.agents is None else []  # they quote any agent's file
    return document(WorkerInfo, worker, status=status, running=running, agents=agents, problems=problems)
