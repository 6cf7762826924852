"""The index, on both databases."""

import random
from functools import partial

import pytest

from taskhand._core.jsonio import clean_text
from taskhand._core.settings import Settings
from taskhand._store import Store, migrate
from taskhand._store.jobs.submission import new_id
from taskhand._store.records.memory import entries as memory
from taskhand._store.records.memory import index_terms, ranking
from taskhand._store.records.memory.entries import Selection


class Memory:
    def __init__(self, store):
        self.store = store

    async def add(self, *texts, agent="a", scope="", tags=()):
        entries = [memory.new_entry(new_id(), agent, scope, text, tags) for text in texts]
        await self.store.write(lambda tx: [memory.add(tx, entry) for entry in entries])

    async def search(self, query, agent="a", scope="", limit=5, **more):
        found = await self.store.read(memory.search, [Selection(agent, scope, **more)], query, limit)
        return [entry["content"] for entry in found]


@pytest.fixture
async def mind(database_url):
    settings = Settings(database_url=database_url)
    migrate(settings)
    store = Store(settings, lambda outbox: None)
    yield Memory(store)
    await store.close()


async def test_words_match_whatever_their_form_case_accents_or_script(mind):
    pairs = {
        "Refunds were shipped": ["refunded", "SHIPPING", "refund's"],
        "Two policies, one address": ["policy", "addresses"],
        "Café Straße": ["cafe", "STRASSE", "cafe\u0301"],
        "Возврат денег": ["возврат"],
        "退款需要五天": ["退款", "五天退"],
        "किताब वापस": ["किताब"],
        "order A-1042": ["1042"],
    }
    await mind.add(*pairs)
    for text, queries in pairs.items():
        for query in queries:
            assert await mind.search(query) == [text], query


async def test_more_and_rarer_words_rank_first_and_fillers_match_nothing(mind):
    await mind.add("the red lamp", "the blue lamp", "the red chair", "the green lamp", "the sofa")
    assert await mind.search("where is the red lamp") == [
        "the red lamp",
        "the red chair",
        "the green lamp",
        "the blue lamp",
    ]
    assert await mind.search("the piano") == []


async def test_text_is_never_query_syntax(mind):
    await mind.add("cats and dogs", "cats alone", "catalogue")
    assert await mind.search("cats NOT dogs") == ["cats and dogs", "cats alone"]
    assert await mind.search("!dogs") == await mind.search('terms:"dogs') == ["cats and dogs"]
    assert await mind.search("catal*") == await mind.search("catal:*") == await mind.search("'\\") == []
    chance = random.Random(5)
    pieces = [*"\"'\\()&|!:*^-+%_{}<>;? \n\x00é字ﷺ\u0301\u0e3f", " NEAR(", " OR ", "%s", "x" * 3000]
    for number in range(40):
        text = clean_text("".join(chance.choices(pieces, k=12))) + f" mark{number}"
        await mind.add(text, tags=[text[:50]])
        assert await mind.search(text, tags=[text[:50]], limit=1) == [text]


async def test_an_entry_is_seen_only_by_its_agent_and_scope(mind, monkeypatch):
    monkeypatch.setattr(index_terms, "fingerprint", lambda value: "0" * 32)  # as if every digest collided
    places = [("a", ""), ("a", "ada"), ("a", "Ada"), ("a", "ada "), ("a", "%"), ("b", "ada")]
    for agent, scope in places:
        await mind.add(f"secret of {agent}/{scope}", agent=agent, scope=scope)
    for agent, scope in places:
        assert await mind.search("secret", agent, scope, limit=10) == [f"secret of {agent}/{scope}"]


async def test_the_best_match_is_found_among_many_that_hold_its_words(mind):
    crowd = ranking.COMMON_ENTRIES + 150
    await mind.add(*(f"{word} number{n}" for n in range(crowd) for word in ("invoice", "late")))
    await mind.add("late invoice", "invoice zebra")
    await mind.add(*(f"{word} number{n}" for n in range(crowd) for word in ("invoice", "late")))
    assert await mind.search("invoice late", limit=1) == ["late invoice"]
    assert await mind.search("invoice zebra", limit=1) == ["invoice zebra"]
    assert await mind.search("invoice", limit=1) == [f"invoice number{crowd - 1}"]


async def test_an_erased_entry_leaves_the_index(mind):
    await mind.add("old secret", tags=["Private"])
    assert (
        await mind.store.write(partial(memory.erase_some, wanted=Selection("a", "", tags=["private"]))) == 1
    )
    await mind.add("new fact")  # SQLite gives it the same number
    assert await mind.search("secret") == []
    assert await mind.store.read(memory.page, Selection("a", "", tags=["private"]), 10) == ([], False)
