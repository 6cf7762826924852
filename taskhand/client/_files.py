"""`client.files`."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any

from taskhand._core.files import copies, media
from taskhand._core.files.decoding import encoded_part
from taskhand._core.jsonio import clean_text, fingerprint
from taskhand._core.schemas.files import File
from taskhand.client._session import Resource, Session, given, route
from taskhand.errors import InvalidInputError

UPLOAD_SECONDS = 600


class AsyncFiles(Resource):
    """Stored bytes: what jobs are given, and what they make."""

    async def upload(
        self,
        source: Path | str | bytes,
        *,
        name: str | None = None,
        media_type: str | None = None,
        idempotency_key: str | None = None,
    ) -> File:
        """Store the file at a path, as a stream, or these bytes. Give the result to a job in `files`."""
        content = source if isinstance(source, bytes) else Path(source)
        if isinstance(content, Path):
            if not content.is_file():
                raise InvalidInputError(f"{content} is not a file")
            name = name or content.name
        return await self._session.create(
            File,
            route("files"),
            idempotency_key,
            params={"name": name and clean_text(name)},
            headers=given(**{"Content-Type": media_type}),
            content=content,
            silence_seconds=UPLOAD_SECONDS,
        )

    async def get(self, file_id: str) -> File:
        """Its name, type, size and hash."""
        return await self._session.fetch(File, "GET", route("files", file_id))

    def list(
        self, *, job_id: str | None = None, conversation_id: str | None = None, limit: int | None = None
    ) -> AsyncGenerator[File]:
        """Newest first; with `job_id`, what that job and its sub-agents have made, oldest first."""
        path = route("files") if job_id is None else route("jobs", job_id, "files")
        return self._session.items(File, path, limit, conversation_id=conversation_id)

    def stream(self, file: File | str) -> AsyncGenerator[bytes]:
        """Its bytes, in pieces. Raises `UnavailableError` if they are cut short."""
        return self._session.download(route("files", _id_of(file), "content"), None)

    async def read(self, file: File | str) -> bytes:
        """All its bytes."""
        return b"".join([piece async for piece in self.stream(file)])

    async def download(self, file: File | str, to: Path | str = ".") -> Path:
        """Write it to a path, or into a folder, where it replaces no file. Gives the path."""
        file = await self.get(file) if isinstance(file, str) else file
        async with aclosing(self.stream(file)) as pieces:
            return await copies.write(pieces, Path(to), name=file.name, sha256=file.sha256)

    async def delete(self, file: File | str) -> None:
        """A conflict while a live job or a schedule has it."""
        await self._session.call("DELETE", route("files", _id_of(file)))


async def with_uploads(
    session: Session, options: Mapping[str, Any], key: str | None = None
) -> dict[str, Any]:
    """A job's options, with each `Path` uploaded, once for each idempotency key."""
    files = options.get("files") or []
    if isinstance(files, str | Path | File):
        raise InvalidInputError("files is a list, even of one")
    files = list(files)  # it may be a generator, as from `Path.glob`
    options, encoding = dict(options), None
    if encoded_part(options.get("input_file"), [file for file in files if isinstance(file, Path)]) == "files":
        encoding = options.pop("encoding", None)
    ids = []
    for index, file in enumerate(files):
        if isinstance(file, Path):
            kind, once = media.with_charset(file.name, encoding), key and fingerprint([key, index])
            file = await AsyncFiles(session).upload(file, media_type=kind, idempotency_key=once)
        ids.append(_id_of(file))
    return options | {"files": ids or None}


def _id_of(file: File | str) -> str:
    return file.id if isinstance(file, File) else file
