"""A file as an answer: streamed, in part if that is asked for, and never run by a browser."""

import re
from collections.abc import AsyncIterator, Callable
from urllib.parse import quote

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException

from taskhand._core.files import media
from taskhand._store.db.tables.files import FileRow

# Any other type might be taken for a page, a script or a style.
_INERT = re.compile(
    r"image/(png|jpeg|gif|webp)|(audio|video)/\w+|text/(plain|csv|markdown)|application/(pdf|json|zip)",
    re.ASCII,
)
_RANGE = re.compile(r"bytes=(?:(\d{1,18})-(\d{0,18})|-(\d{1,18}))", re.ASCII)


async def download(
    request: Request, file: FileRow, read: Callable[[int, int], AsyncIterator[bytes]]
) -> Response:
    tag = f'"{file.sha256}"'
    span = (
        _span(request.headers.get("range", ""), file.size)
        if request.headers.get("if-range", tag) == tag
        else None
    )
    start, end = span or (0, file.size)
    plain_name = re.sub(r"[^\w .()+-]", "_", file.name, flags=re.ASCII)
    whole_name = quote(file.name, safe="")
    headers = {
        "Content-Type": file.media_type
        if _INERT.fullmatch(file.media_type.partition(";")[0])
        else media.BINARY,
        "Content-Length": str(end - start),
        "Content-Disposition": f"attachment; filename=\"{plain_name}\"; filename*=UTF-8''{whole_name}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
        "Accept-Ranges": "bytes",
        "ETag": tag,
    }
    if span:
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{file.size}"
    pieces = read(start, end)
    first = await anext(pieces, b"")  # while a fault can still be the answer

    async def body() -> AsyncIterator[bytes]:
        yield first
        async for piece in pieces:
            yield piece

    return StreamingResponse(body(), 206 if span else 200, headers)


def _span(header: str, size: int) -> tuple[int, int] | None:
    """`None` for all of it: HTTP lets a server ignore several ranges, or one that it cannot read."""
    if not (match := _RANGE.fullmatch(header.strip())):
        return None
    first, last, suffix = match.groups()
    if last and int(last) < int(first):
        return None
    start = max(0, size - int(suffix)) if suffix else int(first)
    if start >= size:
        raise HTTPException(416, f"The file has only {size:,} bytes.", {"Content-Range": f"bytes */{size}"})
    return start, min(size, int(last) + 1) if last else size
