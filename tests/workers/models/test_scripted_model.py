"""The scripted server, as the OpenAI SDK and other clients see it."""

import asyncio
import re
import resource

import aiohttp
import openai
import pytest

from harness.docs import ROOT
from taskhand._core.spec import ModelSpec
from taskhand.testing import Gate, ScriptedModel, call, say
from taskhand_workers.models.exchange import Endpoint, ModelRequest

USER = {"role": "user", "content": "Hi"}


@pytest.fixture(scope="module")
def sdk(shared_model):
    with openai.OpenAI(base_url=shared_model.base_url, api_key="key", max_retries=0) as client:
        yield client


def test_the_sdk_assembles_streams_on_both_wires(model, sdk):
    model.script = [(say("Adding them.") + call("add", a=1, b=2)).chunked(3)] * 2
    with sdk.chat.completions.stream(model="m", messages=[USER]) as stream:
        message = stream.get_final_completion().choices[0].message
    assert (message.content, message.tool_calls[0].function.arguments) == ("Adding them.", '{"a":1,"b":2}')
    with sdk.responses.stream(model="m", input="Hi") as stream:
        response = stream.get_final_response()
    assert (response.output_text, response.output[1].arguments) == ("Adding them.", '{"a":1,"b":2}')


def test_surplus_missing_and_broken_calls_are_reported(model, sdk):
    for script, words in [([], "Surplus call"), (lambda request: 1 / 0, "ZeroDivisionError")]:
        model.script = script
        with pytest.raises(openai.BadRequestError, match=words):
            sdk.chat.completions.create(model="m", messages=[USER])
        with pytest.raises(AssertionError, match=words):
            model.verify()
    with pytest.raises(AssertionError, match="Missing calls"), ScriptedModel(["Unused"]):
        pass


def asks(name="f", arguments="{}"):
    return {
        "role": "assistant",
        "tool_calls": [{"id": "a", "function": {"name": name, "arguments": arguments}}],
    }


RESULT = {"role": "tool", "tool_call_id": "a", "content": "ok"}


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([asks(), USER, RESULT], "no result"),
        ([USER, RESULT], "no open tool call"),
        ([asks(name="a.b"), RESULT], "tool name"),
        ([asks(arguments="{"), RESULT], "not JSON"),
        ([{**USER, "_provider": {}}], "unknown members"),
    ],
)
def test_a_history_that_real_servers_refuse_is_refused(model, sdk, messages, words):
    with pytest.raises(openai.BadRequestError, match=words):
        sdk.chat.completions.create(model="m", messages=messages)
    with pytest.raises(AssertionError, match=words):
        model.verify()


async def test_it_comes_back_on_the_same_port():
    async def echo(request):
        return request.user_text

    with ScriptedModel(echo) as model:
        url = model.base_url
        model.stop()
        model.start()
        async with aiohttp.request(
            "POST", f"{url}/responses", json={"model": "m", "input": "Echo"}
        ) as response:
            assert (await response.json())["output"][0]["content"][0]["text"] == "Echo"


async def test_client_and_server_hold_more_streams_than_the_sdks_own_limit(chat, monkeypatch):
    # Client and server share this process, so on a busy machine the last connection waits for all the others.
    monkeypatch.setattr("taskhand_workers.models.transport.CONNECT_TIMEOUT_SECONDS", 120)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    gate = Gate()
    chat.model.script = lambda request: say(request.user_text).held(gate, after=1)
    endpoint = Endpoint(ModelSpec(**chat.settings), "m", chat.base_url, "key")
    requests = [ModelRequest([{"role": "user", "content": str(n)}]) for n in range(1100)]
    replies = asyncio.gather(*(chat.client.call(endpoint, request, str) for request in requests))
    arrival = asyncio.create_task(asyncio.to_thread(gate.wait, 1100))
    done, _ = await asyncio.wait([arrival, replies], return_when=asyncio.FIRST_COMPLETED)
    done.pop().result()  # a call that failed says why
    assert chat.model.in_flight == chat.model.peak_in_flight == 1100
    gate.release()
    assert [reply.message["content"] for reply in await replies] == [str(n) for n in range(1100)]


def test_the_manuals_self_contained_examples_run():
    page = (ROOT / "docs/write/testing.md").read_text()
    examples = [code for code in re.findall(r"```python\n(.*?)```", page, re.S) if "subprocess" not in code]
    assert examples
    for code in examples:
        exec(code, {})
