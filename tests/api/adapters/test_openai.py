"""The OpenAI protocol, through the unmodified SDK."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import pytest
from pydantic import BaseModel

from harness import Stack, eventually
from harness.docs import examples
from taskhand.testing import Gate, ScriptedModel, call, http_error, say

KEY = "the-admin-key-of-this-test"
TEXT = "One two three, four five six. Seven eight nine ten."
CONFIG = {
    "agents/assistant.md": "---\ntools: [add]\n---\nBe helpful.",
    "tools/add.py": '''
        from taskhand import tool

        @tool(idempotent=True)
        def add(a: int, b: int) -> int:
            """Add."""
            return a + b
        ''',
}
HELLO = [{"role": "user", "content": "Hello"}]


class Verdict(BaseModel):
    spam: bool


@pytest.fixture(scope="module")
def stack():
    with Stack(CONFIG, ScriptedModel(), env={"TASKHAND_ADMIN_KEY": KEY}) as stack:
        yield stack.start()


@pytest.fixture
def model(stack):
    stack.model.reset(lambda request: say(TEXT).chunked(3))
    return stack.model


@pytest.fixture
def client(stack):
    with openai.OpenAI(base_url=f"{stack.url}/openai/v1", api_key=KEY) as client:
        yield client


def test_agents_are_the_models(client):
    assert [model.id for model in client.models.list()] == ["assistant"]
    assert client.models.retrieve("assistant").id == "assistant"


def test_a_completion_is_a_job_with_the_callers_history_and_parameters(stack, client, model):
    model.script = [call("add", a=1, b=2), say("Three.")]
    earlier = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hi."}]
    reply = client.chat.completions.create(
        model="assistant",
        messages=[{"role": "system", "content": "Be brief."}, *earlier, {"role": "user", "content": "1+2?"}],
        temperature=0,
        max_completion_tokens=50,
        user="u1",
        n=1,
    )
    assert reply.choices[0].message.content == "Three."
    first = model.requests[0]
    assert first.system == "Be helpful.\n\nBe brief."
    assert first.messages[1:] == [*earlier, {"role": "user", "content": "1+2?"}]
    assert (first.body["temperature"], first.body["max_tokens"]) == (0, 50)
    job = stack.job(reply.id.removeprefix("chatcmpl-"))
    assert job["metadata"] == {"user": "u1"}
    assert reply.usage.prompt_tokens == job["usage"]["input_tokens"] > 0


def test_a_chat_stream_gives_text_before_the_answer_is_whole(client, model):
    gate = Gate()
    model.script = [say(TEXT).chunked(4).held(gate, after=3)]
    with client.chat.completions.stream(
        model="assistant", messages=HELLO, stream_options={"include_usage": True}
    ) as stream:
        for event in stream:
            if event.type == "content.delta" and event.delta:
                gate.release()
        final = stream.get_final_completion()
    assert final.choices[0].message.content == TEXT
    assert final.usage.completion_tokens > 0


@pytest.mark.parametrize("second", [TEXT, "Something else."])
def test_a_chat_stream_never_repeats_or_garbles_a_retried_answer(client, model, second):
    gate = Gate()
    model.script = [say(TEXT).chunked(4).held(gate, after=3).cut(after=5), say(second)]
    text = ""

    def read():
        nonlocal text
        for chunk in client.chat.completions.create(model="assistant", messages=HELLO, stream=True):
            text += chunk.choices[0].delta.content or ""
            if text:
                gate.release()

    if second == TEXT:
        read()
        assert text == TEXT
    else:
        with pytest.raises(openai.APIError, match="cut off"):
            read()


def test_parse_gives_typed_output_on_both_routes(client, model):
    model.script = lambda request: say({"spam": True})
    chat = client.chat.completions.parse(model="assistant", messages=HELLO, response_format=Verdict)
    assert chat.choices[0].message.parsed == Verdict(spam=True)
    with client.responses.stream(model="assistant", input="Hello", text_format=Verdict) as stream:
        assert stream.get_final_response().output_parsed == Verdict(spam=True)


def test_previous_response_id_continues_and_branches(stack, client, model):
    model.script = lambda request: say(
        "+".join(m["content"] for m in request.messages if m["role"] == "user")
    )
    first = client.responses.create(model="assistant", input="a", instructions="Only now.")
    second = client.responses.create(model="assistant", input="b", previous_response_id=first.id)
    listed = [{"role": "user", "content": [{"type": "input_text", "text": "c"}]}]
    branch = client.responses.create(model="assistant", input=listed, previous_response_id=first.id)
    assert [response.output_text for response in (first, second, branch)] == ["a", "a+b", "a+c"]
    assert ["Only now." in request.system for request in model.requests] == [True, False, False]
    conversations = [
        stack.job(one.id.removeprefix("resp_"))["conversation_id"] for one in (first, second, branch)
    ]
    assert conversations[0] == conversations[1] != conversations[2]


def test_a_background_stream_resumes_with_no_gap_or_repeat(client, model):
    gate = Gate()
    model.script = [say(TEXT).chunked(5).held(gate, after=5)]
    seen = []
    with client.responses.create(model="assistant", input="Hello", background=True, stream=True) as stream:
        for event in stream:
            seen.append(event)
            if event.type == "response.output_text.delta":
                break
    response_id, cursor = seen[0].response.id, seen[-1].sequence_number
    assert client.responses.retrieve(response_id).status == "in_progress"
    gate.release()
    eventually(lambda: client.responses.retrieve(response_id).status == "completed")
    rest = list(client.responses.retrieve(response_id, stream=True, starting_after=cursor))
    assert [event.sequence_number for event in seen + rest] == list(range(len(seen + rest)))
    assert "".join(e.delta for e in seen + rest if e.type == "response.output_text.delta") == TEXT
    with client.responses.stream(response_id=response_id, starting_after=cursor) as helper:
        assert [event.sequence_number for event in helper] == [event.sequence_number for event in rest]
        assert helper.get_final_response().output_text == TEXT


def test_a_retried_call_gets_a_new_item_with_the_same_numbers_on_replay(client, model):
    gate = Gate()
    model.script = [say("Lost words here and more").chunked(6).held(gate, after=3).cut(after=4), say(TEXT)]
    live = []
    with client.responses.stream(model="assistant", input="Hello") as stream:
        for event in stream:
            live.append(event)
            if event.type == "response.output_text.delta":
                gate.release()
        final = stream.get_final_response()
    assert final.output_text == TEXT
    done = [(e.output_index, e.item.status) for e in live if e.type == "response.output_item.done"]
    assert done == [(0, "incomplete"), (1, "completed")]

    def second_item(events):
        return [(e.sequence_number, e.type) for e in events if getattr(e, "output_index", None) == 1]

    assert second_item(client.responses.retrieve(final.id, stream=True)) == second_item(live)


def test_a_background_response_can_be_cancelled(client, model):
    gate = Gate()
    model.script = [say(TEXT).held(gate)]
    response = client.responses.create(model="assistant", input="Hello", background=True)
    gate.wait()
    assert client.responses.cancel(response.id).status == "cancelled"
    assert list(client.responses.retrieve(response.id, stream=True))[-1].response.status == "cancelled"


def test_errors_are_the_sdks_typed_ones(client, model):
    with pytest.raises(openai.NotFoundError, match='Did you mean "assistant"') as raised:
        client.chat.completions.create(model="asistant", messages=HELLO)
    assert raised.value.code == "model_not_found"
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()
    with pytest.raises(openai.NotFoundError):
        client.responses.retrieve("resp_missing")
    with pytest.raises(openai.BadRequestError, match="temperature"):
        client.responses.create(model="assistant", input="Hello", temperature=9)
    assert not model.requests


@pytest.mark.parametrize(
    "given",
    [
        {"n": 2},
        {"store": False},
        {"logprobs": True},
        {"tool_choice": "required"},
        {"tool_choice": {"type": "function", "function": {"name": "f"}}},
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_refused(client, model, given):
    with pytest.raises(openai.BadRequestError) as raised:
        client.chat.completions.create(model="assistant", messages=HELLO, **given)
    assert (raised.value.code, raised.value.param) == ("unsupported_parameter", *given)
    assert not model.requests


def test_the_sdk_does_not_pay_for_a_failed_job_again(client, model):
    model.script = lambda request: http_error(401)
    with pytest.raises(openai.InternalServerError) as raised:
        client.chat.completions.create(model="assistant", messages=HELLO)
    assert raised.value.code == "model_auth"
    assert len(model.requests) == 1


@pytest.mark.parametrize("choice", [{}, {"tool_choice": "auto"}, {"tool_choice": "none"}])
def test_tools_that_the_agent_is_not_forced_to_call_are_ignored(client, model, choice):
    function = {"name": "get_current_timestamp", "parameters": {"type": "object"}}
    tools = [{"type": "function", "function": function}]
    reply = client.chat.completions.create(model="assistant", messages=HELLO, tools=tools, **choice)
    tools = [{"type": "function", **function}]
    response = client.responses.create(model="assistant", input="Hello", tools=tools, **choice)
    assert [reply.choices[0].message.content, response.output_text] == [TEXT, TEXT]
    assert [request.tool_names for request in model.requests] == [["add"], ["add"]]


def test_answers_have_every_field_that_the_sdks_types_require(client, model):
    chat = client.chat.completions.with_raw_response.create(model="assistant", messages=HELLO)
    openai.types.chat.ChatCompletion.model_validate_json(chat.text)
    response = client.responses.with_raw_response.create(model="assistant", input="Hello")
    assert openai.types.responses.Response.model_validate_json(response.text).usage.total_tokens


def ask_chat(client):
    return client.chat.completions.create(model="assistant", messages=HELLO).choices[0].message.content


def ask_responses(client):
    return client.responses.create(model="assistant", input="Hello").output_text


def watched(client, on_attempt, **options):
    """The client, calling `on_attempt(request, retries so far)` before each send."""
    hooks = {
        "request": [lambda request: on_attempt(request, int(request.headers["x-stainless-retry-count"]))]
    }
    return client.with_options(
        http_client=openai.DefaultHttpxClient(event_hooks=hooks, trust_env=False), **options
    )


@pytest.mark.parametrize("ask", [ask_chat, ask_responses])
def test_the_sdks_retries_after_a_time_out_join_a_job_each(client, model, ask):
    gate, third_attempts = Gate(), []
    model.script = [say("A").held(gate), say("B").held(gate)]

    def on_attempt(request, retries):
        if retries == 2:
            request.extensions["timeout"] = httpx2.Timeout(60).as_dict()
            third_attempts.append(request)

    with watched(client, on_attempt, timeout=0.5) as impatient, ThreadPoolExecutor() as threads:
        answers = [threads.submit(ask, impatient) for _ in range(2)]
        eventually(lambda: len(third_attempts) == 2)
        gate.release()
        assert sorted(answer.result() for answer in answers) == ["A", "B"]
    assert len(model.requests) == 2


def test_the_sdks_retry_joins_its_job_after_the_api_is_killed(stack, client, model):
    gate = Gate()
    model.script = [say("Once").held(gate)]
    with ThreadPoolExecutor() as threads:
        answer = threads.submit(ask_chat, client.with_options(max_retries=10))
        gate.wait()
        stack.api.kill()
        gate.release()
        stack.start_api()
        assert answer.result() == "Once"
    assert len(model.requests) == 1


def test_a_retry_never_gets_the_answer_to_an_earlier_equal_request(client, model):
    model.script = ["First", "Second"]

    def lose_the_first(request, retries):
        if not retries:
            raise httpx2.ConnectError("It never left.")

    assert ask_chat(client) == "First"
    with watched(client, lose_the_first) as unlucky:
        assert ask_chat(unlucky) == "Second"


def test_the_documented_example_runs(stack, model, capsys):
    [example] = examples("docs/connect/openai.md", "python")
    exec(example.replace("http://127.0.0.1:8000", stack.url).replace("unused", KEY), {})
    assert capsys.readouterr().out == f"{TEXT}\n{TEXT}\n"
