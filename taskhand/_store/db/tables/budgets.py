"""Budgets."""

from dataclasses import dataclass

from taskhand._store.db.tables.columns import Id, partial_index, table


@dataclass(kw_only=True)
class BudgetRow:
    id: Id
    """That of the job or the batch that has it."""
    conversation_id: Id | None = None
    """Whose lock guards it; `None` if it is shared between conversations."""
    parent_id: Id | None = None
    """The budget that it lies within."""
    limit_usd: float
    spent_usd: float = 0.0
    reserved_usd: float = 0.0
    reservations: int = 0
    longest_answer: int = 0
    """In tokens, of the calls that it has paid for."""
    exhausted: bool = False
    """It has refused a call since its limit was last set."""


BUDGET = table(
    "budget",
    BudgetRow,
    "id",
    partial_index("budget_conversation", "conversation_id", where="conversation_id IS NOT NULL"),
)


@dataclass(kw_only=True)
class MonthlyBudgetRow:
    """Guarded by its tenant's lock."""

    tenant: Id
    terms: str
    """The month, and when the limit was set. Under others the row starts afresh."""
    limit_usd: float
    spent_usd: float = 0.0
    reserved_usd: float = 0.0
    reservations: int = 0
    counted_at: float = 0.0
    exhausted: bool = False
    """New work is refused."""
    holds_batches: bool = False
    warned: bool = False


MONTHLY_BUDGET = table("monthly_budget", MonthlyBudgetRow, "tenant")
