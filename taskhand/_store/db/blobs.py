"""The bytes of files, by id, in the folder or the object store that `TASKHAND_FILES_URL` names."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from taskhand._core.settings import Settings
from taskhand.errors import ConfigError, TaskhandError, UnavailableError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

PIECE_BYTES = 2 * 1024 * 1024
"""Each is read by a request of its own, so a slow reader holds no connection and meets no time limit."""

log = logging.getLogger(__name__)


class Blobs:
    """Raises `UnavailableError` in an outage, and `ConfigError` where only a setting can help."""

    def __init__(self, settings: Settings) -> None:
        self._url = settings.files_url or (settings.data_dir.absolute() / "files").as_uri()
        is_folder = self._url.startswith("file://")
        self._folder = Path(unquote(self._url.removeprefix("file://"))) if is_folder else None

    @cached_property
    def _objects(self) -> "ObjectStore":
        from obstore import exceptions, store

        try:
            if self._folder is not None:
                return store.LocalStore(self._folder, mkdir=True)
            return store.from_url(
                self._url, retry_config={"max_retries": 3, "retry_timeout": timedelta(seconds=30)}
            )
        except (exceptions.BaseError, OSError, ValueError) as error:
            raise self._refusal(error) from None

    async def put(self, id: str, pieces: AsyncIterator[bytes]) -> None:
        """Once this returns, the bytes survive a loss of power."""
        failure: list[Exception] = []

        async def watched() -> AsyncIterator[bytes]:
            try:
                async for piece in pieces:
                    yield piece
            except Exception as error:  # obstore would raise one of its own in its place
                failure.append(error)
                raise

        try:
            with self._explained(failure):
                await self._objects.put_async(_path(id), watched(), max_concurrency=2)
                if self._folder is not None:
                    await asyncio.to_thread(_sync, self._folder / _path(id))
        except FileNotFoundError as error:
            raise self._refusal(error) from None

    async def read(self, id: str, start: int, end: int) -> AsyncIterator[bytes]:
        """Raises `FileNotFoundError`."""
        for at in range(start, end, PIECE_BYTES):
            with self._explained():
                piece = await self._objects.get_range_async(
                    _path(id), start=at, end=min(end, at + PIECE_BYTES)
                )
            yield bytes(piece)

    async def delete(self, id: str) -> None:
        with suppress(FileNotFoundError), self._explained():
            if self._folder is None:
                await self._objects.delete_async(_path(id))
            else:
                await asyncio.to_thread(_remove, self._folder / _path(id))

    @contextmanager
    def _explained(self, callers: list[Exception] | None = None) -> Iterator[None]:
        from obstore import exceptions

        try:
            yield
        except Exception as error:
            if callers:
                raise callers[0] from None
            if isinstance(error, FileNotFoundError | exceptions.NotFoundError):
                raise FileNotFoundError(str(error)) from None
            if isinstance(
                error, PermissionError | exceptions.PermissionDeniedError | exceptions.UnauthenticatedError
            ):
                raise self._refusal(error) from None
            if not isinstance(error, OSError | exceptions.BaseError):
                raise
            if "builder error" in str(error):  # no request was made, and none ever will be
                raise self._refusal(
                    f"{error}".partition("\n")[0] + ". For http://, set AWS_ALLOW_HTTP=true."
                ) from None
            self._log(error)
            message = "The file store is away or full. Check it and TASKHAND_FILES_URL; the log has more."
            raise UnavailableError(message, code="files_unavailable") from None

    def _refusal(self, error: object) -> TaskhandError:
        self._log(error)
        message = "The file store refuses. Check TASKHAND_FILES_URL and its credentials; the log has more."
        return ConfigError(message, code="files_misconfigured")

    def _log(self, error: object) -> None:
        """Its address is not for tenants to see."""
        log.warning("The file store at %s: %s", self._url, " ".join(str(error).split())[:1000])


def _path(id: str) -> str:
    return f"{id[-2:]}/{id}"  # the random end, to spread them over folders


def _sync(file: Path) -> None:
    for path in (file, file.parent, file.parent.parent):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _remove(file: Path) -> None:
    """With the part that a killed process left under a longer name, which obstore cannot delete."""
    for path in file.parent.glob(f"{file.name}*"):
        path.unlink(missing_ok=True)
