"""Several workers' limiters on one Redis, real and embedded."""

import asyncio
import itertools
import secrets
import time
from contextlib import AsyncExitStack

import pytest

from harness import RedisServer
from taskhand._core.messaging import broker
from taskhand._core.spec import ModelSpec
from taskhand_workers.models.exchange import Endpoint, Tokens
from taskhand_workers.models.limits import queue as limiter_module
from taskhand_workers.models.limits.clocks import (
    BACKGROUND_RANK,
    Absence,
    Limits,
    LocalAllowance,
    Report,
    Want,
)
from taskhand_workers.models.limits.queue import ComeBack, Limiter, Ticket


@pytest.fixture(scope="module", params=[True, False], ids=["redis", "fakeredis"])
def server(request):
    with RedisServer(real=request.param) as server:
        yield server


class Absent:
    """In place of the database. A job's id is its rank."""

    def __init__(self):
        self.cancelled, self.woken = set(), []

    async def still_waiting(self, job_ids):
        return set(job_ids) - self.cancelled

    async def wake(self, job_ids):
        self.woken += job_ids


@pytest.fixture
def absent():
    return Absent()


@pytest.fixture
async def worker(server, absent):
    async with AsyncExitStack() as cleanup:

        async def start(lease_seconds=30, url=server.url):
            link = broker.Broker(broker.connect(url))
            own = (secrets.token_hex(4), lease_seconds, lambda: 2, absent)
            limiter = Limiter(link.redis, link.prefix, link.send, {}, *own)
            listening = asyncio.create_task(link.listen("workers", lambda n: limiter.on_topics(n.topics)))
            cleanup.push_async_callback(link.close)
            cleanup.callback(listening.cancel)
            cleanup.callback(die, limiter)
            await until(lambda: link.is_listening)
            return limiter

        yield start


def die(limiter):
    for line in limiter.lines.values():
        if line._asking:
            line._asking.cancel()


def model(**limits):
    return Endpoint(ModelSpec(**limits), secrets.token_hex(4), "http://127.0.0.1/v1", "key")


def join(limiter, endpoint, rank=0, tokens=1, **share):
    ticket = Ticket(rank, str(rank), tokens, **share)
    limiter.line(endpoint).join(ticket)
    return ticket


async def call(limiter, endpoint, used=None, **options):
    ticket = join(limiter, endpoint, **options)
    await ticket.turn
    limiter.line(endpoint).leave(ticket, sent=True, used=used)
    return ticket.since


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.01)


def granted(tickets):
    return [ticket for ticket in tickets if ticket.granted]


async def test_workers_share_one_even_pace(worker):
    workers, endpoint = [await worker(), await worker()], model(requests_per_minute=1200)
    began = time.monotonic()
    times = sorted(await asyncio.gather(*(call(each, endpoint) for each in workers * 15)))
    for count, at in enumerate(times):
        assert count <= (at - began + 0.5) * 20


async def test_real_usage_is_charged_to_later_calls(worker):
    first, second, endpoint = await worker(), await worker(), model(tokens_per_minute=600_000)
    await call(first, endpoint, used=Tokens(1, 600_000))
    await first.close()
    with pytest.raises(ComeBack) as sent_away:
        await call(second, endpoint)
    assert 45 < sent_away.value.delay_seconds < 62


async def test_a_call_that_was_not_sent_gives_its_share_back(worker):
    limiter, endpoint = await worker(), model(requests_per_minute=1, tokens_per_minute=100)
    ticket = join(limiter, endpoint)
    await ticket.turn
    limiter.line(endpoint).leave(ticket, sent=False, used=None)
    assert await call(limiter, endpoint)


async def test_a_living_worker_keeps_its_places_and_a_dead_one_loses_them(worker):
    first, second, endpoint = await worker(lease_seconds=1.5), await worker(), model(max_concurrency=1)
    await join(first, endpoint).turn
    waiting = join(second, endpoint)
    await asyncio.sleep(1.8)
    assert not waiting.granted
    die(first)
    await waiting.turn


async def test_batch_rows_leave_places_free_and_go_last(worker):
    first, second, endpoint = await worker(), await worker(), model(max_concurrency=5)
    rows = [join(first, endpoint, BACKGROUND_RANK) for _ in range(5)]
    await until(lambda: len(granted(rows)) == 4)
    await join(second, endpoint).turn
    chat = join(second, endpoint)
    await asyncio.sleep(0.1)
    first.line(endpoint).leave(rows[0], sent=True, used=None)
    await chat.turn
    assert not rows[4].granted


async def test_other_work_overtakes_batch_rows_on_another_worker(worker):
    first, second, endpoint = await worker(), await worker(), model(requests_per_minute=60)
    await call(second, endpoint)
    row = join(first, endpoint, BACKGROUND_RANK)
    await call(second, endpoint)
    assert not row.granted


async def test_thousands_wait_without_polling_and_return_in_turn(worker, monkeypatch):
    limiter, endpoint = await worker(), model(requests_per_minute=1200)
    commands, execute = [], limiter.redis.execute_command
    monkeypatch.setattr(limiter.redis, "execute_command", lambda *a: commands.append(a) or execute(*a))
    tickets = [join(limiter, endpoint, rank) for rank in range(2000)]
    await until(lambda: tickets[-1].turn.done() and len(granted(tickets)) > 15)
    assert len(commands) < 100
    delays = [t.turn.exception().delay_seconds for t in tickets if t.turn.done() and not t.granted]
    assert len(delays) > 1850
    assert all(0.04 < later - sooner < 0.06 for sooner, later in itertools.pairwise(delays))


def sent_away(tickets):
    return [t for t in tickets if t.turn.done() and not t.granted and t.turn.exception()]


async def test_cancelled_jobs_keep_nobody_waiting(worker, absent):
    limiter, endpoint = await worker(), model(requests_per_minute=60)
    tickets = [join(limiter, endpoint, rank) for rank in range(512)]
    await until(lambda: sent_away(tickets))
    absent.cancelled = {ticket.job_id for ticket in tickets[:500]}
    for ticket in tickets:
        limiter.line(endpoint).leave(ticket, sent=True, used=None)
    await until(lambda: len(absent.woken) >= 4)
    assert absent.woken[:4] == ["500", "501", "502", "503"]
    assert len(absent.woken) < 8  # only as the line moves up


async def test_the_first_answers_revise_the_guesses_for_all_who_wait(worker, absent):
    limiter, endpoint = await worker(), model(tokens_per_minute=60_000)
    tickets = [join(limiter, endpoint, rank, tokens=5) for rank in range(150)]
    await until(lambda: sent_away(tickets))
    away = [ticket.job_id for ticket in sent_away(tickets)]
    limiter.line(endpoint).leave(tickets[0], sent=True, used=Tokens(5, 5))
    await until(lambda: absent.woken)
    assert len(away) > 130
    assert absent.woken == away
    assert tickets[8].tokens == 10


@pytest.mark.parametrize("limits", [{"requests_per_minute": 600}, {"max_concurrency": 1}], ids=str)
@pytest.mark.parametrize(("absent_rank", "has_room"), [(1, True), (1000, False)])
async def test_only_calls_that_came_earlier_keep_an_absent_job_out(worker, limits, absent_rank, has_room):
    shared = (await worker()).line(model(**limits))._shared
    await shared.add_absent([Absence("job", absent_rank)])
    verdict = await shared.take(Report(wanted=[Want(100, 1)] * 64, waiting=100, recalls=True))
    assert (verdict.room > 0) == has_room


async def test_tenants_on_different_workers_share_by_weight_whatever_their_ranks(worker):
    first, second, endpoint = await worker(), await worker(), model(requests_per_minute=3000)
    heavy = [join(first, endpoint, BACKGROUND_RANK + n, tenant="heavy", weight=3) for n in range(90)]
    light = [join(second, endpoint, n, tenant="light") for n in range(90)]
    await until(lambda: len(granted(heavy)) >= 30)
    before = len(granted(light))
    await until(lambda: len(granted(heavy)) >= 75)
    assert 8 <= len(granted(light)) - before <= 22


async def test_a_newcomer_goes_before_another_tenants_line(worker):
    limiter, endpoint = await worker(), model(max_concurrency=1)
    crowd = [join(limiter, endpoint, rank, tenant="crowd") for rank in range(5)]
    await crowd[0].turn
    newcomer = join(limiter, endpoint, BACKGROUND_RANK, tenant="newcomer")
    await asyncio.sleep(0.1)
    limiter.line(endpoint).leave(crowd[0], sent=True, used=None)
    await newcomer.turn
    assert granted(crowd) == crowd[:1]


async def test_absent_jobs_are_called_back_by_weight(worker):
    shared = (await worker()).line(model(requests_per_minute=60))._shared
    steps = {"heavy": 1, "light": 3}
    await shared.add_absent([Absence(f"{t} {n}", n, t, 0, steps[t]) for t in steps for n in range(20)])
    called = []
    for _ in range(8):
        called += (first := await shared.first_absent(2))
        await shared.remove_absent(first, [])
    assert sorted((job.tenant, job.rank) for job in called) == [
        *(("heavy", n) for n in range(12)),
        *(("light", n) for n in range(4)),
    ]


async def test_a_429_slows_every_worker_of_a_model_with_no_limits(worker):
    first, second, endpoint = await worker(), await worker(), model()
    assert second.line(endpoint) is None
    began = time.monotonic()
    first.slow_down(endpoint, 0.6)
    await until(lambda: second.line(endpoint))
    assert second.line(model()) is None
    times = await asyncio.gather(*(call(second, endpoint) for _ in range(5)))
    assert min(times) - began >= 0.6
    assert second.line(endpoint) is not None


async def test_calls_cost_nothing_again_once_the_slowdown_is_over(worker, server):
    limiter, endpoint = await worker(), model()
    limiter.slow_down(endpoint, 0.01)
    await call(limiter, endpoint)
    server.flush()
    await join(limiter, endpoint).turn
    assert limiter.line(endpoint) is None


async def test_places_are_counted_again_after_a_flush(worker, server):
    first, second, endpoint = await worker(), await worker(), model(max_concurrency=1)
    held = join(first, endpoint)
    await held.turn
    server.flush()
    with server.client() as redis:
        await until(lambda: redis.keys("taskhand:limits:*:workers"))
    waiting = join(second, endpoint)
    await asyncio.sleep(0.2)
    assert not waiting.granted
    first.line(endpoint).leave(held, sent=True, used=None)
    await waiting.turn


@pytest.mark.parametrize("server", [None], indirect=True)
@pytest.mark.parametrize("fault", ["kill", "freeze"])
async def test_without_redis_calls_go_at_a_share_of_the_pace(worker, fault, monkeypatch):
    monkeypatch.setattr(limiter_module, "LONGEST_IN_PLACE_SECONDS", 0)
    with RedisServer() as own:
        limiter, endpoint = await worker(url=own.url), model(requests_per_minute=1200)
        getattr(own, fault)()
        times = await asyncio.gather(*(call(limiter, endpoint) for _ in range(5)))
    assert max(times) - min(times) >= 4 * 0.1


def test_without_redis_a_worker_takes_its_share_of_the_places():
    verdict = LocalAllowance(Limits(max_concurrency=9)).take(
        Report(held=1, wanted=[Want(0, 1)] * 9), workers=3
    )
    assert verdict.granted == 2
