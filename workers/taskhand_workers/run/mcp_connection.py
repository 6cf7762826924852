"""One connection to an MCP server, made again if it dies."""

import asyncio
import logging
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taskhand._core import jsonio, logs
from taskhand._core.jsonio import JsonObject
from taskhand._loading.servers import McpServer
from taskhand.errors import ConfigError, ToolError

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

CONNECT_SECONDS = 60
LIST_SECONDS = 15
MAX_TOOLS_PER_SERVER = 500

log = logging.getLogger(__name__)


class McpConnection:
    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self._name, self._server, self._folder = name, server, folder
        logs.hide(*server.headers.values())
        self._holder: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Client] | None = None

    async def list_tools(self) -> list[JsonObject]:
        """Raises `ConnectionError` if a fresh connection fails too."""
        fault: BaseException | None = None
        for _ in range(2):
            opened = self._open()
            try:
                client = await asyncio.shield(opened)
                return await asyncio.wait_for(self._read_tools(client), LIST_SECONDS)
            except ConfigError:
                raise
            except Exception as error:
                self._drop(opened)
                fault = error
        while isinstance(fault, ExceptionGroup):
            fault = fault.exceptions[0]
        raise ConnectionError(f'The MCP server "{self._name}" does not answer: {fault!r}')

    async def _read_tools(self, client: "Client") -> list[JsonObject]:
        server, tools, cursor = self._server, [], None
        for _ in range(MAX_TOOLS_PER_SERVER):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if (cursor := page.next_cursor) is None or len(tools) >= MAX_TOOLS_PER_SERVER:
                break
        # A server's own hints are not trusted with either: the operator says so.
        return [
            {
                "name": tool.name,
                "description": jsonio.clean_text(tool.description or ""),
                "parameters": jsonio.clean(tool.input_schema),
                "idempotent": _applies(server.idempotent, tool.name),
                "approval": _applies(server.approval, tool.name),
                "timeout_seconds": server.timeout_seconds,
            }
            for tool in tools[:MAX_TOOLS_PER_SERVER]
        ]

    async def call(self, name: str, arguments: JsonObject, *, idempotent: bool) -> Any:
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        for _ in range(2 if idempotent else 1):
            opened = self._open()
            try:
                return _value(await (await asyncio.shield(opened)).call_tool(name, arguments))
            except ToolError:
                raise
            except Exception as error:
                if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                    raise ToolError(str(error)) from error
                self._drop(opened)
        message = f'The MCP server "{self._name}" went away during the call.'
        if idempotent:
            raise ToolError(message)
        raise ToolError(f"{message} It may or may not have taken effect.", code="outcome_unknown")

    def _open(self) -> "asyncio.Future[Client]":
        if self._opened is None or self._holder is None or self._holder.done():
            self._opened = asyncio.get_running_loop().create_future()
            self._holder = asyncio.create_task(self._hold(self._opened))
        return self._opened

    def _drop(self, opened: "asyncio.Future[Client]") -> None:
        if opened is self._opened and self._holder is not None:  # another job may have reconnected already
            self._holder.cancel()
            self._opened = None

    async def _hold(self, opened: "asyncio.Future[Client]") -> None:
        """The SDK's client must be opened and closed in one task."""
        logs.job_id.set(None)
        try:
            async with asyncio.timeout(CONNECT_SECONDS) as limit, AsyncExitStack() as stack:
                opened.set_result(await self._connect(stack))
                limit.reschedule(None)
                await asyncio.Event().wait()
        except Exception as error:
            if not opened.done():
                opened.set_exception(error)

    async def _connect(self, stack: AsyncExitStack) -> "Client":
        try:
            mcp = await asyncio.to_thread(__import__, "mcp")  # slow enough to stall the other jobs
        except ImportError as error:
            raise ConfigError("MCP tools need the `mcp` extra: run `uv sync --extra mcp`.") from error
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        server = self._server
        transport: Any
        if server.url is None:
            command, *arguments = server.command
            transport = mcp.StdioServerParameters(
                command=command, args=arguments, env=dict(server.env), cwd=self._folder
            )
        else:
            http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
            transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
        client: Client = await stack.enter_async_context(mcp.Client(transport, cache=None))
        return client

    async def close(self) -> None:
        if self._holder is not None:
            self._holder.cancel()
            await asyncio.wait([self._holder], timeout=5)


def _applies(setting: bool | tuple[str, ...], name: str) -> bool:
    return setting if isinstance(setting, bool) else name in setting


def _value(result: "CallToolResult") -> Any:
    parts = [
        getattr(getattr(part, "resource", part), "text", f"[{part.type} left out]") for part in result.content
    ]
    text = "\n".join(parts)
    if result.is_error:
        raise ToolError(text or "The tool failed.")
    return text if parts or result.structured_content is None else result.structured_content
