"""A tenant's monthly budget: the outermost of the budgets that cover its jobs' calls.

Its row is a running total of what the usage and the running jobs say, and is counted afresh from those. So it
takes in what was spent before the budget was set, and the calls that were under way then.
"""

from datetime import UTC, date, datetime
from functools import partial

import sqlalchemy as sa

from taskhand._core.jsonio import JsonObject
from taskhand._store.db.dialect import Dialect
from taskhand._store.db.tables.budgets import MONTHLY_BUDGET, MonthlyBudgetRow
from taskhand._store.db.tables.jobs import JOB, RUNNING, JobRow
from taskhand._store.db.tables.tenants import TENANT
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import counters, webhooks
from taskhand.errors import PaymentRequiredError

WARNING = "tenant.budget_warning"
WARNING_SHARE = 0.8
RECOUNT_SECONDS = 60
SETTLING_SECONDS = 2
"""For this long after a budget is set, a commit that began without it may still land."""
SPENT = "The tenant's monthly budget has too little left for another model call."
"""With no figures, since the tenant's own users may read it."""

_CAPPED = TENANT.c.monthly_budget_usd.is_not(None)
_WITH_TERMS = (
    sa.select(*TENANT.c["monthly_budget_usd", "budget_set_at"], MONTHLY_BUDGET)
    .outerjoin_from(TENANT, MONTHLY_BUDGET, MONTHLY_BUDGET.c.tenant == TENANT.c.name)
    .where(TENANT.c.name == sa.bindparam("name"), _CAPPED)
)
# Not by the tenant's index, which has its ended jobs too.
_UNDER_WAY = sa.select(JOB.c.reserved).where(
    sa.text(RUNNING), JOB.c.reserved.is_not(None), JOB.c.tenant.concat("") == sa.bindparam("name")
)


def month_of(moment: float) -> date:
    return datetime.fromtimestamp(moment, UTC).date().replace(day=1)


def capped(connection: sa.Connection) -> frozenset[str]:
    """The tenants that have a budget."""
    return frozenset(connection.scalars(sa.select(TENANT.c.name).where(_CAPPED)))


def current(connection: sa.Connection, tenant: str, now: float) -> MonthlyBudgetRow | None:
    if (found := connection.execute(_WITH_TERMS, {"name": tenant}).first()) is None:
        return None
    month, set_at = month_of(now), found.budget_set_at or 0.0
    # A commit that waited for its lock across midnight must not take the row back to the old month.
    month = max(month, month_of(found.counted_at or 0.0))
    budget = MonthlyBudgetRow(tenant=tenant, terms=f"{month} {set_at!r}", limit_usd=found.monthly_budget_usd)
    if found.terms == budget.terms:
        budget = MonthlyBudgetRow(**{name: found._mapping[name] for name in vars(budget)})
    if budget.counted_at < max(now - RECOUNT_SECONDS, set_at + SETTLING_SECONDS):
        [used] = counters.usage(connection, (), counters.UsageFilter(since=month, tenants=[tenant]))
        calls = [call for held in connection.scalars(_UNDER_WAY, {"name": tenant}) for call in held.values()]
        budget.spent_usd, budget.counted_at = used["cost_usd"], max(now, found.counted_at or 0.0)
        budget.reserved_usd, budget.reservations = sum(map(most_usd, calls)), len(calls)
    return budget


def most_usd(reservation: JsonObject) -> float:
    """What a call can cost. Its `usd` is 0 where no job or batch has a budget for it."""
    lost = reservation.get("if_lost") or {"cost_usd": reservation["usd"]}  # from 0.1.0
    return float((lost["cost_usd"] or 0.0) + lost.get("unconfirmed_usd", 0.0))


def locked(tx: Transaction, tenant: str) -> MonthlyBudgetRow | None:
    """Of a tenant whose conversation is locked. Ask for it before changing any reservation."""
    if not tx.terms[tenant].is_capped:
        return None
    return tx.shared((MONTHLY_BUDGET, tenant), partial(current, tx.connection, tenant, tx.now))


def save(tx: Transaction, budget: MonthlyBudgetRow, job: JobRow) -> None:
    """`job` has changed it, and so gets the event if one is due."""
    if not budget.warned and (budget.exhausted or budget.spent_usd >= WARNING_SHARE * budget.limit_usd):
        budget.warned = True
        _warn(tx, budget, job)
    tx.upsert(MONTHLY_BUDGET, dict(vars(budget)))


def _warn(tx: Transaction, budget: MonthlyBudgetRow, job: JobRow) -> None:
    about = {"tenant": budget.tenant, "month": f"{month_of(tx.now):%Y-%m}"}
    tx.emit(job, WARNING, about)
    if url := tx.connection.scalar(sa.select(TENANT.c.webhook_url).filter_by(name=budget.tenant)):
        data = about | {"monthly_budget_usd": budget.limit_usd, "spent_usd": budget.spent_usd}
        webhooks.enqueue(tx, url=url, type=WARNING, data=data, tenant=budget.tenant, agent=job.agent)


def require_money(connection: sa.Connection, dialect: Dialect, tenant: str) -> bool:
    """Before new work is accepted. Gives whether the tenant has a budget."""
    budget = current(connection, tenant, dialect.now(connection))
    if budget is not None and (budget.exhausted or budget.spent_usd >= budget.limit_usd):
        raise refusal()
    return budget is not None


def holds_batches(tx: Transaction, tenant: str) -> bool:
    budget = tx.shared((holds_batches, tenant), partial(current, tx.connection, tenant, tx.now))
    return budget is not None and budget.holds_batches


def refusal() -> PaymentRequiredError:
    return PaymentRequiredError(f"{SPENT} Have monthly_budget_usd raised, or wait for the next month (UTC).")
