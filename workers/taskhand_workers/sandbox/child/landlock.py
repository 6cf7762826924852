"""Landlock: the kernel's list of the files that a process may open."""

import os
import struct
import sys

from . import kernel

SCOPES_SIGNALS_FROM = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_RIGHTS_BY_VERSION = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16}


def version() -> int:
    """The kernel's version of Landlock; 0 if it has none."""
    try:
        return kernel.call("syscall", _CREATE_RULESET, None, 0, 1) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict(version: int, readable: list[str], writable: list[str]) -> None:
    """Keep this process, and all that it starts, to these paths for good."""
    everything = (1 << _RIGHTS_BY_VERSION[min(version, 5)]) - 1
    tcp = 0b11 if version >= 4 else 0
    signals_and_abstract_sockets = 0b11 if version >= SCOPES_SIGNALS_FROM else 0
    handled = struct.pack("QQQ", everything, tcp, signals_and_abstract_sockets)
    ruleset = kernel.call("syscall", _CREATE_RULESET, handled, len(handled), 0)
    for paths, rights in ((readable, _READ), (writable, everything)):
        for path in paths:
            granted = rights if os.path.isdir(path) else rights & _FILE_RIGHTS
            handle = os.open(path, os.O_PATH)
            kernel.call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", granted, handle), 0)
            os.close(handle)
    kernel.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
