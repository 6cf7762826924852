"""What a typed message means, by the question's schema."""

from typing import Literal

import pytest
from pydantic import BaseModel

from taskhand import InvalidInputError
from taskhand._core.jobs import answers
from taskhand._tools import json_schema


class Seats(BaseModel):
    count: int
    note: str = ""


class Place(BaseModel):
    city: str


class Trip(Place):
    days: int


@pytest.mark.parametrize(
    ("kind", "said", "meant"),
    [
        (str, "3", "3"),
        (bool, " No. ", False),
        (bool, {"chat_message": "y"}, True),
        (int, "3", 3),
        (float, "2.5", 2.5),
        (Literal["Red", "Green"], "red", "Red"),
        (Literal["yes", "no"], "Yes", "yes"),
        (list[int], "[1, 2]", [1, 2]),
        (Seats, "4", {"count": 4}),
        (Place, "1", {"city": "1"}),
        (Place, '{"city": "Oslo"}', {"city": "Oslo"}),
        (Trip, {"city": "Oslo", "days": 2}, {"city": "Oslo", "days": 2}),
    ],
)
def test_a_plain_meaning_is_taken(kind, said, meant):
    assert repr(answers.read(json_schema(kind), said)) == repr(meant)


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        (bool, "yes, but not today"),
        (bool, "1"),
        (int, "yes"),
        (int, "1,000"),
        (int, "1.000"),
        (Seats, "a few"),
        (Place, '{"town": "Oslo"}'),
        (Trip, "Oslo"),
    ],
)
def test_nothing_is_guessed(kind, said):
    with pytest.raises(InvalidInputError, match="does not fit"):
        answers.read(json_schema(kind), said)
