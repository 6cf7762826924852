"""The seccomp filter: a list of allowed system calls, with no sockets and no changes of owner or mode."""

import ctypes
import errno
import os
import struct
import sys

from . import kernel
from .syscalls import ATTRIBUTES, HARMLESS, SIGNALLING, SPECIAL, STARTING

# A machine's column in the tables of numbers, and the kernel's AUDIT_ARCH for it.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_PR_GET_SECCOMP, _PR_SET_SECCOMP, _MODE_FILTER = 21, 22, 2
_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_NEWEST_KNOWN_CALL = 439
_NAMESPACE_FLAGS = 0x7E020000
# Duplicating, flags and asking about locks; not F_SETOWN, which aims signals at other processes.
_FCNTLS = (0, 1, 2, 3, 4, 5, 1030)
# FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.
_IOCTLS = (0x541B, 0x5421, 0x5450, 0x5451)

_Program = list[tuple[int, int, int, int]]
"""BPF instructions: the operation, how many to skip if true and if false, and the operand."""

_ALLOW: _Program = [(_RETURN, 0, 0, 0x7FFF0000)]
_KILL: _Program = [(_RETURN, 0, 0, 0x80000000)]


def _fail(code: int) -> _Program:
    return [(_RETURN, 0, 0, 0x00050000 | code)]


_DENY = _fail(errno.EPERM)


def is_available() -> bool:
    if sys.platform != "linux" or os.uname().machine not in _MACHINES or sys.maxsize < 2**32:
        return False
    try:
        kernel.call("prctl", _PR_GET_SECCOMP, 0, 0, 0, 0)
    except OSError:
        return False
    return True


def restrict(*, may_start: bool, may_signal: bool) -> None:
    """Filter this process and all that it starts, for good."""
    code = b"".join(struct.pack("HBBI", *step) for step in program(os.uname().machine, may_start, may_signal))
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    kernel.call("prctl", _PR_SET_SECCOMP, _MODE_FILTER, header, 0, 0)


def program(machine: str, may_start: bool, may_signal: bool) -> _Program:
    rules = dict.fromkeys(HARMLESS, _ALLOW)
    rules |= dict.fromkeys(ATTRIBUTES, _fail(errno.ENOTSUP))  # Programs pass over this answer in silence.
    rules |= {
        "open": _no_truncating_without_writing(1),
        "openat": _no_truncating_without_writing(2),
        "fcntl": _by_argument(1, _FCNTLS, _ALLOW, _DENY),
        "ioctl": _by_argument(1, _IOCTLS, _ALLOW, _fail(errno.ENOTTY)),
        "prlimit64": _by_argument(0, (0,), _ALLOW, _DENY),
        # Only of a file that is open: both halves of the path's pointer are zero.
        "utimensat": _by_argument(1, (0,), [(_LOAD, 0, 0, 28), *_when(0, _ALLOW), *_DENY], _DENY),
        # A filter cannot see its flags. This answer makes the C library use `clone`.
        "clone3": _fail(errno.ENOSYS),
    }
    if may_start:
        rules |= dict.fromkeys(STARTING, _ALLOW)
        rules["clone"] = _by_argument(0, (0,), _ALLOW, _DENY, mask=_NAMESPACE_FLAGS)
    if may_signal:
        rules |= dict.fromkeys(SIGNALLING, _ALLOW)

    column, architecture = _MACHINES[machine]
    numbers = HARMLESS | STARTING | SIGNALLING | SPECIAL | ATTRIBUTES
    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), *_KILL, (_LOAD, 0, 0, 0)]
    for name, verdict in rules.items():
        if (number := numbers[name][column]) is not None:
            steps += _when(number, verdict)
    # Told that a newer call does not exist, libraries fall back on an older one.
    return [*steps, (_IF_ABOVE, 0, 1, _NEWEST_KNOWN_CALL), *_fail(errno.ENOSYS), *_DENY]


def _when(value: int, verdict: _Program) -> _Program:
    return [(_IF_EQUAL, 0, len(verdict), value), *verdict]


def _by_argument(
    index: int, values: tuple[int, ...], then: _Program, otherwise: _Program, mask: int = 0xFFFFFFFF
) -> _Program:
    steps = [(_LOAD, 0, 0, 16 + 8 * index), (_AND, 0, 0, mask)]
    for value in values:
        steps += _when(value, then)
    return steps + otherwise


def _no_truncating_without_writing(index: int) -> _Program:
    # Before its third version, Landlock lets these flags empty a file that may not be written.
    flags = (os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE)
    return _by_argument(index, flags, _DENY, _ALLOW, mask=os.O_TRUNC | os.O_ACCMODE)
