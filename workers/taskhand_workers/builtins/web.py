"""Tools that read and search the web."""

import asyncio
from typing import Any

from aiohttp import ClientError, ClientResponse, TooManyRedirects

from taskhand._context import Context
from taskhand._core import jsonio, outbound
from taskhand._tools import tool
from taskhand.errors import InvalidInputError, ToolError

MAX_DOWNLOAD_BYTES = 2 * 1024 * 1024
MAX_PAGE_CHARACTERS = 40_000
MAX_REDIRECTS = 10
REQUEST_SECONDS = 20.0
MAX_QUERY_CHARACTERS = 1000
MAX_RESULTS = 10
MAX_RESULT_CHARACTERS = 1000


@tool(idempotent=True)
async def visit_webpage(ctx: Context, url: str) -> str:
    """Read a web page as Markdown.

    Args:
        url: Its address, starting with http:// or https://.
    """
    from taskhand_workers.builtins.pages import to_text

    response, body = await _get(url.strip(), ctx._settings.allow_private_urls, "The page")
    kind = response.content_type if "Content-Type" in response.headers else "text/html"
    if not kind.startswith("text/") and not kind.endswith(("json", "xml")):
        raise ToolError(f"The page is {kind[:100]}, which cannot be read as text.")
    text = await asyncio.to_thread(to_text, body, response.charset, is_html="html" in kind, url=response.url)
    if len(text) > MAX_PAGE_CHARACTERS or len(body) == MAX_DOWNLOAD_BYTES:
        text = f"{text[:MAX_PAGE_CHARACTERS]}\n[the rest of the page was cut]"
    return jsonio.clean_text(text)


@tool(idempotent=True)
async def web_search(ctx: Context, query: str) -> str:
    """Search the web. Returns the title, address and summary of the best results."""
    if not query.strip() or len(query) > MAX_QUERY_CHARACTERS:
        raise ToolError(f"A query has 1 to {MAX_QUERY_CHARACTERS:,} characters.")
    if ctx._settings.searxng_url:
        results = await _search_searxng(ctx._settings.searxng_url, query)
    else:
        results = await asyncio.to_thread(_search_ddgs, query)
    entries = [
        "[{}]({})\n{}".format(*(str(part or "")[:MAX_RESULT_CHARACTERS] for part in result)).strip()
        for result in results[:MAX_RESULTS]
    ]
    return jsonio.clean_text("\n\n".join(entries)) or "No results. Try a shorter or broader query."


async def _search_searxng(base_url: str, query: str) -> list[tuple[Any, Any, Any]]:
    url = base_url.rstrip("/").removesuffix("/search") + "/search"
    # The operator chose this address, and it is usually a private one.
    _, body = await _get(url, True, "SearXNG (which must allow the json format)", q=query, format="json")
    try:
        return [(hit.get("title"), hit["url"], hit.get("content")) for hit in jsonio.parse(body)["results"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ToolError("The server at TASKHAND_SEARXNG_URL did not answer with SearXNG's JSON.") from None


def _search_ddgs(query: str) -> list[tuple[Any, Any, Any]]:
    try:
        from ddgs import DDGS
    except ImportError:
        raise ToolError(
            "Web search is not set up. The operator can set TASKHAND_SEARXNG_URL or install taskhand[search]."
        ) from None
    try:
        hits = DDGS(timeout=int(REQUEST_SECONDS)).text(query, max_results=MAX_RESULTS)
    except Exception as error:
        raise ToolError(f"The search failed: {type(error).__name__}.") from error
    return [(hit.get("title"), hit.get("href"), hit.get("body")) for hit in hits]


async def _get(url: str, allow_private: bool, subject: str, **query: str) -> tuple[ClientResponse, bytes]:
    """The response, and the start of its body after decompression."""
    try:
        outbound.check_url(url, allow_private)
        async with (
            asyncio.timeout(REQUEST_SECONDS),
            outbound.session(allow_private, headers={"User-Agent": "taskhand"}) as session,
            session.get(url, params=query, max_redirects=MAX_REDIRECTS + 1) as response,
        ):
            if response.status >= 400:
                raise ToolError(f"{subject} answered with HTTP {response.status}.")
            body = bytearray()
            while chunk := await response.content.read(MAX_DOWNLOAD_BYTES - len(body)):
                body += chunk
            return response, bytes(body)
    except InvalidInputError as error:
        raise ToolError(error.message, code=error.code) from error
    except TimeoutError:
        raise ToolError(f"{subject} did not answer within {REQUEST_SECONDS:g} seconds.") from None
    except TooManyRedirects:
        raise ToolError(f"{subject} redirected more than {MAX_REDIRECTS} times.") from None
    except (ClientError, ValueError) as error:
        # Only the kind of error, since its text may quote an address with a password in it.
        raise ToolError(f"{subject} could not be fetched: {type(error).__name__}.") from error
