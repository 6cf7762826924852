"""The rate limiter: a worker's line of calls for each model or tool. One task asks Redis for a whole line."""

import asyncio
import bisect
import contextlib
import logging
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice

from redis.asyncio import Redis

from taskhand._core import tenancy
from taskhand._core.jsonio import fingerprint
from taskhand._core.messaging.broker import REDIS_ERRORS
from taskhand._core.messaging.notices import Outbox
from taskhand._core.spec import ModelSpec
from taskhand._core.turns import in_turns
from taskhand._loading.servers import ModelEntry
from taskhand.errors import UnavailableError
from taskhand_workers.base import tasks
from taskhand_workers.base.interruptions import LONGEST_IN_PLACE_SECONDS
from taskhand_workers.models.exchange import Endpoint, Tokens
from taskhand_workers.models.limits.absent import AbsentJobs
from taskhand_workers.models.limits.clocks import (
    Absence,
    Limits,
    LocalAllowance,
    Report,
    SharedAllowance,
    Verdict,
    Want,
)
from taskhand_workers.models.sizing import RecentCalls

LONGEST_ABSENCE_SECONDS = 300
LONGEST_PAUSE_SECONDS = 30
"""Of the whole fleet, after a 429. The job that got it waits as long as the server asks."""
REDIS_RETRY_SECONDS = 5

_FIRST_OUTPUT_GUESS = 500
_CALLS_PER_ASK = 64
_SPARE_PER_RECALL = 200  # in place of those that were cancelled
_SHORTEST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.01, 0.5
_THINNING_SECONDS = 0.2
_UNKNOWN_COST_SECONDS = 0.05
_SLOWED = "slowed:"

log = logging.getLogger(__name__)


class ComeBack(Exception):
    """The line is too long to wait in. The job is woken as its turn nears; the delay is for if that fails."""

    def __init__(self, delay_seconds: float) -> None:
        self.delay_seconds = delay_seconds


@dataclass(eq=False, slots=True)
class Ticket:
    rank: float
    """Of one tenant's, the lowest goes first, across the fleet."""
    job_id: str
    input_estimate: int
    tenant: str = tenancy.DEFAULT
    weight: float = 1
    tokens: float = 0
    """What was taken for it from the model's allowance."""
    since: float = field(default_factory=time.monotonic)
    turn: "asyncio.Future[None]" = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    granted: bool = False


class Limiter:
    """With no `absent_jobs`, every call waits in place."""

    def __init__(
        self,
        redis: Redis,
        prefix: str,
        send: Callable[[Outbox], None],
        entries: Mapping[str, ModelEntry],
        worker_id: str,
        lease_seconds: float,
        count_workers: Callable[[], int],
        absent_jobs: AbsentJobs | None,
    ) -> None:
        self.redis, self.send, self.worker_id, self.lease_seconds = redis, send, worker_id, lease_seconds
        self.prefix, self.count_workers, self.absent_jobs = prefix, count_workers, absent_jobs
        self.lines: dict[str, Line] = {}
        self._entries = entries

    def line(self, endpoint: Endpoint) -> "Line | None":
        """`None` for a model that has no limit and no recent 429: its calls just go."""
        spec = endpoint.spec
        if spec.requests_per_minute or spec.tokens_per_minute or spec.max_concurrency:
            return self._open(*self._identify(endpoint))
        return self.lines.get(self._identify(endpoint)[0]) if self.lines else None

    def tool_line(self, name: str, limits: Limits) -> "Line":
        return self._open(_name("tool", name, limits.requests_per_minute, limits.max_concurrency), limits)

    def slow_down(self, endpoint: Endpoint, retry_after_seconds: float | None) -> None:
        """The model has answered 429."""
        self._open(*self._identify(endpoint)).slow_down(min(retry_after_seconds or 1, LONGEST_PAUSE_SECONDS))

    def on_topics(self, topics: Iterable[str]) -> None:
        for topic in topics:
            if topic.startswith(_SLOWED):
                self._open(topic.removeprefix(_SLOWED), Limits())

    async def close(self) -> None:
        await asyncio.gather(*(line.close() for line in self.lines.values()))

    def _identify(self, endpoint: Endpoint) -> tuple[str, Limits]:
        limits, entry = _limits(endpoint.spec), self._entries.get(endpoint.entry or "")
        owner = [endpoint.key_owner] if endpoint.key_owner else []
        # An entry's limits hold for every model name that is called through it.
        if entry is not None and limits != Limits() and limits == _limits(entry.spec):
            return _name("entry", endpoint.entry, *owner), limits
        return _name(endpoint.base_url, endpoint.model_name, limits != Limits(), *owner), limits

    def _open(self, name: str, limits: Limits) -> "Line":
        if name not in self.lines:
            self.lines[name] = Line(self, name, limits)
        return self.lines[name]


def _limits(spec: ModelSpec) -> Limits:
    return Limits(spec.requests_per_minute, spec.tokens_per_minute, spec.max_concurrency)


def _running_mean(mean: float, latest: float) -> float:
    return mean + 0.1 * (latest - mean) if mean else latest


@lru_cache(maxsize=256)
def _name(*parts: object) -> str:
    return fingerprint(list(parts))[:16]  # a URL may hold a password


class Line:
    def __init__(self, limiter: Limiter, name: str, limits: Limits) -> None:
        self._limiter, self._name, self._limits = limiter, name, limits
        key = f"{limiter.prefix}limits:{name}"
        self._shared = SharedAllowance(limiter.redis, key, limits, limiter.worker_id, limiter.lease_seconds)
        self._local = LocalAllowance(limits)
        self._local_until = self._thinned_at = self._granted_at = 0.0
        self._waiting: dict[str, list[Ticket]] = {}
        """By tenant, in order of rank."""
        self._served: dict[str, float] = {}
        self._floor = 0.0
        self._tenants_call_seconds: dict[str, float] = {}
        self._held = 0
        self._news: Report | None = None
        self._nudge = asyncio.Event()
        self._asking: asyncio.Task[None] | None = None
        self._recalling = tasks.BackgroundTasks()
        self._absent_jobs, self._has_absent = limiter.absent_jobs, False
        self._recent = RecentCalls(first_output_guess=_FIRST_OUTPUT_GUESS)
        self._usual_input = self._call_seconds = 0.0

    def join(self, ticket: Ticket) -> None:
        """Await `ticket.turn`, which may raise `ComeBack`, and `leave` whatever happens."""
        self._usual_input = _running_mean(self._usual_input, ticket.input_estimate)
        own = self._waiting.setdefault(ticket.tenant, [])
        bisect.insort(own, ticket, key=lambda each: each.rank)
        self._ask(at_once=own[0] is ticket)

    def leave(self, ticket: Ticket, *, sent: bool, used: Tokens | None) -> None:
        """With no `used`, a call that was sent keeps the tokens that it reserved."""
        if not ticket.granted:
            self._remove(ticket)
            return
        self._held -= 1
        news = self._report()
        if not sent:
            news.more_requests -= 1
            news.more_tokens -= ticket.tokens
        elif used is not None:
            news.more_tokens += used.input_tokens + used.output_tokens - ticket.tokens
            if used.input_tokens:
                self._recent.add(ticket.input_estimate, used)
            if used.input_tokens or not ticket.input_estimate:  # a refusal says nothing of a call's length
                seconds, means = time.monotonic() - ticket.since, self._tenants_call_seconds
                self._call_seconds = _running_mean(self._call_seconds, seconds)
                means[ticket.tenant] = _running_mean(means.get(ticket.tenant, 0), seconds)
        self._ask(at_once=not sent or self._limits.max_concurrency is not None)

    def slow_down(self, pause_seconds: float) -> None:
        news = self._report()
        news.pause_seconds = max(news.pause_seconds, pause_seconds)
        news.usual_gap_seconds = self._limits.seconds(self._tokens(self._usual_input))
        self._ask(at_once=True)

    async def close(self) -> None:
        """Give back the places of the last calls, rather than let them expire."""
        self._absent_jobs = None
        self._recalling.cancel()
        if (asking := self._asking) is not None:
            self._nudge.set()
            await asyncio.wait([asking], timeout=1)
            asking.cancel()

    def _tokens(self, input_estimate: float) -> int:
        """By all that is known by now, so that no early guess outlives the first answers."""
        likely = self._recent.likely(round(input_estimate))
        return likely.input_tokens + likely.output_tokens

    def _cost(self, ticket: Ticket) -> float:
        seconds = self._limits.seconds(self._tokens(ticket.input_estimate))
        if places := self._limits.max_concurrency:
            seconds = max(seconds, self._tenants_call_seconds.get(ticket.tenant, self._call_seconds) / places)
        return seconds or _UNKNOWN_COST_SECONDS

    def _step(self, ticket: Ticket) -> float:
        return self._cost(ticket) / ticket.weight

    def _clock(self, tenant: str) -> float:
        return max(self._floor, self._served.get(tenant, 0))

    def _in_turns(self) -> Iterator[tuple[float, Ticket]]:
        return in_turns(
            (self._clock(tenant), ((ticket, self._step(ticket)) for ticket in own))
            for tenant, own in self._waiting.items()
        )

    def _remove(self, ticket: Ticket) -> bool:
        own = self._waiting.get(ticket.tenant, [])
        if is_there := ticket in own:
            own.remove(ticket)
            if not own:
                del self._waiting[ticket.tenant]
        return is_there

    def _report(self) -> Report:
        self._news = self._news or Report()
        return self._news

    def _ask(self, *, at_once: bool) -> None:
        if self._asking is None:
            self._asking = asyncio.create_task(self._keep_asking())
        elif at_once:
            self._nudge.set()

    def _has_business(self) -> bool:
        # Places are held only for a lease, so that a dead worker's come free.
        holds_places = self._held and self._limits.max_concurrency
        return bool(self._waiting or self._news or holds_places or (self._has_absent and self._absent_jobs))

    async def _keep_asking(self) -> None:
        try:
            while self._has_business():
                self._nudge.clear()
                verdict = await self._exchange()
                if (self._waiting and not verdict.wait_seconds) or not self._has_business():
                    continue
                nap = max(verdict.wait_seconds, _SHORTEST_NAP_SECONDS) if self._waiting else float("inf")
                await tasks.nap(min(nap, _LONGEST_NAP_SECONDS), self._nudge)
        except Exception as error:
            for _, ticket in self._in_turns():  # they would wait for ever
                if not ticket.turn.done():
                    ticket.turn.set_exception(error)
        finally:
            self._asking = None

    async def _exchange(self) -> Verdict:
        report, self._news = self._report(), None
        asked = [ticket for _, ticket in islice(self._in_turns(), _CALLS_PER_ASK)]
        for ticket in asked:
            ticket.tokens = self._tokens(ticket.input_estimate)
        report.wanted = [Want(one.rank, one.tokens, one.tenant, self._cost(one), one.weight) for one in asked]
        report.held, report.waiting = self._held, sum(map(len, self._waiting.values()))
        report.recalls = bool(self._absent_jobs and not self._recalling)
        report.usual_tokens, report.call_seconds = self._tokens(self._usual_input), self._call_seconds
        verdict = await self._take(report)
        self._follow_shares(asked[: verdict.granted], verdict)
        if verdict.has_absent is not None:
            self._has_absent = verdict.has_absent
        if verdict.room and self._absent_jobs:
            self._recalling.start(self._recall(self._absent_jobs, verdict.room))
        for ticket in asked[: verdict.granted]:
            if not ticket.turn.done() and self._remove(ticket):
                self._held += 1
                ticket.granted = True
                ticket.since = self._granted_at = time.monotonic()
                ticket.turn.set_result(None)
            else:
                self._report()  # it has left; say that its place is free
        if self._limits == Limits():
            self._follow_slowdown(report, verdict)
        # Without Redis, no doorbell could call a job back.
        is_due = time.monotonic() > max(self._local_until, self._thinned_at + _THINNING_SECONDS)
        if is_due and self._waiting and self._absent_jobs:
            await self._thin(verdict)
        return verdict

    def _follow_shares(self, granted: Iterable[Ticket], verdict: Verdict) -> None:
        if verdict.floor is None:  # without Redis, it is fair among its own calls
            for ticket in granted:
                self._floor = self._clock(ticket.tenant)
                self._served[ticket.tenant] = self._floor + self._step(ticket)
            return
        if verdict.floor < self._floor:  # Redis has forgotten, or was away
            self._served.clear()
        self._floor = verdict.floor
        self._served |= verdict.served

    async def _take(self, report: Report) -> Verdict:
        if time.monotonic() >= self._local_until:
            try:
                verdict = await self._shared.take(report)
            except REDIS_ERRORS as error:
                self._go_local(error)
            else:
                self._local_until = 0.0
                return verdict
        return self._local.take(report, max(1, self._limiter.count_workers()))

    def _go_local(self, error: Exception) -> None:
        if not self._local_until:
            log.warning("Redis cannot share rate limits (%s). This worker keeps to its own share.", error)
        self._local_until = time.monotonic() + REDIS_RETRY_SECONDS

    def _follow_slowdown(self, report: Report, verdict: Verdict) -> None:
        """A model with no limits has a line only from a 429 until the fleet is back at full speed."""
        lines = self._limiter.lines
        is_slowed = verdict.gap_seconds or verdict.wait_seconds or self._news or self._has_absent
        if report.pause_seconds:
            self._limiter.send(Outbox(topics={_SLOWED + self._name}))
        elif not is_slowed and lines.get(self._name) is self:
            del lines[self._name]

    async def _thin(self, verdict: Verdict) -> None:
        """Send away the calls whose turn is far off, to return as the line moves up."""
        now = self._thinned_at = time.monotonic()
        places = self._limits.max_concurrency
        line = list(self._in_turns())
        stuck_seconds = now - max(self._granted_at, line[0][1].since)
        call_seconds = max(self._call_seconds, stuck_seconds)
        least = max(verdict.gap_seconds, call_seconds / places if places else 0.0)
        fleet_calls_per_own = 1 + min(verdict.rivals, verdict.rivals_calls / len(line))
        ahead, far, absences = verdict.wait_seconds, {}, []
        for due, ticket in line:
            seconds = max(self._limits.seconds(self._tokens(ticket.input_estimate)), least)
            if ahead > LONGEST_IN_PLACE_SECONDS:
                far[ticket] = seconds
                absences.append(Absence(ticket.job_id, ticket.rank, ticket.tenant, due, self._step(ticket)))
            ahead += seconds * fleet_calls_per_own
        if not far:
            return
        try:
            positions = await self._shared.add_absent(absences)
        except REDIS_ERRORS as error:
            self._go_local(error)
            return
        near = {name: [each for each in own if each not in far] for name, own in self._waiting.items()}
        self._waiting, self._has_absent = {name: own for name, own in near.items() if own}, True
        for ticket, position in zip(far, positions, strict=True):
            delay = max(verdict.wait_seconds, LONGEST_IN_PLACE_SECONDS) + position * far[ticket]
            if delay > LONGEST_ABSENCE_SECONDS:  # they must not all return at one moment
                delay = LONGEST_ABSENCE_SECONDS * random.uniform(0.5, 1)
            if not ticket.turn.done():
                ticket.turn.set_exception(ComeBack(delay))

    async def _recall(self, jobs: AbsentJobs, room: int) -> None:
        """Wake the first absent jobs that still wait. One that an outage makes us miss has its timer."""
        with contextlib.suppress(UnavailableError, *REDIS_ERRORS):
            while room and (first := await self._shared.first_absent(room + _SPARE_PER_RECALL)):
                waiting = await jobs.still_waiting([job.job_id for job in first])
                called = [job for job in first if job.job_id in waiting][:room]
                await self._shared.remove_absent(called, [job for job in first if job.job_id not in waiting])
                await jobs.wake([job.job_id for job in called])
                room -= len(called)
