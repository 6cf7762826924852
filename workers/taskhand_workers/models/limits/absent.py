"""The jobs that gave up their slots in a long line. Redis has their order, and the database the truth."""

import asyncio
from collections.abc import Sequence

import sqlalchemy as sa

from taskhand._store import Store
from taskhand._store.db.tables.jobs import JOB
from taskhand._store.jobs import lifecycle

# One that is running may be just about to give its slot up.
_IN_LINE = (JOB.c.waiting_on == "rate_limit") | (JOB.c.status == "running")


class AbsentJobs:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def still_waiting(self, job_ids: Sequence[str]) -> set[str]:
        """The others were cancelled, or have come back by themselves."""
        query = sa.select(JOB.c.id).where(JOB.c.id.in_(job_ids), _IN_LINE)
        return await self._store.read(lambda connection: set(connection.scalars(query)))

    async def wake(self, job_ids: Sequence[str]) -> None:
        await asyncio.gather(*(self._store.write_job(id, lifecycle.wake) for id in job_ids))
