"""Shell commands, confined to one folder."""

import asyncio
import contextlib
from dataclasses import dataclass
from pathlib import Path

from taskhand._core.files import scratch
from taskhand.errors import InvalidInputError
from taskhand_workers.sandbox import launch, limits
from taskhand_workers.sandbox.folders import Folders

# UTF-8 takes up to four bytes a character; one more character shows that the text was cut.
_KEPT_BYTES = 4 * (limits.MAX_OUTPUT_CHARACTERS + 1)


@dataclass(frozen=True)
class ShellResult:
    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool


async def run_shell(
    command: str,
    *,
    folder: Path,
    cwd: Path,
    timeout_seconds: float,
    hidden: Path | None = None,
    folders: Folders | None = None,
) -> ShellResult:
    """Run `command` with `sh`, writing only in `folder`. Nothing that it starts outlives the call.

    It finds `hidden`, a folder within that, empty.
    Raises `SandboxUnavailableError` where it cannot be confined; no setting overrides that.
    """
    if len(command) > limits.MAX_COMMAND_CHARACTERS or "\x00" in command:
        raise InvalidInputError(f"A command is at most {limits.MAX_COMMAND_CHARACTERS:,} characters of text.")
    confinement = await asyncio.to_thread(launch.find_confinement)
    if confinement is None:
        raise launch.SandboxUnavailableError(
            "Shell commands run only in the sandbox, and neither Landlock with seccomp nor bubblewrap works "
            "on this machine. Run the worker on Linux or in a container."
        )
    # Landlock can only grant a folder whole.
    if hidden and not (confinement := await asyncio.to_thread(launch.find_bubblewrap)):
        raise launch.SandboxUnavailableError(
            "The safe folder holds tenants' files, and without bubblewrap a command cannot be kept from "
            "them. Give this agent a safe_dir of its own."
        )
    watch = {"processes": limits.MAX_SHELL_PROCESSES, "memory_bytes": limits.MAX_MEMORY_BYTES}
    named = {name.upper(): str(path) for name, path in vars(folders).items()} if folders else {}
    async with scratch.async_folder() as home:
        process = await asyncio.create_subprocess_exec(
            *launch.child_command("watchdog", watch),
            *launch.confined_command(
                confinement,
                "shell",
                cwd=str(cwd),
                writable=[str(folder), str(home)],
                readable=launch.PROGRAMS,
                folders=folders,
                hidden=[str(hidden)] if hidden else [],
            ),
            command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            cwd=cwd,
            env=launch.environment(home) | named | {"PATH": "/usr/local/bin:/usr/bin:/bin"},
            start_new_session=True,
        )
        assert process.stdin and process.stdout and process.stderr
        output = asyncio.gather(_read(process.stdout), _read(process.stderr), process.wait())
        try:
            finished, _ = await asyncio.wait([output], timeout=timeout_seconds)
        finally:
            process.stdin.close()  # On this the watchdog kills whatever still runs.
            stdout, stderr, exit_code = await output
    return ShellResult(exit_code, stdout, stderr, timed_out=not finished)


async def _read(stream: asyncio.StreamReader) -> str:
    kept = b""
    with contextlib.suppress(ConnectionError):
        while chunk := await stream.read(2**16):
            kept += chunk[: _KEPT_BYTES - len(kept)]
            if len(kept) == _KEPT_BYTES:
                await asyncio.sleep(0.005)  # Endless output must not keep the worker's loop busy.
    return limits.cut(kept.decode(errors="replace"))
