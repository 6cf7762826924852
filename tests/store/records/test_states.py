"""A state is stored as its changes, and read whole."""

import asyncio
import random

import pytest
import sqlalchemy as sa

from taskhand._core import json_changes
from taskhand._core.jsonio import dumps, loads_exactly
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.db.tables.conversations import EVENT
from taskhand._store.records import conversations, events, states

NOTES = [f"{number:04}" * 125 for number in range(100)]


def edited(value, dice):
    """Of any JSON value, with many that Python takes for equal."""
    leaves = [0, 1, 1.0, True, False, None, 2**70, "", "é" * 40, {}, [], {"value": 1}, [[0, 1]], NOTES[:3]]
    if dice.random() < 0.1 or not isinstance(value, dict | list | str):
        return dice.choice(leaves)
    cut = dice.randint(0, len(value))
    if isinstance(value, str):
        return value[:cut] + dice.choice(["", "é", "new"]) + value[cut + dice.randint(0, 2) :]
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    items = [(key, edited(item, dice) if dice.random() < 0.4 else item) for key, item in items]
    added = [(dice.choice("abcdefg"), dice.choice(leaves)) for _ in range(dice.randint(0, 3))]
    items[cut : cut + dice.randint(0, 1)] = added
    if dice.random() < 0.2:
        dice.shuffle(items)
    return dict(items) if isinstance(value, dict) else [item for _, item in items]


def test_changes_give_the_new_value_to_the_byte_and_leave_the_old_one_alone():
    dice, old = random.Random(1), {}
    for _ in range(3000):
        new, kept = edited(old, dice), dumps(old)
        stored = loads_exactly(dumps(json_changes.between(old, new)))
        assert dumps(json_changes.apply(old, stored)) == dumps(new)
        assert dumps(old) == kept
        old = new


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NOTES, [*NOTES, "more"]),
        (NOTES, ["more", *NOTES]),
        (NOTES, [*NOTES[1:], "more"]),
        (NOTES, NOTES[50:] + NOTES[:50]),
        (["open"] * 9000, ["done"] + ["open"] * 8998 + ["done"]),
        ([{"notes": NOTES, "done": False}], [{"notes": NOTES, "done": True}]),
        ({"b": NOTES, "c": 1}, {"a": 1, "b": NOTES}),
        ("".join(NOTES), "".join([*NOTES[:50], "more", *NOTES[50:]])),
    ],
    ids=["append", "prepend", "slide", "move", "tick", "edit an item", "members", "text"],
)
def test_a_small_change_of_a_large_value_is_small(old, new):
    assert len(dumps(json_changes.between({"it": old}, {"it": new}))) < 120


async def test_storage_grows_with_the_changes_and_every_state_is_read_whole(database_url):
    settings = Settings(database_url=database_url)
    migrate(settings)
    store, wanted = Store(settings, lambda _: None), {}

    def change(tx, count):
        conversation, state = tx.conversation("c"), {"notes": NOTES[:count]}
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
        wanted[conversation.events] = state
        tx.emit(conversation, "noted", {"changes": count})

    try:
        await asyncio.gather(
            *(
                store.write(lambda tx, n=n: change(tx, n), conversation_id="c", create=True)
                for n in range(101)
            )
        )
        stored = store.read_now(lambda connection: connection.scalars(sa.select(EVENT.c.data)).all())
        assert len(dumps(stored)) < 4 * len(dumps(NOTES))
        for after, limit in (0, 1000), (77, 5), (200, 1):
            read = store.read_now(events.read, "conversation", "c", after, limit)
            shown = {event["id"]: event["data"] for event in read if event["type"] == "state.changed"}
            assert shown == {id: {"state": wanted[id]} for id in wanted if after < id <= after + limit}
        assert store.read_now(states.before, "c", 1) is None
        assert all(store.read_now(states.before, "c", id + 2) == wanted[id] for id in wanted)
    finally:
        await store.close()
