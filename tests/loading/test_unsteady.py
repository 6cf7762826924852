"""`taskhand check` warns of what a workflow reads outside a step."""

import pytest
from click.testing import CliRunner

from taskhand._cli.local.project import check

HEAD = """
import asyncio, datetime, logging, os, random, secrets, time, uuid
import time as clock
from datetime import date
from random import choice
from urllib.request import urlopen
from uuid import uuid4

import httpx2, openai
from taskhand import Context, workflow

shared, model = httpx2.Client(), openai.OpenAI(api_key="none")
"""

UNSTEADY = """
def stamp():
    return time.time()  # clock

@workflow
async def careless(ctx: Context, url: str):
    clock.monotonic()  # clock
    datetime.datetime.now(datetime.UTC)  # clock
    await ctx.step(print, date.today())  # clock
    stamp()
    [random.random() for _ in url]  # random
    choice(url)  # random
    uuid4().hex  # random
    os.urandom(8)  # random
    random.Random()  # random
    from secrets import token_hex
    token_hex()  # random
    httpx2.get(url)  # network
    print(urlopen(url))  # network
    shared.post(url)  # network
    model.chat.completions.create(model="m")  # network

    async def branch():
        async with httpx2.AsyncClient() as client:
            await client.get(url)  # network
        await branch()

    await asyncio.gather(branch())
"""

STEADY = """
def fetch(url):
    return httpx2.get(url), time.time()

def roll():
    return random.random()

@workflow
async def careful(ctx: Context, url: str):
    client = httpx2.AsyncClient()

    async def post():
        return await client.post(url, json=str(uuid4()))

    @ctx.durable
    def now():
        return time.time()

    def dice():
        return random.random()

    dice, roll = ctx.durable(dice), ctx.durable(globals()["roll"])
    now(), dice(), roll(), ctx.durable(fetch)(url)
    await ctx.step(fetch, url), await ctx.step(post), await ctx.step(time.time)
    await ctx.step(httpx2.get, url), await ctx.update_state(lambda state: {"at": time.time()})
    await ctx.emit("seen", {"at": time.time()}), logging.info("%s", time.time())
    random.Random(7).random(), uuid.uuid5(uuid.NAMESPACE_URL, url), time.gmtime(0), date(2026, 1, 1)
    await ctx.openai().chat.completions.create(model="m"), shared.headers.get("accept")
    for choice in (len, str):
        choice(url)
    time.perf_counter()  # replay-safe
"""


@pytest.mark.parametrize("source", [UNSTEADY, STEADY], ids=["unsteady", "steady"])
def test_check_names_each_line_that_is_unsteady_and_no_other(tmp_path, monkeypatch, source):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config/agents").mkdir(parents=True)
    (tmp_path / "config/agents/flow.py").write_text(HEAD + source)
    marks = [line.rpartition("# ")[2] for line in (HEAD + source).splitlines()]
    expected = [(n, mark) for n, mark in enumerate(marks, 1) if mark in ("clock", "random", "network")]
    result = CliRunner().invoke(check)
    *warnings, summary = result.output.splitlines()
    assert (result.exit_code, summary) == (0, f"1 agent loaded, 0 errors, {len(expected)} warnings")
    for warning, (line, mark) in zip(warnings, expected, strict=True):
        assert warning.startswith(f"config/agents/flow.py:{line}: warning: ")
        assert f"{mark} outside a step" in warning
