"""One connection to an MCP server, made again if it dies."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from taskhand._core import jsonio, logs
from taskhand._core.jsonio import JsonObject
from taskhand._core.outbound import httpx_mounts
from taskhand._core.spelling import did_you_mean
from taskhand._loading.servers import McpServer
from taskhand.errors import ConfigError, ToolError

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

CONNECT_SECONDS = 60
LIST_SECONDS = 15
MAX_TOOLS_PER_SERVER = 500

Save = Callable[[bytes], Awaitable[JsonObject]]


class McpConnection:
    def __init__(self, name: str, server: McpServer, folder: Path) -> None:
        self._name, self._server, self._folder = name, server, folder
        logs.hide(*server.headers.values())
        self._holder: asyncio.Task[None] | None = None
        self._opened: asyncio.Future[Client] | None = None

    async def list_tools(self, *, check_names: bool) -> list[JsonObject]:
        """Raises `ConnectionError` if a fresh connection fails too, and `ConfigError` for a wrong name."""
        fault: BaseException | None = None
        for _ in range(2):
            opened = self._open()
            try:
                client = await asyncio.shield(opened)
                return await asyncio.wait_for(self._read_tools(client, check_names), LIST_SECONDS)
            except ConfigError:
                raise
            except Exception as error:
                self._drop(opened)
                fault = error
        while isinstance(fault, ExceptionGroup):
            fault = fault.exceptions[0]
        raise ConnectionError(f'The MCP server "{self._name}" does not answer: {fault!r}')

    async def _read_tools(self, client: "Client", check_names: bool) -> list[JsonObject]:
        server, tools, cursor = self._server, [], None
        for _ in range(MAX_TOOLS_PER_SERVER):
            page = await client.list_tools(cursor=cursor)
            tools += page.tools
            if (cursor := page.next_cursor) is None or len(tools) >= MAX_TOOLS_PER_SERVER:
                break
        # A server's own hints are not trusted with either: the operator says so.
        names = [tool.name for tool in tools]
        idempotent, approval = (self._named(key, names, check_names) for key in ("idempotent", "approval"))
        return [
            {
                "name": tool.name,
                "description": jsonio.clean_text(tool.description or ""),
                "parameters": jsonio.clean(tool.input_schema),
                "idempotent": tool.name in idempotent,
                "approval": tool.name in approval,
                "timeout_seconds": server.timeout_seconds,
            }
            for tool in tools[:MAX_TOOLS_PER_SERVER]
        ]

    def _named(self, key: str, names: list[str], check: bool) -> set[str]:
        """The tools that a setting names, as the server does or as the model is offered them."""
        setting: bool | tuple[str, ...] = getattr(self._server, key)
        if isinstance(setting, bool):
            return set(names if setting else ())
        chosen = set()
        for given in setting:
            found = {n for n in names if given in (n, legal_name(n), legal_name(f"{self._name}_{n}"))}
            if check and not found:
                raise ConfigError(
                    f'[mcp.{self._name}] in taskhand.toml has "{given}" in {key}, but the server has no such '
                    f"tool.{did_you_mean(given, names) or ' Correct or remove the name.'}"
                )
            # If it could mean several, each needs approval, and only the exact one may run again.
            chosen |= found if key == "approval" or len(found) == 1 else found & {given}
        return chosen

    async def call(self, name: str, arguments: JsonObject, *, idempotent: bool, save: Save) -> Any:
        """`save` is given each picture in the result, and gives what stands in its place."""
        from mcp import MCPError
        from mcp.types import CONNECTION_CLOSED

        for _ in range(2 if idempotent else 1):
            opened = self._open()
            try:
                result = await (await asyncio.shield(opened)).call_tool(name, arguments)
            except Exception as error:
                if isinstance(error, MCPError) and error.code != CONNECTION_CLOSED:
                    raise ToolError(str(error)) from error
                self._drop(opened)
            else:
                pictures = [
                    await save(b64decode(part.data)) for part in result.content if part.type == "image"
                ]
                value = _value(result)
                return {"result": value, "pictures": pictures} if pictures else value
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
            timeout, mounts = httpx2.Timeout(30, read=None), httpx_mounts(httpx2.URL(server.url).host)
            http = httpx2.AsyncClient(headers=server.headers, timeout=timeout, mounts=mounts)
            transport = streamable_http_client(server.url, http_client=await stack.enter_async_context(http))
        client: Client = await stack.enter_async_context(mcp.Client(transport, cache=None))
        return client

    async def close(self) -> None:
        if self._holder is not None:
            self._holder.cancel()
            await asyncio.wait([self._holder], timeout=5)


def legal_name(name: str) -> str:
    return re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:64]


def _value(result: "CallToolResult") -> Any:
    parts = [_text(part) for part in result.content if part.type != "image"]
    text, data = "\n".join(parts), result.structured_content
    if data is None or not parts or _repeats(parts, data):
        value = text if data is None else data
    elif isinstance(data, dict) and data.keys() == {"result"} and _repeats(parts, data["result"]):
        value = data["result"]  # the Python SDK's wrapper around what is not an object
    else:
        value = {"text": text, "data": data}
    if result.is_error:
        raise ToolError(jsonio.as_text(value) or "The tool failed.")
    return value


def _repeats(parts: list[str], data: Any) -> bool:
    """The protocol asks servers to send their data as text too. A list may come as a part for each item."""
    if len(parts) == 1 and _is_text_of(parts[0], data):
        return True
    return isinstance(data, list) and len(data) == len(parts) and all(map(_is_text_of, parts, data))


def _is_text_of(text: str, data: Any) -> bool:
    with suppress(ValueError):
        return bool(text == data or jsonio.parse(text) == data)
    return False


def _text(part: Any) -> str:
    if part.type == "resource_link":
        return f"[{part.name}]({part.uri}) {part.description or ''}".rstrip()
    if part.type == "resource":
        return f"[{part.resource.uri}]\n{getattr(part.resource, 'text', '[its bytes are left out]')}"
    return str(getattr(part, "text", f"[{part.type} left out]"))
