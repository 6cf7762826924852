"""`check_replay`, as a user's test calls it."""

import asyncio
import itertools
from datetime import timedelta

import pytest

from taskhand import Agent, Context, InvalidInputError, ToolError, tool, workflow
from taskhand.testing import check_replay

counter = itertools.count()


@pytest.fixture(autouse=True)
def no_config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("taskhand_workers.workflows.scheduler.STUCK_SECONDS", 0.1)


def test_it_restarts_after_every_step_and_runs_each_once():
    ran, runs = [], []

    @workflow
    def three(ctx: Context):
        runs.append(len(ran))
        for number in range(3):
            ctx.step(ran.append, number)
        return "done"

    assert (check_replay(three).output, ran) == ("done", [0, 1, 2])
    assert set(runs) == {0, 1, 2, 3}


def test_waits_get_their_script_and_the_clock_skips_the_rest():
    @tool(approval=True)
    def pay(cents: int):
        return cents

    @workflow
    async def clerk(ctx: Context):
        return [await ctx.ask("How much?", schema=int), await ctx.wait_for("bank")]

    @workflow
    async def claims(ctx: Context, text: str):
        began = await ctx.now()
        cents, receipt = await ctx.call_agent("clerk")
        await ctx.sleep(timedelta(days=30))
        await asyncio.sleep(86400)
        with pytest.raises(TimeoutError):
            await ctx.ask("Anyone?", timeout=timedelta(days=2))
        asked = [{"role": "user", "content": await ctx.call_agent("french", text)}]
        reply = await ctx.openai().chat.completions.create(model="any", messages=asked)
        said = reply.choices[0].message.content
        return [await ctx.step(pay, cents), receipt, said, (await ctx.now() - began).days]

    job = check_replay(
        claims,
        "Hello",
        agents=[clerk, Agent(name="french", instructions="Translate.")],
        answers=[5],
        signals={"bank": ["paid"]},
        replies=["Bonjour", lambda request: f"{request.user_text}!"],
        approve=lambda *_: True,
    )
    assert job.output == [5, "paid", "Bonjour!", 33]


@workflow
async def in_a_step(ctx: Context):
    await ctx.step(str, next(counter))


@workflow
async def in_the_output():
    return {"at": next(counter)}


@workflow
async def in_a_child(ctx: Context):
    with pytest.raises(ToolError):
        await ctx.call_agent("in_a_step")


@workflow
async def unheard(ctx: Context):
    await ctx.wait_for("bank")


@workflow
async def broken():
    raise ValueError("no")


@pytest.mark.parametrize(
    ("faulty", "said"),
    [
        (in_a_step, r"They differ in args\[0\]"),
        (in_the_output, "They differ in output.at"),
        (in_a_child, '"in_a_step" failed with replay_diverged'),
        (unheard, 'waits for the signal "bank". Add it to signals='),
        (broken, "failed with workflow_error: ValueError: no"),
    ],
)
def test_it_fails_with_the_cause(faulty, said):
    with pytest.raises(AssertionError, match=said):
        check_replay(faulty, agents=[in_a_step], may_fail=faulty is not broken)


def test_it_takes_a_name_and_refuses_what_it_cannot_use(tmp_path):
    (tmp_path / "config/agents").mkdir(parents=True)
    source = "from taskhand import workflow\n\n@workflow\nasync def sad():\n    raise ValueError\n"
    (tmp_path / "config/agents/sad.py").write_text(source)
    assert check_replay("sad", may_fail=True).error.code == "workflow_error"
    with pytest.raises(InvalidInputError, match="Put @workflow on it"):
        check_replay(print)
    with pytest.raises(InvalidInputError, match="takes a list"):
        check_replay(unheard, signals={"bank": {"status": "paid"}})
