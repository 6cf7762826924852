"""`client.evals`."""

from collections.abc import AsyncGenerator, Sequence
from pathlib import Path
from typing import Unpack

from taskhand._core.schemas.batches import Batch
from taskhand._core.schemas.evals import Eval
from taskhand.client._batches import UPLOAD_SECONDS, AsyncBatches, upload
from taskhand.client._session import Resource, route
from taskhand.client._types import EvalOptions


class AsyncEvals(Resource):
    """Variants of an agent, scored on a file. `client.batches` steers one, and reads its results."""

    async def submit(
        self, agents: str | Sequence[str], file: Path | str, **options: Unpack[EvalOptions]
    ) -> Eval:
        """Upload the file and return once it is accepted. However often it is sent, it makes one eval."""
        return await upload(self._session, Eval, "evals", file, {"agent": agents, **options})

    async def get(self, eval_id: str) -> Eval:
        """Its report, on the rows scored so far."""
        return await self._session.fetch(Eval, "GET", route("evals", eval_id), silence_seconds=UPLOAD_SECONDS)

    def list(self, *, limit: int | None = None) -> AsyncGenerator[Batch]:
        """Their batches, newest first."""
        return self._session.items(Batch, route("evals"), limit)

    async def wait(self, eval_id: str, *, wait_seconds: float | None = None) -> Eval:
        """Its report, once it has ended or paused. Raises `TimeoutError` after `wait_seconds`; it goes on."""
        await AsyncBatches(self._session).wait(eval_id, wait_seconds=wait_seconds)
        return await self.get(eval_id)
