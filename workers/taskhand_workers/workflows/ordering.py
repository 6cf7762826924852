"""asyncio keeps tasks in sets, whose order follows from addresses. A replay needs the first run's order."""

import asyncio
import functools
from typing import Any

_as_completed = asyncio.as_completed


class OrderedTask(asyncio.Task[Any]):
    """`path` names it in every run, and so gives it its place in a set."""

    def __init__(self, coroutine: Any, path: int, **options: Any) -> None:
        self._path = path
        super().__init__(coroutine, **options)

    def __hash__(self) -> int:
        return self._path


@functools.wraps(_as_completed)
def _as_completed_in_order(fs: Any, **options: Any) -> Any:
    """asyncio's puts coroutines in a set before it starts them, which no event loop can undo."""
    try:
        in_workflow = isinstance(asyncio.current_task(), OrderedTask)
    except RuntimeError:
        in_workflow = False
    if in_workflow and not asyncio.isfuture(fs):
        fs = [asyncio.ensure_future(each) for each in dict.fromkeys(fs)]
    return _as_completed(fs, **options)


asyncio.as_completed = _as_completed_in_order
