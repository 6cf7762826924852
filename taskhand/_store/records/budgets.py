"""Budgets: a bound on a call's cost is reserved before it, and its real cost is settled after it.

A job's `budget_id` names the innermost budget that covers it, and a call must fit every budget from
there outwards. A job's own budget is guarded by its conversation's lock. Those that conversations
share (a batch's) have one lock between them, taken after the conversations', so there is no order
to get wrong. Outermost is the tenant's monthly budget, whose lock the transaction took at its start.

A call with no budget is reserved too, on its job alone, so that it is counted if it is lost.
"""

from dataclasses import dataclass, field
from typing import Literal

import sqlalchemy as sa

from taskhand._core.jobs.waiting import WaitingOn
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.budgets import BUDGET, BudgetRow, MonthlyBudgetRow
from taskhand._store.db.tables.columns import first_record
from taskhand._store.db.tables.jobs import JOB, STEP, JobRow
from taskhand._store.db.transaction import Transaction
from taskhand._store.records import counters, steps
from taskhand._store.records.customers import monthly
from taskhand.errors import InvalidInputError

ANSWER_MARGIN = 4
"""A shared budget lowers a cap to no less than this many times the longest answer so far."""
CRUMBS_USD = 0.01

_BY_ID = sa.select(BUDGET).where(BUDGET.c.id == sa.bindparam("id"))


@dataclass(frozen=True, slots=True)
class Quote:
    """The most that a call can cost, given the cap on its output."""

    model: str
    input_usd: float
    usd_per_output_token: float
    wanted_cap: int
    least_cap: int
    likely: JsonObject = field(default_factory=dict)
    """The usage that it probably has."""
    no_price: str | None = None
    """If the model has none, what to say under a budget."""

    def usd(self, cap: int) -> float:
        return self.input_usd + cap * self.usd_per_output_token


@dataclass(frozen=True, slots=True)
class Reservation:
    cap: int
    usd: float
    if_lost: JsonObject
    """The usage to charge if its end is never seen."""
    is_binding: bool
    """A budget covers the call, so the cap must be sent."""


@dataclass(frozen=True, slots=True)
class Refusal:
    remedy: Literal["wait", "park", "fail"]
    """`wait` for other calls to settle, `park` until its batch goes on, or `fail`."""
    reason: str
    owner_id: str | None = None
    """With `fail`, the job whose budget it is."""
    waiting_on: WaitingOn = "budget"
    code: str = "budget_exceeded"


_RESERVED = Refusal("wait", "What is left of the budget is reserved for calls that are under way.")


def require_price(spec: AgentSpec) -> None:
    """Call this before accepting a budget for the agent."""
    if spec.priced is False:
        raise InvalidInputError(
            f'A budget needs a price, and the model of the agent "{spec.name}" has none. Set '
            "input_usd_per_million and output_usd_per_million in its entry of taskhand.toml.",
            code="model_not_priced",
        )


def open_shared(tx: Transaction, budget_id: str, limit_usd: float, *, spent_usd: float = 0.0) -> None:
    """Make a budget for the jobs that will be submitted with this `budget_id`."""
    _open(tx, BudgetRow(id=budget_id, limit_usd=limit_usd, spent_usd=spent_usd))


def set_limit(tx: Transaction, budget_id: str, limit_usd: float) -> None:
    """Then wake the jobs that are parked on it."""
    budget = _locked(tx, budget_id)
    budget.limit_usd, budget.exhausted = limit_usd, False
    _save(tx, budget)


def delete(tx: Transaction, budget_id: str) -> None:
    """Once no job that it covers can run again."""
    tx.lock_shared()
    tx.execute(BUDGET.delete().where(BUDGET.c.id == budget_id))


def get(connection: sa.Connection, budget_id: str) -> BudgetRow | None:
    return first_record(BudgetRow, connection.execute(_BY_ID, {"id": budget_id}))


def cover(tx: Transaction, job: JobRow) -> None:
    """Make the job's `budget_usd`, which is new or has changed, hold for its whole tree."""
    if job.budget_usd is None:
        return
    if job.budget_id == job.id:
        set_limit(tx, job.id, job.budget_usd)
        return
    own = BudgetRow(id=job.id, limit_usd=job.budget_usd, spent_usd=job.cost_usd or 0.0)
    own.conversation_id, own.parent_id = job.conversation_id, job.budget_id
    _open(tx, own)
    _move_within(tx, job, job.id)


def _move_within(tx: Transaction, job: JobRow, budget_id: str) -> None:
    job.budget_id = budget_id
    for child in tx.jobs(JOB.c.parent_id == job.id) if job.children else ():
        _put_under(tx, child, budget_id)


def _put_under(tx: Transaction, job: JobRow, budget_id: str) -> None:
    if job.budget_id == job.id:
        own = _locked(tx, job.id)
        own.parent_id = budget_id
        _save(tx, own)
    else:
        _move_within(tx, job, budget_id)


def take_in(tx: Transaction, root: JobRow, budget_id: str, *, counted_usd: float) -> None:
    """Have a shared budget cover a tree that began without it: its cost so far, and its calls under way."""
    if budget_id in (budget.id for budget in _own(tx, root)):
        return
    budget = _locked(tx, budget_id)
    budget.spent_usd -= counted_usd
    for job in tx.jobs(JOB.c.conversation_id == root.conversation_id):
        if tx.root(job) is not root or (job is not root and job.finished_at is not None):
            continue  # a child that has ended is in its parent's cost
        budget.spent_usd += job.cost_usd or 0.0
        held = {key: call | {"usd": monthly.most_usd(call)} for key, call in (job.reserved or {}).items()}
        job.reserved = held or None
        budget.reserved_usd += sum(call["usd"] for call in held.values())
        budget.reservations += len(held)
    _save(tx, budget)
    _put_under(tx, root, budget_id)


def reserve(tx: Transaction, job: JobRow, key: str, quote: Quote) -> Reservation | Refusal:
    """Set aside the most that the step's call can cost, with the highest cap that the money allows."""
    budgets, cap = _covering(tx, job), quote.wanted_cap
    if budgets and quote.no_price:
        return Refusal("fail", quote.no_price, job.id, code="model_not_priced")
    for budget in budgets:
        if quote.usd(quote.wanted_cap) <= _left(budget):
            continue
        least = _least_cap(tx, job, budget, quote)
        if quote.usd(least) > _left(budget):
            if isinstance(budget, MonthlyBudgetRow):
                return _exhaust_month(tx, job, budget)
            return _exhaust(tx, budget, quote, least)
        if quote.usd(cap) > _left(budget):
            cap = max(least, int((_left(budget) - quote.input_usd) / quote.usd_per_output_token))
    usd = quote.usd(cap)
    if any(budget.reservations and usd > _left(budget) - budget.reserved_usd for budget in budgets):
        return _RESERVED
    for budget in budgets:
        budget.reserved_usd += usd
        budget.reservations += 1
        _save_covering(tx, job, budget)
    lost = lost_usage(quote.likely, usd)
    held = {"usd": usd if job.budget_id else 0.0, "model": quote.model, "if_lost": lost}
    job.reserved = {**(job.reserved or {}), key: held}
    return Reservation(cap, usd, lost, bool(budgets))


def _least_cap(tx: Transaction, job: JobRow, budget: BudgetRow | MonthlyBudgetRow, quote: Quote) -> int:
    """To stop early fails a job, which may yet have fitted. It only pauses a batch, whose row would be
    paid for twice if it were cut off, so there an answer gets far more room."""
    usual: int = quote.likely.get("output_tokens", 0)
    if isinstance(budget, MonthlyBudgetRow):
        needed = ANSWER_MARGIN * usual if tx.root(job).batch_id else usual
    else:
        needed = usual if budget.conversation_id else ANSWER_MARGIN * max(usual, budget.longest_answer)
    return min(max(quote.least_cap, needed), quote.wanted_cap)


def _left(budget: BudgetRow | MonthlyBudgetRow) -> float:
    return budget.limit_usd - budget.spent_usd


def _exhaust(tx: Transaction, budget: BudgetRow, quote: Quote, cap: int) -> Refusal:
    budget.exhausted = True
    _save(tx, budget)
    facts = (
        f"of ${budget.limit_usd:.6g} has ${max(_left(budget), 0):.6f} left, "
        f"and the next model call needs ${quote.usd(cap):.6f} set aside, for an answer of {cap:,} tokens."
    )
    if budget.conversation_id is None:
        return Refusal("park", f"The batch's budget {facts} Raise it, and the batch goes on.")
    if budget.reservations:
        return _RESERVED  # failing its owner now would lose those calls
    advice = "Raise the agent's budget_usd." if tx.job(budget.id).parent_id else "Retry with more budget_usd."
    return Refusal("fail", f"The budget of the job {budget.id} {facts} {advice}", budget.id)


def _exhaust_month(tx: Transaction, job: JobRow, budget: MonthlyBudgetRow) -> Refusal:
    root = tx.root(job)
    # One outsized call must not shut out a tenant that has most of its money left.
    budget.exhausted |= _left(budget) < max(budget.spent_usd, CRUMBS_USD)
    budget.holds_batches |= root.batch_id is not None
    monthly.save(tx, budget, job)
    if root.batch_id is not None:
        return Refusal("park", f"{monthly.SPENT} After a raise, or in the next month, the batch goes on.")
    running = (JOB.c.conversation_id == job.conversation_id, JOB.c.status == "running")
    if any(each.reserved for each in (tx.jobs(*running) if root.children else [job])):
        return _RESERVED  # failing the root now would lose those calls
    return Refusal("fail", f"{monthly.SPENT} After a raise, or in the next month, retry the job.", root.id)


def settle(tx: Transaction, job: JobRow, key: str, cost_usd: float, output_tokens: int = 0) -> None:
    """Replace the step's reservation by what its call cost."""
    held = dict(job.reserved or {})
    if (reservation := held.pop(key, None)) is None:
        return
    job.reserved = held or None
    for budget in _covering(tx, job):
        budget.spent_usd += cost_usd
        if isinstance(budget, BudgetRow):
            budget.longest_answer = max(budget.longest_answer, output_tokens)
        budget.reservations = max(0, budget.reservations - 1)
        held_usd = reservation["usd"] if isinstance(budget, BudgetRow) else monthly.most_usd(reservation)
        budget.reserved_usd = budget.reserved_usd - held_usd if budget.reservations else 0.0
        _save_covering(tx, job, budget)


def forfeit(tx: Transaction, job: JobRow) -> None:
    """The job's run is over, so nobody will learn what its open calls cost: charge an estimate."""
    for key, reservation in (job.reserved or {}).items():
        lost = reservation.get("if_lost") or lost_usage({"cost_usd": 0.0}, reservation["usd"])  # from 0.1.0
        settle(tx, job, key, lost["cost_usd"] or 0.0)
        steps.charge(job, lost)
        earlier = tx.execute(sa.select(STEP.c.usage).where(STEP.c.job_id == job.id, STEP.c.key == key))
        steps.amend(tx, job, key=key, usage=steps.add_usage(earlier.scalar(), lost))
        counters.count_call(tx, job, reservation["model"], lost, steps.INTERRUPTED)


def lost_usage(estimate: JsonObject, most_usd: float) -> JsonObject:
    """The estimate as the cost, and the rest of what the call can have cost as unconfirmed."""
    cost_usd = estimate.get("cost_usd")
    cost_usd = cost_usd and min(cost_usd, most_usd)
    return estimate | {"cost_usd": cost_usd, "unconfirmed_usd": most_usd - (cost_usd or 0.0)}


def _own(tx: Transaction, job: JobRow) -> list[BudgetRow]:
    budgets, budget_id = [], job.budget_id
    while budget_id is not None:
        budgets.append(_locked(tx, budget_id))
        budget_id = budgets[-1].parent_id
    return budgets


def _covering(tx: Transaction, job: JobRow) -> list[BudgetRow | MonthlyBudgetRow]:
    budgets, of_month = _own(tx, job), monthly.locked(tx, job.tenant)
    return [*budgets] if of_month is None else [*budgets, of_month]


def _save_covering(tx: Transaction, job: JobRow, budget: BudgetRow | MonthlyBudgetRow) -> None:
    if isinstance(budget, MonthlyBudgetRow):
        monthly.save(tx, budget, job)
    else:
        _save(tx, budget)


def _open(tx: Transaction, budget: BudgetRow) -> None:
    tx.insert(BUDGET, dict(vars(budget)))
    tx.shared((BUDGET, budget.id), lambda: budget)


def _locked(tx: Transaction, budget_id: str) -> BudgetRow:
    def read() -> BudgetRow:
        budget = get(tx.connection, budget_id)
        if budget is not None and budget.conversation_id is None:
            tx.lock_shared()
            budget = get(tx.connection, budget_id)
        if budget is None:
            raise LookupError(f'There is no budget "{budget_id}".')
        return budget

    return tx.shared((BUDGET, budget_id), read)


def _save(tx: Transaction, budget: BudgetRow) -> None:
    tx.update(BUDGET, dict(vars(budget)))
