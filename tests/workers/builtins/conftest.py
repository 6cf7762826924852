import inspect
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from taskhand._core.settings import Settings
from taskhand_workers.builtins import BUILTIN_TOOLS


@pytest.fixture
def ctx(tmp_path):
    return SimpleNamespace(
        tenant="default", safe_dir=tmp_path / "safe", _settings=Settings(), input_file=None
    )


@pytest.fixture
def call(ctx):
    """Calls a built-in tool with a model's arguments."""

    async def call(tool_name, /, **arguments):
        tool = BUILTIN_TOOLS[tool_name]
        result = tool.function(**tool.bind(arguments), **{tool.context_parameter: ctx})
        return await result if inspect.isawaitable(result) else result

    return call


@pytest.fixture
async def site():
    """A loopback server. `pages` maps a path to the arguments of its response, or to a handler."""
    site = SimpleNamespace(pages={}, requests=[])

    async def answer(request):
        site.requests.append(request)
        page = site.pages.get(request.path, {"status": 404})
        return await page(request) if callable(page) else web.Response(**page)

    async with RawTestServer(answer, host="127.0.0.1") as server:
        site.port, site.url = server.port, f"http://127.0.0.1:{server.port}"
        yield site
