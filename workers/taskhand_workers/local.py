"""One job with no server: the same engine and database, with doorbells that never leave the process."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from redis.asyncio import Redis

from taskhand._core import tenancy, values
from taskhand._core.files import copies, media
from taskhand._core.files.decoding import encoded_part
from taskhand._core.jobs import answers
from taskhand._core.jobs.waiting import recorded_arguments
from taskhand._core.jsonio import JsonObject
from taskhand._core.messaging import broker
from taskhand._core.messaging.notices import Doorbell, Outbox
from taskhand._core.schemas.jobs import Event, Job, JobRequest
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec, name_in
from taskhand._core.spelling import did_you_mean
from taskhand._loading.project import Project
from taskhand._local import Hooks
from taskhand._store import Transaction, migrate
from taskhand._store.db.tables.jobs import PRIVATE_QUEUE_PREFIX, WholeJob
from taskhand._store.db.tables.waits import WaitRow
from taskhand._store.jobs import lifecycle, reading, submission
from taskhand._store.jobs.requests import check_input_file, new_job
from taskhand._store.jobs.waiting import approvals, waits
from taskhand._store.records import conversations, events, steps
from taskhand._store.records.documents import job_document
from taskhand._store.records.files import contents, rows
from taskhand.errors import ConfigError, ConflictError
from taskhand_workers import rehearsal, startup
from taskhand_workers.base import tasks
from taskhand_workers.engine.engine import Engine
from taskhand_workers.run.host import Host

ABANDONED_AFTER_SECONDS = 86400
"""No worker serves its queue, so the job of a process that was killed ends by expiring."""

_PAGE_SIZE = 1000


def _redis(settings: Settings) -> Redis:
    """It is left only with what a fleet shares, such as rate limits."""
    if settings.redis_url is not None:
        return broker.connect(settings.redis_url)
    from fakeredis import FakeAsyncRedis

    return FakeAsyncRedis()


async def run_job(settings: Settings, request: JobRequest, hooks: Hooks) -> Job:
    more = hooks.rehearsal.agents if hooks.rehearsal else ()
    project = _with_tools(
        startup.load(settings, report=False, more=more), name_in(request.agent or ""), hooks.tools
    )
    await asyncio.to_thread(migrate, settings)
    queue, redis = f"{PRIVATE_QUEUE_PREFIX}{secrets.token_hex(6)}", _redis(settings)
    outboxes: asyncio.Queue[Outbox] = asyncio.Queue()
    host = Host(
        settings,
        project,
        redis,
        outboxes.put_nowait,
        private_queue=queue,
        stand_in=hooks.model,
        replace_tool=hooks.replace_tool,
    )
    host.rehearses = hooks.rehearsal is not None
    await startup.ready_specs(host)
    engine, news = Engine(host, [queue]), asyncio.Event()
    try:
        encoding = None
        if encoded_part(request.input_file, hooks.files) == "files":
            encoding, request = request.encoding, request.model_copy(update={"encoding": None})
        new = _new_job(host, await host.find_agent(request.agent or ""), request)
        if new.spec.strategy != "workflow":  # a missing model fails before a job is made
            host.endpoints(new.spec, project.agents[new.spec.name])
        new = replace(new, files=[*new.files, *[await _upload(host, path, encoding) for path in hooks.files]])
        await engine.start()
        engine.tasks.start(_deliver(engine, outboxes, news))
        job = await host.store.write(
            lambda tx: _submit(tx, replace(new, history=hooks.history), hooks.state),
            conversation_id=new.conversation_id,
            create=True,
        )
        try:
            job = await _watch(host, job, hooks, news)
        except BaseException:
            engine.cancel(job.id, "The command that ran it was interrupted.")
            raise
        if hooks.output_dir is not None:
            await _write_out(host, job, hooks.output_dir)
        return Job.model_validate(job_document(job))
    finally:
        host.draining = True
        await engine.close()
        await redis.aclose()


async def _upload(host: Host, path: Path, encoding: str | None) -> str:
    kind = media.with_charset(path.name, encoding)
    file = await contents.write(host.store, tenancy.DEFAULT, path.name, path, kind)
    await host.store.write(lambda tx: contents.complete(tx, file))
    return file.id


async def _write_out(host: Host, job: WholeJob, folder: Path) -> None:
    after = None
    while made := (await host.store.read(rows.of_job, job, after=after, limit=_PAGE_SIZE)).items:
        for file in made:
            await copies.write(contents.read(host.store, file), folder, name=file.name, sha256=file.sha256)
        after = made[-1].id


async def _deliver(engine: Engine, outboxes: "asyncio.Queue[Outbox]", news: asyncio.Event) -> None:
    """What Redis and Celery do for a worker."""
    room = asyncio.Semaphore(engine.host.settings.concurrency)

    async def answer(bell: Doorbell) -> None:
        async with room:
            await engine.run(bell.agent, bell.job_id)

    while outbox := await outboxes.get():
        for bell in outbox.doorbells:
            if bell.queue in engine.queues and not engine.host.draining:
                engine.tasks.start(answer(bell))
        engine.on_notice(outbox)
        news.set()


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


def _new_job(host: Host, spec: AgentSpec, request: JobRequest) -> submission.NewJob:
    new = new_job(spec, request, host.settings)
    abandoned_at = time.time() + ABANDONED_AFTER_SECONDS + (new.timeout_seconds or spec.timeout_seconds)
    check_input_file(spec, request, host.settings)
    return replace(
        new,
        queue=host.private_queue,
        conversation_id=new.conversation_id or new.id,
        expires_at=new.expires_at or (None if host.rehearses else abandoned_at),
    )


def _submit(tx: Transaction, new: submission.NewJob, state: JsonObject | None) -> WholeJob:
    assert new.conversation_id is not None
    conversation = tx.conversation(new.conversation_id)
    if state is not None:
        conversations.check_state(new.spec, state)
        conversations.set_state(tx, conversation, state, version=conversation.state_version)
    return submission.submit(tx, new)


async def _watch(host: Host, job: WholeJob, hooks: Hooks, news: asyncio.Event) -> WholeJob:
    after = 0
    seen: set[str] = set()
    while True:
        news.clear()
        page = await host.read(events.read, "job", job.id, after, _PAGE_SIZE)
        for event in page:
            after = event["id"]
            if hooks.on_event is not None:
                hooks.on_event(Event.model_validate(event))
            if event["type"] == "step.finished" and event["data"]["status"] != "succeeded":
                await _report_failure(host, event, hooks)
            elif event["type"] == "approval.requested":
                await _decide(host, event, hooks)
            elif event["type"] == "question.asked" and not (hooks.end_wait or hooks.rehearsal):
                await _answer(host, job, event["data"], hooks)
            elif event["type"] in ("job.succeeded", "job.failed", "job.cancelled"):
                if hooks.rehearsal is not None:
                    await rehearsal.verify(host)
                return await host.read(reading.get, job.id)
        if hooks.rehearsal is not None:
            await rehearsal.move_on(host, job.id, hooks.rehearsal)
        for wait in await host.read(waits.open_in, job.conversation_id) if hooks.end_wait else ():
            await _end_as_recorded(host, wait, seen, hooks)
        if len(page) < _PAGE_SIZE:
            await tasks.nap(1, news)  # another process may end the job


async def _report_failure(host: Host, event: JsonObject, hooks: Hooks) -> None:
    if hooks.on_failure is not None:
        step = await host.read(steps.find, event["job_id"], event["data"]["step"])
        if step is not None and step.error:
            hooks.on_failure(step.error)


async def _answer(host: Host, job: WholeJob, asked: JsonObject, hooks: Hooks) -> None:
    if hooks.answer is None:
        message = (
            f'Nobody is here to answer "{asked["question"]}". Use a terminal, or give `run` an `answer`.'
        )
        await host.store.write_job(job.id, partial(lifecycle.fail, code="unanswered", message=message))
        return
    given = hooks.answer(asked["question"], asked["schema"])
    value = answers.read(asked["schema"], values.store(Any, given))
    with contextlib.suppress(ConflictError):  # it expired meanwhile
        await host.store.write(partial(waits.answer, question_id=asked["id"], value=value), job_id=job.id)


async def _end_as_recorded(host: Host, wait: WaitRow, seen: set[str], hooks: Hooks) -> None:
    assert hooks.end_wait is not None
    if wait.id not in seen:
        seen.add(wait.id)
        arguments = recorded_arguments(wait.kind, wait.name, wait.question)
        if (ending := hooks.end_wait(wait.kind, arguments)) is not None:
            await host.store.write(partial(waits.end_early, wait=wait, **ending), job_id=wait.job_id)


async def _decide(host: Host, event: JsonObject, hooks: Hooks) -> None:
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
        await host.store.write(decide, job_id=event["job_id"])
