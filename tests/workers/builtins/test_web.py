import asyncio
import gzip
import json
import sys
from types import SimpleNamespace

import pytest

from taskhand._core.settings import Settings
from taskhand.errors import ToolError
from taskhand_workers.builtins import pages, web


@pytest.fixture
def visit(call, ctx, site):
    ctx._settings = Settings(allow_private_urls=True)

    async def visit(body, kind="text/html", **headers):
        site.pages["/a/page"] = {"body": body, "headers": {"Content-Type": kind, **headers}}
        return await call("visit_webpage", url=f"{site.url}/a/page")

    return visit


async def test_a_page_becomes_markdown(visit, site):
    html = "<script>no()</script><h1>Café</h1><p>See <a href='next'>more</a>.</p>"
    markdown = f"# Café\n\nSee [more]({site.url}/a/next)."
    assert await visit(html.encode()) == markdown
    assert await visit(html.encode("cp1252"), "text/html; charset=windows-1252") == markdown
    assert await visit(f"<meta charset=latin-1>{html}".encode("latin-1")) == markdown
    assert await visit(html.encode(), "text/html; charset=nonsense") == markdown
    assert await visit("Děkuji".encode("cp1250"), "text/plain") == "D\ufffdkuji"
    assert await visit(b'{"a_b": "<b>"}', "application/json") == '{"a_b": "<b>"}'


async def test_a_page_is_limited_in_size_and_nesting(visit, monkeypatch):
    assert await visit(b"<div>" * 3000 + b"deep") == "deep"
    huge = await visit(gzip.compress(b"x" * 20_000_000), "text/plain", **{"Content-Encoding": "gzip"})
    assert huge == "x" * web.MAX_PAGE_CHARACTERS + "\n[the rest of the page was cut]"
    monkeypatch.setattr(pages, "MAX_TAGS", 2)
    assert await visit(b"<p>a</p><p>b</p><p>c</p>") == "a\n\nb\n[the rest of the page was not read]"


async def test_a_page_that_cannot_be_read_says_why(visit, call, site, monkeypatch):
    with pytest.raises(ToolError, match="image/png"):
        await visit(b"\x89PNG", "image/png")
    site.pages["/loop"] = {"status": 302, "headers": {"Location": "/loop"}}
    for path, reason in (("/gone", "HTTP 404"), ("/loop", "more than 10 times")):
        with pytest.raises(ToolError, match=reason):
            await call("visit_webpage", url=site.url + path)
    site.pages["/slow"] = lambda request: asyncio.sleep(60)
    monkeypatch.setattr(web, "REQUEST_SECONDS", 0.1)
    with pytest.raises(ToolError, match="did not answer within"):
        await call("visit_webpage", url=f"{site.url}/slow")


async def test_a_private_page_is_refused_by_default(call, site):
    with pytest.raises(ToolError, match="TASKHAND_ALLOW_PRIVATE_URLS"):
        await call("visit_webpage", url=site.url)
    assert site.requests == []


async def test_search_asks_the_operators_searxng(call, ctx, site):
    ctx._settings = Settings(searxng_url=f"{site.url}/")
    hits = [{"title": "Tea", "url": "https://tea.example", "content": "Hot"}] * 30
    site.pages["/search"] = {"text": json.dumps({"results": hits})}
    assert await call("web_search", query="a&b #é") == "\n\n".join(["[Tea](https://tea.example)\nHot"] * 10)
    assert dict(site.requests[0].query) == {"q": "a&b #é", "format": "json"}
    for page, reason in (({"text": "<html>"}, "TASKHAND_SEARXNG_URL"), ({"status": 403}, "json format")):
        site.pages["/search"] = page
        with pytest.raises(ToolError, match=reason):
            await call("web_search", query="tea")


async def test_search_uses_ddgs_or_says_how_to_set_it_up(call, monkeypatch):
    engine = SimpleNamespace(text=lambda query, max_results: [{"title": query, "href": "u", "body": "b"}])
    monkeypatch.setitem(sys.modules, "ddgs", SimpleNamespace(DDGS=lambda timeout: engine))
    assert await call("web_search", query="tea") == "[tea](u)\nb"
    monkeypatch.setitem(sys.modules, "ddgs", None)
    with pytest.raises(ToolError, match=r"TASKHAND_SEARXNG_URL or install taskhand\[search\]"):
        await call("web_search", query="tea")
