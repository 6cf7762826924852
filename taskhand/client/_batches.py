"""`client.batches`."""

import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Literal, Unpack

from taskhand._core.jsonio import JsonObject, clean_text, loads_exactly
from taskhand._core.schemas.batches import Batch, BatchPreview, BatchStatus, Delimiter, RowStatus
from taskhand.client._session import Model, Resource, Session, route
from taskhand.client._types import BatchOptions
from taskhand.errors import InvalidInputError

UPLOAD_SECONDS = 1800
"""The server answers an upload only once it has checked and stored every row."""
WATCH_SECONDS = 0.5

_PASSING_WAITS = (None, "rate_limit", "budget")


class AsyncBatches(Resource):
    """An agent on every row of a file."""

    async def submit(self, agent: str, file: Path | str, **options: Unpack[BatchOptions]) -> Batch:
        """Upload the file and return once it is accepted. However often it is sent, it makes one batch."""
        return await upload(self._session, Batch, "batches", file, {"agent": agent, **options})

    async def preview(self, agent: str, file: Path | str, **options: Unpack[BatchOptions]) -> BatchPreview:
        """How `submit` would read the file: its first rows, and those that cannot run. Nothing runs."""
        return await upload(self._session, BatchPreview, "batches/preview", file, {"agent": agent, **options})

    async def get(self, batch_id: str) -> Batch:
        """The batch as it stands."""
        return await self._session.fetch(Batch, "GET", route("batches", batch_id))

    def list(
        self, *, status: BatchStatus | None = None, agent: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[Batch]:
        """Newest first."""
        return self._session.items(Batch, route("batches"), limit, status=status, agent=agent)

    async def watch(self, batch_id: str) -> AsyncGenerator[Batch]:
        """The batch, again and again, until it has ended or paused and its rows have come to rest."""
        while True:
            batch = await self._session.fetch(Batch, "GET", route("batches", batch_id), patient=True)
            yield batch
            if not _is_moving(batch):
                return
            await self._session.wire.sleep(WATCH_SECONDS)

    async def wait(self, batch_id: str, *, wait_seconds: float | None = None) -> Batch:
        """The batch, once it has ended or paused. Raises `TimeoutError` after `wait_seconds`; it goes on."""
        deadline = time.monotonic() + (float("inf") if wait_seconds is None else wait_seconds)
        async with aclosing(self.watch(batch_id)) as updates:
            async for batch in updates:
                if _is_moving(batch) and time.monotonic() >= deadline:
                    raise TimeoutError(f"batch {batch.id} is still {batch.status} after {wait_seconds:g} s")
        return batch

    def download(
        self,
        batch_id: str,
        *,
        format: Literal["csv", "jsonl", "xlsx"] = "csv",
        status: Sequence[RowStatus] = (),
        delimiter: Delimiter | None = None,
    ) -> AsyncGenerator[bytes]:
        """The result file as it stands, in pieces. Raises `UnavailableError` if it is cut short."""
        path = route("batches", batch_id, "results")
        params = {"format": format, "status": status, "delimiter": delimiter}
        if format == "xlsx":  # its first byte comes only after its last row is written
            return self._session.download(path, params, UPLOAD_SECONDS)
        return self._session.download(path, params)

    async def results(self, batch_id: str, *, status: Sequence[RowStatus] = ()) -> AsyncGenerator[JsonObject]:
        """Each row as it stands, in the file's order, with the members of a JSON Lines result."""
        rest = b""
        async with aclosing(self.download(batch_id, format="jsonl", status=status)) as pieces:
            async for piece in pieces:
                *lines, rest = (rest + piece).split(b"\n")
                for line in lines:
                    yield loads_exactly(line)

    async def pause(self, batch_id: str) -> Batch:
        """Make no more model calls. Those in flight finish, and every row goes on at resume."""
        return await self._post(batch_id, "pause")

    async def resume(self, batch_id: str, *, budget_usd: float | None = None) -> Batch:
        """Go on after a pause or a sample. `budget_usd` replaces the budget, of a running batch too."""
        return await self._post(batch_id, "resume", {"budget_usd": budget_usd})

    async def set_budget(self, batch_id: str, budget_usd: float) -> Batch:
        """Replace the budget, which includes what is spent. A paused batch stays paused."""
        path, body = route("batches", batch_id), {"budget_usd": budget_usd}
        return await self._session.fetch(Batch, "PATCH", path, json=body, repeatable=True)

    async def cancel(self, batch_id: str) -> Batch:
        """Cancel every row that has not ended. The results so far are kept."""
        return await self._post(batch_id, "cancel")

    async def retry(self, batch_id: str) -> Batch:
        """Continue the failed rows, each from its last good step."""
        return await self._session.fetch(Batch, "POST", route("batches", batch_id, "retry"))

    async def delete(self, batch_id: str) -> None:
        """Delete a batch that has ended, with its results. It needs the scope `admin`."""
        await self._session.call("DELETE", route("batches", batch_id), silence_seconds=UPLOAD_SECONDS)

    async def _post(self, batch_id: str, change: str, body: JsonObject | None = None) -> Batch:
        path = route("batches", batch_id, change)
        return await self._session.fetch(Batch, "POST", path, json=body, repeatable=True)


async def upload(
    session: Session, shape: type[Model], to: str, file: Path | str, options: JsonObject
) -> Model:
    path = Path(file)
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a file")
    key = options.pop("idempotency_key", None)
    params = {"name": " ".join(clean_text(path.name).split())[:200] or None, **options}
    return await session.create(
        shape, route(*to.split("/")), key, params=params, content=path, silence_seconds=UPLOAD_SECONDS
    )


def _is_moving(batch: Batch) -> bool:
    rows_are = batch.counts.running > 0 and batch.waiting_on in _PASSING_WAITS
    return batch.status in ("preparing", "running") or rows_are
