"""How long a search of memory takes when one scope holds 100,000 entries, and how often it finds its mark.

uv run --group ci benchmarks/memory_search.py
"""

import argparse
import itertools
import random
import statistics
import tempfile
import time

import sqlalchemy as sa
from workload import harness

from taskhand._core.settings import Settings
from taskhand._store import migrate
from taskhand._store.db.dialect import open_dialect
from taskhand._store.db.tables.memory import MEMORY
from taskhand._store.records.memory import entries

VOCABULARY = [f"word{rank}" for rank in range(1, 20_001)]
WORDS_PER_ENTRY = 30
SEARCHES = 50

Search = tuple[list[str], int | None]
"""A query's words, and the entry that it should find."""


def make_texts(count: int, chance: random.Random) -> list[list[str]]:
    """Words follow Zipf's law, so the commonest is in nearly every entry."""
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))
    return [chance.choices(VOCABULARY, cum_weights=weights, k=WORDS_PER_ENTRY) for _ in range(count)]


def make_searches(texts: list[list[str]], chance: random.Random) -> dict[str, list[Search]]:
    marks = chance.sample(range(len(texts)), SEARCHES)
    return {
        "one rare word": [([word], None) for word in chance.sample(VOCABULARY[10_000:], SEARCHES)],
        "the commonest word": [(VOCABULARY[:1], None)] * SEARCHES,
        "the 5 commonest words": [(VOCABULARY[:5], None)] * SEARCHES,
        "the 32 commonest words": [(VOCABULARY[:32], None)] * SEARCHES,
        "8 words of an entry and 4 of another": [
            (chance.sample(texts[mark], 8) + chance.sample(chance.choice(texts), 4), mark) for mark in marks
        ],
    }


def measure(url: str, texts: list[list[str]], searches: dict[str, list[Search]]) -> None:
    settings = Settings(database_url=url)
    migrate(settings)
    dialect = open_dialect(settings)
    with dialect.engine.connect() as connection:
        for start in range(0, len(texts), 1000):
            rows = [
                entries.new_entry(str(number), "agent", "", " ".join(words)) | {"created_at": 0.0}
                for number, words in enumerate(texts[start : start + 1000], start)
            ]
            dialect.begin(connection)
            connection.execute(MEMORY.insert(), rows)
            connection.exec_driver_sql("COMMIT")
        for name, queries in searches.items():
            print(f"| {dialect.name} | {name} | {time_searches(connection, queries)} |", flush=True)
    dialect.engine.dispose()


def time_searches(connection: sa.Connection, queries: list[Search]) -> str:
    times, hits = [], []
    for words, mark in queries:
        began = time.perf_counter()
        found = entries.search(connection, [entries.Selection("agent", "", "knowledge")], " ".join(words), 3)
        times.append((time.perf_counter() - began) * 1000)
        if mark is not None:
            hits.append(str(mark) in [entry["id"] for entry in found])
    share = f"{sum(hits)} of {len(hits)}" if hits else ""
    return f"{statistics.median(times):.1f} | {max(times):.1f} | {share}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    chance = random.Random(1)
    texts = make_texts(parser.parse_args().entries, chance)
    searches = make_searches(texts, chance)
    print("| Database | Query | Median ms | Slowest ms | In the first 3 |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        measure(f"sqlite:///{folder}/taskhand.db", texts, searches)
    with harness.PostgresServer() as postgres:
        measure(postgres.new_database(), texts, searches)


if __name__ == "__main__":
    main()
