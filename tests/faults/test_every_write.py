"""A job crashed at every one of its writes in turn, just before the commit and just after."""

import asyncio
import itertools
import random
import re
from collections import Counter
from functools import partial

import pytest
import sqlalchemy as sa

from taskhand._store.db.tables.jobs import APPROVAL, JOB
from taskhand._store.jobs import recovery
from taskhand._store.jobs.waiting import approvals
from taskhand._store.records import conversations
from taskhand_workers.background import reaper
from taskhand_workers.run import journal
from taskhand_workers.steps.calling import apart

pytestmark = pytest.mark.parametrize("committed", [False, True], ids=["before commit", "after commit"])


class Crash(BaseException):
    pass


class MortalStore:
    """Its `fatal`th write is its last, and no run hears of it. Later ones never reach the database."""

    def __init__(self, store, fatal, committed):
        self._store, self._left, self._committed = store, fatal, committed
        self._last = None

    def __getattr__(self, name):
        return getattr(self._store, name)

    @property
    def dead(self):
        return self._left <= 0

    def write(self, apply, **locks):
        if "job_id" not in locks:  # about the worker itself
            return self._store.write(apply, **locks)
        self._left -= 1
        if self._left > 0 or (self._left == 0 and self._committed):
            self._last = self._store.write(apply, **locks)
        if not self.dead:
            return self._last
        unanswered = asyncio.get_running_loop().create_future()
        unanswered.set_exception(Crash())
        return unanswered


def plain(key):
    """A child's key has a hash of its input, which differs from trial to trial."""
    return key and re.sub(r":[0-9a-f]{12}:", ":", key)


class Trial:
    """A random play: rounds of parallel calls, one of which has a child with a play of its own."""

    def __init__(self, rig, stage, seed, tools):
        chance = random.Random(seed)
        child_rounds = [[chance.choice(tools)]]
        child = stage.play(*child_rounds)
        rounds = [chance.choices(tools, k=chance.randint(1, 2)) for _ in range(2)]
        chance.choice(rounds).append(("delegate", {"play": child.text}))
        chance.choice(rounds).append(tools[-1])
        self.rig, self.root = rig, stage.play(*rounds)
        self.plays = {self.root: rounds, child: child_rounds}

    async def run(self, engine, fatal=10**9, committed=False):
        """Whether the crash came before the job's end."""
        rig, store = self.rig, engine.host.store
        self.job_id = await rig.submit(self.root.text)
        engine.host.store = mortal = MortalStore(store, fatal, committed)
        try:
            await self._carry_on(engine)
        except Crash:
            pass
        finally:
            engine.host.store = store
        if mortal.dead:
            await store.write(lambda tx: None)  # after every write that was under way
            for job in self._jobs():
                await rig.change(job.id, partial(recovery.rescue, epoch=job.epoch))
                await rig.change(job.id, partial(recovery.resend, before=float("inf")))
            await self._carry_on(engine)
        return mortal.dead

    async def _carry_on(self, engine):
        while True:
            await self.rig.deliver(engine)
            for asked in self._rows(APPROVAL):
                if asked.status == "pending":
                    approve = partial(approvals.decide, approval_id=asked.id, status="approved")
                    await self.rig.api.write(approve, job_id=asked.job_id)
            if not self.rig.bells.rung:
                return

    def _rows(self, table):
        query = sa.select(table).where(table.c.conversation_id == self.job_id).order_by(table.c.id)
        return self.rig.api.read_now(lambda connection: connection.execute(query).all())

    def _jobs(self):
        return self._rows(JOB)

    def record(self):
        """All that must not depend on crashes."""
        found = []
        for job in self._jobs():
            events = self.rig.events(job.id)
            assert [event["id"] for event in events] == list(range(1, len(events) + 1))
            repeatable = ("job.queued", "job.started", "job.waiting", "step.started")
            once = Counter(
                (e["type"], plain(e["data"].get("step"))) for e in events if e["type"] not in repeatable
            )
            steps = {plain(key): (s.name, s.status, s.output) for key, s in self.rig.steps(job.id).items()}
            # A lost call adds to the tokens, but nothing is counted twice or left out of the sum.
            parts = [step.usage["input_tokens"] for step in self.rig.steps(job.id).values() if step.usage]
            parts += [child.input_tokens for child in self._jobs() if child.parent_id == job.id]
            assert job.input_tokens == sum(parts)
            found.append((job.status, job.output, steps, once))
        return found, self.rig.api.read_now(conversations.get, self.job_id).state

    def check_model_calls(self):
        repeats = sum(len(play.asked) - len(rounds) - 1 for play, rounds in self.plays.items())
        assert repeats in (0, 1)
        assert all(play.asked == sorted(play.asked) for play in self.plays)

    def calls(self):
        """Each call's tool, step and effects."""
        for (play, rounds), job in zip(self.plays.items(), self._jobs(), strict=True):
            steps = self.rig.steps(job.id)
            for round, calls in enumerate(rounds):
                for index, tool in enumerate(calls):
                    yield tool, steps[f"round:{round}/tool:{index}"], play.effects(round, index)


@pytest.fixture
async def engine(rig, monkeypatch):
    """The trial does the mending itself. With no lingering, a job makes as many writes as it ever can."""
    monkeypatch.setattr(journal, "_LINGER_SECONDS", 0)
    monkeypatch.setattr(reaper.Reaper, "reap_forever", lambda _: asyncio.sleep(0))
    return await rig.worker()


async def crashed_trials(make, engine, committed):
    for fatal in itertools.count(1):
        trial = make()
        if not await trial.run(engine, fatal, committed):
            assert fatal > 10, "the job made too few writes for this test to mean anything"
            return
        yield trial


@pytest.mark.parametrize("seed", [1, 2])
async def test_with_idempotent_tools_a_crash_changes_nothing(rig, stage, engine, seed, committed):
    make = partial(Trial, rig, stage, seed, ["look"])
    undisturbed = make()
    await undisturbed.run(engine)
    expected = undisturbed.record()
    assert rig.job(undisturbed.job_id).status == "succeeded"
    async for trial in crashed_trials(make, engine, committed):
        assert trial.record() == expected
        trial.check_model_calls()
        for tool, step, keys in trial.calls():
            assert tool != "look" or set(keys) == {f"{step.job_id}/{step.key}"}


@pytest.mark.parametrize("seed", [3])
async def test_any_other_tool_runs_at_most_once(rig, stage, engine, seed, committed, monkeypatch):
    monkeypatch.setattr(apart, "note_suspects", lambda run: None)  # each crash would start a process
    unknown = 0
    make = partial(Trial, rig, stage, seed, ["look", "pay", "pay", "refund"])
    async for trial in crashed_trials(make, engine, committed):
        jobs, _ = trial.record()
        assert [status for status, *_ in jobs] == ["succeeded", "succeeded"]
        trial.check_model_calls()
        for tool, step, effects in trial.calls():
            if tool in ("pay", "refund"):
                assert (step.status, len(effects)) in (("succeeded", 1), ("unknown", 0), ("unknown", 1))
                if step.status == "unknown":
                    unknown += 1
                    assert "Outcome unknown" in rig.job(step.job_id).output
    assert unknown
