"""Finding memory's best matches, with work that is bounded however many entries hold a word.

Ranking every match would read them all. So the index gives a limited number for each word, and for
combinations of the common words; only the most promising of those are read and ranked.
"""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import sqlalchemy as sa

from taskhand.store.tables.memory import MEMORY, TERMS_VECTOR

COMMON_ENTRIES = 500
"""A word in this many entries of a scope is common, and not all of them are looked at."""
MAX_PAIRS = 8
CANDIDATES = 100

_SQLITE_PROBE = (
    f"SELECT rowid FROM memory_terms WHERE memory_terms MATCH ? ORDER BY rowid DESC LIMIT {COMMON_ENTRIES}"
)
_POSTGRES_PROBES = f"""
    SELECT ARRAY(SELECT number FROM memory WHERE {TERMS_VECTOR} @@ query::tsquery LIMIT {COMMON_ENTRIES})
    FROM unnest(%s::text[]) WITH ORDINALITY AS asked(query, position) ORDER BY position"""


def best(
    connection: sa.Connection,
    within: Sequence[sa.ColumnElement[bool]],
    words: Sequence[str],
    labels: Sequence[str],
    limit: int,
) -> list[int]:
    """The numbers of entries that have all the labels and some of the words. Rare words count most."""
    found = dict(zip(words, _probe(connection, [[word, *labels] for word in words]), strict=True))
    weights = {word: math.log1p(COMMON_ENTRIES / len(numbers)) for word, numbers in found.items() if numbers}
    if not weights:
        return []
    evidence = [(numbers, weights[word]) for word, numbers in found.items() if numbers]
    common = [word for word in weights if len(found[word]) == COMMON_ENTRIES]
    groups = [*pairwise(common[: MAX_PAIRS + 1]), *([common] if len(common) > 2 else [])]
    for group, numbers in zip(groups, _probe(connection, [[*one, *labels] for one in groups]), strict=True):
        evidence.append((numbers, len(group) * math.log1p(COMMON_ENTRIES / (len(numbers) or 1))))
    promise: Counter[int] = Counter()
    for numbers, weight in evidence:
        promise.update(dict.fromkeys(numbers, weight))
    candidates = heapq.nlargest(max(CANDIDATES, limit), promise, key=lambda number: (promise[number], number))
    if common:  # PostgreSQL's index gives its matches in no order, so it may have left out the newest
        newest = sa.select(MEMORY.c.number).where(*within).order_by(MEMORY.c.number.desc()).limit(CANDIDATES)
        candidates += connection.scalars(newest)
    ranked = []
    for number, text in connection.execute(
        sa.select(MEMORY.c.number, MEMORY.c.terms).where(MEMORY.c.number.in_(candidates))
    ):
        held = set(text.split(" "))
        score = sum(weight for word, weight in weights.items() if word in held)
        if score and held.issuperset(labels):
            ranked.append((score / len(held) ** 0.1, number))  # a long entry matches more by chance
    return [number for _, number in heapq.nlargest(limit, ranked)]


def holds_all(connection: sa.Connection, terms: Sequence[str]) -> sa.TextClause:
    """A condition on the memory table."""
    if connection.dialect.name == "sqlite":
        matches = "number IN (SELECT rowid FROM memory_terms WHERE memory_terms MATCH :terms)"
        return sa.text(matches).bindparams(terms=_fts_query(terms))
    return sa.text(f"{TERMS_VECTOR} @@ CAST(:terms AS tsquery)").bindparams(terms=_tsquery(terms))


def _probe(connection: sa.Connection, groups: Sequence[Sequence[str]]) -> list[Sequence[int]]:
    """For each group, up to `COMMON_ENTRIES` of the entries that hold all its terms."""
    if not groups:
        return []
    if connection.dialect.name == "sqlite":
        return [
            connection.exec_driver_sql(_SQLITE_PROBE, (_fts_query(group),)).scalars().all()
            for group in groups
        ]
    # A limit tempts the planner to scan the table, which is slow for every word but the commonest.
    connection.exec_driver_sql("BEGIN; SET LOCAL enable_seqscan = off")
    try:
        return list(connection.exec_driver_sql(_POSTGRES_PROBES, (list(map(_tsquery, groups)),)).scalars())
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("COMMIT")


def _fts_query(terms: Sequence[str]) -> str:
    return " AND ".join(f'"{term}"' for term in terms)


def _tsquery(terms: Sequence[str]) -> str:
    return " & ".join(f"'{term}'" for term in terms)
