"""/openai/v1"""

import logging
from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from taskhand._core import jsonio, tenancy, validation
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs import forks, lifecycle
from taskhand.errors import ConflictError, InvalidInputError, TaskhandError
from taskhand_api.access import routing
from taskhand_api.access.auth import Caller, Reader, Submitter
from taskhand_api.adapters.openai import answers, chat, errors, requests, responses
from taskhand_api.adapters.openai.attempts import Attempt
from taskhand_api.http import problems
from taskhand_api.http.parameters import IdempotencyKey
from taskhand_api.http.responses import EventStream, Json
from taskhand_api.jobs import control, intake
from taskhand_api.services import Api, Services

_LOOK_FOR_CLIENT_SECONDS = 30

log = logging.getLogger(__name__)


class _Route(routing.Route):
    def get_route_handler(self) -> routing.Handler:
        handle = super().get_route_handler()

        async def with_openai_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                return errors.error_response(problems.invalid_request(error))
            except ValidationError as error:
                return errors.error_response(InvalidInputError(validation.describe(error)))
            except TaskhandError as error:
                return errors.error_response(error)
            except Exception:  # a bare 500 would make the SDK send it again, and the job may exist
                log.exception("A request failed unexpectedly.")
                return errors.error_response(problems.unexpected())

        return with_openai_errors


router = APIRouter(
    prefix="/openai/v1",
    tags=["openai"],
    route_class=_Route,
    responses={"4XX": {"description": "An error in OpenAI's shape."}},
)


@router.get("/models", response_model=JsonObject)
async def list_models(api: Api, caller: Reader) -> Response:
    """Each agent is a model."""
    names = caller.among(await api.catalog.listing())
    return Json({"object": "list", "data": [_model(name) for name in names]})


@router.get("/models/{name}", response_model=JsonObject)
async def get_model(api: Api, caller: Reader, name: str) -> Response:
    """An agent, as a model."""
    caller.require_access(name)
    await api.catalog.find(name)
    return Json(_model(name))


def _model(name: str) -> JsonObject:
    return {"id": name, "object": "model", "created": 0, "owned_by": "taskhand"}


@router.post("/chat/completions", response_model=JsonObject)
async def create_chat_completion(
    api: Api,
    caller: Submitter,
    request: Request,
    body: requests.ChatBody,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Run a job on the last message, with those before it as its history."""
    caller.require_access(body.model)
    ask = requests.ask_of(body, await api.catalog.choose(body.model, None), caller)
    async with Attempt(api, caller, request, body, idempotency_key) as attempt:
        job = await attempt.accept(ask, history=ask.history)
        if body.stream:
            include_usage = body.stream_options.include_usage
            return EventStream(chat.chunks(api, job, include_usage=include_usage), chat.frame)
        return Json(chat.completion(await _succeeded(api, request, job)))


@router.post("/responses", response_model=JsonObject)
async def create_response(
    api: Api,
    caller: Submitter,
    request: Request,
    body: requests.ResponsesBody,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Run a job. With `previous_response_id`, it goes on from that one's history, or answers its question."""
    caller.require_access(body.model)
    previous_id = body.previous_response_id
    previous = None if previous_id is None else await _find(api, caller, previous_id)
    spec = await api.catalog.choose(body.model, previous.conversation_id if previous else None)
    ask = requests.ask_of(body, spec, caller)
    if previous is not None and previous.tenant != caller.tenant:
        message = f'That response is of the tenant "{previous.tenant}". Name it in {tenancy.HEADER}.'
        raise InvalidInputError(message, param="previous_response_id")
    async with Attempt(api, caller, request, body, idempotency_key) as attempt:
        if previous is None:
            job = await attempt.accept(ask, history=ask.history)
        else:
            answered = await _answer_question(api, caller, previous, ask, body)
            job = answered or await _continue(api, previous, ask, attempt)
        if body.stream:
            return EventStream(responses.events(api, job, -1))
        if not body.background:
            job = replace(await _succeeded(api, request, job, or_question=True), options=job.options)
        return Json(responses.response(job))


async def _answer_question(
    api: Services, caller: Caller, previous: WholeJob, ask: requests.Ask, body: requests.ResponsesBody
) -> WholeJob | None:
    """The body names the response that asked, so an equal one is a repeat, whatever its key."""
    if ask.history:
        return None
    key = jsonio.fingerprint(
        [caller.identity, body.previous_response_id, body.model_dump(mode="json")["input"]]
    )
    turn = ask.request.model_copy(update={"conversation_id": tenancy.plain(previous.conversation_id)})
    if (message := intake.message_of(caller, turn, key, None)) is None:
        return None
    message = replace(message, follows=(previous.id, previous.options.response["after"]))
    if (job := await intake.answer(api, caller, message)) is None:
        return None
    asked = body.model_dump(include={"background", "previous_response_id"})
    return responses.beginning(job, job.events, **asked)


async def _continue(api: Services, previous: WholeJob, ask: requests.Ask, attempt: Attempt) -> WholeJob:
    """The next turn of its conversation; or, if that has moved on, a branch with the history up to there."""
    if previous.finished_at is None or previous.turn is None:
        raise InvalidInputError(
            "The previous response has not ended, or its question is already answered.",
            param="previous_response_id",
        )
    if not ask.history:
        with suppress(ConflictError):
            conversation_id = tenancy.plain(previous.conversation_id)
            return await attempt.accept(ask, conversation_id, follows_turn=previous.turn)
    spec = await api.catalog.pinned(previous.spec_hash)
    earlier = await api.store.read(forks.history_through, previous, spec)
    return await attempt.accept(ask, history=[*earlier, *ask.history])


@router.get("/responses/{response_id}", response_model=JsonObject)
async def get_response(
    api: Api,
    caller: Reader,
    response_id: str,
    stream: Annotated[bool, Query(description="Give its events, from the first.")] = False,
    starting_after: Annotated[
        int, Query(ge=-1, description="Skip the events up to this `sequence_number`.")
    ] = -1,
) -> Response:
    """A job as a response, whole or streamed."""
    job = await _find(api, caller, response_id)
    if stream:
        return EventStream(responses.events(api, job, starting_after))
    return Json(responses.response(await answers.at_question(api, job) or job))


@router.post("/responses/{response_id}/cancel", response_model=JsonObject)
async def cancel_response(api: Api, caller: Submitter, response_id: str) -> Response:
    """Cancel its job."""
    job_id, after = responses.parse_id(response_id)
    job = await control.change_job(api, caller, job_id, lifecycle.cancel)
    return Json(responses.response(responses.beginning(job, after)))


async def _find(api: Services, caller: Caller, response_id: str) -> WholeJob:
    job_id, after = responses.parse_id(response_id)
    job = await control.find_job(api, caller, job_id)
    return responses.beginning(job, min(after, job.events))


async def _succeeded(
    api: Services, request: Request, job: WholeJob, *, or_question: bool = False
) -> WholeJob:
    while job.finished_at is None:
        if api.hub.closing or await request.is_disconnected():
            raise errors.server_stopping(job)
        job = await api.wait_for_end(job, _LOOK_FOR_CLIENT_SECONDS, or_question=or_question)
        job = (await answers.at_question(api, job) if or_question else None) or job
    if job.status != "succeeded":
        raise errors.job_failure(job)
    return job
