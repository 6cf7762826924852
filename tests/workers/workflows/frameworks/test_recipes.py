"""The recipes of docs/write/frameworks.md with the real packages, on one stack and through one `kill -9`."""

import os
import re
from importlib.util import find_spec

import pytest

from harness import Stack, eventually, write_files
from harness.docs import ROOT
from harness.streams import open_stream
from taskhand.testing import Gate, ScriptedModel, call, check_replay, http_error, say

PACKAGES = {
    "pydantic_ai": "pydantic_ai",
    "openai_agents": "agents",
    "langchain": "langchain_openai",
    "smolagents": "smolagents",
    "atomic_agents": "atomic_agents",
}
# scripts/check-atomic runs the last one.
RECIPES = os.environ.get("RECIPES", "").split() or list(PACKAGES)[:-1]
IS_MIXED = {"pydantic_ai", "langchain"} <= set(RECIPES)
FILES = dict(
    re.findall(
        r"^```\w+ file=(\S+)\n(.*?)^```", (ROOT / "docs/write/frameworks.md").read_text(), re.DOTALL | re.M
    )
)
MIXED = {
    "agents/front_desk.py": '''
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from taskhand import Context, workflow


@workflow
async def front_desk(ctx: Context, message: str) -> str:
    async def ask_manager(question: str) -> str:
        """Ask the manager."""
        return await ctx.call_agent("manager", question)

    model = OpenAIChatModel("default", provider=OpenAIProvider(openai_client=ctx.openai()))
    return (await Agent(model, tools=[ask_manager]).run(message)).output
''',
    "agents/manager.md": "---\ntools: [agent_call]\nallowed_agents: [with_langchain]\n---\nPass refunds on.",
}
COUNTING = """
import functools, os
def counted(function):
    @functools.wraps(function)
    def count(order_id, *args, **kwargs):
        with open(os.environ["EFFECTS"], "a") as file:
            print(function.__name__, order_id, file=file)
        return function(order_id, *args, **kwargs)
    return count
"""
# Loaded before the recipes. It stops, and notes, any look-up or connection that would leave this machine.
NO_INTERNET = """
import os, sys
def watch(event, arguments):
    address = {"socket.getaddrinfo": arguments, "socket.connect": arguments[-1:] and arguments[-1]}.get(event)
    if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost", None):
        with open(os.environ["EFFECTS"], "a") as file:
            print(address[0], "internet", file=file)
        raise OSError("This test has no internet.")
sys.addaudithook(watch)
"""
SERVERS = """
[models.default]
model_name = "main"
base_url = "{url}"
fallback = "spare"
{rest}
[models.spare]
base_url = "{url}"
{rest}
"""
SETTINGS = "max_concurrency = 4\ninput_usd_per_million = 1\noutput_usd_per_million = 1"


class Shop:
    """The model. An order's id says what is to happen to it."""

    def __init__(self):
        self.gate, self.asked, self.is_locked = Gate(), [], True

    def __call__(self, request):
        text, tools = str(request.messages), request.tool_names
        if "ask_manager" in tools or "agent_call" in tools:
            if request.tool_results:
                return f"They say: {request.tool_results[0]}"
            if "ask_manager" in tools:
                return call("ask_manager", question=request.user_text)
            return call("agent_call", agent="with_langchain", input_text=request.user_text)
        order = next(iter(re.findall(r"order-[\w-]+", text)), "")
        stage = "last" if "Refunded" in text else "second" if "4990" in text else "first"
        self.asked.append((order, stage))
        if "outage" in order and request.model == "main":
            return http_error(503)
        if "locked" in order and self.is_locked and stage == "last":
            return http_error(401)
        if stage == "first":
            reply = call("Order" if "Order" in tools else "look_up", order_id=order)
            reply = reply.with_usage(99_900 if "dear" in order else 100, 10)
            return reply.held(self.gate) if "limited" in order else reply
        if stage == "second":
            return call("refund", order_id=order, cents=20_000 if "large" in order else 4990).with_usage(
                100, 10
            )
        reply = say("It is done.")
        if "final_answer" in tools:
            reply += call("final_answer", answer="It is done.")
        elif "BasicChatOutputSchema" in tools:
            reply += call("BasicChatOutputSchema", chat_message="It is done.")
        return reply.with_usage(100, 10).chunked(5).held(self.gate, after=3)


def is_installed(recipe):
    found = find_spec(PACKAGES[recipe])
    return found and found.origin  # a config folder's `agents` may be on the path, and has none


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    for recipe in RECIPES:
        if not is_installed(recipe):
            pytest.skip("the group `frameworks` is not installed")
    wanted = [f"agents/with_{recipe}.py" for recipe in RECIPES]
    shop = FILES["shop.py"].replace("\ndef ", "\n@counted\ndef ")
    if "atomic_agents" in RECIPES:  # its second agent sees only the tool's result, and its code sets the sum
        shop = shop.replace("Refunded {cents} cents", "Refunded {order_id}")
        shop = shop.replace("return 4990", 'return 20_000 if "large" in order_id else 4990')
    effects = tmp_path_factory.mktemp("frameworks") / "effects"
    effects.touch()
    with ScriptedModel() as model:
        config = {name: FILES[name] for name in wanted} | {"shop.py": COUNTING + shop}
        config |= MIXED if IS_MIXED else {}
        config["agents/a_watch.py"] = NO_INTERNET
        config["taskhand.toml"] = SERVERS.format(url=model.base_url, rest=SETTINGS)
        unset = [
            name
            for name in os.environ
            if name.upper().endswith("_PROXY") or name.startswith(("LANGSMITH_", "LANGCHAIN_"))
        ]
        env = dict.fromkeys([*model.env, *unset]) | {"TASKHAND_LEASE_SECONDS": 3, "EFFECTS": effects}
        with Stack(config, model, env=env) as stack:
            stack.effects = lambda order: re.findall(rf"(\w+) {order}$", effects.read_text(), re.M)
            yield stack.start()
            stack.workers[-1].terminate()  # telemetry is often sent at exit
            assert stack.effects("internet") == []


@pytest.fixture
def shop(stack):
    stack.model.reset(shop := Shop())
    yield shop
    shop.gate.release()


def submit_all(stack, fate, **fields):
    orders = {recipe: f"order-{fate}-{recipe}" for recipe in RECIPES}
    return {
        order: stack.submit(f"with_{recipe}", f"Refund {order} please.", **fields)
        for recipe, order in orders.items()
    }


def finish(stack, job):
    job = stack.wait(job)
    assert job["output"] == "It is done.", (job["error"], stack.steps(job)[-1]["traceback"])
    return job


def model_steps(stack, job):
    return [step for step in stack.steps(job) if step["kind"] == "model"]


def test_the_page_has_a_recipe_for_each_framework():
    assert {f"agents/with_{recipe}.py" for recipe in PACKAGES} <= FILES.keys()


def test_a_kill_repeats_no_recorded_model_call_and_no_tool(stack, shop):
    jobs = submit_all(stack, "killed")
    for job in jobs.values():
        with open_stream(stack.http, f"/v1/jobs/{job['id']}/events") as events:
            assert events.until("text.delta")["data"]["text"].startswith("It is")  # while the reply is held
    stack.workers[-1].kill()
    shop.gate.release()
    stack.start_worker()
    for order, job in jobs.items():
        finish(stack, job)
        *recorded, cut_off, again = [stage for asked, stage in shop.asked if asked == order]
        assert (cut_off, again) == ("last", "last") and recorded in (["first", "second"], ["first"])
        assert stack.effects(order) == ["look_up", "refund"]
        steps = model_steps(stack, job)
        assert [step["name"] for step in steps] == ["main"] * (len(recorded) + 1)
        assert steps[0]["usage"]["cost_usd"] == pytest.approx(110e-6)
        assert order in str(steps[0]["input"]["messages"]) and steps[-1]["output"]["content"] == "It is done."


def test_a_tool_that_waits_for_approval_holds_no_slot(stack, shop):
    shop.gate.release()
    jobs = submit_all(stack, "large")
    for order, job in jobs.items():
        assert stack.wait(job, "waiting")["waiting_on"] == "approval"
        assert stack.effects(order) == ["look_up"]
    for approval in stack.list("/v1/approvals"):
        stack.post(f"/v1/approvals/{approval['id']}", {"approve": True})
    for order, job in jobs.items():
        finish(stack, job)
        assert stack.effects(order) == ["look_up", "refund"]
    assert len(shop.asked) == len(set(shop.asked))


def test_their_calls_wait_their_turn_at_the_rate_limit(stack, shop):
    jobs = [job for n in range(-(-6 // len(RECIPES))) for job in submit_all(stack, f"limited-{n}").values()]
    shop.gate.wait(4)
    eventually(lambda: sum(stack.job(job)["waiting_on"] == "rate_limit" for job in jobs) == len(jobs) - 4)
    shop.gate.release()
    for job in jobs:
        finish(stack, job)
    assert stack.model.peak_in_flight == 4


def test_a_budget_or_a_models_error_fails_the_job_with_its_code_until_a_retry(stack, shop):
    shop.gate.release()
    dear, locked = submit_all(stack, "dear", budget_usd=0.1), submit_all(stack, "locked")
    for order, job in dear.items():
        assert stack.wait(job)["error"]["code"] == "budget_exceeded"
        assert [stage for asked, stage in shop.asked if asked == order] == ["first"]
    assert [stack.wait(job)["error"]["code"] for job in locked.values()] == ["model_auth"] * len(RECIPES)
    shop.is_locked = False
    for order, job in (dear | locked).items():
        stack.post(f"/v1/jobs/{job['id']}/retry", {"budget_usd": 1})
        finish(stack, job)
        assert stack.effects(order) == ["look_up", "refund"]
        assert shop.asked.count((order, "first")) == 1


if IS_MIXED:

    def test_an_agent_file_is_their_tool_and_they_are_its_tool(stack, shop):
        shop.gate.release()
        job = stack.run("front_desk", "Refund order-mixed please.")
        assert job["output"] == "They say: They say: It is done.", job["error"]
        assert (stack.effects("order-mixed"), stack.model.calls) == (["look_up", "refund"], 7)


def test_their_calls_use_the_fallback(stack, shop):
    """The last on the stack, since its worker then avoids the first model for a while."""
    shop.gate.release()
    for job in submit_all(stack, "outage").values():
        assert {step["name"] for step in model_steps(stack, finish(stack, job))} == {"spare"}


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_recipe_bears_a_restart_after_every_step(recipe, tmp_path):
    if not is_installed(recipe):
        pytest.skip("the group `frameworks` is not installed")
    shop, name = Shop(), f"with_{recipe}"
    shop.gate.release()
    config = write_files(tmp_path, {file: FILES[file] for file in ("shop.py", f"agents/{name}.py")})
    assert check_replay(name, "Refund order-1 please.", replies=shop, config=config).output == "It is done."
    assert len(shop.asked) == len(set(shop.asked))
