"""Which replies are answers, and what each one cost."""

import json
from typing import get_args

import pytest

from taskhand._core.spec import ToolSpec
from taskhand.testing import Reply, call, http_error, raw, raw_stream, say
from taskhand_workers.models.exchange import Tokens

USER = {"role": "user", "content": "Hi"}
PROSE = "The quick brown fox doesn't jump over the lazy dog. " * 4200


def whole(usage, **members):
    return raw({"choices": [{"message": {"content": "Yes"}}], "usage": usage, **members})


def message(text, phase=None):
    return {"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]}


def response(*items, **members):
    events = []
    for item in items:
        events.append({"type": "response.output_item.added", "item": item | {"content": []}})
        for part in item.get("content", ()):
            events += [{"type": "response.output_text.delta", "delta": piece} for piece in part["text"]]
    return raw_stream(*events, {"type": "response.completed", "response": {"output": items, **members}})


@pytest.mark.parametrize("reply", [say(""), say(" \n"), say("<think>Hm</think>"), Reply(reasoning="Hm")])
async def test_a_reply_with_nothing_in_it_is_asked_for_again_and_charged(ask, reply):
    error = await ask.error(reply.with_usage(10, 5))
    assert (error.code, error.remedy, error.usage.output_tokens) == ("no_answer", "resample", 5)


@pytest.mark.parametrize("stream", [True, False])
async def test_only_a_good_ending_gives_an_answer(chat, stream):
    chat.settings["stream"] = stream
    for reason in ("stop", "STOP", "eos", "end_turn", "stop_sequence"):
        assert (await chat(say("Yes", finish_reason=reason))).message["content"] == "Yes"
    for reason, code, remedy in [
        ("tool_calls", "no_answer", "resample"),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "no_answer", "resample"),
        ("content_filter: RECITATION", "content_filter", "fail"),
        ("SAFETY", "content_filter", "fail"),
        ("insufficient_system_resource", "model_unavailable", "retry"),
        ("something_new", "no_answer", "fail"),
    ]:
        error = await chat.error(say("Half an", finish_reason=reason))
        assert (error.code, error.remedy, reason in error.message) == (code, remedy, True)


async def test_an_input_that_the_server_cut_fails_and_says_what_to_set(ask):
    for text in (PROSE, "这是一个很长的句子。" * 3000, json.dumps(list(range(9000))), "Привет, мир! " * 5000):
        messages = [{"role": "user", "content": text}]
        error = await ask.error(say("Yes").with_usage(4096, 1), messages=messages)
        assert (error.code, error.remedy, error.usage.input_tokens) == ("input_truncated", "fail", 4096)
        assert "OLLAMA_CONTEXT_LENGTH" in error.message


async def test_a_smaller_cut_shows_where_the_count_is_a_usual_context(ask):
    ids = " ".join(str(10**11 + number) for number in range(2000))
    for text in (PROSE[:23_000], ids, "Государственное предприятие осуществляет деятельность. " * 900):
        messages = [{"role": "user", "content": text}]
        error = await ask.error(say("Yes").with_usage(4096, 1), messages=messages)
        assert error.code == "input_truncated"
    await ask(say("Yes").with_usage(4096, 1), messages=[{"role": "user", "content": PROSE[:19_300]}])


async def test_an_input_that_only_takes_few_tokens_is_not_taken_for_cut(ask):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A1+/" * 50_000}}
    for content, tokens in [(PROSE, 11 * 4200), (("a" + " " * 200 + "-" * 200) * 300, 1500), ([image], 300)]:
        await ask(say("Yes").with_usage(tokens, 1), messages=[{"role": "user", "content": content}])
    long = [{"role": "user", "content": PROSE}]
    await ask(say("Yes").with_usage(300, 1, cached_tokens=50_000), messages=long)
    await ask(say("Yes").with_usage(4096, 1), messages=long, parameters={"truncation": "auto"})


async def test_commentary_is_no_part_of_the_answer_and_goes_back_with_its_phase(chat):
    chat.settings["api"] = "responses"
    remark = message("I will check that.", "commentary")
    reply = await chat(response(remark, message("Yes", "final_answer")))
    assert reply.message["content"] == "".join(chat.pieces) == "Yes"
    await chat("Sure", messages=[USER, reply.message, USER])
    said = [(item["phase"], item["content"][0]["text"]) for item in chat.sent.body["input"][1:3]]
    assert said == [("commentary", "I will check that."), ("final_answer", "Yes")]

    assert ((await chat.error(response(remark))).remedy, chat.pieces) == ("resample", [])
    reply = await chat(response(remark, {"type": "function_call", "name": "f", "arguments": "{}"}))
    assert reply.message["content"] == "".join(chat.pieces) == "I will check that."
    reply = await chat(response(message("One."), message("Two.")))
    assert reply.message["content"] == "".join(chat.pieces) == "One.\n\nTwo."


async def test_a_failed_response_is_retried_only_if_it_may_pass(chat):
    from openai.types.responses import ResponseError

    chat.settings["api"] = "responses"
    passing = {"server_error", "rate_limit_exceeded", "vector_store_timeout"}
    for code in {*get_args(ResponseError.model_fields["code"].annotation), "bio_policy", "image_too_large"}:
        failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}}
        error = await chat.error(raw_stream(failed))
        assert error.remedy == ("retry" if code in passing else "fail"), code
        assert (error.code == "content_filter") == ("policy" in code), code


async def test_a_limit_that_one_request_exceeds_is_an_overflow(chat):
    for status, words, code in [
        (
            429,
            "Request too large for m on tokens per min (TPM): Limit 30000, Requested 37313.",
            "context_overflow",
        ),
        (429, "Rate limit reached (TPM): Limit 30000, Used 0, Requested ~37313.", "context_overflow"),
        (413, "Request too large for model m (TPM): Limit 6000, Requested 12328, please", "context_overflow"),
        (429, "Rate limit reached (TPM): Limit 30000, Used 29000, Requested 3000.", "rate_limited"),
        (429, "Quota exceeded for metric: free_tier_requests, limit: 0, model: m", "insufficient_quota"),
    ]:
        assert (await chat.error(http_error(status, words, code="rate_limit_exceeded"))).code == code


async def test_a_call_that_groq_could_not_read_is_asked_for_again(chat):
    error = {
        "message": "Failed to call a function.",
        "type": "invalid_request_error",
        "code": "tool_use_failed",
    }
    for reply in (raw({"error": error}, status=400), raw_stream({"error": error})):
        assert (await chat.error(reply, tools=[ToolSpec(name="f")])).remedy == "resample"
    await chat(call("f"))


COUNTS = {"prompt_tokens": 100, "completion_tokens": 10}
THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 900}}
PLAIN, THINKING = (100, 10, 0, 0), (100, 910, 0, 900)
BILLS = {
    "Gemini": ({"total_tokens": 1010}, THINKING, 1920),
    "xAI": ({"total_tokens": 1010, **THOUGHT}, THINKING, 1920),
    "no total": (THOUGHT, THINKING, 1920),
    "OpenAI": ({"total_tokens": 1010, "completion_tokens": 910, **THOUGHT}, THINKING, 1920),
    "cache write": ({"prompt_tokens_details": {"cache_write_tokens": 80}}, PLAIN, 140),
    "cache apart": ({"total_tokens": 160, "cache_read_input_tokens": 50}, (150, 10, 50, 0), 170),
    "OpenRouter": ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.4}}, PLAIN, 5e5),
    "own key": ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 2}}, PLAIN, 21e5),
    **{f"cost {cost!r}": ({"cost": cost}, PLAIN, 120) for cost in (0, -1, "1", True)},
}


@pytest.mark.parametrize(("usage", "counts", "millionths"), BILLS.values(), ids=BILLS)
async def test_usage_is_what_the_server_bills(chat, usage, counts, millionths):
    assert (await chat(whole(COUNTS | usage))).usage == Tokens(*counts, pytest.approx(millionths / 1e6))


async def test_the_tier_that_served_a_call_sets_its_price(chat):
    async def cost(reply, **parameters):
        return (await chat(reply, parameters=parameters)).usage.cost_usd

    chat.settings, chat.name = {}, "gpt-6-luna"
    usual = await cost(whole(COUNTS))
    assert await cost(whole(COUNTS, service_tier="priority")) > usual
    assert await cost(whole(COUNTS), service_tier="flex") < usual
    assert await cost(whole(COUNTS, service_tier="default"), service_tier="priority") == usual
    chat.settings["api"] = "responses"
    usage = {"input_tokens": 100, "output_tokens": 10}
    assert await cost(response(message("Yes"), usage=usage, service_tier="priority")) > usual
