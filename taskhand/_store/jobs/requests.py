"""From a request to the job that it asks for, for the API, for a schedule's tick and for `taskhand run`."""

import asyncio
from dataclasses import replace
from typing import Any

from taskhand._core import tenancy, validation
from taskhand._core.chat.messages import check_attachments
from taskhand._core.files import references, safe_folder
from taskhand._core.jobs.options import JobOptions
from taskhand._core.schemas.jobs import JobRequest
from taskhand._core.settings import Settings
from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables.conversations import ConversationRow
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand._store.jobs.submission import NewJob
from taskhand._store.records import budgets, history, webhooks
from taskhand._store.records.customers import webhook_urls
from taskhand.errors import InvalidInputError

_OPTIONS = (
    *("input_file", "encoding", "attachments", "context", "output_schema"),
    *("memory_scope", "user", "task_type"),
)
_NOTHING_TO_ANSWER = 'There is nothing to answer. Give "input", or a "conversation_id" with a history.'


async def checked_job(spec: AgentSpec, request: JobRequest, settings: Settings, **more: Any) -> NewJob:
    """`new_job`, for one that a worker will run later: what would fail there is refused here."""
    new = new_job(spec, request, settings, **more)
    if request.input_file is not None:
        await asyncio.to_thread(check_input_file, spec, request, settings, new.tenant)
    if _asks_nothing(new, request.input) and not (new.conversation_id or spec.initial_history):
        raise InvalidInputError(_NOTHING_TO_ANSWER)
    return new


def check_turn(new: NewJob, conversation: ConversationRow) -> None:
    """An agent may speak first, but only if its model would be sent something."""
    spec, seen = new.spec, history.span(conversation)
    if new.kind != "agent" or spec.strategy != "tools" or not _asks_nothing(new, new.input):
        return
    has_history = new.history or conversation.open_turns or not history.is_empty(seen, spec)
    has_prompt = spec.system_prompt or spec.context_providers or new.options.context
    if not (has_history or has_prompt or history.opening(seen, spec)):
        raise InvalidInputError(_NOTHING_TO_ANSWER)


def _asks_nothing(new: NewJob, input: Any) -> bool:
    otherwise = new.options.input_file or new.options.attachments or new.files
    return input in (None, "") and not otherwise and new.spec.strategy != "workflow"


def new_job(spec: AgentSpec, request: JobRequest, settings: Settings, **more: Any) -> NewJob:
    """Raises `InvalidInputError` naming the field. `more` are further fields of `NewJob`."""
    if request.attachments:
        check_attachments(request.attachments)
    if request.output_schema is not None:
        validation.check_schema(request.output_schema)
    if request.webhook_url is not None:
        webhooks.check_url(request.webhook_url, settings)
    if request.input_file is not None and request.input is not None:
        raise InvalidInputError('Give "input" or "input_file", not both.')
    if request.encoding and request.input_file is None:
        raise InvalidInputError(
            '"encoding" is that of an "input_file"; give one, or leave it out. '
            'A stored file has that of its upload, whose type may be "text/csv; charset=cp1252".'
        )
    if request.budget_usd or spec.budget_usd:
        budgets.require_price(spec)
    tenant = more.get("tenant", tenancy.DEFAULT)
    asked = {name: value for name in _OPTIONS if (value := getattr(request, name))}
    if request.attachments:
        asked["attachments"] = [part for part in request.attachments if not references.id_in(part)]
    return NewJob(
        spec=spec,
        input=validation.coerce_input(spec.input_schema, request.input),
        metadata=request.metadata,
        files=file_ids(request),
        options=replace(more.pop("options", JobOptions()), **asked),
        conversation_id=request.conversation_id and tenancy.qualified(tenant, request.conversation_id),
        if_busy=request.if_busy,
        priority=PRIORITIES[request.priority],
        run_at=request.run_at.timestamp() if request.run_at else None,
        timeout_seconds=request.timeout_seconds,
        expires_at=request.expires_at.timestamp() if request.expires_at else None,
        budget_usd=request.budget_usd,
        webhook_url=request.webhook_url and webhook_urls.seal(settings, tenant, request.webhook_url),
        **more,
    )


def file_ids(request: JobRequest) -> list[str]:
    """An attachment that names a stored file is one of its files, as the OpenAI protocol has no other way."""
    return [*request.files, *filter(None, map(references.id_in, request.attachments))]


def check_input_file(
    spec: AgentSpec, request: JobRequest, settings: Settings, tenant: str = tenancy.DEFAULT
) -> None:
    """It reads the file, so keep it off an API's event loop."""
    if request.input_file is not None:
        path = safe_folder.resolve(safe_folder.of_tenant(settings.safe_dir, tenant), request.input_file)
        validation.coerce_input(spec.input_schema, safe_folder.read_text(path, request.encoding))
