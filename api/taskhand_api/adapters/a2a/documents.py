"""A task, its messages and its artifacts, in the protocol's JSON."""

from contextlib import suppress
from typing import TypeVar

import sqlalchemy as sa
from a2a import types
from google.protobuf.json_format import ParseDict, ParseError

from taskhand._core.jobs import a2a
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.files import FileRow
from taskhand._store.records.files import rows
from taskhand_api.adapters.a2a import file_parts, tasks
from taskhand_api.adapters.a2a.tasks import Task

M = TypeVar("M")

OUTPUT = "output"
"""The id of the artifact that is the job's output."""
MESSAGE_ID = "a2a_message_id"
"""In a job's metadata."""

MAX_FILES = 1000


def typed(document: JsonObject, kind: type[M]) -> M:
    message: M = ParseDict(document, kind())
    return message


def task(
    connection: sa.Connection, task: Task, base_url: str, history: int | None, *, with_artifacts: bool = True
) -> JsonObject:
    ids = {"taskId": task.id, "contextId": task.context_id}
    length = tasks.MAX_HISTORY if history is None else min(history, tasks.MAX_HISTORY)
    shown: JsonObject = {
        "id": task.id,
        "contextId": task.context_id,
        "status": status_update(task)["status"],
        "artifacts": _artifacts(connection, task, base_url) if with_artifacts else [],
        "history": [one | ids for one in _history(connection, task, base_url, length)] if length else [],
    }
    if task.is_retried:
        shown["metadata"] = {"retried_as": a2a.task_id(task.job.id, task.job.attempt + 1)}
    return shown


def status_update(task: Task) -> JsonObject:
    return a2a.status_update(task.id, task.context_id, task.status)


def _artifacts(connection: sa.Connection, task: Task, base_url: str) -> list[JsonObject]:
    made = rows.of_job(connection, task.job, after=None, limit=MAX_FILES).items
    own = (file for file in made if not task.is_retried or file.created_at <= task.changed_at)
    return [*filter(None, [output(task)]), *(file_artifact(file, base_url) for file in own)]


def output(task: Task) -> JsonObject | None:
    if (value := task.job.output) is None:
        return None
    parts = [a2a.part(value)] if direct_reply(task) is None else value["parts"]
    return {"artifactId": OUTPUT, "name": OUTPUT, "parts": parts}


def file_artifact(file: FileRow, base_url: str) -> JsonObject:
    return {"artifactId": file.id, "name": file.name, "parts": [file_parts.part(file, base_url)]}


def direct_reply(task: Task) -> types.Message | None:
    """If the job's output is itself one of the protocol's messages."""
    value = task.job.output
    is_message = isinstance(value, dict) and value.get("role") == "ROLE_AGENT" and value.get("parts")
    if is_message and "data" in a2a.part(value):  # or protobuf would round its long integers
        ids = {"messageId": f"{task.id}:reply", "contextId": task.context_id}
        with suppress(ParseError):
            return typed(value | ids, types.Message)
    return None


def _history(connection: sa.Connection, task: Task, base_url: str, length: int) -> list[JsonObject]:
    job = task.job
    given = [FileRow(**file) for file in job.options.files or ()]
    first = [] if job.input is None else [a2a.part(job.input)]
    first += [file_parts.part(file, base_url) for file in given]
    found = [_from_user(str(job.meta.get(MESSAGE_ID, job.id)), first or [a2a.part("")])]
    previous = None
    for event in tasks.dialogue(connection, task, length):
        data = event.data
        if event.type == tasks.ASKED:
            found.append(a2a.question(data["id"], data["question"], data["schema"]))
        elif event.type == tasks.RECEIVED:
            if data["is_answer"] and previous == tasks.ANSWERED:
                found.pop()  # it is shown as it was sent, and not as it was read
            found.append(_from_user(data["message_id"], [a2a.part(data["content"])]))
        else:
            found.append(_from_user(f"{data['id']}:answer", [a2a.part(data["answer"])]))
        previous = event.type
    return found[-length:]


def _from_user(id: str, parts: list[JsonObject]) -> JsonObject:
    return {"messageId": id, "role": "ROLE_USER", "parts": parts}
