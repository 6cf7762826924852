"""Finding memory's best matches, with work that is bounded however many entries hold a word.

Ranking every match would read them all. So the index gives a limited number for each word, and for
combinations of the common words; only the most promising of those, and the newest entries, are ranked.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

import sqlalchemy as sa

from taskhand._store.db.tables.memory import MEMORY, TERMS_VECTOR

COMMON_ENTRIES = 500
"""A word in this many entries of a scope is common, and not all of them are looked at."""
NEWEST = 200
"""These entries are always ranked."""
EVERYDAY_ENTRIES = 20
"""A word in this many of the newest is taken to be common without asking the index."""
COMBINED_WORDS = 8
CANDIDATES = 100

_TERMS = sa.select(MEMORY.c.number, MEMORY.c.terms)
_SQLITE_PROBE = (
    f"SELECT rowid FROM memory_terms WHERE memory_terms MATCH ? ORDER BY rowid DESC LIMIT {COMMON_ENTRIES}"
)
_PROBE = sa.select(MEMORY.c.number).where(sa.text(f"{TERMS_VECTOR} @@ query::tsquery"))
_POSTGRES_PROBES = (
    sa.select(sa.func.array(_PROBE.limit(sa.literal_column(str(COMMON_ENTRIES))).scalar_subquery()))
    .select_from(sa.text("unnest(CAST(:queries AS text[])) WITH ORDINALITY AS asked(query, position)"))
    .order_by(sa.text("position"))
)


def best(
    connection: sa.Connection,
    conditions: Sequence[sa.ColumnElement[bool]],
    words: Sequence[str],
    labels: Sequence[str],
    limit: int,
) -> dict[int, float]:
    """By number, the scores of entries with all the labels and some of the words. Rare words count most."""
    newest = _TERMS.where(*conditions).order_by(MEMORY.c.number.desc())
    entries = _read(connection, newest.limit(NEWEST), labels)
    seen = {word: sum(word in held for held in entries.values()) for word in words}
    # Asking PostgreSQL for a word costs as much as there are entries that hold it.
    asked = [word for word in words if seen[word] < EVERYDAY_ENTRIES]
    found = dict(zip(asked, _probe(connection, [[word, *labels] for word in asked]), strict=True))
    counts = {word: len(found[word]) if word in found else COMMON_ENTRIES for word in words}
    weights = {
        word: _weight(count) * (1 - seen[word] / NEWEST / 2) for word, count in counts.items() if count
    }
    promise: defaultdict[int, float] = defaultdict(float)
    groups = _combinations([word for word in words if counts[word] == COMMON_ENTRIES], seen)
    together = zip(groups, _probe(connection, [[*group, *labels] for group in groups]), strict=True)
    for group, numbers in [*(((word,), numbers) for word, numbers in found.items()), *together]:
        weight = len(group) * _weight(len(numbers) or 1)
        for number in numbers:
            promise[number] += weight
    unread = promise.keys() - entries.keys()
    if likely := heapq.nlargest(max(CANDIDATES, limit), unread, key=lambda number: (promise[number], number)):
        # Two scopes may share the digest in their terms, so the columns have the last word. As one
        # value, they cannot tempt the planner to walk the scope's index.
        allowed = sa.case((sa.and_(*conditions), 1), else_=0) == 1
        entries |= _read(connection, _TERMS.where(MEMORY.c.number.in_(likely), allowed), labels)
    scores = {
        number: score / len(held) ** 0.1  # a long entry matches more by chance
        for number, held in entries.items()
        if (score := sum(weight for word, weight in weights.items() if word in held))
    }
    return dict(heapq.nlargest(limit, scores.items(), key=lambda item: (item[1], item[0])))


def _weight(entries: int) -> float:
    return math.log1p(COMMON_ENTRIES / entries)


def _combinations(common: Sequence[str], seen: Mapping[str, int]) -> list[Sequence[str]]:
    """Common words that may be rare together: the least common of them all at once, and neighbours."""
    rarest = sorted(common, key=seen.__getitem__)[:COMBINED_WORDS]
    pairs = pairwise([word for word in common if word in rarest and seen[word] < EVERYDAY_ENTRIES])
    return [*pairs, rarest] if len(rarest) > 1 else []


def _read(connection: sa.Connection, query: sa.Executable, labels: Sequence[str]) -> dict[int, set[str]]:
    entries = {number: set(text.split(" ")) for number, text in connection.execute(query)}
    return {number: held for number, held in entries.items() if held.issuperset(labels)}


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
        return list(connection.scalars(_POSTGRES_PROBES, {"queries": list(map(_tsquery, groups))}))
    finally:
        if not connection.invalidated:
            connection.exec_driver_sql("COMMIT")


def _fts_query(terms: Sequence[str]) -> str:
    return " AND ".join(f'"{term}"' for term in terms)


def _tsquery(terms: Sequence[str]) -> str:
    return " & ".join(f"'{term}'" for term in terms)
