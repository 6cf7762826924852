"""A job's events as a task's updates."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from datetime import datetime

from a2a import types
from a2a.utils.errors import InternalError

from taskhand._core.jobs import kinds
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import contents
from taskhand_api.adapters.a2a import documents, tasks
from taskhand_api.adapters.a2a.tasks import Task
from taskhand_api.services import Services

Update = types.TaskStatusUpdateEvent | types.TaskArtifactUpdateEvent

_MAY_CHANGE_QUESTION = (tasks.ASKED, tasks.ANSWERED)


async def follow(api: Services, task: Task, base_url: str, *, until_question: bool) -> AsyncGenerator[Update]:
    """What happens from the moment at which `task` was read."""
    job = task.job
    is_live = kinds.answers_aloud(job.kind, await api.catalog.pinned(job.spec_hash), job.options)
    step: str | None = None
    said: list[str] = []
    async with aclosing(api.streams.follow(job.conversation_id, job.events, job)) as events:
        async for event in events:
            type, data = (event["type"], event["data"]) if event else ("", {})
            if type == "text.delta" and is_live:
                if data["step"] != step:  # what the model said before a tool call is not its answer
                    step, said = data["step"], []
                yield _output_piece(task, data["text"], append=bool(said))
                said.append(data["text"])
            elif type == "text.reset":
                step = None
            elif type == contents.SAVED:
                file = documents.file_artifact(FileRow(**data), base_url)
                yield _artifact(task, file, lastChunk=True)
            elif event and type == "job.started" and task.job.started_at is None:
                at = datetime.fromisoformat(event["created_at"]).timestamp()
                task = Task(replace(job, started_at=at), at)
                yield _status(task)
            # A question may also expire, or end with the sub-agent that asked it.
            elif type in _MAY_CHANGE_QUESTION or (task.question and type in ("", "step.finished")):
                now = await api.store.read(tasks.get, task.id, job.agent, time.time())
                asked = None if now.has_ended else now.question
                if (asked and asked.id) != (task.question and task.question.id):
                    task = Task(task.job, now.changed_at, asked)
                    yield _status(task)
                    if asked and until_question:
                        return
    task = await api.store.read(tasks.get, task.id, job.agent, time.time())
    if not task.has_ended:
        raise InternalError("The API is stopping, but the task goes on. Subscribe to it again.")
    if (artifact := documents.output(task)) is not None:
        if said and artifact["parts"] == [{"text": "".join(said)}]:
            yield _output_piece(task, "", append=True, lastChunk=True)
        else:
            yield _artifact(task, artifact, lastChunk=True)
    yield _status(task)


def _status(task: Task) -> types.TaskStatusUpdateEvent:
    return documents.typed(documents.status_update(task), types.TaskStatusUpdateEvent)


def _output_piece(task: Task, text: str, **flags: bool) -> types.TaskArtifactUpdateEvent:
    artifact = {"artifactId": documents.OUTPUT, "name": documents.OUTPUT, "parts": [{"text": text}]}
    return _artifact(task, artifact, **flags)


def _artifact(task: Task, artifact: JsonObject, **flags: bool) -> types.TaskArtifactUpdateEvent:
    update = {"taskId": task.id, "contextId": task.context_id, "artifact": artifact, **flags}
    return documents.typed(update, types.TaskArtifactUpdateEvent)
