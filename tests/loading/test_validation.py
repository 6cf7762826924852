import socket

import pytest
from pydantic import BaseModel, ValidationError

from taskhand import InvalidInputError
from taskhand._core import patterns
from taskhand._core.validation import check_schema, coerce_input, describe, violation


class Ticket(BaseModel):
    text: str
    tags: list[int] = []


class Tree(BaseModel):
    label: str
    children: list["Tree"] = []


class Pair(BaseModel):
    a: int
    b: int


TICKET, TREE, PAIR = (model.model_json_schema() for model in (Ticket, Tree, Pair))


@pytest.mark.parametrize(
    ("schema", "given", "taken"),
    [
        (None, "hi", "hi"),
        (None, '{"a": 1}', '{"a": 1}'),
        (None, {"a": 1}, {"a": 1}),
        (TICKET, None, None),
        (TICKET, "hi", {"text": "hi"}),
        (TICKET, "42", {"text": "42"}),
        (TICKET, '{"text": "hi"}', {"text": "hi"}),
        (TICKET, '{"error": 500}', {"text": '{"error": 500}'}),
        (TREE, "root", {"label": "root"}),
        (PAIR, '{"a": 1, "b": 2}', {"a": 1, "b": 2}),
        ({"type": "string"}, "42", "42"),
        ({"type": "array"}, "[1]", [1]),
    ],
)
def test_input_is_taken_as_the_schema_wants_it(schema, given, taken):
    assert coerce_input(schema, given) == taken


@pytest.mark.parametrize(
    ("schema", "given", "message"),
    [
        (None, [1], "a string or an object"),
        (TICKET, {"text": "x", "tags": [1, "two"]}, r"tags\[1\]: 'two' is not of type 'integer'"),
        (TICKET, {}, "'text' is a required property"),
        (PAIR, "hi", "the fields a, b"),
        (PAIR, '{"a": 1}', "'b' is a required property"),
    ],
)
def test_input_that_does_not_fit_names_the_field(schema, given, message):
    with pytest.raises(InvalidInputError, match=message):
        coerce_input(schema, given)


def test_a_message_stays_short_however_long_the_value():
    message = violation({"properties": {"text": {"maxLength": 3}}}, {"text": "x" * 100_000})
    assert message.startswith("text: ")
    assert message.endswith("is too long (at most 3 characters)")
    assert len(message) < 500


def test_patterns_mean_what_they_mean_to_pydantic_and_never_backtrack():
    assert violation({"pattern": r"^\p{L}+$"}, "Åse") is None
    assert violation({"pattern": "^(a+)+$"}, "a" * 100 + "!")
    assert violation({"pattern": "^(?!x)"}, "x")
    declared = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "items": {"$ref": "#"},
        "pattern": r"^\p{L}$",
    }
    assert violation(declared, ["é"]) is None


SLOW, BAIT = "^(?=a)(a|aa)+$", "a" * 100 + "!"


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": SLOW}, BAIT),
        ({"items": {"not": {"pattern": SLOW}}}, ["a" * 18 + "!"] * 100_000),
        ({"items": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW}}, [BAIT]),
        ({"patternProperties": {SLOW: {}}}, {BAIT: 1}),
        ({"additionalProperties": False, "patternProperties": {SLOW: {}}}, {BAIT: 1}),
    ],
    ids=["one text", "many texts", "another draft", "a name", "an additional name"],
)
def test_a_pattern_that_must_backtrack_runs_out_of_time(schema, value, monkeypatch):
    check_schema(schema)
    monkeypatch.setattr(patterns, "MAX_BACKTRACKING_SECONDS", 0.02)
    assert "takes too long" in violation(schema, value)


def test_look_around_and_patterns_of_names_work():
    price = {"pattern": r"^(?=.*\d)[\d.]{1,9}$"}
    schema = {"patternProperties": {r"^(?!x)\p{L}": price}, "additionalProperties": False}
    check_schema(schema)
    assert violation(schema, {"é": "12.50"}) is None
    assert violation(schema, {"é": "."}).startswith("é: '.' does not match")
    assert "'x' was unexpected" in violation(schema, {"x": "12.50"})


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ([], "must be an object"),
        ({"type": "text"}, "type: "),
        ({"properties": {"a": {"$ref": "#/$defs/A"}}}, "leads to no schema"),
        ({"$ref": "#/title", "title": "x"}, "leads to no schema"),
        ({"$ref": "#/x", "x": {"type": 5}}, "leads to no schema"),
        ({"allOf": [{"$ref": "#"}]}, "back to itself"),
        ({"pattern": "("}, "not a regular expression"),
        ({"patternProperties": {"(": {}}}, "not a regular expression"),
        ({"pattern": "(?=a)((a{100}){100}){100}"}, "repeats written out"),
        ({"pattern": "(?=a)" + "[:" * 40_000}, "longer than 2,000"),
        ({"pattern": "(?x)(?=a)(a{100}) {100}"}, "verbose mode"),
        ({"allOf": [{"patternProperties": {"a": {}}}], "unevaluatedProperties": False}, "use additionalProp"),
        ({"description": "x" * 100_001}, "larger than 100,000 bytes"),
        (nested(100), "nested"),
    ],
)
def test_a_bad_schema_is_refused(schema, message):
    with pytest.raises(InvalidInputError, match=message):
        check_schema(schema)


def test_recursive_and_older_schemas_are_accepted():
    check_schema(TREE)
    older = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    check_schema(older)
    assert violation(older, [1]) == "[0]: 1 is not of type 'string'"


def test_a_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        schema = {"properties": {"a": {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/a.json"}}}
        with pytest.raises(InvalidInputError, match="points outside"):
            check_schema(schema)
        assert "$ref" in violation(schema, {"a": 1})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_pydantic_errors_name_fields_and_leave_values_out():
    with pytest.raises(ValidationError) as caught:
        Ticket(tags=["hunter2"])
    assert describe(caught.value).startswith("text: Field required; tags[0]: ")
    assert "hunter2" not in describe(caught.value)
