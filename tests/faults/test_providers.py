"""Whole jobs against servers that have the rules of particular providers, and fleets that differ."""

import asyncio
import re
from functools import partial

import pytest

from faults.rig import until
from faults.stage import agent_file
from taskhand._core.schemas.jobs import ForkRequest
from taskhand._core.settings import Settings
from taskhand._store.jobs import forks
from taskhand._store.records import history
from taskhand._store.records.documents import job_document
from taskhand.testing import ScriptedModel, call, http_error, say
from taskhand_workers import startup
from taskhand_workers.run import run
from taskhand_workers.steps.calling import results
from taskhand_workers.steps.tool import MAX_SHOWN_CHARACTERS

pytestmark = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)

TOO_LARGE = http_error(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 37313.")


@pytest.fixture(scope="module")
def shared_other():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def other(shared_other):
    shared_other.reset()
    yield shared_other
    shared_other.verify()


@pytest.fixture
def configure(stage, rig, other, request):
    """Gives later workers a folder of their own, whose entry `other` is the second server."""

    def configure(name, entry="", **agent):
        toml = f'[models.other]\nmodel_name = "second"\nbase_url = "{other.base_url}"\n{entry}'
        files = {"agents/player.md": agent_file(**agent), "taskhand.toml": "" if entry is None else toml}
        folder = stage.write_config(re.sub(r"\W", "_", f"{request.node.name}-{name}"), files)
        rig.project = startup.load(Settings(config=folder))
        assert "player" in rig.project.agents

    return configure


async def finish(rig, engine, input, **fields):
    job_id = await rig.submit(input, **fields)
    await rig.deliver(engine)
    return rig.job(job_id)


async def test_an_empty_reply_is_asked_for_again_and_then_fails(rig, stage):
    engine, play = await rig.worker(), stage.play("pay")
    play.upsets[1] = [say(""), http_error(400, code="tool_use_failed")]
    job = await finish(rig, engine, play.text)
    assert (job.output, play.asked, len(play.effects(0))) == ("paid", [0, 1, 1, 1], 1)
    assert ["last reply was empty" in request.system for request in play.requests] == [
        False,
        False,
        True,
        True,
    ]
    assert rig.steps(job.id)["round:1/model"].tries == 3

    play = stage.play()
    play.upsets[0] = [say("").with_usage(10, 1)] * 3
    job = await finish(rig, engine, play.text)
    assert (job.status, job.error_code, job.input_tokens, play.asked) == ("failed", "no_answer", 30, [0] * 3)


async def test_a_request_too_large_for_the_rate_limit_fails_at_once_and_slows_nobody(rig, stage):
    engine, play = await rig.worker(), stage.play()
    play.upsets[0] = [TOO_LARGE]
    job = await finish(rig, engine, play.text)
    assert (job.error_code, play.asked) == ("context_overflow", [0])
    host = engine.host
    endpoints = host.endpoints(rig.specs["player"], host.project.agents["player"])
    assert host.outages.any_up(endpoints)
    assert host.limiter.line(endpoints[0]) is None


async def test_what_was_shortened_is_told_to_the_model_and_shown_on_the_job(rig, stage):
    engine, first = await rig.worker(), stage.play(("flood", {"characters": 5000}))
    assert (await finish(rig, engine, first.text, conversation_id="chat")).warnings is None
    second = stage.play()
    second.upsets[0] = [TOO_LARGE]
    assert list((await finish(rig, engine, second.text, conversation_id="chat")).warnings) == [
        "history_shortened"
    ]

    child = stage.play("pay")
    child.upsets[1] = [call("flood", label="x", characters=5000), say("Partly")]
    child.upsets[2] = [TOO_LARGE]
    job = await finish(rig, engine, stage.play(("delegate", {"play": child.text})).text)
    [warning] = job_document(job)["warnings"]
    assert (job.output, warning["code"]) == ("Partly", "input_shortened")
    whole, short = child.requests[-2:]
    assert "left out" not in whole.system
    assert "2 earlier messages were left out" in short.system
    assert "1 tool results were cut" in short.system
    assert "you have made: pay(" in short.system


async def test_a_result_that_is_too_long_to_show_is_noted_on_the_job(rig, stage):
    play = stage.play(("flood", {"characters": MAX_SHOWN_CHARACTERS + 1000}))
    assert list((await finish(rig, await rig.worker(), play.text)).warnings) == ["result_cut"]


async def test_a_history_that_is_too_long_to_load_is_told_and_shown(rig, stage, monkeypatch):
    monkeypatch.setattr(history, "MAX_MESSAGES_SEEN", 2)
    engine, plays = await rig.worker(), [stage.play() for _ in range(3)]
    jobs = [await finish(rig, engine, play.text, conversation_id="long") for play in plays]
    assert [list(job.warnings or ()) for job in jobs] == [[], [], ["history_shortened"]]
    assert ["were left out" in play.requests[0].system for play in plays] == [False, False, True]


async def test_a_sampled_input_is_told_and_shown(rig, other, configure):
    other.script = ["Short", "Long"]
    configure("sampled", model="other", content_processing={"sample": {"max_chunk_tokens": 50}})
    engine = await rig.worker()
    jobs = [await finish(rig, engine, "word " * count) for count in (5, 500)]
    assert [list(job.warnings or ()) for job in jobs] == [[], ["input_shortened"]]
    assert ["only parts" in request.system for request in other.requests] == [False, True]


async def test_code_never_gets_a_cut_result_for_the_whole(rig, other, configure, monkeypatch):
    monkeypatch.setattr(results, "MAX_STORED_BYTES", 1000)
    block = "```python\nfinal_answer(len(flood(label='', characters={})))\n```"
    other.script = [block.format(1001), block.format(1000)]
    configure("coder", model="other", strategy="code")
    job = await finish(rig, await rig.worker(allow_unconfined_code=True), "Count")
    assert job.output == "1000"
    assert "over 1,000 bytes" in other.requests[1].user_text


def calls(request):
    return [one for message in request.messages for one in message.get("tool_calls", ())]


def gemini(request):
    if not all(
        one.get("extra_content", {}).get("google", {}).get("thought_signature") for one in calls(request)
    ):
        return "Function call is missing a thought_signature in functionCall parts."
    return None


def mistral(request):
    wrong = [one["id"] for one in calls(request) if not re.fullmatch("[a-zA-Z0-9]{9}", one["id"])]
    return wrong and f"Tool call id was {wrong[0]} but must be a-z, A-Z, 0-9, with a length of 9."


def deepseek(request):
    if any(one["role"] == "assistant" and "reasoning_content" not in one for one in request.messages):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def openai(request):
    return (
        request.api == "chat"
        and "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    )


@pytest.mark.parametrize("refuses", [gemini, mistral, deepseek, openai])
async def test_a_fallback_takes_over_in_the_midst_of_a_turn(rig, stage, other, configure, refuses):
    def answer(request):
        if why := refuses(request):
            return http_error(400, why)
        return call("pay", label="again") if request.round == 1 else " ".join(request.tool_results)

    other.script = answer
    configure("fallback", model={"fallback": "other"})
    play = stage.play(["pay", "look"])
    play.upsets[1] = [http_error(503)]
    job = await finish(rig, await rig.worker(), play.text)
    assert job.output == "paid seen paid"
    tries = [step.tries for step in rig.steps(job.id).values() if step.kind == "model"]
    assert tries == [1, 3, 1]
    assert sum(tries) == len(play.asked) + other.calls


async def test_a_typed_agent_works_on_a_server_with_no_json_schema(rig, other, configure):
    def answer(request):
        if request.body["response_format"] != {"type": "json_object"}:
            return http_error(400, "This response_format type is unavailable now")
        assert "JSON" in request.system
        return {"value": [1]} if request.output_schema["type"] == "object" else "?"

    other.script = answer
    configure("typed", tools="", model="other", output_schema={"type": "array", "items": {"type": "integer"}})
    engine = await rig.worker()
    assert [(await finish(rig, engine, "Count")).output for _ in range(2)] == [[1], [1]]
    assert other.calls == 3


async def deliver_one(rig, engine, job_id):
    await asyncio.create_task(engine.run("player", job_id))
    return rig.job(job_id)


@pytest.mark.parametrize("model", ["other", {"model_name": "other", "temperature": 0}])
@pytest.mark.parametrize("lacking", ["entry [models.other]", "key for the model"])
async def test_an_old_worker_leaves_a_job_to_one_that_has_its_model(
    rig, stage, other, configure, monkeypatch, model, lacking
):
    monkeypatch.setattr(run, "_MISSING_CODE_PAUSE_SECONDS", 0.01)
    entry = 'api_key_env = "OTHER_KEY"'
    configure("old", None if "entry" in lacking else entry)
    old = await rig.worker()
    with monkeypatch.context() as patch:
        patch.setenv("OTHER_KEY", "the-key")
        configure("new", entry, model=model)
        new = await rig.worker()
    calls_before, job_id = stage.model.calls, await rig.submit()

    job = await deliver_one(rig, old, job_id)
    assert (job.status, lacking in job.waiting_reason) == ("queued", True)
    assert (stage.model.calls, other.calls) == (calls_before, 0)
    monkeypatch.setenv("OTHER_KEY", "the-key")
    other.script = ["Hello"]
    rig.bells.rung.clear()
    await until(lambda: rig.bells.rung or rig.job(job_id).waiting_on == "worker")
    assert (await deliver_one(rig, new, job_id)).output == "Hello"
    assert other.requests[0].headers["Authorization"] == "Bearer the-key"


async def test_an_old_worker_leaves_a_fork_to_one_that_has_its_model(
    rig, stage, other, configure, monkeypatch
):
    async def fork(job, model):
        request = ForkRequest(from_step="round:0/model", model=model)
        plan = rig.api.read_now(forks.plan, job, rig.specs["player"], request)
        return (await rig.api.write(partial(forks.create, plan=plan, key_name=None))).id

    monkeypatch.setattr(run, "_MISSING_CODE_PAUSE_SECONDS", 0.01)
    configure("old", None)
    old = await rig.worker()
    configure("new")
    new, play = await rig.worker(), stage.play()
    fork_id = await fork(await finish(rig, old, play.text), "other")
    job = await deliver_one(rig, old, fork_id)
    assert (job.status, "[models.other]" in job.waiting_reason, play.asked) == ("queued", True, [0])
    other.script = ["Hello"]
    await until(lambda: rig.job(fork_id).waiting_on == "worker")
    job = await deliver_one(rig, new, fork_id)
    assert job.output == "Hello"
    assert (await deliver_one(rig, old, await fork(job, "a-name"))).output == "done"
    assert play.requests[-1].model == "a-name"


async def test_a_model_that_is_set_to_chat_stays_there(rig, other, configure):
    other.script = lambda request: http_error(400, openai(request))
    configure("chat", 'api = "chat"', model="other")
    job = await finish(rig, await rig.worker(), "Hi")
    assert (job.error_code, other.calls) == ("model_bad_request", 1)
    assert 'api = "responses"' in job.error_message
