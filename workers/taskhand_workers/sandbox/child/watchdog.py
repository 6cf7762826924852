"""Stands outside a shell's sandbox, and ends all its processes when it ends, grows or loses its worker."""

import contextlib
import os
import select
import signal
import sys
from typing import Any

_POLL_SECONDS = 0.02


def main(policy: dict[str, Any]) -> None:
    command = sys.argv[3:]
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    # The seccomp filter keeps every descendant in this process group.
    group = os.posix_spawn(command[0], command, os.environ, file_actions=no_input, setpgroup=0)
    excess = None
    try:
        # Left unreaped, the shell keeps its id, so the group that is killed cannot be a stranger's.
        while not (excess or os.waitid(os.P_PID, group, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:  # The worker closed the pipe, or died.
                break
            excess = _excess(group, policy)
    finally:
        os.killpg(group, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(group, 0)[1])
    if excess:
        print(f"The command was stopped: it used more than {excess}.", file=sys.stderr)
    sys.exit(status if status >= 0 else 128 - status)


def _excess(group: int, policy: dict[str, Any]) -> str | None:
    # RLIMIT_NPROC will not do: it counts all of a user's threads, and does not bind root.
    threads = pages = 0
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # It has just ended.
            if os.getpgid(int(pid)) == group:
                with open(f"/proc/{pid}/stat", "rb") as file:
                    fields = file.read().rpartition(b")")[2].split()
                threads += int(fields[17])
                pages += int(fields[21])
    if threads > policy["processes"]:
        return f"{policy['processes']} processes"
    if pages * os.sysconf("SC_PAGE_SIZE") > policy["memory_bytes"]:
        return f"{policy['memory_bytes']:,} bytes of memory"
    return None
