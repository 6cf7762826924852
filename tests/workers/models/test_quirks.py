"""What particular servers send on one wire."""

import asyncio
import json
from dataclasses import replace

import pytest

from taskhand.testing import Gate, call, http_error, raw, raw_stream, say

USER = {"role": "user", "content": "Hi"}


def delta(finish_reason=None, **members):
    return {"choices": [{"delta": members, "finish_reason": finish_reason}]}


def piece(name=None, arguments="", **members):
    return {**members, "function": {"name": name, "arguments": arguments}}


TWO_CALLS = {
    "no index": [piece("f", '{"a"', id="x"), piece(None, ":1}"), piece("f", '{"a":2}', id="y")],
    "all index 0": [
        piece("f", '{"a"', id="x", index=0),
        piece(None, ":1}", index=0),
        piece("f", '{"a":2}', id="y", index=0),
    ],
    "empty ids": [piece("f", '{"a":1}', id="", index=0), piece("f", '{"a":2}', id="", index=0)],
    "one id": [
        piece("f", '{"a":1}', id="call_123456", index=0),
        piece("f", '{"a":2}', id="call_123456", index=1),
    ],
    "interleaved": [
        piece("f", '{"a"', index=0),
        piece("f", '{"a"', index=1),
        piece(None, ":1}", index=0),
        piece(None, ":2}", index=1),
    ],
    "by id alone": [
        piece("f", '{"a"', id="x"),
        piece("f", '{"a"', id="y"),
        piece(None, ":1}", id="x"),
        piece(None, ":2}", id="y"),
    ],
    "name repeated": [
        piece("f", '{"a"', index=0),
        piece("f", ":1}", index=0),
        piece("f", "", index=0),
        piece("f", '{"a":2}', index=1),
    ],
    "objects": [piece("f", {"a": 1}), piece("f", {"a": 2})],
}


async def test_tool_deltas_are_assembled_however_they_are_marked(chat):
    for quirk, pieces in TWO_CALLS.items():
        reply = await chat(
            raw_stream({"choices": []}, *(delta(tool_calls=[p]) for p in pieces), delta("stop"))
        )
        calls = reply.message["tool_calls"]
        assert [call["function"]["arguments"] for call in calls] == ['{"a":1}', '{"a":2}'], quirk
        assert len({call["id"] for call in calls} - {""}) == 2, quirk
        assert reply.usage.input_tokens > 0 < reply.usage.output_tokens


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_whole_reply_may_lack_usage_reuse_an_id_and_have_an_object_as_arguments(chat, api):
    chat.settings["api"] = api
    body = {
        "choices": [{"message": {"tool_calls": [piece("f", {"a": 1}, id="call_123456")]}}],
        "output": [{"type": "function_call", "call_id": "call_123456", "name": "f", "arguments": {"a": 1}}],
    }
    first = await chat(raw(body))
    result = {"role": "tool", "tool_call_id": "call_123456", "content": "1"}
    second = await chat(raw(body), messages=[USER, first.message, result])
    assert second.message["tool_calls"][0]["id"] != "call_123456"
    assert second.message["tool_calls"][0]["function"] == {"name": "f", "arguments": '{"a":1}'}
    assert second.usage.cost_usd > first.usage.cost_usd > 0


async def test_a_signature_on_a_call_is_echoed(chat):
    signed = piece("f", "{}", extra_content={"google": {"thought_signature": "abc"}})
    reply = await chat(raw_stream(delta(reasoning="Hm"), delta("tool_calls", tool_calls=[signed])))
    [call] = reply.message["tool_calls"]
    assert "extra_content" not in call
    await chat(
        "Done", messages=[USER, reply.message, {"role": "tool", "tool_call_id": call["id"], "content": ""}]
    )
    assert chat.sent.messages[1]["tool_calls"][0]["extra_content"] == signed["extra_content"]
    assert chat.sent.messages[1]["reasoning"] == "Hm"


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_stream_that_just_ends_is_discarded(chat, api):
    chat.settings["api"] = api
    error = await chat.error(
        raw_stream({**delta(content="Half"), "type": "response.output_text.delta", "delta": "Half"})
    )
    assert (error.remedy, error.usage.output_tokens) == ("retry", 1)


async def test_a_failed_response_is_classified_by_its_error(chat):
    chat.settings["api"] = "responses"
    failed = {"type": "response.failed", "response": {"error": {"code": "rate_limit_exceeded"}}}
    assert (await chat.error(raw_stream(failed))).code == "rate_limited"
    assert (
        await chat.error(raw_stream({"type": "error", "code": "server_error"}))
    ).code == "model_unavailable"


async def test_a_finished_reply_is_kept_though_the_connection_breaks_or_lingers(chat):
    assert (await chat(raw_stream(delta("stop", content="A"), "[DONE]").cut(after=1))).message[
        "content"
    ] == "A"
    lingering = raw_stream(delta("stop", content="B"), "[DONE]", b"\n").held(Gate(), after=2)
    assert (await chat(lingering)).message["content"] == "B"


async def test_events_may_be_split_anywhere(chat):
    text = (
        ": ping\r\n\r\n"
        f"data:{json.dumps(delta(content='é'), ensure_ascii=False)}\r\n\r\n"
        f"data: {json.dumps(delta(content=chr(0xD83D)))}\n\n"
        'data: {"choices": [{"delta":\ndata: {"content": "\\ude42"}, "finish_reason": "stop"}]}'
    ).encode()
    reply = await chat(
        raw_stream(*(text[i : i + 3] for i in range(0, len(text), 3))).chunked(1, delay_seconds=0.001)
    )
    assert reply.message["content"] == "".join(chat.pieces) == "é🙂"


async def test_the_cap_goes_by_the_name_that_the_server_takes(chat):
    def caps():
        return [[name for name in request.body if name.startswith("max_")] for request in chat.model.requests]

    chat.settings |= {"max_completion_tokens": 9}
    await chat("As written")
    chat.settings |= {"num_ctx": 4096}
    await chat("Ollama")
    refusal = http_error(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")
    assert (await chat.error(refusal)).remedy == "resend"
    await chat("Remembered")
    assert (await chat.error(refusal)).remedy == "fail"
    assert caps() == [["max_completion_tokens"], *[["max_tokens"]] * 2, *[["max_completion_tokens"]] * 2]


async def test_a_finished_reply_is_not_bought_again_because_its_usage_was_cut_short(chat):
    torn = b'data: {"choices": [], "usage": {"prompt_to'
    assert (await chat(raw_stream(delta("stop", content="A"), torn))).message["content"] == "A"
    assert (await chat.error(raw_stream(delta(content="A"), torn))).remedy == "retry"


async def test_llama_cpp_cannot_pass_a_cut_off_response_as_complete(chat):
    chat.settings |= {"api": "responses", "max_tokens": 2}
    reply = say("I was").with_usage(10, 2)
    assert (await chat.error(replace(reply, headers={"Server": "llama.cpp"}))).code == "output_truncated"
    assert (await chat(reply)).message["content"] == "I was"
    assert chat.sent.headers["Connection"] == "close"


async def test_only_llama_cpp_gets_the_chat_format_on_the_responses_wire(chat):
    chat.settings |= {"api": "responses"}
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    reply = say('{"n": 1}')
    for answer in (reply, replace(reply, headers={"Server": "llama.cpp"}), reply):
        await chat(answer, output_schema=schema)
    assert ["response_format" in request.body for request in chat.model.requests] == [False, False, True]
    sent = chat.sent.body
    assert sent["response_format"]["json_schema"]["schema"] == sent["text"]["format"]["schema"]


@pytest.mark.parametrize("label", ["text/plain", "text/event-stream; charset=iso-8859-1"])
async def test_a_stream_is_read_as_utf8_whatever_its_label(chat, label):
    reply = await chat(replace(say("Grüße").chunked(2), headers={"Content-Type": label}))
    assert reply.message["content"] == "Grüße"


async def test_a_server_that_wants_the_other_wire_is_quoted_with_the_setting_that_forbids_it(chat):
    chat.settings["chat_only"] = True
    refusal = http_error(400, "Use /v1/responses instead.")
    assert 'Set api = "responses"' in (await chat.error(refusal)).message
    chat.settings["api"] = "responses"
    assert "api = " not in (await chat.error(refusal)).message


async def test_advice_is_not_drawn_from_part_of_a_word(chat):
    assert "stream = false" in (await chat.error(http_error(400, "stream_options is unknown"))).message
    assert "stream = false" not in (await chat.error(http_error(400, "upstream hiccup"))).message


async def test_mistral_gets_no_user_message_straight_after_a_tools_result(chat):
    called = (await chat(call("f"))).message
    result = {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "1"}
    steered = [USER, called, result, USER]
    refusal = http_error(400, "Unexpected role 'user' after role 'tool'")
    assert (await chat.error(refusal, messages=steered)).remedy == "resend"
    await chat("Done", messages=steered)
    assert [message["role"] for message in chat.sent.messages[2:]] == ["tool", "assistant", "user"]


async def test_calls_that_were_refused_together_are_all_sent_again(chat):
    gate, refusal = Gate(), http_error(400, "Use 'max_completion_tokens'.")
    chat.settings["max_tokens"] = 9
    late = asyncio.create_task(chat.error(refusal.held(gate)))
    await asyncio.to_thread(gate.wait)
    first = await chat.error(refusal)
    gate.release()
    assert (first.remedy, (await late).remedy) == ("resend", "resend")


async def test_a_whole_reply_with_no_finish_reason_passes_only_while_nothing_speaks_against_it(chat):
    usage = {"prompt_tokens": 3, "completion_tokens": 20}
    unstated = raw({"choices": [{"message": {"content": "Once"}, "finish_reason": None}], "usage": usage})
    assert (await chat(unstated)).message["content"] == "Once"
    assert (await chat.error(unstated, parameters={"max_tokens": 20})).code == "output_truncated"
    await chat("A reply with a reason.")
    error = await chat.error(unstated)
    assert (error.code, error.remedy, error.usage.output_tokens) == ("no_answer", "resample", 20)

    def calling(arguments):
        called = {"id": "1", "type": "function", "function": {"name": "add", "arguments": arguments}}
        return raw({"choices": [{"message": {"tool_calls": [called]}, "finish_reason": None}]})

    assert not (await chat(calling('{"a": 1}'))).invalid_calls
    assert (await chat(calling('{"a": 1'))).invalid_calls
    assert (await chat.error(calling(""))).code == "no_answer"
