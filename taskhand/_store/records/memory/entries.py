"""An agent's memory: knowledge that it was given, and the tasks that it has done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import Field, StringConstraints

from taskhand._core import jsonio, tenancy
from taskhand._core.jobs import outward
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._store.db import paging
from taskhand._store.db.dialect import Row
from taskhand._store.db.tables.columns import filters
from taskhand._store.db.tables.jobs import JOB, STEP, JobRow
from taskhand._store.db.tables.memory import MEMORY
from taskhand._store.db.transaction import Transaction
from taskhand._store.records.memory import index_terms, ranking, scopes

MAX_CONTENT_CHARACTERS = 10_000
MAX_TAGS = 20
MAX_TAG_CHARACTERS = 100
MAX_TASK_PART_CHARACTERS = 4000
"""Of a task's input, context, plan, output and error, each."""
MAX_TASK_STEPS = 50
ERASED_AT_ONCE = 500

Kind = Literal["knowledge", "task"]
Content = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_CONTENT_CHARACTERS)
]
Tag = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_TAG_CHARACTERS)]
Tags = Annotated[list[Tag], Field(max_length=MAX_TAGS)]

_SHOWN = [column for column in MEMORY.c if column.name != "terms"]


@dataclass(frozen=True)
class Selection:
    agent: str
    scope: str | None
    """Empty for the unscoped entries. `None` is every scope, which allows no tags and no search."""
    kind: Kind | None = None
    tags: Sequence[str] = ()
    operators_only: bool = False
    """Leave out what jobs wrote."""
    tenant: str = tenancy.DEFAULT

    @property
    def stored_scope(self) -> str:
        assert self.scope is not None
        return tenancy.qualified(self.tenant, self.scope)

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        whose = MEMORY.c.tenant == self.tenant if self.scope is None else MEMORY.c.scope == self.stored_scope
        found = [MEMORY.c.agent == self.agent, whose]
        return [*found, MEMORY.c.job_id.is_(None)] if self.operators_only else found

    def labels(self) -> list[str]:
        return index_terms.of_labels(self.agent, self.stored_scope, self.kind, self.tags)

    def select(self, connection: sa.Connection, *columns: sa.Column[Any]) -> sa.Select[*tuple[Any, ...]]:
        query = sa.select(*columns).where(*self.conditions(), *filters(MEMORY, kind=self.kind))
        return query.where(ranking.holds_all(connection, self.labels())) if self.tags else query


def seen_by_job(
    job: JobRow, options: JobOptions, kind: Kind | None = None, tags: Sequence[str] = ()
) -> list[Selection]:
    own = Selection(job.agent, scopes.of_job(options, job.conversation_id), kind, tags, tenant=job.tenant)
    if options.in_eval and kind != "task":
        given = [scopes.UNSCOPED, *([scopes.SHARED] if options.shares_memory else [])]
        return [own, *(replace(own, scope=one, kind="knowledge", operators_only=True) for one in given)]
    if own.scope == scopes.SHARED:
        return [own, replace(own, scope=scopes.UNSCOPED)]
    if scopes.named_by(options) or kind == "task":
        return [own]
    return [own, replace(own, scope=scopes.UNSCOPED, kind="knowledge", operators_only=True)]


def new_entry(
    id: str,
    agent: str,
    scope: str,
    content: Any,
    tags: Sequence[str] = (),
    *,
    tenant: str = tenancy.DEFAULT,
    job: JobRow | None = None,
    outcome: JsonObject | None = None,
) -> Row:
    """Knowledge, or with an outcome a task. A job's is that job's tenant's."""
    tenant = job.tenant if job else tenant
    scope = tenancy.qualified(tenant, scope)
    kind = "knowledge" if outcome is None else "task"
    about = _leaves([content, *tags, *([outcome["context"], outcome["output"]] if outcome else [])])
    found_by = index_terms.of_text(agent, scope, " ".join(about)) + index_terms.of_labels(
        agent, scope, kind, tags
    )
    return {
        "id": id,
        "tenant": tenant,
        "agent": agent,
        "scope": scope,
        "kind": kind,
        "content": content,
        "tags": list(dict.fromkeys(tags)),
        "outcome": outcome,
        "job_id": job and job.id,
        "conversation_id": job and job.conversation_id,
        "terms": " ".join(found_by),
    }


def add(tx: Transaction, entry: Row) -> Row:
    stored = entry | {"created_at": tx.now}
    tx.execute(MEMORY.insert(), stored)
    return stored


def add_task(tx: Transaction, job: JobRow) -> None:
    """Record a job that has just ended. A retry's entry takes the place of the failure's."""
    request = tx.execute(sa.select(JOB.c.input, JOB.c.options).where(JOB.c.id == job.id)).one()
    done = sa.select(STEP.c.kind, STEP.c.name, STEP.c.status).where(
        STEP.c.job_id == job.id, STEP.c.kind.not_in(("model", "note", "plan"))
    )
    why = job.error_message and outward.told(job.error_message, job.error_code)  # later prompts have it
    options, error = request.options, {"code": job.error_code, "message": cut(why)}
    outcome = {
        "status": job.status,
        "output": cut(job.output),
        "error": error if job.error_code else None,
        "run_seconds": round(job.run_seconds, 3),
        "context": cut(options.context),
        "plan": cut(_step_output(tx, job, "plan")),
        "steps": [
            dict(step) for step in tx.execute(done.order_by(STEP.c.position).limit(MAX_TASK_STEPS)).mappings()
        ],
    }
    task = _step_output(tx, job, "input_file") if options.input_file else request.input
    tags = [options.task_type] if options.task_type else []
    if job.attempt > 1:
        tx.execute(MEMORY.delete().where(MEMORY.c.id == job.id))
    scope = scopes.of_job(options, job.conversation_id)
    add(tx, new_entry(job.id, job.agent, scope, cut(task), tags, job=job, outcome=outcome))


def _step_output(tx: Transaction, job: JobRow, key: str) -> Any:
    return tx.execute(sa.select(STEP.c.output).where(STEP.c.job_id == job.id, STEP.c.key == key)).scalar()


def search(connection: sa.Connection, among: Sequence[Selection], query: Any, limit: int) -> list[Row]:
    """Best first. `query` is text, or JSON whose values are."""
    text = " ".join(_leaves(query))[:MAX_CONTENT_CHARACTERS]
    scores: dict[int, float] = {}
    for wanted in among:
        words = index_terms.of_query(wanted.agent, wanted.stored_scope, text)
        scores |= ranking.best(connection, wanted.conditions(), words, wanted.labels(), limit)
    numbers = sorted(scores, key=lambda number: (scores[number], number), reverse=True)[:limit]
    if not numbers:
        return []
    rows = connection.execute(sa.select(*_SHOWN).where(MEMORY.c.number.in_(numbers))).mappings()
    return sorted(map(dict, rows), key=lambda row: numbers.index(row["number"]))


def newest(connection: sa.Connection, among: Sequence[Selection], limit: int) -> list[Row]:
    found = [row for wanted in among for row in page(connection, wanted, limit).items]
    return sorted(found, key=lambda row: -row["number"])[:limit]


def page(
    connection: sa.Connection, wanted: Selection, limit: int, before: int | None = None
) -> paging.Page[Row]:
    """Newest first."""
    query = wanted.select(connection, *_SHOWN).order_by(MEMORY.c.number.desc())
    if before is not None:
        query = query.where(MEMORY.c.number < before)
    return paging.read(connection, dict, query, limit, *MEMORY.c["content", "tags", "outcome"])


def erase_some(tx: Transaction, wanted: Selection) -> int:
    """Up to `ERASED_AT_ONCE` entries, so that other writes can come between."""
    some = wanted.select(tx.connection, MEMORY.c.number).limit(ERASED_AT_ONCE).correlate(None)
    return _erase(tx, MEMORY.c.number.in_(some))


def erase_entry(tx: Transaction, agent: str, entry_id: str, tenant: str | None = None) -> int:
    """With a tenant, only if it is that tenant's."""
    return _erase(tx, MEMORY.c.agent == agent, MEMORY.c.id == entry_id, *filters(MEMORY, tenant=tenant))


def erase_conversation(tx: Transaction, conversation_id: str) -> int:
    """All that its jobs, children included, left in any agent's memory."""
    return _erase(tx, MEMORY.c.conversation_id == conversation_id)


def _erase(tx: Transaction, *conditions: sa.ColumnElement[bool]) -> int:
    erased = tx.execute(MEMORY.delete().where(*conditions)).rowcount
    if erased:
        purge_index(tx)
    return erased


def purge_index(tx: Transaction) -> None:
    """SQLite's index only marks a deleted entry, and keeps its words until it is next merged."""
    if tx.dialect.name == "sqlite":
        tx.execute(sa.text("INSERT INTO memory_terms (memory_terms) VALUES ('optimize')"))


def cut(value: Any, characters: int = MAX_TASK_PART_CHARACTERS) -> Any:
    text = jsonio.as_text(value)
    return value if len(text) <= characters else f"{text[:characters]} [cut]"


def _leaves(value: Any) -> Iterator[str]:
    """The text in a JSON value. Its keys are left out, since all tasks of a typed agent share them."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
