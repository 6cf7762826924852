"""Anthropic's Messages API. Every request and every mock reply is held against the SDK's own types."""

import base64
import json
from collections.abc import Iterator
from functools import cache
from typing import get_args

import genai_prices
import pytest
from pydantic import TypeAdapter

from taskhand._core.spec import ModelSpec, ToolSpec
from taskhand.testing import Reply, call, http_error, raw, raw_stream, say
from taskhand_workers.models import pricing, sizing
from taskhand_workers.models.exchange import Endpoint, ModelRequest
from taskhand_workers.models.wires.anthropic.wire import API_VERSION, MessagesWire

anthropic = pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
types = anthropic.types

ADD = ToolSpec(name="add", description="Add two numbers.")
SYSTEM, USER = {"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}
CACHED = {"type": "ephemeral"}
AGE = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}, "required": ["age"]}
THOUGHT = {"type": "thinking", "thinking": "Let me\nadd 🙂.", "signature": "c2lnbmVk"}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "sums"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
adapter = cache(TypeAdapter)


def text(words):
    return {"type": "text", "text": words}


def use(number):
    return {"type": "tool_use", "id": f"toolu_01abcdef{number}", "name": "add", "input": {"a": number}}


def read_out(value):
    """The SDK's lists are validated only as they are read."""
    if isinstance(value, anthropic.BaseModel):  # a block of a reply, as it came
        assert not value.model_extra
        return value.to_dict()
    if isinstance(value, dict):
        return {name: read_out(member) for name, member in value.items()}
    return [read_out(item) for item in value] if isinstance(value, list | Iterator) else value


@pytest.fixture(params=[True, False], ids=["stream", "whole"])
def claude(request, chat):
    chat.settings |= {"api": "anthropic", "stream": request.param}
    chat.name = "claude-opus-5-5"
    yield chat
    for sent in chat.model.requests:
        known = adapter(types.MessageCreateParams)
        assert read_out(known.validate_python(sent.body)) == sent.body  # it leaves out what it does not know


def message(*blocks, stop="end_turn", details=None, **usage):
    """For a script: these blocks as Anthropic sends them, streamed if that is asked for."""
    usage = {"input_tokens": 10, "output_tokens": 5, **usage}
    ending = {"stop_reason": stop, "stop_details": details}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-opus-5-5"}
    whole = {**head, "content": list(blocks), **ending, "usage": usage}
    types.Message.model_validate(whole)
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(blocks):
        start, deltas = split(block)
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    totals = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
    events += [{"type": "message_delta", "delta": ending, "usage": totals}, {"type": "message_stop"}]
    for event in events:
        adapter(types.RawMessageStreamEvent).validate_python(event)

    def reply(request):
        return raw_stream(*events) if request.stream else raw(whole)

    reply.events = events
    return reply


def split(block):
    kind = block["type"]
    if "input" in block:
        whole, start, name, member = (
            json.dumps(block["input"]),
            block | {"input": {}},
            "input_json",
            "partial_json",
        )
    elif kind in ("text", "thinking"):
        whole, start, name, member = block[kind], {"type": kind, kind: ""}, kind, kind
    else:
        return block, []
    deltas = [{"type": f"{name}_delta", member: piece} for piece in ("", whole[:4], whole[4:])]
    deltas += [{"type": "citations_delta", "citation": one} for one in block.get("citations", ())]
    if kind == "thinking":
        return start | {"signature": ""}, [
            *deltas,
            {"type": "signature_delta", "signature": block["signature"]},
        ]
    return start, deltas


def error(kind, words="No.", error_code=None):
    body = {"type": "error", "error": {"type": kind, "message": words}}
    types.ErrorResponse.model_validate(body)
    if error_code:
        details = adapter(types.ErrorDetails).validate_python({"error_code": error_code})
        body["error"]["details"] = details.to_dict()
    return body


def refused(words):
    return raw(error("invalid_request_error", words), status=400)


def answered(reply):
    calls = reply.message.get("tool_calls", ())
    return [reply.message, *({"role": "tool", "tool_call_id": c["id"], "content": "3"} for c in calls)]


async def test_the_sdk_sends_what_we_send_and_reads_the_scripted_model(claude):
    script = say("Adding.", reasoning="Hmm, a sum.").chunked(3).with_usage(9, 7, cached_tokens=4) + call(
        "add", a=1
    )
    await claude(script)
    claude.model.script = [script]
    settings = {"api_key": "sk-test-0123456789", "base_url": claude.model.env["ANTHROPIC_BASE_URL"]}
    async with anthropic.AsyncAnthropic(**settings) as client:
        asked = {"model": claude.name, "max_tokens": 99, "messages": [USER]}
        if claude.settings["stream"]:
            async with client.messages.stream(**asked) as stream:
                read = await stream.get_final_message()
        else:
            read = await client.messages.create(**asked)
    thought, said, used = types.Message.model_validate(read.to_dict(warnings=False)).content
    assert (thought.thinking, said.text, used.input) == ("Hmm, a sum.", "Adding.", {"a": 1})
    assert thought.signature
    assert (read.stop_reason, read.usage.input_tokens, read.usage.output_tokens) == ("tool_use", 5, 7)
    ours, theirs = claude.model.requests
    assert ours.headers["anthropic-version"] == theirs.headers["anthropic-version"] == API_VERSION
    assert ours.headers["authorization"] == theirs.headers["authorization"]


async def test_thinking_and_the_servers_own_blocks_go_back_intact_and_in_order(claude):
    source = {"url": "https://example.com", "title": "Sums", "encrypted_index": "aQ", "cited_text": "3"}
    cited = text("it is 3.") | {"citations": [{"type": "web_search_result_location", **source}]}
    hidden, silent = {"type": "redacted_thinking", "data": "b3BhcXVl"}, THOUGHT | {"thinking": ""}
    for blocks, said in [
        ([THOUGHT, hidden, text("Adding."), use(1), silent, use(2)], "Adding."),
        (
            [text("Looking."), SEARCH, FOUND, text("They say "), cited, use(3)],
            "Looking.\n\nThey say it is 3.",
        ),
    ]:
        reply = await claude(message(*blocks, stop="tool_use"), tools=[ADD])
        assert reply.message["content"] == "".join(claude.pieces) == said
        await claude("Three.", messages=[USER, *json.loads(json.dumps(answered(reply)))], tools=[ADD])
        _, sent, results = claude.sent.body["messages"]
        assert sent["content"] == blocks
        assert [one["tool_use_id"] for one in results["content"]] == [
            b["id"] for b in blocks if b.get("name") == "add"
        ]


async def test_thinking_that_no_longer_fits_its_conversation_is_left_out_once_the_server_says_so(claude):
    def thoughts():
        return json.dumps(claude.sent.body).count('"signature"')

    stale = (
        "messages.1.content.0: Invalid `signature` in `thinking` block. It is bound to another conversation."
    )
    first = await claude(message(THOUGHT, use(1), stop="tool_use"), messages=[SYSTEM, USER])
    changed = [SYSTEM | {"content": "It is noon."}, USER, *answered(first)]
    assert (await claude.error(refused(stale), messages=changed)).remedy == "resend"
    assert thoughts() == 1
    second = await claude(message(THOUGHT | {"signature": "Mg"}, use(2), stop="tool_use"), messages=changed)
    assert thoughts() == 0
    await claude("Three.", messages=[*changed, *answered(second)])
    assert thoughts() == 1
    shortened = [*changed[:-1], changed[-1] | {"content": "[cut]"}, *answered(second)]
    await claude("Three.", messages=shortened)
    assert thoughts() == 0
    assert (await claude.error(refused(stale), messages=shortened)).remedy == "fail"


async def test_a_fixed_thinking_budget_fits_the_cap_and_waits_for_a_turn_of_its_own(claude):
    async def budget(**request):
        await claude("Three.", parameters={"thinking": {"type": "enabled", "budget_tokens": 9000}}, **request)
        return claude.sent.body.get("thinking", {}).get("budget_tokens")

    assert [await budget(output_cap=cap) for cap in (None, 8000, 1100, 1024)] == [9000, 4000, 1024, None]
    thought = answered(await claude(message(THOUGHT, use(1), stop="tool_use")))
    anothers = answered(await claude(call("add")))
    assert await budget(messages=[USER, *thought, *anothers]) == 9000
    assert await budget(messages=[USER, *anothers]) is None
    assert await budget(messages=[USER, *anothers, {"role": "assistant", "content": "3"}, USER]) == 9000


async def test_any_valid_history_is_taken(claude):
    called = {"id": "functions.add:0", "type": "function", "function": {"name": "add", "arguments": "{}"}}
    await claude(
        "Three.",
        messages=[
            SYSTEM,
            USER | {"content": " "},
            {"role": "assistant", "content": ""},
            USER,
            {"role": "assistant", "content": "\n", "tool_calls": [called]},
            {"role": "tool", "tool_call_id": "functions.add:0", "content": ""},
            {"role": "developer", "content": "In words."},
            USER | {"content": "Hurry"},
            {"role": "assistant", "content": "Soon."},
        ],
    )
    assert [turn["role"] for turn in claude.sent.body["messages"]] == ["user", "assistant"] * 2 + ["user"]
    assert claude.sent.system == "Be brief.\n\nIn words."
    await claude("Hello", messages=[SYSTEM])
    assert claude.sent.user_text == "Begin."


async def test_images_and_files_are_blocks_also_in_a_tools_result(claude):
    def file(media_type, data):
        url = f"data:{media_type};base64,{base64.b64encode(data).decode()}"
        return {"type": "file", "file": {"filename": "a", "file_data": url}}

    def image(url):
        return {"type": "image_url", "image_url": {"url": url, "detail": "low"}}

    parts = [
        image("data:image/jpg;base64,AA=="),
        image("https://example.com/a.png"),
        file("application/pdf", b"%PDF"),
    ]
    parts += [file("text/csv", "\ufeffä,b".encode()), text("What?")]
    asked, result = answered(await claude(call("add")))
    await claude("A dot.", messages=[USER | {"content": parts}, asked, result | {"content": parts}])
    pdf = {"type": "base64", "media_type": "application/pdf", "data": "JVBERg=="}
    given, _, results = (turn["content"] for turn in claude.sent.body["messages"])
    assert results[0]["content"] == given
    assert given == [
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": "AA=="}},
        {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
        {"type": "document", "source": pdf, "title": "a"},
        text("ä,b"),
        text("What?"),
    ]
    sound = {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}}
    for part, named in ((sound, "audio"), (file("application/zip", b"PK\xff"), "application/zip")):
        failure = await claude.error(messages=[USER | {"content": [part]}])
        assert (failure.code, named in failure.message) == ("model_bad_request", True)


async def test_openais_parameters_are_translated_or_left_out(claude):
    parameters = {"temperature": 0, "top_p": 0.5, "seed": 1, "stop": "END", "reasoning_effort": "minimal"}
    parameters |= {"user": "u1", "parallel_tool_calls": False, "service_tier": "default"}
    parameters |= {"tool_choice": {"type": "function", "function": {"name": "add"}}}
    parameters |= {"tools": [{"type": "web_search_20260209", "name": "web_search"}]}
    await claude(
        call("add"), tools=[ADD], parameters=parameters | {"response_format": {"type": "json_object"}}
    )
    assert (
        claude.sent.body.items()
        >= {
            "max_tokens": 64_000,
            "stop_sequences": ["END"],
            "output_config": {"effort": "low"},
            "metadata": {"user_id": "u1"},
            "service_tier": "standard_only",
            "tool_choice": {"type": "tool", "name": "add", "disable_parallel_tool_use": True},
        }.items()
    )
    assert (claude.sent.tool_names, claude.sent.output_schema) == (["add", "web_search"], {"type": "object"})
    assert (await claude.error(parameters={"metadata": "mine"})).code == "model_bad_request"


async def test_a_models_own_limits_are_learnt_from_its_refusals(claude):
    request = {"tools": [ADD], "parameters": {"tool_choice": "required"}}
    for words in (
        "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens",
        'tool_choice: type "tool" and "any" are not supported for this model.',
    ):
        assert (await claude.error(refused(words), **request)).remedy == "resend"
    await claude(call("add"), **request)
    assert (claude.sent.body["max_tokens"], claude.sent.body.get("tool_choice")) == (32000, None)
    assert "calling one of the tools" in claude.sent.system


async def test_a_forced_tool_that_is_refused_beside_thinking_is_still_forced_without(claude):
    forced, words = (
        {"tool_choice": "required"},
        "Thinking may not be enabled when tool_choice forces tool use.",
    )
    thinking = forced | {"thinking": {"type": "adaptive"}}
    assert (await claude.error(refused(words), tools=[ADD], parameters=thinking)).remedy == "resend"
    await claude(call("add"), tools=[ADD], parameters=forced)
    assert claude.sent.body["tool_choice"] == {"type": "any"}


async def test_sampling_is_sent_to_a_model_of_another_name_until_it_refuses(chat):
    chat.settings |= {"api": "anthropic", "temperature": 0.5}
    assert (await chat.error(refused("temperature: Extra inputs are not permitted"))).remedy == "resend"
    await chat("Hello")
    assert [request.body.get("temperature") for request in chat.model.requests] == [0.5, None]


async def test_a_schema_is_enforced_beside_tools_unless_the_server_cannot(claude):
    strict = ToolSpec(name="guess", parameters=AGE)
    request = {"output_schema": AGE, "tools": [strict], "strict_tools": frozenset({"guess"})}
    assert (
        await claude.error(refused("Schema is too complex for compilation."), **request)
    ).remedy == "resend"
    assert claude.sent.output_schema == anthropic.transform_schema(AGE) != AGE
    assert claude.sent.body["tools"][0]["strict"]
    await claude({"age": 3}, **request)
    assert (claude.sent.output_schema, claude.sent.body["tools"][0].get("strict")) == (AGE, None)
    await claude({"age": 3}, output_schema=AGE)
    assert "output_config" in claude.sent.body
    await claude({"a": 1}, output_schema={"type": "object", "additionalProperties": {"type": "integer"}})
    assert "output_config" not in claude.sent.body


async def test_what_a_later_call_can_read_is_cached(claude):
    async def marks(**request):
        await claude("Hello", **request)
        body = claude.sent.body
        shared = body.get("system") or body.get("tools") or [{}]
        return shared[-1].get("cache_control"), body.get("cache_control")

    hour = CACHED | {"ttl": "1h"}
    assert await marks(messages=[SYSTEM, USER]) == (CACHED, None)
    assert await marks(messages=[SYSTEM, USER, {"role": "assistant", "content": "Yes?"}, USER]) == (
        CACHED,
        CACHED,
    )
    assert await marks(tools=[ADD]) == (CACHED, CACHED)
    assert await marks(messages=[SYSTEM, USER], parameters={"cache_control": hour}) == (hour, hour)
    assert await marks(tools=[ADD], parameters={"cache_control": False}) == (None, None)


@pytest.mark.parametrize("speed", ["standard", "fast"])
async def test_cache_reads_and_writes_searches_and_speed_are_priced_as_the_table_does(claude, speed):
    usage = {
        "cache_read_input_tokens": 4000,
        "cache_creation_input_tokens": 3000,
        "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000},
        "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0},
        "output_tokens_details": {"thinking_tokens": 3},
        "speed": speed,
    }
    reply = message(text("Hello"), **usage)
    assert (await claude(reply)).usage.cost_usd == pytest.approx((10 + 4000 + 1250 + 4000 + 10) / 1e6)
    del claude.settings["input_usd_per_million"], claude.settings["output_usd_per_million"]
    used = (await claude(reply)).usage
    assert (used.input_tokens, used.output_tokens, used.cached_tokens, used.reasoning_tokens) == (
        7010,
        5,
        4000,
        3,
    )
    body = {"model": claude.name, "usage": {"input_tokens": 10, "output_tokens": 5, **usage}}
    counted = genai_prices.extract_usage(body, provider_id="anthropic").usage
    listed = genai_prices.calc_price(counted, claude.name, price_context={"speed": speed})
    assert used.cost_usd == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize(
    ("parameters", "factor"), [({}, 1.25), ({"cache_control": CACHED | {"ttl": "1h"}}, 2)]
)
def test_a_budget_reserves_for_writing_the_cache(parameters, factor):
    spec = ModelSpec(api="anthropic", input_usd_per_million=1, output_usd_per_million=1)
    request = ModelRequest([USER], parameters=parameters)
    endpoint = Endpoint(spec, "m", "http://127.0.0.1/v1", "key", maker=MessagesWire.maker)
    input_usd, _ = pricing.bound_prices(endpoint, request)
    assert input_usd == pytest.approx(factor * sizing.bound_input_tokens(request) / 1e6)


ENDINGS = {
    "end_turn": None,
    "stop_sequence": None,
    "tool_use": None,
    "max_tokens": ("output_truncated", "fail"),
    "refusal": ("refusal", "fail"),
    "model_context_window_exceeded": ("context_overflow", "shorten"),
    "schema_enforcement_failed": ("no_answer", "resample"),
    "pause_turn": ("no_answer", "resend"),
}


async def test_every_stop_reason_has_its_meaning_and_is_charged(claude):
    for stop in get_args(types.StopReason):
        expected = ENDINGS[stop]
        reply = message(text("Well"), SEARCH if stop == "pause_turn" else use(1), stop=stop)
        outcome = await (claude.error if expected else claude)(reply)
        assert outcome.usage.output_tokens == 5
        assert not expected or (outcome.code, outcome.remedy, outcome.is_lost) == (*expected, False)
    why = {"type": "refusal", "category": "cyber", "explanation": "It asks for malware."}
    assert "It asks for malware." in (await claude.error(message(stop="refusal", details=why))).message
    assert (await claude.error(message(THOUGHT))).remedy == "resample"


ERRORS = [
    (529, error("overloaded_error"), "model_unavailable"),
    (500, error("api_error"), "model_unavailable"),
    (504, error("timeout_error"), "model_unavailable"),
    (429, error("rate_limit_error"), "rate_limited"),
    (429, error("rate_limit_error", error_code="ramp_limit_exceeded"), "rate_limited"),
    (429, error("rate_limit_error", error_code="enforced_spend_limit_reached"), "insufficient_quota"),
    (402, error("billing_error"), "insufficient_quota"),
    (401, error("authentication_error"), "model_auth"),
    (403, error("permission_error"), "model_auth"),
    (404, error("not_found_error"), "model_not_found"),
    (400, error("invalid_request_error"), "model_bad_request"),
    (400, error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"), "context_overflow"),
]


async def test_an_error_means_the_same_as_a_status_and_inside_a_stream(claude):
    begun = message(text("A long answer " * 100), cache_read_input_tokens=900).events[:-3]
    for status, body, code in ERRORS:
        assert (await claude.error(raw(body, status=status))).code == code
        inside = await claude.error(
            raw_stream(*begun, f"event: error\ndata: {json.dumps(body)}\n\n".encode())
        )
        assert (inside.code, inside.is_lost) == (code, True)
        assert (inside.usage.input_tokens, inside.usage.cached_tokens, inside.usage.output_tokens) == (
            910,
            900,
            350,
        )
    assert (await claude.error(raw_stream(*begun))).remedy == "retry"
    assert (await claude.error(http_error(529, headers={"retry-after": "7"}))).retry_after_seconds == 7
    assert (await claude.error(Reply(refusal="No."))).code == "refusal"


async def test_events_of_kinds_that_are_yet_to_come_are_passed_over(claude):
    start, block, *rest = message(text("Hello")).events
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "novel_delta"}}
    assert (await claude(raw_stream(start, {"type": "novel"}, block, delta, *rest))).message[
        "content"
    ] == "Hello"
