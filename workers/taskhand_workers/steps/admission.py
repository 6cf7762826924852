"""What a model call needs before it is sent, a turn at the rate limiter and money, and gives back after."""

import dataclasses
import random
import time
from functools import partial

from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._store import Transaction
from taskhand._store.batches import holding
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle, runs
from taskhand._store.records import budgets, counters, steps
from taskhand.errors import TaskhandError
from taskhand_workers.base.interruptions import LONGEST_IN_PLACE_SECONDS, Suspend
from taskhand_workers.models import pricing, sizing
from taskhand_workers.models.endpoints import setting
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest, Tokens
from taskhand_workers.models.limits.queue import ComeBack, Line, Ticket
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait
from taskhand_workers.steps.calling import turns

DEFAULT_OUTPUT_CAP = 8192
"""Where nothing else sets one: it is sent under a budget, and otherwise only assumed of a lost call."""
LEAST_OUTPUT_CAP = 16


class Admission:
    """For the attempts at one model step. Every `enter`, however it ends, needs a `settle` or `withdraw`."""

    def __init__(self, run: Run, key: str) -> None:
        self._run, self._journal, self._key = run, run.journal, key
        self.is_budgeted = False
        """As the last `enter` found: a tenant may be given a budget at any time."""
        self._place: tuple[Line, Ticket] | None = None
        self._reservation: budgets.Reservation | None = None
        self._input_estimate = 0
        self._imposed_cap: int | None = None
        self._least_cap = LEAST_OUTPUT_CAP

    async def enter(self, endpoint: Endpoint, request: ModelRequest, opening: runs.Entry) -> ModelRequest:
        """Wait until the call may go, commit `opening` with its reservation, and give what to send.

        Raises `Suspend` for a long wait, and `TaskhandError` if the budget rules the call out.
        """
        self._input_estimate = sizing.estimate_input_tokens(request)
        prices, waited = await self._bound_prices(endpoint, request), 0.0
        while True:
            # In this order, no money is tied up by a call that is only waiting.
            await self._take_turn(endpoint)
            quote = self._quote(endpoint, request, prices)
            answer = await self._journal.commit(partial(self._reserve, quote, opening))
            if isinstance(answer, budgets.Reservation):
                self._reservation, self.is_budgeted = answer, answer.is_binding
                if not (self.is_budgeted and quote.usd_per_output_token):
                    return request
                self._imposed_cap = None if answer.cap == sizing.output_cap(endpoint, request) else answer.cap
                return dataclasses.replace(request, output_cap=self._imposed_cap)
            self._leave_line(sent=False)
            waited += await self._wait_for_money(answer, waited)

    def settle(self, endpoint: Endpoint, used: Tokens | None, error: ModelError | None = None) -> None:
        """The server has answered, or failed to."""
        assert self._reservation is not None
        self._leave_line(sent=True, used=used or Tokens())
        usage = _usage(used) if used else None
        if error is None and used is not None:
            self._recent_calls(endpoint).add(self._input_estimate, used)
        elif error is not None and error.code == "rate_limited":
            self._run.host.limiter.slow_down(endpoint, error.retry_after_seconds)
        elif error is not None and error.is_lost and self._reservation.usd:
            usage = budgets.lost_usage(usage or {"cost_usd": 0.0}, self._reservation.usd)
        self._charge(endpoint, usage, error.code if error else None)

    def abandon(self, endpoint: Endpoint) -> None:
        """The call was sent and its end will not be seen."""
        assert self._reservation is not None
        self._leave_line(sent=True)
        self._charge(endpoint, self._reservation.if_lost, steps.INTERRUPTED)

    def withdraw(self) -> None:
        """The call was not sent."""
        self._leave_line(sent=False)
        self._journal.add(partial(budgets.settle, key=self._key, cost_usd=0.0))

    def widen_cap(self, error: ModelError) -> bool:
        """If the budget's own cap cut the answer off, have the next attempt ask for more room."""
        cap, used = self._imposed_cap, error.usage or Tokens()
        if error.code != "output_truncated" or cap is None or used.output_tokens < cap:
            return False
        self._least_cap = 2 * cap
        return True

    async def _take_turn(self, endpoint: Endpoint) -> None:
        count = partial(counters.count_usage, model=endpoint.model_name)
        left_key = step_keys.of_attempt(self._run.job.attempt, f"left_line:{self._key}")
        if (left := self._journal.steps.get(left_key)) is not None and left.output is not None:
            self._journal.add(partial(count, rate_limit_seconds=max(0.0, time.time() - left.output)))
            self._journal.note(left_key, None)
        if (line := self._run.host.limiter.line(endpoint)) is None:
            return
        ticket, began = turns.ticket_for(self._run, self._input_estimate), time.monotonic()
        reason = f'It waits its turn at the rate limit of the model "{endpoint.model_name}".'
        self._place = (line, ticket)
        line.join(ticket)
        try:
            with wait.in_place(self._run, "rate_limit", reason):
                await ticket.turn
        except ComeBack as later:
            self._journal.note(left_key, time.time())
            raise Suspend("rate_limit", reason, delay_seconds=later.delay_seconds) from None
        finally:
            self._journal.add(partial(count, rate_limit_seconds=time.monotonic() - began))
        self._run.before_step()

    def _leave_line(self, *, sent: bool, used: Tokens | None = None) -> None:
        if self._place is not None:
            (line, ticket), self._place = self._place, None
            line.leave(ticket, sent=sent, used=used)

    def _recent_calls(self, endpoint: Endpoint) -> sizing.RecentCalls:
        return self._run.host.recent_calls[self._run.job.agent, endpoint.model_name]

    async def _bound_prices(self, endpoint: Endpoint, request: ModelRequest) -> tuple[float, float] | None:
        await pricing.load_prices(endpoint)
        if not pricing.is_priced(endpoint):
            return None
        return pricing.bound_prices(endpoint, request, await self._run.host.page_counts.of(request))

    def _quote(
        self, endpoint: Endpoint, request: ModelRequest, prices: tuple[float, float] | None
    ) -> budgets.Quote:
        recent = self._recent_calls(endpoint)
        wanted = sizing.output_cap(endpoint, request) or max(
            DEFAULT_OUTPUT_CAP, 2 * self._least_cap, recent.longest_answer
        )
        likely = recent.likely(self._input_estimate)
        usage = _usage(likely) | {"cost_usd": pricing.cost_usd(endpoint, likely)}
        if prices is None:
            keys = setting(endpoint, "input_usd_per_million and output_usd_per_million")
            message = f'A budget needs a price, and the model "{endpoint.model_name}" has none. Set {keys}.'
            return budgets.Quote(endpoint.model_name, 0.0, 0.0, wanted, self._least_cap, usage, message)
        return budgets.Quote(endpoint.model_name, *prices, wanted, self._least_cap, usage)

    def _reserve(
        self, quote: budgets.Quote, opening: runs.Entry, tx: Transaction, job: JobRow
    ) -> budgets.Reservation | budgets.Refusal:
        answer = holding.refusal(tx, job) or budgets.reserve(tx, job, self._key, quote)
        if isinstance(answer, budgets.Reservation):
            opening(tx, job)
        return answer

    async def _wait_for_money(self, refusal: budgets.Refusal, waited: float) -> float:
        if refusal.remedy == "fail":
            if refusal.owner_id != self._run.job.id:
                self._journal.add(partial(_fail_with_owner, refusal))
            raise TaskhandError(refusal.reason, code=refusal.code)
        if refusal.remedy == "park":
            raise Suspend(refusal.waiting_on, refusal.reason)
        delay = min(0.1 + waited / 2, 1) * random.uniform(0.5, 1)
        if waited > LONGEST_IN_PLACE_SECONDS:
            delay += waited
        await wait.sleep(self._run, "budget", refusal.reason, delay, explained=waited > 0)
        return delay

    def _charge(self, endpoint: Endpoint, used: JsonObject | None, error_code: str | None) -> None:
        if used is not None:
            self._journal.charge(self._key, used)
        self._journal.add(
            partial(counters.count_call, model=endpoint.model_name, used=used, error_code=error_code)
        )
        spent = used or {}
        cost_usd, output_tokens = spent.get("cost_usd") or 0.0, spent.get("output_tokens", 0)
        self._journal.add(
            partial(budgets.settle, key=self._key, cost_usd=cost_usd, output_tokens=output_tokens)
        )


def _usage(tokens: Tokens) -> JsonObject:
    return {name: getattr(tokens, name) for name in steps.NO_USAGE if name != "unconfirmed_usd"}


def _fail_with_owner(refusal: budgets.Refusal, tx: Transaction, job: JobRow) -> None:
    """Were the parent's model told of this failure instead, a retry could not go on with the child."""
    assert refusal.owner_id is not None
    for each in (job, tx.job(refusal.owner_id)):
        lifecycle.fail(tx, each, "budget_exceeded", refusal.reason)
