"""OpenAI's SDKs repeat a request that timed out or broke off, with no key. The repeat joins the first job.

Until its answer is sent, a job holds a ticket as its idempotency key: the request's fingerprint, and the
attempt that waits for it. A retry takes over an earlier attempt's ticket. So it never gets a job whose answer
somebody has had, and equal requests that are retried together keep a job each.
"""

from functools import partial
from typing import Any, Self

import sqlalchemy as sa
from fastapi import Request
from pydantic import BaseModel

from taskhand._core import jsonio
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JOB, WholeJob
from taskhand._store.jobs import reading
from taskhand._store.jobs.submission import new_id
from taskhand_api.access.auth import Caller
from taskhand_api.adapters.openai.requests import Ask
from taskhand_api.jobs import intake
from taskhand_api.services import Services

JOIN_SECONDS = 600
"""How long after its end a job can still be joined."""


class Attempt:
    """One arrival of a request. Leaving its `async with` means that the answer is on its way."""

    def __init__(
        self, api: Services, caller: Caller, http: Request, body: BaseModel, idempotency_key: str | None
    ) -> None:
        self._api, self._caller, self._http, self._key = api, caller, http, idempotency_key
        self._body = body.model_dump(mode="json", exclude_defaults=True)
        self._job_id: str | None = None
        self._ticket: str | None = None
        count = http.headers.get("x-stainless-retry-count", "")
        if idempotency_key is None and count.isdecimal() and len(count) <= 4:
            request = jsonio.fingerprint([caller.identity, self._body])
            self._first, self._own = f"{request}:0000", f"{request}:{int(count):04}"
            self._ticket = f"{self._own}:{new_id()}"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._ticket and self._job_id and not await self._http.is_disconnected():
            job_id, ticket = self._job_id, self._ticket
            freed = self._api.store.write(lambda tx: _swap(tx, job_id, ticket, None), job_id=job_id)
            freed.add_done_callback(lambda done: done.exception())  # the answer does not depend on it

    async def accept(self, ask: Ask, conversation_id: str | None = None, **more: Any) -> WholeJob:
        request = ask.request.model_copy(update={"conversation_id": conversation_id})
        more |= {"spec": ask.spec, "options": ask.options}
        job = await self._join() or await intake.accept(
            self._api, self._caller, request, self._key, identity=self._body, ticket=self._ticket, **more
        )
        self._job_id = job.id
        return job

    async def _join(self) -> WholeJob | None:
        if self._ticket is None or self._own == self._first:
            return None
        store = self._api.store
        # Asked of the writer, where the first attempt's own commit may still be waiting.
        for job_id, held in await store.write(self._earlier_tickets):
            if await store.write(partial(_swap, job_id=job_id, old=held, new=self._ticket), job_id=job_id):
                return await store.read(reading.get, job_id)
        return None

    def _earlier_tickets(self, tx: Transaction) -> list[tuple[str, str]]:
        tx.flush()
        ticket, ended = JOB.c.idempotency_key, JOB.c.finished_at
        recent = ended.is_(None) | (ended > tx.now - JOIN_SECONDS)
        query = sa.select(JOB.c.id, ticket).where(ticket > self._first, ticket < self._own, recent)
        return [(row.id, row.idempotency_key) for row in tx.execute(query.order_by(ticket.desc()))]


def _swap(tx: Transaction, job_id: str, old: str, new: str | None) -> bool:
    swap = JOB.update().where(JOB.c.id == job_id, JOB.c.idempotency_key == old).values(idempotency_key=new)
    return tx.execute(swap.returning(JOB.c.id)).first() is not None
