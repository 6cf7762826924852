"""Taking a message: as a new job, or as the next word to a task. A repeat changes nothing."""

import re
from typing import Any

import sqlalchemy as sa
from a2a import types
from a2a.utils.errors import InvalidParamsError, UnsupportedOperationError

from taskhand._core import jsonio
from taskhand._core.files.references import MAX_FILES_OF_JOB
from taskhand._core.jobs import a2a
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import JobRequest, SteerRequest
from taskhand._core.spec import name_in
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow, WholeJob
from taskhand._store.jobs import reading
from taskhand.errors import TaskhandError
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.a2a import documents, file_parts, tasks
from taskhand_api.adapters.a2a.tasks import Task
from taskhand_api.jobs import control, intake, questions
from taskhand_api.services import Services

MAX_ID_CHARACTERS = 200

_BASE64 = re.compile(r"[A-Za-z0-9+/_\s-]*[=\s]{0,4}")


class Arrival:
    def __init__(
        self, api: Services, caller: Caller, agent: str, message: types.Message, sent: JsonObject
    ) -> None:
        """`sent` is the message before protobuf read it, which rounds long integers and shuffles fields."""
        self._api, self._caller, self._agent, self._message = api, caller, agent, message
        if message.role != types.Role.ROLE_USER or len(message.message_id) > MAX_ID_CHARACTERS:
            raise InvalidParamsError(
                f"A message has ROLE_USER, and an id of 1 to {MAX_ID_CHARACTERS} characters."
            )
        kinds = [part.WhichOneof("content") for part in message.parts]
        if None in kinds:
            raise InvalidParamsError('Each part needs "text", "data", "raw" or "url".')
        parts = [(kind, part[kind]) for kind, part in zip(kinds, sent["parts"], strict=True)]
        self._values = [_with_integers(content) for kind, content in parts if kind in ("text", "data")]
        self._files = [part for part in message.parts if part.WhichOneof("content") in ("raw", "url")]
        if len(self._files) > MAX_FILES_OF_JOB:
            raise InvalidParamsError(f"A message may have {MAX_FILES_OF_JOB} files.")
        self._metadata = _with_integers(sent.get("metadata") or {})
        # Protobuf skips what is no base64, and would make a file of the rest.
        if any(kind == "raw" and not _BASE64.fullmatch(content) for kind, content in parts):
            raise InvalidParamsError('A part\'s "raw" must be base64, and no data: URL.')
        # With what it says, so that a client which reuses an id never gets another message's answer.
        said = [content for _, content in parts]
        whole = [caller.identity, message.message_id, message.context_id, message.task_id, said]
        self._key = a2a.key_prefix(caller.tenant, name_in(agent)) + jsonio.fingerprint(whole)

    async def begin(self, base_url: str) -> str:
        """Gives the task's id: a new one, or that of the task whose question was open in this context."""
        # A repeat is rare, so it is looked for only when it is refused, or would store its files again.
        job = await self._earlier() if self._files else None
        try:
            job = job or await self._accept(base_url)
        except (TaskhandError, sa.exc.IntegrityError):
            if (job := await self._earlier()) is None:
                raise
        return a2a.task_id(job.id, 1 if job.idempotency_key == self._key else job.attempt)

    async def _earlier(self) -> WholeJob | None:
        return await self._api.store.read(reading.by_idempotency_key, self._key)

    async def _accept(self, base_url: str) -> WholeJob:
        request = await self._request()
        for number, part in enumerate(self._files):
            file = await file_parts.store(self._api, self._caller, part, base_url, f"{self._key}:{number}")
            request.files.append(file.id)
        return await intake.accept(self._api, self._caller, request, ticket=self._key)

    async def _request(self) -> JobRequest:
        spec = await self._api.catalog.stored(self._agent)
        values, context = self._values, {}
        data = [value for value in values if not isinstance(value, str)]
        if len(data) == 1 < len(values) and spec.input_schema:
            values, context = data, {"message": _joined([one for one in values if one is not data[0]])}
        return JobRequest(
            agent=self._agent,
            input=_joined(values),
            context=context,
            files=[],
            conversation_id=self._message.context_id or None,
            metadata=self._metadata | {documents.MESSAGE_ID: self._message.message_id},
        )

    async def continue_(self, task: Task) -> None:
        """It answers the task's question. If there is none, it is for the task's model."""
        if self._message.context_id not in ("", task.context_id):
            raise InvalidParamsError(f'The task is in the context "{task.context_id}", and not in that one.')
        if self._files:
            raise InvalidParamsError(
                "A task that has begun takes no files. Send them with its contextId alone."
            )
        spec, content = await self._api.catalog.pinned(task.job.spec_hash), _joined(self._values)

        def deliver(tx: Transaction, job: JobRow) -> None:
            if tx.read(tasks.has_received, task.job, self._key):
                return
            if job.finished_at is not None or job.attempt != task.job.attempt:
                raise UnsupportedOperationError(
                    "The task has ended. Send the message with its contextId alone."
                )
            if not (is_answer := questions.deliver(tx, job, spec, content)):
                SteerRequest(content=jsonio.as_text(content))
            receipt = {"message_id": self._message.message_id, "key": self._key, "is_answer": is_answer}
            tx.emit(job, tasks.RECEIVED, receipt | {"content": content})

        await control.change_job(self._api, self._caller, task.job.id, deliver)


def _joined(values: list[Any]) -> Any:
    return values[0] if len(values) == 1 else "\n\n".join(map(jsonio.as_text, values)) or None


def _with_integers(value: Any) -> Any:
    """A client that uses protobuf sends 3 as 3.0."""
    if isinstance(value, dict):
        return {name: _with_integers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_integers(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value
