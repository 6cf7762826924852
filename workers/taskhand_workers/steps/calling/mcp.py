"""MCP servers' tools as ordinary tools."""

import logging
from functools import partial
from typing import Any

from taskhand._context import Context
from taskhand._core import validation, values
from taskhand._core.files import media
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand._tools import Tool
from taskhand.errors import InvalidInputError
from taskhand_workers.run.mcp_connection import legal_name
from taskhand_workers.run.run import Run

log = logging.getLogger(__name__)


async def offer(run: Run) -> list[ToolSpec]:
    """The list is journaled, so a job goes on with the tools that it began with."""
    offered = []
    taken = {tool.name for tool in run.spec.tools}
    for server in run.spec.mcp_servers:
        for listed in await run.once(f"mcp:{server}", partial(_list, run, server, check_names=True)):
            name = legal_name(listed["name"])
            name = legal_name(f"{server}_{name}") if name in taken else name
            if name not in taken:
                taken.add(name)
                offered.append(ToolSpec.model_validate(listed | {"name": name}))
                run.mcp_tools[name] = (server, listed["name"], offered[-1])
    return offered


async def find(run: Run, name: str) -> Tool | None:
    """The server is asked first, so that one that died idle costs a wait, not an unknown outcome."""
    server, remote_name, spec = run.mcp_tools[name]
    today = next((listed for listed in await _list(run, server) if listed["name"] == remote_name), None)
    if today is None:
        return None
    spec = spec.model_copy(update={"approval": spec.approval or today["approval"]})

    def bind(arguments: JsonObject) -> dict[str, Any]:
        if validation.violation(spec.parameters, arguments):
            arguments = values.unquoted(spec.parameters, arguments)
            if fault := validation.violation(spec.parameters, arguments):
                raise InvalidInputError(fault)
        return {"arguments": arguments}

    async def call(ctx: Context, arguments: JsonObject) -> Any:
        async def save(picture: bytes) -> JsonObject:
            return (await ctx.save_file(f"{name}.{media.suffix(picture)}", picture)).model_dump()

        return await run.host.mcp[server].call(remote_name, arguments, idempotent=spec.idempotent, save=save)

    return Tool(spec, call, True, "ctx", bind, lambda _: spec.approval)


async def _list(run: Run, server: str, *, check_names: bool = False) -> list[JsonObject]:
    try:
        if server in run.host.mcp:
            return await run.host.mcp[server].list_tools(check_names=check_names)
    except ConnectionError as error:
        log.warning("%s", error)
    raise run.missing_code(f'MCP server "{server}"')
