"""Values of NumPy, pandas and their like as Python's own. A library is used only if users imported it."""

import sys
from collections.abc import Iterable
from typing import Any

_TO_LIST = ("to_dicts", "to_pylist", "tolist", "to_list")


def unwrap(value: Any) -> Any:
    """One step nearer to JSON; any other value as it is."""
    if _is(value, "numpy", "generic"):
        return _scalar(value)
    if _is(value, "numpy", "ndarray") and value.dtype.kind in "mMV":
        return list(value) if value.ndim else value[()]  # `tolist` would give times as nanoseconds
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if _is(value, "pandas", "Series"):
        return dict(zip(distinct(value.index), value, strict=True))
    if _is(value, "pandas", "DataFrame"):
        return _records(value)
    method = next((name for name in _TO_LIST if hasattr(type(value), name)), None)
    return value if method is None else getattr(value, method)()


def distinct(labels: Iterable[Any]) -> list[Any]:
    """The labels, each repeat with its number: `a`, `a.1`."""
    given = list(labels)
    taken, repeats = set(given), dict[Any, int]()
    for index, label in enumerate(given):
        if label in repeats:
            while given[index] in taken:
                repeats[label] += 1
                given[index] = f"{label}.{repeats[label]}"
            taken.add(given[index])
        repeats.setdefault(label, 0)
    return given


def _is(value: Any, library: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), name, ()))


def _scalar(value: Any) -> Any:
    kind = value.dtype.kind
    if kind == "M":
        return None if str(value) == "NaT" else str(value)
    if kind == "m":
        return value.astype("timedelta64[us]").item()
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return float(value) if kind == "f" else value.item()


def _records(frame: Any) -> list[dict[Any, Any]]:
    """The index becomes a column, unless it only counts the rows."""
    if frame.index.names != [None] or list(frame.index) != list(range(len(frame))):
        frame = frame.reset_index(allow_duplicates=True)
    names = distinct(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False, name=None)]
