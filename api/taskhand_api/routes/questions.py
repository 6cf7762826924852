"""/v1/questions, and the signals that are sent to a job."""

from functools import partial
from typing import Annotated, Any

from fastapi import Body, Query, Response

from taskhand._core import jsonio
from taskhand._core.schemas.jobs import Answer, Job, Page, Question, QuestionStatus
from taskhand._store.jobs.waiting import waits
from taskhand._store.records.documents import question_document
from taskhand_api.access import routing
from taskhand_api.access.auth import ChatReader, ChatSubmitter, Submitter
from taskhand_api.access.names import ConversationFilter
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import control, questions
from taskhand_api.services import Api

router = routing.router("/v1", "questions and signals")


@router.post("/jobs/{job_id}/signals/{name}", status_code=202, response_model=Job)
async def send_signal(
    api: Api,
    caller: Submitter,
    job_id: str,
    name: str,
    data: Annotated[Any, Body()] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The body is the signal. One that comes early is kept, and each is taken once, in order."""
    key = idempotency_key and jsonio.fingerprint([caller.identity, idempotency_key])
    send = partial(waits.send_signal, name=name, data=data, idempotency_key=key)
    return Json(control.shown_to(caller, await control.change_job(api, caller, job_id, send)), 202)


@router.get("/questions", response_model=Page[Question])
async def list_questions(
    api: Api,
    caller: ChatReader,
    status: QuestionStatus = "open",
    job_id: Annotated[
        str | None, Query(max_length=200, description="Only those of this job and its descendants.")
    ] = None,
    conversation_id: ConversationFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Oldest first. A conversation's token gets those of its conversation."""
    found, more = await questions.page(
        api, caller, status=status, job_id=job_id, conversation_id=conversation_id, after=cursor, limit=limit
    )
    return page(found, limit, more=more)


@router.get("/questions/{question_id}", response_model=Question)
async def get_question(api: Api, caller: ChatReader, question_id: str) -> Response:
    """The question as it stands. Its answer is the output of its step."""
    return Json(question_document(await questions.find(api, caller, question_id)))


@router.post("/questions/{question_id}", response_model=Question)
async def answer_question(api: Api, caller: ChatSubmitter, question_id: str, body: Answer) -> Response:
    """The answer must fit the question's schema, and only the first counts."""
    return Json(await questions.answer(api, caller, question_id, body.answer))
