"""What frameworks do beyond their recipes: streams, parallel tools, their own contexts, typed output."""

import asyncio
import itertools
from typing import Annotated

import pytest
from faults.rig import until
from pydantic import BaseModel

from taskhand import Context, tool, workflow
from taskhand._store.db.tables.jobs import APPROVAL
from taskhand._store.jobs.waiting import approvals
from taskhand.testing import ScriptedModel, call

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


class Verdict(BaseModel):
    total: int


@pytest.fixture
def model(tmp_path):
    with ScriptedModel() as model:
        entry = f'[models.default]\nmodel_name = "scripted"\nbase_url = "{model.base_url}"'
        (tmp_path / "taskhand.toml").write_text(entry)
        yield model


@pytest.fixture
def pydantic_ai():
    return pytest.importorskip("pydantic_ai")


@pytest.fixture
def agents():
    pytest.importorskip("agents.run")  # a config folder's `agents` may be on the path
    sdk = pytest.importorskip("agents")
    sdk.set_tracing_disabled(True)
    return sdk


def pydantic_model(ctx, kind="OpenAIChatModel"):
    from pydantic_ai.models import openai
    from pydantic_ai.providers.openai import OpenAIProvider

    return getattr(openai, kind)("default", provider=OpenAIProvider(openai_client=ctx.openai()))


def chat_openai(ctx, **options):
    from langchain_openai import ChatOpenAI

    sync, client = ctx.openai(sync=True), ctx.openai()
    clients = {"client": sync.chat.completions, "async_client": client.chat.completions}
    return ChatOpenAI(model="default", root_client=sync, root_async_client=client, **clients, **options)


def three_at_once(request):
    """Two of the calls are equal, and each round's results make the next one's request."""
    if request.round < 2:
        return call("draw", size=1) + call("draw", size=1) + call("draw", size=2)
    total = sum(int(result) for result in request.tool_results)
    return call("final_result", total=total) if "final_result" in request.tool_names else {"total": total}


async def replayed(bench, job_id, times=3):
    for _ in range(times):
        await bench.reach(job_id, "waiting")
        await bench.signal(job_id, "go")
    return await bench.output(job_id)


async def replays(ctx, times=3):
    for _ in range(times):
        await ctx.wait_for("go")


@pytest.mark.parametrize("kind", ["OpenAIChatModel", "OpenAIResponsesModel"])
async def test_pydantic_ai_streams_with_parallel_tools_that_take_its_context(pydantic_ai, model, bench, kind):
    numbers = itertools.count()

    @tool(idempotent=True)
    def draw(run: pydantic_ai.RunContext[int], size: int) -> int:
        return run.deps + next(numbers)

    @workflow
    async def sums(ctx: Context) -> Verdict:
        tools = [ctx.durable(draw)]
        agent = pydantic_ai.Agent(pydantic_model(ctx, kind), tools=tools, deps_type=int, output_type=Verdict)
        async with agent.run_stream("Draw.", deps=100) as run:
            verdict = await run.get_output()
        await replays(ctx)
        return verdict

    model.script = three_at_once
    assert await replayed(bench, job_id := await bench.submit(sums)) == {"total": 615}
    assert (model.calls, next(numbers)) == (3, 6)
    assert {"size": 2} in [step.input for step in bench.rig.steps(job_id).values()]


async def test_pydantic_ai_runs_sync_and_retries_a_tool_that_asks_for_it(pydantic_ai, model, bench):
    async def draw(size: int) -> int:
        if size > 1:
            raise pydantic_ai.ModelRetry("Smaller, please.")
        return 7

    @workflow
    def sums(ctx: Context) -> str:
        answer = pydantic_ai.Agent(pydantic_model(ctx), tools=[ctx.durable(draw)]).run_sync("Draw.").output
        ctx.wait_for("go")
        return answer

    model.script = [call("draw", size=2), call("draw", size=1), "Seven."]
    assert await replayed(bench, await bench.submit(sums), 1) == "Seven."
    assert "Smaller, please." in model.requests[1].tool_results[0]


@pytest.mark.parametrize("kind", ["OpenAIChatCompletionsModel", "OpenAIResponsesModel"])
async def test_the_agents_sdk_streams_hands_off_and_lends_its_context(agents, model, bench, kind):
    numbers = itertools.count()

    def draw(run: agents.RunContextWrapper[int], size: int) -> int:
        return run.context + next(numbers)

    @workflow
    async def sums(ctx: Context) -> Verdict:
        llm, tools = getattr(agents, kind)("default", ctx.openai()), [agents.function_tool(ctx.durable(draw))]
        drawer = agents.Agent("drawer", model=llm, tools=tools, output_type=Verdict)
        run = agents.Runner.run_streamed(
            agents.Agent("desk", model=llm, handoffs=[drawer]), "Go.", context=100
        )
        async for _ in run.stream_events():
            pass
        await replays(ctx)
        return run.final_output

    draws = call("draw", size=1) + call("draw", size=1) + call("draw", size=2)
    model.script = [call("transfer_to_drawer"), draws, lambda r: {"total": sum(map(int, r.tool_results[1:]))}]
    assert await replayed(bench, await bench.submit(sums)) == {"total": 303}
    assert next(numbers) == 3


async def test_a_model_that_repeats_a_call_which_a_crash_cut_off_needs_approval(agents, model, bench):
    charged = []

    async def charge(cents: int) -> str:
        charged.append(cents)
        await asyncio.sleep(60 if len(charged) == 1 else 0)
        return "charged"

    @workflow
    async def pays(ctx: Context) -> str:
        llm = agents.OpenAIResponsesModel("default", ctx.openai())
        agent = agents.Agent("till", model=llm, tools=[agents.function_tool(ctx.durable(charge))])
        return (await agents.Runner.run(agent, "Pay.")).final_output

    model.script = [call("charge", cents=5), call("charge", cents=5), "Stopped."]
    job_id = await bench.submit(pays)
    await until(lambda: charged)
    await bench.crash(job_id)
    await until(lambda: bench.rig.job(job_id).waiting_on == "approval")
    asked = bench.rig.api.read_now(lambda connection: connection.execute(APPROVAL.select()).one())
    await bench.rig.change(job_id, lambda tx, _: approvals.decide(tx, asked.id, "rejected"))
    assert (await bench.output(job_id), charged) == ("Stopped.", [5])


@pytest.mark.parametrize("use_responses_api", [False, True])
async def test_langchain_streams_with_parallel_tools_that_take_its_runtime(model, bench, use_responses_api):
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ProviderStrategy
    from langchain.tools import InjectedState, ToolRuntime
    from langchain_core.runnables import RunnableConfig

    numbers = itertools.count()

    def draw(size: int, runtime: ToolRuntime, config: RunnableConfig, state: Annotated[dict, InjectedState]):
        """Draw a number."""
        assert runtime.tool_call_id and state["messages"]
        return config["configurable"]["base"] + next(numbers)

    @workflow
    async def sums(ctx: Context) -> Verdict:
        llm = chat_openai(ctx, use_responses_api=use_responses_api)
        graph = create_agent(llm, [ctx.durable(draw)], response_format=ProviderStrategy(Verdict))
        config, modes = {"configurable": {"base": 100}}, ["messages", "values"]
        parts = [part async for _, part in graph.astream({"messages": "Draw."}, config, stream_mode=modes)]
        await replays(ctx)
        return parts[-1]["structured_response"]

    model.script = three_at_once
    assert await replayed(bench, await bench.submit(sums)) == {"total": 615}
    assert (model.calls, next(numbers)) == (3, 6)


async def test_langchains_equal_calls_in_threads_keep_their_own_results(model, bench):
    pytest.importorskip("langchain_openai")
    from langchain.agents import create_agent

    numbers = itertools.count()

    def draw(size: int) -> int:
        """Draw a number."""
        return next(numbers)

    @workflow
    def sums(ctx: Context) -> str:
        state = create_agent(chat_openai(ctx), [ctx.durable(draw)]).invoke({"messages": "Draw."})
        for _ in range(8):
            ctx.wait_for("go")
        return state["messages"][-1].text

    model.script = [sum([call("draw", size=1)] * 7, call("draw", size=1)), "Done."]
    assert await replayed(bench, await bench.submit(sums), 8) == "Done."


async def test_a_graph_fans_out_and_waits_in_a_node(model, bench):
    pytest.importorskip("langchain_openai")
    import operator
    from typing import TypedDict

    from langgraph.graph import START, StateGraph

    class State(TypedDict):
        notes: Annotated[list, operator.add]

    @workflow
    async def reviews(ctx: Context) -> list:
        async def reader(state):
            return {"notes": [(await chat_openai(ctx).ainvoke("Read.")).text]}

        def checker(state):
            return {"notes": [chat_openai(ctx).invoke("Check.").text]}

        async def editor(state):
            await ctx.wait_for("go")
            return {"notes": ["edited"]}

        graph = StateGraph(State).add_node(reader).add_node(checker).add_node(editor)
        graph.add_edge(START, "reader").add_edge(START, "checker").add_edge(["reader", "checker"], "editor")
        return (await graph.compile().ainvoke({"notes": []}))["notes"]

    model.script = lambda request: request.user_text.lower()
    assert await replayed(bench, await bench.submit(reviews), 1) == ["check.", "read.", "edited"]
    assert model.calls == 2


async def test_a_smolagents_code_agent_waits_for_approval_inside_its_code(model, bench):
    smolagents, ran = pytest.importorskip("smolagents"), []

    @tool(approval=True)
    def pay(cents: int) -> int:
        """Pay.

        Args:
            cents: How much.
        """
        ran.append(cents)
        return cents

    @workflow
    def pays(ctx: Context) -> int:
        llm = smolagents.OpenAIModel("default", client=ctx.openai(sync=True), retry=False)
        options = {"verbosity_level": smolagents.LogLevel.OFF, "stream_outputs": True}
        return smolagents.CodeAgent([smolagents.tool(ctx.durable(pay))], llm, **options).run("Pay.")

    model.script = ["<code>\npaid = pay(5)\n</code>", "<code>\nfinal_answer(paid + 1)\n</code>"]
    job_id = await bench.submit(pays)
    await bench.reach(job_id, "waiting")
    asked = bench.rig.api.read_now(lambda connection: connection.execute(APPROVAL.select()).one())
    await bench.rig.change(job_id, lambda tx, _: approvals.decide(tx, asked.id, "approved"))
    assert (await bench.output(job_id), ran) == (6, [5])
