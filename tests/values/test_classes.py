"""Users' classes as arguments, state, input and output, whatever their aliases."""

import dataclasses
import datetime as dt
import enum
import json
import random
import uuid
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

import pytest
from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    Json,
    RootModel,
    SecretStr,
    computed_field,
    create_model,
    with_config,
)
from pydantic.alias_generators import to_camel
from typing_extensions import TypedDict

from taskhand._core.validation import violation
from taskhand._core.values import load, store
from taskhand._datasets.results import Result, write_results
from taskhand._tools import as_tool, json_schema
from taskhand.testing import call, say


class Colour(enum.Enum):
    RED = "red"


@with_config(extra="forbid")
class Size(TypedDict):
    in_cm: Annotated[int, Field(validation_alias="cm")]


def spot(dice):
    """A new class each time: it takes its holder's aliases, and a JSON Schema defines a class only once."""
    day = Annotated[dt.date, Field(serialization_alias="day")]
    kind = dataclasses.make_dataclass(f"Spot{dice.getrandbits(32)}", [("on_day", day)])
    return kind, kind(dt.date(2024, 1, 2))


class Sized(NamedTuple):
    size: Size
    count: int


class Tree(BaseModel):
    children: list["Tree"] = Field(validation_alias="kids")


class Doubled(BaseModel):
    @computed_field
    def twice(self) -> int:
        return 2


LEAVES = [
    (int, 10**20),
    (float, 1.5),
    (str, "Ada"),
    (bytes, b"text"),
    (Any, {"a": [1, None]}),
    (dt.date, dt.date(2024, 2, 29)),
    (dt.datetime, dt.datetime(2024, 2, 29, 1, 2, tzinfo=dt.UTC)),
    (dt.timedelta, dt.timedelta(seconds=90)),
    (Decimal, Decimal("1.10")),
    (uuid.UUID, uuid.UUID(int=7)),
    (Colour, Colour.RED),
    (set[str], set("abcdef")),
    (dict[int, bool], {1: True}),
    (Size, {"in_cm": 3}),
    (Sized, Sized({"in_cm": 3}, 1)),
    (Tree, Tree(kids=[Tree(kids=[])])),
]
CONFIGS = {
    "strict": [False, True],
    "extra": ["ignore", "forbid", "allow"],
    "alias_generator": [None, to_camel],
    "populate_by_name": [False, True],
    "serialize_by_alias": [False, True],
}


def any_field(dice, name):
    return dice.choice(
        [
            Field(),
            Field(alias=f"{name}-a"),
            Field(validation_alias=f"{name}-v"),
            Field(serialization_alias=f"{name}-s"),
            Field(validation_alias=f"{name}-v", serialization_alias=f"{name}-s"),
            Field(validation_alias=AliasChoices(AliasPath("deep", name), f"{name}-1", f"{name}-2")),
            Field(validation_alias=AliasPath("deep", name)),
        ]
    )


class ByName(BaseModel, validate_by_alias=False, validate_by_name=True):
    name: str = Field(validation_alias="other")


# Not in Pydantic 2.12, which publishes an alias that it would refuse.
SCHEMAS_HEED_VALIDATE_BY_ALIAS = "name" in ByName.model_json_schema()["properties"]


def any_class(dice, depth):
    fields = {f"field_no_{n}": any_type(dice, depth - 1) for n in range(dice.randint(1, 3))}
    config = ConfigDict(**{key: dice.choice(options) for key, options in CONFIGS.items()})
    if dice.random() < 0.1 and SCHEMAS_HEED_VALIDATE_BY_ALIAS:
        config |= {"validate_by_alias": False, "validate_by_name": True}
    model = create_model(
        f"Made{dice.getrandbits(32)}",
        __base__=dice.choice([BaseModel, Doubled]),
        __cls_kwargs__=config,
        **{name: (kind, any_field(dice, name)) for name, (kind, _) in fields.items()},
    )
    value = model.model_construct()
    vars(value).update({name: item for name, (_, item) in fields.items()})
    return model, value


def any_type(dice, depth):
    if depth <= 0 or dice.random() < 0.3:
        return spot(dice) if dice.random() < 0.1 else dice.choice(LEAVES)
    kind, value = any_class(dice, depth)
    return dice.choice(
        [
            lambda: (kind, value),
            lambda: (kind | None, value),
            lambda: (Tree | kind | int, value),
            lambda: (list[kind], [value, value]),
            lambda: (tuple[int, kind], (1, value)),
            lambda: (dict[str, kind], {"field_no_0": value}),
            lambda: (RootModel[list[kind]], RootModel[list[kind]].model_construct([value])),
        ]
    )()


def test_any_class_survives_storage_in_the_shape_of_its_schema():
    for seed in range(200):
        kind, value = any_type(random.Random(seed), 3)
        stored = json.loads(json.dumps(store(kind, value)))
        assert violation(json_schema(kind), stored) is None, seed
        assert load(kind, stored) == value, seed
        assert store(kind, load(kind, stored)) == stored, seed


def test_swapped_names_and_json_text_survive():
    class Odd(BaseModel):
        a: int = Field(alias="b")
        b: int = Field(alias="a")
        text: Json[list[int]]

    value = Odd(a=1, b=2, text="[3]")
    assert store(Odd, value) == {"b": 2, "a": 1, "text": "[3]"}
    assert load(Odd, store(Odd, value)) == value


def test_what_a_class_hides_is_neither_stored_nor_silently_lost():
    class Login(BaseModel):
        password: SecretStr | None = None
        note: str = Field("", exclude=True)

    assert store(Login, Login()) == {"password": None}
    assert store(Login, Login(password="p", note="n"), strict=False) == {"password": "**********"}
    for field in ("password", "note"):
        with pytest.raises(ValueError, match=rf"^\[0\]\.{field}: .* would be lost"):
            store(list[Login], [Login(**{field: "x"})])


def test_a_parameter_with_an_alias_is_called_by_it():
    def send(
        to: Annotated[str, Field(validation_alias=AliasChoices("To", "cc"))],
        sender: str = Field(alias="from", description="Who."),
        copies: int = Field(1, serialization_alias="n"),
    ): ...

    tool = as_tool(send)
    assert tool.spec.parameters["required"] == ["To", "from"]
    assert tool.spec.parameters["properties"]["from"] == {"description": "Who.", "type": "string"}
    assert tool.bind({"from": "a", "To": "b"}) == {"to": "b", "sender": "a", "copies": 1}


@pytest.mark.parametrize(
    ("config", "field", "key"),
    [
        ("", 'Field("", serialization_alias="userName")', "user_name"),
        ("", 'Field("", validation_alias="who")', "who"),
        ("alias_generator=to_camel, populate_by_name=True", '""', "userName"),
        ("strict=True, extra='forbid'", '""', "user_name"),
    ],
)
def test_state_keeps_every_update(run, model, config, field, key):
    source = f"""
        from datetime import date
        from pydantic import BaseModel, Field
        from pydantic.alias_generators import to_camel
        from taskhand import Agent, Context

        class State(BaseModel, {config}):
            user_name: str = {field}
            day: date = date(2024, 1, 1)

        def note(ctx: Context):
            ctx.update_state(user_name="Ada")
            ctx.update_state(day=date(2024, 1, 2))
            ctx.update_state(lambda state: setattr(state, "user_name", state.user_name + "!"))
            return [ctx.state.user_name, ctx.state.day.day]

        agent = Agent(name="a", tools=[note], state_schema=State)
    """
    events = []
    run(source, [call("note"), say("Done.")], on_event=events.append)
    assert model.requests[1].tool_results == ['["Ada!",2]']
    states = [event.data["state"] for event in events if event.type == "state.changed"]
    assert states[-1] == {key: "Ada!", "day": "2024-01-02"}


def test_state_that_was_stored_under_another_of_a_fields_names_is_read(run, model):
    source = """
        from pydantic import BaseModel, Field
        from taskhand import Agent, Context

        class State(BaseModel):
            name: str = Field("", serialization_alias="userName")
            visits: int = 0

        def visit(ctx: Context):
            return ctx.update_state(visits=1).name

        agent = Agent(name="a", tools=[visit], state_schema=State)
    """
    run(source, [call("visit"), say("Done.")], state={"userName": "Ada"})
    assert model.requests[1].tool_results == ["Ada"]


TYPED = """
    from datetime import date
    from pydantic import BaseModel, Field
    from taskhand import Agent

    class Item(BaseModel, strict=True):
        name: str = Field(validation_alias="title")
        due: date

    agent = Agent(name="a", input_schema=Item, output_schema=%s)
"""
ITEM = {"title": "lamp", "due": "2024-01-02"}


class Item(BaseModel):
    name: str = Field(validation_alias="title")
    due: dt.date


def test_input_and_output_fit_their_published_schemas(run, model):
    job = run(TYPED % "Item", [say(ITEM)], Item(**ITEM))
    assert json.loads(model.requests[0].user_text) == job.output == ITEM
    table = b"".join(write_results("csv", [], json_schema(Item), [Result({}, None, job.status, job.output)]))
    assert table.splitlines()[1].startswith(b"lamp,2024-01-02,succeeded")


def test_an_object_in_the_output_may_come_as_json_text(run):
    assert run(TYPED % "list[Item]", [say(json.dumps([json.dumps(ITEM)]))], ITEM).output == [ITEM]


def test_the_output_may_be_a_list_of_a_class(run):
    replies = [say(json.dumps([ITEM | {"due": "soon"}])), say(json.dumps([ITEM]))]
    assert run(TYPED % "list[Item]", replies, ITEM).output == [ITEM]
