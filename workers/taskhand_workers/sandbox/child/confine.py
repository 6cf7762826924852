"""A process gives up its rights, before it runs anything that a model wrote."""

import contextlib
import ctypes
import os
import resource
import signal
import struct
import sys
import time
from typing import Any

from . import kernel, landlock, seccomp

_PR_SET_PDEATHSIG, _PR_SET_NO_NEW_PRIVS = 1, 38
_CAPABILITIES_V3 = 0x20080522
_CAP_DAC_OVERRIDE = 1 << 1


def confine(policy: dict[str, Any], *, may_start: bool) -> None:
    """Apply the worker's policy to this process. Raises if any part of it cannot be applied."""
    os.nice(10)  # The worker's lease must not wait for the CPU behind a model's loop.
    if sys.platform != "linux":
        with contextlib.suppress(ValueError, OSError):  # macOS has no limit on address space.
            _set_limits(policy)
        _watch_parent()
        return
    _set_limits(policy)
    _drop_capabilities()
    kernel.call("prctl", _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    kernel.call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if policy["landlock"]:
        landlock.restrict(policy["landlock"], policy["readable"], policy["writable"])
    if policy["seccomp"]:
        signals_stay_inside = policy["bubblewrap"] or policy["landlock"] >= landlock.SCOPES_SIGNALS_FROM
        seccomp.restrict(may_start=may_start, may_signal=signals_stay_inside)


def _set_limits(policy: dict[str, Any]) -> None:
    for kind, limit in (
        (resource.RLIMIT_CORE, 0),
        (resource.RLIMIT_NOFILE, policy["open_files"]),
        (resource.RLIMIT_FSIZE, policy["file_bytes"]),
        (resource.RLIMIT_AS, policy["memory_bytes"]),
    ):
        ceiling = resource.getrlimit(kind)[1]
        lowest = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
        resource.setrlimit(kind, (lowest, lowest))


def _drop_capabilities() -> None:
    """Root keeps only its access to others' files, since a mounted safe folder is often someone else's."""
    header = struct.pack("Ii", _CAPABILITIES_V3, 0)
    held = ctypes.create_string_buffer(24)
    ctypes.CDLL(None).capget(header, held)
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_OVERRIDE
    kernel.call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def _watch_parent() -> None:
    import threading

    parent, sleep = os.getppid(), time.sleep

    def watch() -> None:
        while os.getppid() == parent:
            sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
