"""What a function's result becomes."""

import dataclasses
import datetime as dt
import enum
import itertools
import json
import subprocess
import sys
from collections import UserDict
from typing import Any

import pytest
from pydantic import BaseModel, Field, SecretStr

from taskhand._core.values import load, store, to_json
from taskhand.testing import call, say


class Found(BaseModel):
    value: Any = Field(serialization_alias="Value")


@dataclasses.dataclass
class Pair:
    left: Any


class Colour(enum.Enum):
    RED = "red"


class Odd:
    def __str__(self):
        return "odd"


def same(value, expected):
    """As text, since 0 == False."""
    assert json.dumps(to_json(value)) == json.dumps(expected)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"name": "lamp", "hash": b"\xff\x01"}, {"name": "lamp", "hash": r"b'\xff\x01'"}),
        ([b"text", Odd(), Colour.RED, dt.date(2024, 1, 2)], ["text", "odd", "red", "2024-01-02"]),
        (
            [{10, 9, 100}, {"b", "a", None, 1}, {(2, 1), (1, 2)}],
            [[9, 10, 100], [1, "a", "b", None], [[1, 2], [2, 1]]],
        ),
        (
            [range(2), {"b": 1, "a": 2}.keys(), UserDict(a=1), iter("a")],
            [[0, 1], ["b", "a"], {"a": 1}, ["a"]],
        ),
        ({1: "a", "1": "b", (1, 2): "c", None: "d"}, {"1": "a", "1.1": "b", "1,2": "c", "None": "d"}),
        (Found(value=[b"\xff", 1]), {"Value": [r"b'\xff'", 1]}),
        (Found(value=Pair(set("fedcba"))), {"Value": {"left": list("abcdef")}}),
        ([SecretStr("key"), float("-inf"), float("nan")], ["**********", "-inf", None]),
    ],
)
def test_an_awkward_part_costs_no_more_than_itself(value, expected):
    same(value, expected)


def test_numpy_and_pandas_values_keep_their_meaning():
    pd, np = pytest.importorskip("pandas"), pytest.importorskip("numpy")
    same(
        {"sum": np.int64(6), "late": np.bool_(False), np.int8(1): np.float32(0.5)},
        {"sum": 6, "late": False, "1": 0.5},
    )
    same(
        [np.eye(2, dtype=int), np.array(1.5), np.array([np.nan]), np.str_("a")],
        [[[1, 0], [0, 1]], 1.5, [None], "a"],
    )
    same(np.array(["2024-01-02", "NaT"], "datetime64[ns]"), ["2024-01-02T00:00:00.000000000", None])
    same(
        [np.timedelta64(10**9, "ns"), np.array([(1, 2.5)], [("a", int), ("b", float)])],
        ["PT1S", [{"a": 1, "b": 2.5}]],
    )
    same(pd.DataFrame({"n": range(100)}), [{"n": n} for n in range(100)])
    frame = pd.DataFrame(
        {"who": ["a", "b"], "on": pd.to_datetime(["2024-01-02", None]), "n": pd.array([1, None])}
    )
    rows = [{"who": "a", "on": "2024-01-02T00:00:00", "n": 1}, {"who": "b", "on": None, "n": None}]
    for value in (frame, frame.to_dict("records"), frame.set_index("who")):
        same(value, rows)
        same(Found(value=value), {"Value": rows})
    assert store(list[dict], frame.to_dict("records")) == rows
    assert load(int, store(int, np.int64(6))) == 6
    same(
        [frame.groupby("who")["n"].sum(), frame["who"].unique(), frame.columns],
        [{"a": 1, "b": 0}, ["a", "b"], ["who", "on", "n"]],
    )
    same(
        [pd.DataFrame([[1, 2]], columns=["a", "a"]), pd.Series([1, 2], ["a", "a"])],
        [[{"a": 1, "a.1": 2}], {"a": 1, "a.1": 2}],
    )


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"rows": [1, {"at": Odd()}]}, r"^rows\[1\]\.at: .* Odd has no JSON form"),
        ({"found": Found(value=[Odd()])}, r"^found\.Value\[0\]: .* Odd"),
        ({"hash": b"\xff"}, "^hash: .* bytes"),
        ({"key": SecretStr("s")}, "^key: .* SecretStr"),
        ({"best": float("inf")}, "^best: infinity"),
        ({"by": {1: 1, "1": 2}}, "^by: two of its keys"),
    ],
)
def test_strictly_a_part_with_no_json_form_is_named(value, message):
    with pytest.raises(ValueError, match=message):
        to_json(value, strict=True)


def test_a_value_with_no_end_is_refused():
    circle = []
    circle.append(circle)
    for value, message in ((circle, "nested more than"), (itertools.count(), "more than 1,000,000 items")):
        with pytest.raises(ValueError, match=message):
            to_json(value)


def test_neither_library_is_imported_for_it():
    code = "import sys, taskhand._core.values as v; v.to_json([object()])"
    code += "; print({'numpy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_model_reads_a_tools_numbers_as_numbers(run, model):
    pytest.importorskip("numpy")
    source = """
        import numpy as np
        from taskhand import Agent

        def total():
            return {"sum": np.arange(4).sum(), "late": np.bool_(False)}

        agent = Agent(name="a", tools=[total])
    """
    run(source, [call("total"), say("Six.")])
    assert model.requests[1].tool_results == ['{"sum":6,"late":false}']
