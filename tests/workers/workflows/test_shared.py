"""A step's change to what it shares with the workflow, which a replay would lose."""

import asyncio
import queue
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from types import SimpleNamespace

import pytest
from faults.rig import until

from taskhand import Context, workflow

from .test_steps import resume

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


@dataclass
class Cart:
    items: list[str] = field(default_factory=list)

    def add(self, item: str) -> None:
        self.items.append(item)


class Till:
    cents = 0

    def add(self, item: str) -> None:
        self.cents += 100


class Basket:
    def __init__(self):
        self.goods, self.client = [], queue.Queue()

    def add(self, item: str) -> None:
        self.goods.append(item)


@dataclass
class Api:
    _token: str | None = None

    def get(self, name: str) -> str:
        self._token = self._token or uuid.uuid4().hex
        return name


class Crm:
    def __init__(self):
        self.session, self.cache, self._calls = None, {}, 0

    @cached_property
    def token(self):
        return uuid.uuid4().hex

    def look_up(self, name: str) -> str:
        assert self.token
        self.session, self.cache[name], self._calls = object(), True, self._calls + 1
        return name


def collecting(form, *, waits=True):
    @workflow
    async def collector(ctx: Context):
        found, total, sums = [], 0, SimpleNamespace(cents=0)

        def append(item: str) -> None:
            found.append(object())

        def through_a_helper(item: str) -> None:
            append(item)

        async def rebind(item: str) -> None:
            nonlocal total
            total += 1

        def count(item: str) -> None:
            sums.cents += 1

        def fail(item: str) -> None:
            found.append(item)
            raise ValueError(item)

        forms = {"list": found.append, "dataclass": Cart().add, "object": Till().add}
        forms |= {"basket": Basket().add, "count": count}
        forms |= {"append": append, "helper": through_a_helper, "rebind": rebind, "fail": fail}
        await asyncio.gather(*(ctx.step(forms[form], item) for item in "ab"), return_exceptions=True)
        if waits:
            await ctx.wait_for("go")
        return len(found)

    return collector


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("list", "self"),
        ("dataclass", "self.items"),
        ("object", "self.cents"),
        ("basket", "self.goods"),
        ("count", "sums.cents"),
        *((form, "found") for form in ("append", "fail")),
        ("helper", "append"),
        ("rebind", "total"),
    ],
)
async def test_a_replay_that_would_lose_a_change_diverges(bench, form, name):
    job = await resume(bench, await bench.submit(collecting(form)))
    assert job.error_code == "replay_diverged" and f"changed `{name}`" in job.error_message


async def test_with_no_replay_the_change_stands(bench):
    assert await bench.run(collecting("append", waits=False)) == 2


async def test_it_diverges_even_if_the_workflow_had_not_heard_of_its_step(bench):
    began, may_end = [], asyncio.Event()

    @workflow
    async def drained(ctx: Context):
        found = []

        async def collect() -> None:
            began.append(1)
            await may_end.wait()
            found.append("late")

        await ctx.step(collect)
        return found

    job_id = await bench.submit(drained)
    await until(lambda: began)
    old, bench.engine = bench.engine, None
    await bench.deploy(drained)
    old.host.draining = True
    may_end.set()
    assert (await bench.end(job_id)).error_code == "replay_diverged"


async def test_the_workflow_may_change_what_a_running_step_holds(bench):
    @workflow
    async def busy(ctx: Context):
        done = []

        async def work(seconds: float) -> bool:
            await asyncio.sleep(seconds)
            return isinstance(done, list)

        async def branch(seconds):
            done.append(await ctx.step(work, seconds))

        await asyncio.gather(branch(0), branch(0.2))
        await ctx.wait_for("go")
        return done

    assert (await resume(bench, await bench.submit(busy))).output == [True, True]


async def test_caches_connections_libraries_and_what_outlives_the_run_may_change(bench):
    services, log = SimpleNamespace(crm=Crm()), []

    @workflow
    async def tidy(ctx: Context):
        jobs, api = queue.Queue(), Api()

        def note() -> None:
            log.append(1)
            jobs.put(1)

        await ctx.step(note)
        names = [await ctx.step(call, "ada") for call in (services.crm.look_up, api.get, api.get)]
        await ctx.wait_for("go")
        return names

    assert (await resume(bench, await bench.submit(tidy))).output == ["ada"] * 3


async def test_a_retry_goes_on_once_a_cache_is_private(bench):
    class Client:
        name = "cache"

        def __init__(self):
            setattr(self, self.name, {})

        def get(self) -> int:
            return getattr(self, self.name).setdefault("hit", 7)

    @workflow
    async def cached(ctx: Context):
        found = await ctx.step(Client().get)
        await ctx.wait_for("go")
        return found

    job = await resume(bench, await bench.submit(cached))
    assert "changed `self.cache`" in job.error_message
    Client.name = "_cache"
    await bench.retry(job.id)
    assert await bench.output(job.id) == 7
