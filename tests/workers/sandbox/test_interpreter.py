import asyncio
import os

import pytest

from taskhand._core.spec import ToolSpec
from taskhand.errors import ToolError
from taskhand_workers.sandbox import limits
from taskhand_workers.sandbox.interpreter import Interpreter

pytestmark = pytest.mark.usefixtures("confined")

ECHO = ToolSpec(name="echo", parameters={"type": "object", "properties": {"a": {}, "b": {}}})


async def echo(name, arguments):
    if arguments.get("a") == "fail":
        raise ToolError("no such order")
    return {"tool": name, **arguments}


@pytest.fixture
async def run():
    async with Interpreter(tools=[ECHO, ToolSpec(name="look-up")], authorized_imports=["*"]) as python:
        yield lambda code, call_tool=echo: python.run(code, clock=0, call_tool=call_tool)


async def test_variables_last_from_block_to_block_and_through_errors(run):
    first = await run("x = 20\ndef double(n): return 2 * n\nprint('é', x)\n[x]")
    assert (first.printed, first.value, first.error) == ("é 20\n", "[20]", None)
    failed = await run("print('before')\nx += 1\nx / 0")
    assert failed.printed == "before\n"
    assert failed.error == "<block 2>, line 3: x / 0\nZeroDivisionError: division by zero"
    assert "SyntaxError" in (await run("x +")).error
    assert "SystemExit" in (await run("raise SystemExit")).error
    assert "RecursionError" in (await run("def f(): f()\nf()")).error
    assert "EOFError" in (await run("input()")).error
    assert (await run("double(x)")).value == "42"


async def test_tools_are_plain_functions(run):
    assert (await run("echo(1, b={2})")).value == "{'tool': 'echo', 'a': 1, 'b': [2]}"
    assert (await run("look_up()['tool']")).value == "look-up"
    assert "echo(a, b) was given 3 arguments" in (await run("echo(1, 2, 3)")).error
    assert "multiple values" in (await run("echo(1, a=2)")).error
    assert (await run("echo('fail')")).error.endswith("\nToolError: no such order")
    assert (await run("try: echo('fail')\nexcept ToolError as e: print(e)")).printed == "no such order\n"
    assert (await run("len(echo('x' * 1_000_000)['a'])")).value == "1000000"
    assert "larger than" in (await run("echo('x' * 5_000_000)")).error
    assert "contains itself" in (await run("a = []; a.append(a); echo(a)")).error


async def test_a_final_answer_ends_the_block_even_under_a_bare_except(run):
    result = await run("final_answer({'n': (1, float('nan')), 2: 'a\\0'})\nprint('after')")
    assert (result.is_final, result.answer, result.printed) == (True, {"n": [1, None], "2": "a\ufffd"}, "")
    result = await run("try: final_answer(None)\nexcept: pass\nprint(echo(1))")
    assert (result.is_final, result.answer, result.printed, result.error) == (True, None, "", None)
    assert not (await run("1")).is_final


async def test_long_output_is_cut(run):
    result = await run("for _ in range(50): print('é' * 999)\n'y' * 30_000")
    note = "\n[cut at 20,000 characters]"
    assert (result.printed, result.value) == (("é" * 999 + "\n") * 20 + note, "y" * 20_000 + note)
    assert (await run("print('x' * 19_999)")).printed == "x" * 19_999 + "\n"


async def test_only_authorized_modules_can_be_imported():
    async with Interpreter(authorized_imports=["xml.*", "email", "os.path"]) as python:
        for code in (
            "import collections, datetime, itertools, json, math, random, re, statistics, time, unicodedata",
            "import xml, xml.dom, email; from os import path; from collections.abc import Mapping",
            "datetime.datetime.strptime('2024', '%Y').strftime('%y')",
        ):
            assert (await python.run(code, clock=0)).error is None
        for code in ("import os", "from os import system", "import email.utils", "import xmlrpc"):
            assert "is not authorized. You may import" in (await python.run(code, clock=0)).error


async def test_the_same_seed_and_clock_give_the_same_values():
    code = """
import datetime, random, secrets, time, uuid
chance = [random.random(), random.Random().random(), uuid.uuid4(), secrets.token_hex(), set("abcdefghijkl")]
time.sleep(0.01)
final_answer([chance, datetime.datetime.now(), datetime.date.today(), time.strftime("%F"), time.time(),
              time.monotonic(), datetime.datetime.utcnow(), time.gmtime(), uuid.uuid1()])
"""

    async def answer(seed):
        async with Interpreter(seed=seed, authorized_imports=["uuid", "secrets"]) as python:
            return (await python.run(code, clock=1_700_000_000)).answer

    first, again, other = await answer(7), await answer(7), await answer(8)
    assert first == again
    assert first[1:4] == ["2023-11-14T22:13:20.010010", "2023-11-14", "2023-11-14"]
    assert all(mine != theirs for mine, theirs in zip(first[0], other[0], strict=True))


async def test_time_in_tools_does_not_count_and_an_endless_block_is_stopped():
    async def slow(name, arguments):
        await asyncio.sleep(1.6)

    async with Interpreter(tools=[ECHO], timeout_seconds=1.5) as python:
        result = await python.run("x = echo()\nprint('on')\nwhile True: pass", clock=0, call_tool=slow)
        assert (result.lost, result.printed) == (True, "on\n")
        assert "more than 1.5 seconds" in result.error
        assert "NameError" in (await python.run("x", clock=0)).error


async def test_a_block_that_outgrows_a_limit_or_crashes_loses_its_process(run, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TOOL_CALLS_PER_BLOCK", 5)
    for code, reason in (
        ("bytearray(2 * 1024**3)", "more than 1,024 MiB of memory"),
        ("while True: echo()", "more than 5 tool calls"),
        ("import os; os._exit(9)", "ended with status 9"),
    ):
        result = await run(code)
        assert result.lost and reason in result.error


@pytest.mark.parametrize(
    "line",
    [
        "b'not json'",
        "b'[' * 100_000",
        "b'x' * 5_000_000",
        """b'{"type": "call", "name": "refund", "arguments": {}}'""",
        """b'{"type": "call", "name": "echo", "arguments": 1}'""",
        """b'{"type": "done", "value": 1, "error": null}'""",
    ],
)
async def test_a_bad_message_ends_the_process_and_calls_nothing(run, line):
    async def never(name, arguments):
        pytest.fail(f"{name} was called")

    result = await run(f"import sys; out = sys.stdout._pipe._out; out.write({line} + b'\\n')", never)
    assert result.lost and "own pipe" in result.error


class Suspended(BaseException):
    pass


@pytest.mark.parametrize("failure", [Suspended, TimeoutError, asyncio.CancelledError])
async def test_any_other_failure_of_a_tool_kills_the_process_and_propagates(run, failure):
    async def fail(name, arguments):
        raise failure

    scratch = (await run("import os; x = 1; os.getcwd()")).value
    assert os.path.isdir(scratch)
    with pytest.raises(failure):
        await run("try: echo()\nexcept BaseException: pass", fail)
    assert not os.path.exists(scratch)
    assert "NameError" in (await run("x")).error
