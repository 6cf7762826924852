"""One job with no server: the same engine and database, with doorbells that never leave the process."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from redis.asyncio import Redis

from taskhand._core import broker
from taskhand._core.jsonio import JsonObject
from taskhand._core.notices import Outbox
from taskhand._core.schemas.jobs import Event, Job, JobRequest
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._core.spelling import did_you_mean
from taskhand._loading.project import LoadedAgent, Project
from taskhand._local import Hooks
from taskhand._store import Transaction, migrate
from taskhand._store.db.tables.jobs import PRIVATE_QUEUE_PREFIX, WholeJob
from taskhand._store.jobs import approvals, reading, submission
from taskhand._store.jobs.requests import check_input_file, new_job
from taskhand._store.records import conversations, events
from taskhand._store.records.documents import job_document
from taskhand._tools import Tool
from taskhand.errors import ConfigError, ConflictError, NotFoundError
from taskhand_workers import startup
from taskhand_workers.base import tasks
from taskhand_workers.engine.engine import Engine
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.run.run import Run

ABANDONED_AFTER_SECONDS = 86400
"""No worker serves its queue, so the job of a process that was killed ends by expiring."""

_PAGE_SIZE = 1000


class _LocalBroker(broker.Broker):
    """Redis is left only with what a fleet shares, such as rate limits."""

    def __init__(self, redis: Redis, on_outbox: Callable[[Outbox], None]) -> None:
        super().__init__(redis)
        self._on_outbox = on_outbox

    def send(self, outbox: Outbox) -> None:
        self._on_outbox(outbox)

    async def oldest_sent_at(self, queue: str, priority: int) -> float:
        return 0.0  # nothing is ever lost

    async def listen(self, audience: broker.Audience, on_notice: Callable[[Outbox], None]) -> None:
        pass


class _LocalEngine(Engine):
    def __init__(self, settings: Settings, project: Project, hooks: Hooks) -> None:
        self.private_queue = f"{PRIVATE_QUEUE_PREFIX}{secrets.token_hex(6)}"
        super().__init__(
            settings, project, [self.private_queue], _LocalBroker(_redis(settings), self._on_outbox)
        )
        self.specs: dict[str, AgentSpec] = {}
        self.news = asyncio.Event()
        self._hooks = hooks
        self._room = asyncio.Semaphore(settings.concurrency)

    def _on_outbox(self, outbox: Outbox) -> None:
        for bell in outbox.doorbells:
            if bell.queue == self.private_queue and not self.draining:
                self.chores.start(self._run_in_slot(bell.agent, bell.job_id))
        self.on_notice(outbox)
        self.news.set()

    async def _run_in_slot(self, agent: str, job_id: str) -> None:
        async with self._room:
            await self.run(agent, job_id)

    async def find_agent(self, name: str) -> AgentSpec:
        if name not in self.specs:
            raise NotFoundError(
                f'Unknown agent "{name}".{did_you_mean(name, self.specs)}', code="unknown_agent"
            )
        return self.specs[name]

    async def known_agents(self) -> Mapping[str, AgentSpec]:
        return self.specs

    async def find_tool(self, run: Run, name: str) -> Tool | None:
        tool = await super().find_tool(run, name)
        return tool if tool is None or self._hooks.replace_tool is None else self._hooks.replace_tool(tool)

    def endpoints(self, spec: AgentSpec, agent: LoadedAgent) -> list[Endpoint]:
        if self._hooks.model is not None:
            spec = spec.model_copy(update={"model": self._hooks.model, "model_override": None})
        return super().endpoints(spec, agent)


def _redis(settings: Settings) -> Redis:
    if settings.redis_url is not None:
        return broker.connect(settings.redis_url)
    from fakeredis import FakeAsyncRedis

    return FakeAsyncRedis()


async def run_job(settings: Settings, request: JobRequest, hooks: Hooks) -> Job:
    project = _with_tools(startup.load(settings, report=False), request.agent or "", hooks.tools)
    await asyncio.to_thread(migrate, settings)
    engine = _LocalEngine(settings, project, hooks)
    try:
        engine.specs = {spec.name: spec for spec in await startup.specs_to_publish(engine)}
        new = _new_job(engine, await engine.find_agent(request.agent or ""), request)
        # A missing model fails before any job is made.
        engine.endpoints(new.spec, project.agents[new.spec.name])
        await engine.start(list(engine.specs.values()))
        job = await engine.store.write(
            lambda tx: _submit(tx, replace(new, history=hooks.history), hooks.state),
            conversation_id=new.conversation_id,
            create=True,
        )
        with _cancelling_if_interrupted(engine, job):
            return Job.model_validate(job_document(await _watch(engine, job, hooks)))
    finally:
        engine.draining = True
        await engine.close()


def _with_tools(project: Project, name: str, tools: Sequence[str]) -> Project:
    """The project, if the agent is in it, with more tools for that agent."""
    if name not in project.agents:
        if faults := [str(problem) for problem in project.problems if not problem.is_warning]:
            hint = did_you_mean(name, project.agents)
            raise ConfigError(
                "\n".join([f'The agent "{name}" did not load, or does not exist.{hint}', *faults])
            )
        return project
    agent = project.agents[name]
    added = {}
    for wanted in (tool.replace(".", "_") for tool in tools):
        if wanted not in project.tools:
            raise ConfigError(f'Unknown tool "{wanted}".{did_you_mean(wanted, project.tools)}')
        if wanted not in agent.tools:
            added[wanted] = project.tools[wanted]
    spec = AgentSpec.model_validate(
        dict(agent.spec) | {"tools": (*agent.spec.tools, *(t.spec for t in added.values()))}
    )
    return replace(
        project, agents={**project.agents, name: replace(agent, spec=spec, tools={**agent.tools, **added})}
    )


def _new_job(engine: _LocalEngine, spec: AgentSpec, request: JobRequest) -> submission.NewJob:
    new = new_job(spec, request, engine.settings)
    check_input_file(spec, request, engine.settings)
    return replace(
        new,
        queue=engine.private_queue,
        conversation_id=new.conversation_id or new.id,
        expires_at=new.expires_at
        or time.time() + ABANDONED_AFTER_SECONDS + (new.timeout_seconds or spec.timeout_seconds),
    )


def _submit(tx: Transaction, new: submission.NewJob, state: JsonObject | None) -> WholeJob:
    assert new.conversation_id is not None
    conversation = tx.conversation(new.conversation_id)
    if state is not None:
        conversations.check_state(new.spec, state)
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
    return submission.submit(tx, new)


@contextlib.contextmanager
def _cancelling_if_interrupted(engine: Engine, job: WholeJob) -> Iterator[None]:
    try:
        yield
    except BaseException:
        engine.cancel(job.id, "The command that ran it was interrupted.")
        raise


async def _watch(engine: _LocalEngine, job: WholeJob, hooks: Hooks) -> WholeJob:
    after = 0
    while True:
        engine.news.clear()
        page = await engine.read(events.of_job, job.id, after, _PAGE_SIZE)
        for event in page:
            after = event["id"]
            if hooks.on_event is not None:
                hooks.on_event(Event.model_validate(event))
            if event["type"] == "approval.requested":
                await _decide(engine, event, hooks)
            elif event["type"] in ("job.succeeded", "job.failed", "job.cancelled"):
                return await engine.read(reading.get, job.id)
        if len(page) < _PAGE_SIZE:
            await tasks.nap(1, engine.news)  # another process may end the job


async def _decide(engine: Engine, event: JsonObject, hooks: Hooks) -> None:
    asked = event["data"]
    status, reason = "rejected", None
    if hooks.approve is None:
        reason = "Nobody is here to approve it."
    elif hooks.approve(asked["tool"], asked["arguments"]):
        status = "approved"
    decide = partial(
        approvals.decide, approval_id=asked["id"], status=status, reason=reason, decided_by="local"
    )
    with contextlib.suppress(ConflictError):  # it expired meanwhile
        await engine.store.write(decide, job_id=event["job_id"])
