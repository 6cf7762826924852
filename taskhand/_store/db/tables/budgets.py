"""Budgets, and the running totals of what models have been used for."""

from taskhand._store.db.tables.columns import Record, count, flag, identifier, partial_index, real, table_of


class BudgetRow(Record, table=True):
    __tablename__ = "budget"
    __table_args__ = (
        partial_index("budget_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
    )

    id: str = identifier(primary_key=True)
    """That of the job or the batch that has it."""
    conversation_id: str | None = identifier(None)
    """Whose lock guards it; `None` if it is shared between conversations."""
    parent_id: str | None = identifier(None)
    """The budget that it lies within."""
    limit_usd: float = real()
    spent_usd: float = real(0.0)
    reserved_usd: float = real(0.0)
    reservations: int = count(0)
    exhausted: bool = flag()
    """It has refused a call since its limit was last set."""


class UsageRow(Record, table=True):
    """It names no job, so it outlives them."""

    __tablename__ = "usage"

    day: int = count(primary_key=True)
    """Days since 1970, in UTC."""
    agent: str = identifier(primary_key=True)
    model: str = identifier(primary_key=True)
    shard: int = count(primary_key=True)
    """Each process adds to rows of its own, so that the fleet's commits do not queue on one."""
    calls: int = count(0)
    failed_calls: int = count(0)
    rate_limited_calls: int = count(0)
    unpriced_calls: int = count(0)
    input_tokens: int = count(0)
    output_tokens: int = count(0)
    cached_tokens: int = count(0)
    reasoning_tokens: int = count(0)
    cost_usd: float = real(0.0)
    rate_limit_seconds: float = real(0.0)


BUDGET, USAGE = map(table_of, (BudgetRow, UsageRow))
