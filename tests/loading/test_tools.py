import json
from datetime import date
from functools import partial, update_wrapper
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from taskhand import Context, InvalidInputError, tool
from taskhand._tools import as_tool
from taskhand.errors import ConfigError


class Address(BaseModel):
    city: str


@tool(idempotent=True, timeout_seconds=5)
def ship(
    ctx: "Context",
    to: Address,
    on: date,
    speed: Annotated[Literal["slow", "fast"], Field(description="How soon.")] = "slow",
    boxes: int = Field(1, ge=1, description="How many."),
):
    """Ship an order.

    Args:
        on: The day.
    """
    return boxes


def test_the_schema_comes_from_the_signature_and_the_docstring():
    spec = as_tool(ship).spec
    assert (spec.name, spec.description, spec.idempotent, spec.timeout_seconds) == (
        "ship",
        "Ship an order.",
        True,
        5,
    )
    assert spec.parameters["required"] == ["to", "on"]
    assert {name: field.get("description") for name, field in spec.parameters["properties"].items()} == {
        "to": None,
        "on": "The day.",
        "speed": "How soon.",
        "boxes": "How many.",
    }
    assert as_tool(ship).context_parameter == "ctx"


def test_arguments_arrive_as_their_types():
    bound = as_tool(ship).bind({"to": {"city": "Oslo"}, "on": "2030-01-02"})
    assert bound == {"to": Address(city="Oslo"), "on": date(2030, 1, 2), "speed": "slow", "boxes": 1}


@pytest.mark.parametrize(
    ("change", "field"), [({"to": {}}, "to.city"), ({"boxes": 0}, "boxes"), ({"ctx": 1}, "ctx")]
)
def test_a_bad_argument_is_named(change, field):
    with pytest.raises(InvalidInputError, match=f"ship: {field}: "):
        as_tool(ship).bind({"to": {"city": "Oslo"}, "on": "2030-01-02", **change})


async def test_a_tool_stays_a_plain_function():
    @tool(name="math.double")
    async def double(x: int):
        return 2 * x

    assert await double(4) == 8
    assert as_tool(double).is_async
    assert as_tool(double).spec.name == "math_double"
    assert not as_tool(ship).is_async
    assert ship(None, None, None) == 1
    assert ship(None, None, None, "slow", 3) == 3


def test_one_function_can_be_two_tools():
    def scale(x: int, by: int):
        """Multiply."""

    double, plain = tool(partial(scale, by=2), name="double"), tool(scale)
    assert as_tool(double).bind({"x": 1}) == {"x": 1}
    assert (as_tool(double).spec.description, as_tool(plain).spec.name) == ("Multiply.", "scale")


def rate(account: str, api_key: str, pair: str, **more):
    """Look a rate up."""
    return account, api_key, pair, more


@pytest.mark.parametrize(
    "offered",
    [
        partial(rate, "acme", api_key="tok-123"),
        tool(partial(rate, "acme", api_key="tok-123")),
        partial(tool(partial(rate, "acme")), api_key="tok-123"),
        update_wrapper(partial(rate, "acme", api_key="tok-123"), rate),
    ],
)
def test_a_model_neither_sees_nor_replaces_what_a_partial_binds(offered):
    built = as_tool(offered)
    assert (built.spec.name, built.spec.description) == ("rate", "Look a rate up.")
    assert list(built.spec.parameters["properties"]) == ["pair"]
    bound = built.bind({"pair": "EURUSD", "api_key": "mine", "account": "other"})
    assert built.function(**bound) == ("acme", "tok-123", "EURUSD", {})


def test_a_partial_of_a_tool_still_needs_its_approval():
    @tool(approval=lambda stage: stage == "live")
    def wipe(stage: str): ...

    asks = [as_tool(partial(wipe, stage=stage)).needs_approval({}) for stage in ("live", "test")]
    assert asks == [True, False]


def test_a_callable_object_is_named_after_its_class():
    class RateCard:
        """Quote a price."""

        async def __call__(self, to: "Address"): ...

    for offered in (RateCard(), tool(RateCard()), partial(RateCard())):
        built = as_tool(offered)
        assert (built.spec.name, built.spec.description, built.is_async) == (
            "rate_card",
            "Quote a price.",
            True,
        )
        assert built.bind({"to": {"city": "Oslo"}}) == {"to": Address(city="Oslo")}


def test_an_object_or_a_list_sent_as_json_text_is_read_where_text_cannot_be_meant():
    def visit(
        home: Address | None, stops: list[Address], note: str | list[int], by: dict[str, list[int]]
    ): ...

    oslo, bind = '{"city": "Oslo"}', as_tool(visit).bind
    given = {"home": oslo, "stops": json.dumps([oslo, {"city": "[]"}]), "note": "[1]", "by": {"a": "[1]"}}
    stops = [Address(city="Oslo"), Address(city="[]")]
    assert bind(given) == {"home": stops[0], "stops": stops, "note": "[1]", "by": {"a": [1]}}
    assert bind(given | {"home": "null"})["home"] is None
    for wrong in ("[]", '{"city": ', "Oslo"):
        with pytest.raises(InvalidInputError, match="visit: home: "):
            bind(given | {"home": wrong})


def test_a_parameter_may_have_any_name():
    def query(schema: str, _limit: int, model_config: str, ctx: Context, **rest): ...

    given = {"schema": "s", "_limit": 1, "model_config": "m", "other": 2}
    assert as_tool(query).bind({**given, "ctx": "forged"}) == given


@pytest.mark.parametrize(
    "predicate",
    [
        lambda cents: cents > 50,
        lambda arguments: arguments["cents"] > 50,
        lambda **named: named["cents"] > 50,
    ],
)
def test_a_predicate_decides_which_calls_need_approval(predicate):
    refund = as_tool(tool(lambda order, cents: None, name="refund", approval=predicate))
    assert refund.spec.approval
    assert refund.needs_approval({"order": "A", "cents": 51})
    assert not refund.needs_approval({"order": "A", "cents": 50})


def test_a_predicate_that_fails_asks_a_person():
    refund = as_tool(tool(lambda cents: None, name="refund", approval=lambda cents: 1 / 0))
    assert refund.needs_approval({"cents": 1})


def streams():
    yield 1


def opaque(other: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: tool(aproval=True), 'Did you mean "approval"'),
        (lambda: tool("search"), 'name="search"'),
        (lambda: as_tool(lambda: None), "cannot name a tool"),
        (lambda: as_tool(tool(lambda *words: None, name="t")), '"words" cannot be positional'),
        (lambda: as_tool(tool(lambda: None, name="t", timeout_seconds=0)), "greater than 0"),
        (lambda: as_tool(tool(lambda a, b: None, name="t", approval=lambda a, c: True)), 'takes "c"'),
        (lambda: as_tool(streams), "not yield"),
        (lambda: as_tool(opaque), "Missing"),
    ],
)
def test_a_tool_that_cannot_work_is_refused(define, message):
    with pytest.raises(ConfigError, match=message):
        define()


def test_an_unknown_argument_is_answered_with_the_known_ones():
    def add(a: int, b: int = 0):
        """Add."""

    with pytest.raises(InvalidInputError, match="It takes: a, b"):
        as_tool(add).bind({"a": 1, "c": 2})
