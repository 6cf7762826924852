import json
from typing import Annotated, Any, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, TypeAdapter

from taskhand._core.chat.model_text import find_json, partial_json
from taskhand_workers.models.wires.strict import output_format

VALUE = {"a": ["}", "</think>", "```"]}
TEXT = json.dumps(VALUE)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        f"```json\n{TEXT}\n```",
        f"Like `{{x}}`:\r\n```\r\n{TEXT}\r\n```\r\nDone.",
        f"As [1] says, it is {TEXT}. {{Enjoy}}",
        f"Sure :-[ it is {TEXT}",
        f'<think>Perhaps {{"a": "a much longer value than the answer"}}</think>{TEXT}',
        f'Perhaps {{"a": "a much longer value than the answer"}}</think>\n{TEXT}',
    ],
)
def test_json_is_found_among_other_text(text):
    assert find_json(text) == VALUE


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (" ", "empty"),
        ("<think>{}", "empty"),
        ("No [idea].", "no JSON"),
        ('{"a": {"b": 1}, "c": ', "invalid"),
        ('[1, {"b": 1}, ', "invalid"),
        ('{"a": [1],} [2]', "invalid"),
        ("{a: [1]}", "no JSON"),
        ('{"a": NaN}', "NaN"),
        ("[" * 100_000, "nested"),
    ],
    ids=lambda value: value[:20],
)
def test_no_part_of_broken_json_is_taken_for_the_answer(text, reason):
    with pytest.raises(ValueError, match=reason):
        find_json(text)


def test_partial_json_grows_with_the_text():
    assert partial_json('```json\n{"a": 1, "b": "he') == {"a": 1, "b": "he"}
    assert partial_json('{"a": 1}\n```') == {"a": 1}
    assert [partial_json(text) for text in ("", "Sure", '<think>{"a": 1', "{]")] == [None] * 4


class Cat(BaseModel):
    kind: Literal["cat"]
    age: int | None = 1


class Dog(BaseModel):
    kind: Literal["dog"]
    age: int = 2


class Home(BaseModel):
    default: str = "none"
    first: Cat = Field(description="The oldest")
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]] = []
    next_door: "Home | None" = None


def nodes(schema):
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    for child in schema if isinstance(schema, list) else ():
        yield from nodes(child)


@pytest.mark.parametrize("listed", [False, True])
def test_a_strict_answer_comes_back_as_the_original_schema_means_it(listed):
    cat, dog = {"kind": "cat", "age": None}, {"kind": "dog", "age": None}
    answer = {"default": None, "first": cat, "pets": [cat, dog], "next_door": None}
    expected = {"first": cat, "pets": [cat, {"kind": "dog"}], "next_door": None}
    if listed:
        answer, expected = {"value": [answer]}, [expected]
    form = output_format(TypeAdapter(list[Home] if listed else Home).json_schema())
    assert (form.strict, form.schema["type"]) == (True, "object")
    for node in nodes(form.schema):
        assert "oneOf" not in node
        assert "$ref" not in node or len(node) == 1
        if node.get("type") == "object":
            assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
    jsonschema.validate(answer, form.schema)
    assert json.loads(form.restore(json.dumps(answer))) == expected


@pytest.mark.parametrize("kind", [dict[str, int], dict, list[Any], tuple[int, str]])
def test_a_schema_that_strict_mode_would_change_is_sent_loose(kind):
    assert not output_format(TypeAdapter(kind).json_schema()).strict


def test_a_wrapped_root_may_refer_to_itself():
    form = output_format({"type": "array", "items": {"$ref": "#"}})
    jsonschema.validate({"value": [[], [[]]]}, form.schema)
    assert form.restore('{"value": [[]]}') == form.restore("[[]]") == "[[]]"
