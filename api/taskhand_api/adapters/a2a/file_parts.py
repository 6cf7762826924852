"""Files as parts. They come as bytes or as an address, and leave as an address."""

import asyncio
import re

import aiohttp
from a2a import types

from taskhand._core import outbound
from taskhand._core.jsonio import JsonObject
from taskhand._store.db.blobs import PIECE_BYTES
from taskhand._store.db.tables.files import FileRow
from taskhand.errors import InvalidInputError
from taskhand_api.access.auth import Caller
from taskhand_api.jobs import files
from taskhand_api.services import Services

DOWNLOAD_SECONDS = 300


def part(file: FileRow, base_url: str) -> JsonObject:
    url = f"{base_url}/v1/files/{file.id}/content"
    return {"url": url, "filename": file.name, "mediaType": file.media_type}


async def store(api: Services, caller: Caller, part: types.Part, base_url: str, key: str) -> FileRow:
    """A repeat under the same key gives the same file."""
    name, media_type = part.filename or None, part.media_type or None
    if part.HasField("raw"):
        return await files.store(api, caller, name, part.raw, media_type=media_type, idempotency_key=key)
    if ours := re.fullmatch(rf"{re.escape(base_url)}/v1/files/([\w-]+)/content", part.url):
        return await files.find(api, caller, ours[1])
    outbound.check_url(part.url, api.settings.allow_private_urls)
    try:
        async with (
            asyncio.timeout(DOWNLOAD_SECONDS),
            outbound.session(api.settings.allow_private_urls) as session,
            session.get(part.url) as response,
        ):
            if response.status != 200:
                raise _not_fetched(f"it answered {response.status}")
            name = name or response.url.name or None
            media_type = media_type or response.headers.get("content-type")
            pieces = response.content.iter_chunked(PIECE_BYTES)
            return await files.store(api, caller, name, pieces, media_type=media_type, idempotency_key=key)
    except TimeoutError:
        raise _not_fetched(f"it took over {DOWNLOAD_SECONDS} seconds") from None
    except aiohttp.ClientError as error:  # its text may quote a signed address
        raise _not_fetched(type(error).__name__) from None


def _not_fetched(why: str) -> InvalidInputError:
    message = f"A part's url could not be fetched ({why}). Give one that needs no key, or send the bytes."
    return InvalidInputError(message, code="invalid_url")
