"""`@scorer`: a function that scores an answer in an eval."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from taskhand.errors import ConfigError

F = TypeVar("F", bound=Callable[..., Any])

_MARK = "__taskhand_scorer__"


def scorer(function: F) -> F:
    """Offer `function(output, expected, row)`, sync or async, to evals under its name.

    It belongs in `tools/*.py`, runs on a worker, and returns a number from 0 to 1, or a truth value.
    `row` has every column of the file. After a crash it may be called again for the same answer.
    """
    try:
        inspect.signature(function).bind("output", "expected", "row")
    except TypeError:
        raise ConfigError("a scorer takes three arguments: (output, expected, row)") from None
    setattr(function, _MARK, True)
    return function


def is_scorer(value: Any) -> bool:
    return inspect.getattr_static(value, _MARK, False) is True
