"""`ctx.openai()` with the bare SDK: each call is a model step, by any protocol and on any wire."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import sqlalchemy as sa
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import BaseModel

from taskhand import Context, workflow
from taskhand._core import jsonio
from taskhand._core.schemas.jobs import ForkRequest, RetryRequest
from taskhand._store.db.tables.conversations import MESSAGE
from taskhand._store.db.tables.jobs import STEP
from taskhand._store.jobs import forks, retries
from taskhand._store.reports import transcripts
from taskhand.testing import ScriptedModel, call, http_error, say

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

ADD = {"name": "add", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def model(tmp_path):
    with ScriptedModel() as model:
        entry = f'base_url = "{model.base_url}"\ninput_usd_per_million = 1\noutput_usd_per_million = 1\n'
        (tmp_path / "taskhand.toml").write_text(
            f'[models.chat]\n{entry}[models.responses]\napi = "responses"\n{entry}'
            f'[models.anthropic]\napi = "anthropic"\n{entry}'
        )
        yield model


async def after_a_replay(bench, job_id):
    await bench.reach(job_id, "waiting")
    await bench.signal(job_id, "go")
    return await bench.end(job_id)


def documents(bench, job_id, whole):
    job = bench.rig.job(job_id)
    spec = bench.rig.specs[job.agent]
    found, _ = bench.rig.api.read_now(transcripts.page, job, spec, None, 100, whole_requests=whole)
    return [step for step in found if step["kind"] == "model"]


async def by_chat(client, name, stream, rounds=2):
    messages = [{"role": "system", "content": "Be brief."}, *HELLO]
    asked = {"model": name, "tools": [{"type": "function", "function": ADD | {"strict": True}}], "top_p": 0.5}
    for _ in range(rounds):
        if stream:
            options = {"stream_options": {"include_usage": True}}
            async with client.chat.completions.stream(messages=messages, **asked, **options) as events:
                reply = await events.get_final_completion()
        else:
            reply = await client.chat.completions.create(messages=messages, **asked)
        message = reply.choices[0].message
        messages.append(message.model_dump(exclude={"tool_calls": {"__all__": {"index"}}}))
        messages += [{"role": "tool", "tool_call_id": c.id, "content": "3"} for c in message.tool_calls or ()]
    return message.content, reply.usage.total_tokens, reply.model_dump_json()


async def by_responses(client, name, stream):
    items = list(HELLO)
    asked = {"model": name, "tools": [{"type": "function", "strict": True, **ADD}], "top_p": 0.5}
    for _ in range(2):
        if stream:
            async with client.responses.stream(input=items, instructions="Be brief.", **asked) as events:
                reply = await events.get_final_response()
        else:
            reply = await client.responses.create(input=items, instructions="Be brief.", **asked)
        items += [item.model_dump(exclude_none=True, warnings=False) for item in reply.output]
        calls = [item for item in reply.output if item.type == "function_call"]
        items += [{"type": "function_call_output", "call_id": c.call_id, "output": "3"} for c in calls]
    return reply.output_text, reply.usage.total_tokens, reply.model_dump_json(warnings=False)


@pytest.mark.parametrize("wires", [["chat", "responses"], ["anthropic"]], ids="+".join)
async def test_either_protocol_works_on_any_wire_and_replays_to_the_byte(model, bench, wires):
    if "anthropic" in wires:
        pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
    seen, ways = [], list(itertools.product([by_chat, by_responses], wires, [False, True]))

    @workflow
    async def talks(ctx: Context):
        seen.append([await way(ctx.openai(), name, stream) for way, name, stream in ways])
        await ctx.wait_for("go")

    first = say("Let me see.", reasoning="Hmm.") + call("add", n=1)
    model.script = lambda request: say("Three.").with_usage(10, 5) if request.round else first
    job = await after_a_replay(bench, await bench.submit(talks))
    assert job.status == "succeeded", job.error_message
    assert seen[0] == seen[1] and [answer[:2] for answer in seen[0]] == [("Three.", 15)] * len(ways)
    assert [request.api for request in model.requests] == [name for _, name, _ in ways for _ in range(2)]
    for request in model.requests[1::2]:
        [tool] = request.body["tools"]
        assert (request.system, request.tool_results, request.body["top_p"]) == ("Be brief.", ["3"], 0.5)
        assert tool.get("function", tool)["strict"] and "Hmm." in jsonio.dumps(request.body)

    whole, news = documents(bench, job.id, True)[1], documents(bench, job.id, False)[1]
    assert [message["role"] for message in whole["input"]["messages"]] == [
        "system",
        "user",
        "assistant",
        "tool",
    ]
    assert (whole["input"]["tools"][0]["name"], whole["input"]["parameters"]) == ("add", {"top_p": 0.5})
    assert [message["role"] for message in news["input"]["messages"]] == ["tool"]
    assert (news["output"]["content"], news["usage"]["cost_usd"]) == ("Three.", pytest.approx(15e-6))


async def test_storage_grows_evenly_even_if_the_prompt_and_the_last_message_change(model, bench):
    @workflow
    def talks(ctx: Context, rounds: int):
        client, history = ctx.openai(sync=True), []
        for n in range(rounds):
            history.append({"role": "user", "content": f"Question {n}"})
            system, reminder = ({"role": role, "content": f"Round {n}"} for role in ("system", "user"))
            reply = client.chat.completions.create(model="chat", messages=[system, *history, reminder])
            history.append(reply.choices[0].message)

    def stored(connection, job_id):
        columns = [(STEP, STEP.c.input), (STEP, STEP.c.output), (MESSAGE, MESSAGE.c.body)]
        rows = [
            connection.scalars(sa.select(c).where(table.c.job_id == job_id)).all() for table, c in columns
        ]
        return len(jsonio.dumps(rows))

    model.script, sizes = lambda request: "Yes.", []
    for rounds in (10, 40):
        await bench.output(job_id := await bench.submit(talks, rounds))
        sizes.append(bench.rig.api.read_now(stored, job_id))
    assert sizes[1] < 4.4 * sizes[0]
    assert documents(bench, job_id, True)[-1]["input"]["messages"] == model.requests[-1].messages
    assert len(model.requests[-1].messages) == 81


async def test_a_fork_keeps_the_calls_before_its_step_and_may_change_the_model(model, bench):
    @workflow
    async def talks(ctx: Context):
        return (await by_chat(ctx.openai(), "chat", False, rounds=3))[0]

    model.script = [call("add", n=1), call("add", n=2), "First.", "Second."]
    await bench.output(job_id := await bench.submit(talks))
    request = ForkRequest(from_step=documents(bench, job_id, False)[2]["key"], model="responses")
    plan = bench.rig.api.read_now(forks.plan, bench.rig.job(job_id), bench.rig.specs["talks"], request)
    fork = await bench.rig.api.write(lambda tx: forks.create(tx, plan, None))
    assert await bench.output(fork.id) == "Second."
    assert (model.requests[-1].api, model.requests[-1].tool_results) == ("responses", ["3", "3"])
    assert documents(bench, fork.id, True)[2]["input"]["messages"] == model.requests[2].messages


async def test_a_request_that_differs_on_replay_says_where(model, bench):
    runs = itertools.count()

    @workflow
    async def talks(ctx: Context):
        messages = [*HELLO, {"role": "user", "content": f"It is {next(runs)} o'clock."}]
        await ctx.openai().chat.completions.create(model="chat", messages=messages)
        await ctx.wait_for("go")

    model.script = ["Hi."]
    job = await after_a_replay(bench, await bench.submit(talks))
    assert job.error_code == "replay_diverged"
    assert 'differ in messages[1].content: "It is 0 o\'clock.", and now "It is 1' in job.error_message


async def test_a_failure_is_the_sdks_error_on_every_replay_and_a_retry_asks_again(model, bench):
    caught = []

    @workflow
    async def talks(ctx: Context):
        create = ctx.openai().chat.completions.create
        try:
            await create(model="chat", messages=[*HELLO, {"role": "assistant", "content": "Hi."}, *HELLO])
        except openai.BadRequestError as error:
            caught.append((error.code, str(error)))
        try:
            return (await create(model="chat", messages=HELLO)).choices[0].message.content
        except openai.AuthenticationError as error:
            raise RuntimeError("as a framework would") from error

    model.script = [http_error(400, "prompt is too long"), http_error(401), "Hi."]
    job = await bench.end(await bench.submit(talks))
    assert (job.error_code, "answered 401" in job.error_message) == ("model_auth", True)
    await bench.retry(job.id)
    assert await bench.output(job.id) == "Hi."
    assert caught == [caught[0]] * 2 and caught[0][0] == "context_length_exceeded"


async def test_a_budgets_end_cannot_be_caught_and_more_money_goes_on(model, bench):
    @workflow
    async def talks(ctx: Context):
        for _ in range(2):
            try:
                await ctx.openai().chat.completions.create(model="chat", messages=HELLO)
            except Exception:
                return "caught"
        return "done"

    model.script = [say("Hi.").with_usage(9900, 10), "Hi."]
    job = await bench.end(await bench.submit(talks, budget_usd=0.01))
    assert (job.error_code, model.calls) == ("budget_exceeded", 1)
    await bench.rig.change(job.id, lambda tx, job: retries.retry(tx, job, RetryRequest(budget_usd=1)))
    assert await bench.output(job.id) == "done"


async def test_what_cannot_be_recorded_is_refused_by_name(model, bench):
    @workflow
    def asks(ctx: Context):
        client, refusals = ctx.openai(sync=True), []
        chat, respond = client.chat.completions.create, client.responses.create
        for attempt in (
            lambda: chat(model="chat", messages=HELLO, n=2),
            lambda: chat(model="chat", messages=HELLO, logprobs=True),
            lambda: chat(model="chat", messages=[{"role": "robot", "content": "Hello"}]),
            lambda: respond(model="chat", input="Hello", tools=[{"type": "web_search"}]),
            lambda: respond(model="chat", input="Hello", previous_response_id="resp_1"),
            lambda: client.images.generate(prompt="A cat"),
            client.models.list,
        ):
            with pytest.raises(openai.BadRequestError) as refused:
                attempt()
            refusals.append(refused.value.body["message"])
        return refusals

    names = ["n=2", "logprobs", '"role"', "web_search", "previous_response_id", "/v1/images", "/v1/models"]
    for name, refusal in zip(names, await bench.run(asks), strict=True):
        assert name in refusal


async def test_typed_cut_off_and_unreadable_replies_reach_the_caller_as_such(model, bench):
    class Verdict(BaseModel):
        pays: bool

    @workflow
    async def asks(ctx: Context):
        chat = ctx.openai().chat.completions
        typed = await chat.parse(model="chat", messages=HELLO, response_format=Verdict)
        cut = await chat.create(model="chat", messages=HELLO, max_tokens=1)
        bad = await chat.create(model="chat", messages=HELLO, tools=[{"type": "function", "function": ADD}])
        with pytest.raises(ValueError):
            jsonio.parse(bad.choices[0].message.tool_calls[0].function.arguments)
        return [
            typed.choices[0].message.parsed.pays,
            cut.choices[0].message.content,
            cut.choices[0].finish_reason,
        ]

    model.script = ['```json\n{"pays": true}\n```', say("Ye", finish_reason="length"), call("add", '{"n": ')]
    assert await bench.run(asks) == [True, "Ye", "length"]
    assert model.requests[0].output_schema["required"] == ["pays"]


async def test_equal_calls_side_by_side_keep_their_own_replies(model, bench):
    assert openai.AsyncOpenAI(api_key="none")._platform is None  # the one private part of it that we set
    seen, numbers = [], itertools.count()

    @workflow
    async def votes(ctx: Context):
        calls = (ctx.openai().responses.create(model="chat", input="Pick.") for _ in range(8))
        seen.append([reply.output_text for reply in await asyncio.gather(*calls)])
        await ctx.wait_for("go")

    model.script = lambda request: str(next(numbers))
    await after_a_replay(bench, await bench.submit(votes))
    assert seen[0] == seen[1] and len(set(seen[0])) == model.calls == 8


async def test_a_replay_waits_for_a_frameworks_own_thread_that_is_slow(model, bench):
    delays = iter([{"a": 0, "b": 0.3}, {"a": 0.4, "b": 0}])

    @workflow
    def asks(ctx: Context):
        client, delay = ctx.openai(sync=True), next(delays)

        def ask(word):
            time.sleep(delay[word])
            return client.responses.create(model="chat", input=word).output_text

        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(ask, "ab"))
        ctx.wait_for("go")
        return answers

    model.script = lambda request: request.user_text.upper()
    job = await after_a_replay(bench, await bench.submit(asks))
    assert (job.output, model.calls) == (["A", "B"], 2), job.error_message


async def test_embeddings_are_priced_steps_and_never_fall_back_to_another_model(bench, tmp_path):
    bodies, seen = [], []

    async def embed(request):
        bodies.append(body := await request.json())
        if body["input"] == ["down"]:
            return web.json_response({"error": "down"}, status=503)
        data = [{"index": n, "embedding": [len(text), 0.5]} for n, text in enumerate(body["input"])]
        return web.json_response({"data": data[::-1], "usage": {"prompt_tokens": 4, "total_tokens": 4}})

    @workflow
    async def embeds(ctx: Context):
        reply = await ctx.openai().embeddings.create(model="small", input=["a", "bb"], dimensions=2)
        seen.append([item.embedding for item in reply.data])
        await ctx.wait_for("go")
        await ctx.openai().embeddings.create(model="small", input="down")

    app = web.Application()
    app.router.add_post("/v1/embeddings", embed)
    async with TestServer(app) as server:
        entry = f'base_url = "{server.make_url("/v1")}"\ninput_usd_per_million = 1\n'
        (tmp_path / "taskhand.toml").write_text(
            f'[models.small]\nfallback = "large"\n{entry}[models.large]\n{entry}'
        )
        await bench.deploy(embeds, model_retry_seconds=0)
        job = await after_a_replay(bench, await bench.submit(embeds, budget_usd=1))
    assert seen == [[[1, 0.5], [2, 0.5]]] * 2
    assert (job.error_code, job.cost_usd) == ("model_unavailable", pytest.approx(4e-6))
    assert [(body["model"], body.get("dimensions")) for body in bodies] == [("small", 2), ("small", None)]
