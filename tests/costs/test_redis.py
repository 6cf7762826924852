"""What Redis carries follows what clients watch."""

import asyncio
import re
import time
from collections import Counter

import pytest

from harness import RedisServer, Stack, eventually
from harness.streams import open_stream
from taskhand._core.messaging import broker, watchers
from taskhand._core.messaging.notices import ROLL_CALL, Interest, Outbox, Text
from taskhand.testing import Gate, ScriptedModel, say

ANSWER = "The quick fox jumps over the lazy dog."
OF_A_START = re.compile(r'"topics":\["(agents|roll-call)"')  # a worker's greetings may come late


@pytest.fixture(scope="module")
def stack():
    with (
        RedisServer(real=True) as redis,
        Stack({"agents/talker.md": "Talk."}, ScriptedModel(), redis=redis) as stack,
    ):
        stack.start()
        eventually(lambda: redis.client().pubsub_numsub("taskhand:0:workers")[0][1])
        yield stack


def commands_during(stack, action):
    """Those that carry jobs, notices and Flower's events. The rest is the idle processes' own."""
    with stack.redis.client(decode_responses=True) as client, client.monitor() as monitor:
        action()
        stack.redis.client().echo("end")
        seen = [line["command"] for line in iter_until_echo(monitor)]
    sent = [line for line in seen if line.startswith(("LPUSH", "PUBLISH")) and "/worker." not in line[:60]]
    return [line for line in sent if not OF_A_START.search(line)]


def iter_until_echo(monitor):
    while (line := monitor.next_command())["command"] != "ECHO end":
        yield line


def test_a_job_that_nobody_watches_costs_its_message_and_a_share_of_flowers(stack):
    stack.model.script = lambda _: say(ANSWER).chunked(4, delay_seconds=0.02)
    began = time.monotonic()

    def run_jobs():
        for job in [stack.submit("talker", "Go") for _ in range(40)]:
            eventually(lambda job=job: stack.job(job)["status"] == "succeeded")

    sent = commands_during(stack, run_jobs)
    kinds = Counter(line.split()[0] for line in sent)
    assert [line for line in sent if line.startswith("PUBLISH") and "celeryev/task.multi" not in line] == []
    assert 0 < kinds["LPUSH"] <= 40
    assert kinds["PUBLISH"] <= 1 + 4 * (time.monotonic() - began)


def test_an_answer_is_sent_once_it_is_watched_and_from_its_start(stack):
    gate = Gate()
    stack.model.script = lambda _: say(ANSWER).chunked(1).held(gate, after=12)
    job = stack.submit("talker", "Go")
    gate.wait(1)
    with open_stream(stack.http, f"/v1/jobs/{job['id']}/events") as stream:
        stream.until_text(ANSWER[:12])
        gate.release()
        stream.rest()
    assert stream.text == ANSWER


class Party:
    def __init__(self, url, audience):
        self.link, self.heard = broker.Broker(broker.connect(url)), asyncio.Queue()
        self._audience = audience

    async def __aenter__(self):
        self._listening = asyncio.create_task(self.link.listen(self._audience, self.heard.put_nowait))
        while not self.link.is_listening:
            await asyncio.sleep(0.01)
        return self

    async def __aexit__(self, *_):
        self._listening.cancel()
        await asyncio.wait([self._listening])
        await self.link.close()

    async def next(self):
        return await asyncio.wait_for(self.heard.get(), 30)


def text(conversation_id):
    return Text(conversation_id, "job", "step", 1, False, 0, "Hi")


async def test_each_api_process_hears_only_what_it_wants_and_what_it_just_missed(redis_url):
    async with (
        Party(redis_url, "api") as one,
        Party(redis_url, "api") as two,
        Party(redis_url, "workers") as worker,
    ):
        for party in (one, two, worker):
            assert (await party.next()).topics == {ROLL_CALL}
        worker.link.send(Outbox(conversations={"a", "b"}, ended=["early", "other"]))
        one.link.send(Outbox(interest=Interest({"a"}, {"early", "late"})))
        assert (await worker.next()).watched == {"a"}
        assert await one.next() == Outbox(conversations={"a"}, ended=["early"])

        two.link.send(Outbox(interest=Interest({"c"})))
        await worker.next()
        worker.link.send(Outbox(conversations={"a", "b"}, ended=["late"], texts=[text("a"), text("c")]))
        assert await one.next() == Outbox(conversations={"a"}, ended=["late"], texts=[text("a")])
        assert await two.next() == Outbox(texts=[text("c")])

        one.link.send(Outbox(interest=Interest({"d"}, is_whole=True)))
        await worker.next()
        assert [worker.link.is_watched(name) for name in "abcd"] == [False, False, True, True]


def test_a_silent_api_process_and_old_news_are_forgotten(monkeypatch):
    known = watchers.Watchers()
    known.hear("gone", Interest({"a"}))
    known.trim(Outbox(ended=["job"]))
    now = time.monotonic()
    for seconds in (6, 12, 18):
        assert known.is_watched("a")
        monkeypatch.setattr(watchers.time, "monotonic", lambda seconds=seconds: now + seconds)
        known.trim(Outbox())
        assert known.missed_by(Interest(endings={"job"})).ended == (["job"] if seconds == 6 else [])
    assert not known.is_watched("a")


def test_a_worker_that_starts_later_learns_what_is_watched(stack):
    gate = Gate()
    stack.model.script = lambda _: say(ANSWER).chunked(1).held(gate, after=12)
    with open_stream(stack.http, "/v1/conversations/early/events") as stream:
        stack.workers[0].terminate()
        stack.start_worker()
        stack.submit("talker", "Go", conversation_id="early")
        stream.until_text(ANSWER[:12])
        gate.release()
        stream.until("job.succeeded")
