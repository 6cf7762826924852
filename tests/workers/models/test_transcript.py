import copy
import json
import random

import pytest

from taskhand._core.chat.messages import check_attachments, read_history
from taskhand._core.chat.transcript import UNKNOWN_OUTCOME, close_open_calls, public, shorten
from taskhand.errors import InvalidInputError

SYSTEM = {"role": "system", "content": "Be brief."}


def user(text="Hi"):
    return {"role": "user", "content": text}


def said(text="Hello"):
    return {"role": "assistant", "content": text}


def asks(*ids, name="f", arguments="{}"):
    calls = [{"id": id, "type": "function", "function": {"name": name, "arguments": arguments}} for id in ids]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def result(id, text="ok"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def test_results_follow_their_calls_and_open_calls_are_closed():
    messages = [
        result("x"),
        asks("a", "b", "c"),
        result("c"),
        user(),
        result("a"),
        asks("a"),
        result("a", "again"),
    ]
    assert close_open_calls(messages) == [
        *(asks("a", "b", "c"), result("a"), result("b", UNKNOWN_OUTCOME), result("c")),
        *(user(), asks("a"), result("a", "again")),
    ]


def levels(messages):
    return [found for level in range(20) if (found := shorten(messages, level)) is not None]


def test_old_output_goes_first_then_old_turns_then_old_rounds_then_the_newest_output():
    old = [user("old" * 500), asks("a"), result("a", "A" * 90_000), said()]
    rounds = [
        asks("b", arguments=json.dumps({"b": "B" * 600})),
        result("b"),
        asks("c"),
        result("c", "C" * 600),
    ]
    messages = [SYSTEM, *old, user("now"), *rounds]
    whole, first, second, third, *_, last = levels(messages)
    assert whole == messages
    assert (len(first), len(first[3]["content"]) < 300, first[-1]) == (len(messages), True, messages[-1])
    assert second == [SYSTEM, user("now"), *rounds]
    assert third == [SYSTEM, user("now"), *rounds[2:]]
    assert last[:3] == third[:3]
    assert len(last[3]["content"]) < 300


def test_nothing_can_go_from_one_question():
    assert shorten([SYSTEM, user("x" * 10_000)], 1) is None


def test_steering_does_not_make_the_question_old():
    messages = [user("question"), asks("a"), result("a"), user("steer"), asks("b"), result("b")]
    assert levels(messages)[-1] == [user("question"), user("steer"), asks("b"), result("b")]


def test_every_level_of_any_history_is_valid_and_smaller():
    for seed in range(100):
        rng, messages = random.Random(seed), [SYSTEM]
        for turn in range(rng.randint(1, 6)):
            messages += [said("x" * rng.randrange(900)), latest := user(f"turn {turn}")]
            for round_ in range(rng.randrange(4)):
                ids = [f"{turn}-{round_}-{n}" for n in range(rng.randint(1, 3))]
                messages += [asks(*ids), *(result(id, "é" * rng.choice([5, 500, 9000])) for id in ids)]
        before = copy.deepcopy(messages)
        found = levels(messages)
        sizes = [len(json.dumps(level, ensure_ascii=False).encode()) for level in found]
        assert sizes == sorted(set(sizes), reverse=True)
        assert 1 < len(found) <= 9
        assert all(read_history(level) == level and level[0] == SYSTEM and latest in level for level in found)
        assert messages == before


def test_a_history_is_read_from_each_of_its_shapes():
    messages = [user(), asks("a"), result("a"), said()]
    dumped = [{**message, "_provider": {"origin": "x"}, "refusal": None} for message in messages]
    assert (
        read_history(dumped)
        == read_history({"data": dumped})
        == read_history({"messages": dumped})
        == messages
    )
    assert public({**said(), "_provider": {}}) == said()


def test_an_atomic_agents_dump_is_read_without_its_classes():
    content = {"class_name": "nowhere.Chat", "data": '{"chat_message": "Hi"}'}
    dump = {"history": [{"role": "user", "content": content, "turn_id": "1"}], "max_messages": None}
    assert read_history(dump) == [user('{"chat_message": "Hi"}')]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ("Hi", "object"),
        ({"role": ["user"], "content": "x"}, "role"),
        ({"role": "user"}, "content"),
        (user([{"type": "video"}]), "type"),
        (result("a"), "no open tool call"),
        (asks("a"), "needs a result"),
        (asks("a", "a"), "twice"),
        (asks("a", name="a.b"), "letters"),
        (asks("a", arguments="{"), "JSON object"),
        ({**user(), "tool_calls": [1]}, "assistant"),
    ],
)
def test_what_a_server_would_refuse_is_refused_with_its_index(bad, reason):
    with pytest.raises(InvalidInputError, match=f"Message 1: .*{reason}"):
        read_history([user(), bad, user()])


def test_attachments_must_be_content_parts():
    def image(url):
        return {"type": "image_url", "image_url": {"url": url}}

    check_attachments([image("data:image/png;base64,AA"), {"type": "file", "file": {"file_id": "f"}}])
    for bad in (
        ["x"],
        [image("file:///a.png")],
        [{"type": "image_url", "image_url": "x"}],
        [image("data:")] * 101,
    ):
        with pytest.raises(InvalidInputError, match="ttachment"):
            check_attachments(bad)
