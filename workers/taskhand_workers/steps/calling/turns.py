"""A job's turn at the rate limiter, for a model's call or a tool's."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from typing import Any

from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand._tools import Tool
from taskhand_workers.base import threads
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.models.exchange import Tokens
from taskhand_workers.models.limits.clocks import BACKGROUND_RANK, Limits
from taskhand_workers.models.limits.queue import ComeBack, Ticket
from taskhand_workers.run.run import Run
from taskhand_workers.steps import wait

_RANK_PER_PRIORITY = 1e10  # more than any job's time of creation, which breaks the tie


def ticket_for(run: Run, input_estimate: int = 0) -> Ticket:
    job = run.job
    # A batch row's children have no batch_id, but they do have its low priority.
    in_background = job.batch_id is not None or job.priority >= PRIORITIES["low"]
    rank = BACKGROUND_RANK * in_background + _RANK_PER_PRIORITY * job.priority
    return Ticket(rank + job.created_at, job.id, input_estimate, job.tenant, run.share.weight)


@asynccontextmanager
async def at_tool(run: Run, tool: Tool) -> AsyncIterator[None]:
    """Hold one of the tool's places, if it has limits. Raises `Suspend` for a long wait."""
    if not (tool.max_concurrency or tool.calls_per_minute):
        yield
        return
    limits = Limits(requests_per_minute=tool.calls_per_minute, max_concurrency=tool.max_concurrency)
    line, ticket = run.host.limiter.tool_line(tool.spec.name, limits), ticket_for(run)
    reason = f'It waits its turn at the tool "{tool.spec.name}".'
    started: list[Future[Any]] = []
    noting = threads.started.set(started)
    line.join(ticket)
    try:
        try:
            with wait.in_place(run, "rate_limit", reason):
                await ticket.turn
        except ComeBack as later:
            raise Suspend("rate_limit", reason, delay_seconds=later.delay_seconds) from None
        yield
    finally:
        threads.started.reset(noting)
        # A thread cannot be stopped: after a time-out or a cancellation, it still has the scarce thing.
        if going_on := [asyncio.wrap_future(thread) for thread in started if not thread.done()]:
            ended = asyncio.gather(*going_on, return_exceptions=True)
            ended.add_done_callback(lambda _: line.leave(ticket, sent=True, used=Tokens()))
        else:
            line.leave(ticket, sent=True, used=Tokens())
