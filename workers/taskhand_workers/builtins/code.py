"""Tools that run a model's code or commands in the sandbox."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import Field

from taskhand._context import Context
from taskhand._core import tenancy
from taskhand._core.files import safe_folder
from taskhand._core.jsonio import JsonObject, as_text
from taskhand._tools import tool
from taskhand.errors import ToolError
from taskhand_workers.builtins.files import inside
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.folders import Folders, folders
from taskhand_workers.sandbox.interpreter import IMPORT_NAMES, Interpreter
from taskhand_workers.sandbox.shell import run_shell
from taskhand_workers.steps.context import ToolContext
from taskhand_workers.steps.files.workspace import Workspace


@tool(
    idempotent=True,
    description="Run Python code, and return what it prints and the value of its last line. "
    "It reads the conversation's files as files/NAME, and what it writes as outputs/NAME is saved for the "
    "user. Nothing else is kept between calls, and there is no network. "
    f"It may import: {', '.join(IMPORT_NAMES)}.",
)
async def python_interpreter(ctx: Context, code: str) -> str:
    async with (
        _with_files(ctx) as (places, saved),
        Interpreter(
            seed=secrets.randbits(32), allow_unconfined=ctx._settings.allow_unconfined_code, folders=places
        ) as python,
    ):
        result = await python.run(code, clock=time.time())
    last = limits.cut(as_text(result.answer)) if result.is_final else result.value
    text = "\n".join(
        filter(None, (*map(as_text, saved), result.printed.removesuffix("\n"), result.error or last))
    )
    if result.error:
        raise ToolError(text)
    return text or "The code ran and printed nothing."


@tool
async def shell_run(
    ctx: Context,
    command: str,
    cwd: str | None = None,
    timeout_seconds: Annotated[float, Field(gt=0, le=limits.MAX_SHELL_SECONDS)] = 30,
) -> JsonObject:
    """Run a command with sh. It sees only the working files and the system's programs, and has no network.

    The conversation's files are in $FILES, and what it writes in $OUTPUTS is saved for the user.

    Args:
        command: The command line.
        cwd: The folder to run it in.
        timeout_seconds: When to stop it.
    """
    folder, start = await asyncio.to_thread(_folders, ctx, cwd)
    others = folder / safe_folder.TENANTS
    hidden = others if ctx.tenant == tenancy.DEFAULT and await asyncio.to_thread(others.is_dir) else None
    async with _with_files(ctx) as (places, saved):
        ran = await run_shell(
            command, folder=folder, cwd=start, timeout_seconds=timeout_seconds, hidden=hidden, folders=places
        )
    return asdict(ran) | ({"outputs": saved} if saved else {})


@asynccontextmanager
async def _with_files(ctx: Context) -> AsyncIterator[tuple[Folders, list[JsonObject]]]:
    """Room for one process. Once the block has ended, the list tells what was saved."""
    saved: list[JsonObject] = []
    # The slot comes first, or every call that waits for one would fill the disk with its copies of files.
    async with limits.TOOL_PROCESSES.one(), folders() as places:
        if not isinstance(ctx, ToolContext):  # it belongs to no job
            yield places, saved
            return
        workspace = Workspace(ctx.run, places)
        await workspace.fill()
        yield places, saved
        saved += await workspace.collect(ctx.next_key("collect"))


def _folders(ctx: Context, cwd: str | None) -> tuple[Path, Path]:
    with inside(ctx, cwd or ".") as start:
        folder = safe_folder.resolve(ctx.safe_dir, ".")
        folder.mkdir(parents=True, exist_ok=True)
        if not start.is_dir():
            raise ToolError(f"There is no folder {cwd!r}.")
    return folder, start
