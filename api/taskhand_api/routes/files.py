"""/v1/files, and the files that a job has made."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from fastapi import Query, Request, Response

from taskhand._core.schemas.files import File
from taskhand._core.schemas.jobs import Page
from taskhand._store.db.tables.files import FILE
from taskhand._store.records.files import contents, rows, uses
from taskhand.errors import ForbiddenError, TaskhandError
from taskhand_api.access import routing
from taskhand_api.access.auth import ChatReader, ChatSubmitter
from taskhand_api.access.names import ConversationFilter
from taskhand_api.http import bodies, downloads
from taskhand_api.http.parameters import DEFAULT_LIMIT, Cursor, IdempotencyKey, Limit
from taskhand_api.http.responses import Json, page
from taskhand_api.jobs import control, files
from taskhand_api.services import Api

router = routing.router("/v1", "files")


@router.post(
    "/files",
    status_code=201,
    response_model=File,
    openapi_extra={"requestBody": {"required": True, "content": bodies.AS_FORM | bodies.AS_BYTES}},
)
async def upload_file(
    api: Api,
    caller: ChatSubmitter,
    request: Request,
    name: Annotated[
        str | None, Query(max_length=1000, description="By default, that of a form's file.")
    ] = None,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Store the body, or a form's `file`. Give its id to a job in `files`."""
    async with bodies.sent_file(request, contents.MAX_BYTES, contents.TOO_LARGE) as sent:
        file = await files.store(
            api,
            caller,
            name or sent.name,
            sent.pieces,
            media_type=sent.media_type,
            idempotency_key=idempotency_key,
        )
    return Json(rows.document(file), 201, {"Location": f"/v1/files/{file.id}"})


@router.get("/files", response_model=Page[File])
async def list_files(
    api: Api,
    caller: ChatReader,
    conversation_id: ConversationFilter = None,
    limit: Limit = DEFAULT_LIMIT,
    cursor: Cursor = None,
) -> Response:
    """Newest first, whether uploaded or made by a job."""
    wanted = [rows.in_conversation(conversation_id)] if conversation_id else []
    found, more = await api.store.read(rows.page, *wanted, *files.seen_by(caller), before=cursor, limit=limit)
    return page(map(rows.document, found), limit, more=more)


@router.get("/files/{file_id}", response_model=File)
async def get_file(api: Api, caller: ChatReader, file_id: str) -> Response:
    """Its name, type, size and hash."""
    return Json(rows.document(await files.find(api, caller, file_id)))


@router.get(
    "/files/{file_id}/content",
    response_class=Response,
    responses={
        200: {"content": bodies.AS_BYTES},
        206: {"description": "The `Range` that was asked for.", "content": bodies.AS_BYTES},
    },
)
async def download_file(api: Api, caller: ChatReader, request: Request, file_id: str) -> Response:
    """Its bytes, or one `Range` of them. A browser saves them, and never runs them."""
    file = await files.find(api, caller, file_id)
    return await downloads.download(request, file, partial(contents.read, api.store, file))


@router.delete("/files/{file_id}", status_code=204)
async def delete_file(api: Api, caller: ChatSubmitter, file_id: str) -> None:
    """It is refused while a live job or a schedule has the file. A token may delete only tokens' uploads."""
    file = await files.find(api, caller, file_id)
    if caller.grant is not None and file.conversation_id != caller.conversation_id:
        raise ForbiddenError("A conversation token can delete only what was uploaded with one.")
    await api.store.write(partial(uses.delete, id=file.id))
    with suppress(TaskhandError):  # a worker sweeps it later
        await contents.sweep(api.store, FILE.c.id == file.id)


@router.get("/jobs/{job_id}/files", response_model=Page[File])
async def list_job_files(
    api: Api, caller: ChatReader, job_id: str, limit: Limit = DEFAULT_LIMIT, cursor: Cursor = None
) -> Response:
    """What the job and its sub-agents have saved so far, oldest first."""
    job = await control.find_job(api, caller, job_id)
    found, more = await api.store.read(rows.of_job, job, after=cursor, limit=limit)
    return page(map(rows.document, found), limit, more=more)
