"""What of an exception the model and a conversation's token may read.

A library's message may quote what it was given, such as a statement's parameters, so only its class is told.
"""

import dis
import inspect
import sys
from collections.abc import Callable
from pathlib import PurePath
from types import TracebackType
from typing import Any

from taskhand._tools import innermost
from taskhand.errors import TaskhandError

_OURS = ("taskhand", "taskhand_workers")
_INSTALLED = {"site-packages", "dist-packages"}


def public_message(error: BaseException, function: Callable[..., Any] | None = None) -> str:
    """The package of `function`, which raised it, is the user's own even if it is installed."""
    if isinstance(error, TaskhandError):
        return error.message
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(dict.fromkeys(public_message(one, function) for one in error.exceptions))
    name = type(error).__name__
    module = function and getattr(innermost(function), "__module__", None)
    return f"{name}: {error}" if _is_own(error, str(module).partition(".")[0]) else name


def _is_own(error: BaseException, package: str) -> bool:
    origin = _origin(error)
    if origin is None or not _is_own_module(origin.tb_frame.f_globals, package):
        return False
    module = inspect.getmodule(type(error))
    if module is not None and (module.__name__ == "builtins" or _is_own_module(vars(module), package)):
        return True
    # A compiled library leaves no frame, and one that wraps an error may take over its traceback.
    is_raised_here = origin.tb_frame.f_code.co_code[origin.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return is_raised_here and origin not in (_origin(error.__cause__), _origin(error.__context__))


def _origin(error: BaseException | None) -> TracebackType | None:
    entry = None if error is None else error.__traceback__
    while entry is not None and entry.tb_next is not None:
        entry = entry.tb_next
    return entry


def is_users_class(kind: type, function: Callable[..., Any]) -> bool:
    """Whether it is of the same author as the function: not a library's, and not ours."""
    module = inspect.getmodule(kind)
    if module is None or module.__name__.partition(".")[0] in _OURS:
        return False
    return _is_own_module(vars(module), function.__module__.partition(".")[0])


def _is_own_module(namespace: dict[str, Any], package: str) -> bool:
    top = str(namespace.get("__name__", "")).partition(".")[0]
    if top in (package, "__main__", *_OURS):
        return True
    file = namespace.get("__file__")
    return (
        bool(file) and top not in sys.stdlib_module_names and _INSTALLED.isdisjoint(PurePath(str(file)).parts)
    )
