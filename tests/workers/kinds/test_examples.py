"""The examples in config/ and a wide fan-out, on PostgreSQL, while workers die and restart."""

from collections import Counter

import pytest

from harness import Stack, eventually, write_files
from taskhand.testing import Gate, ScriptedModel, call, say

from .scripts import RUN_CODE_ANYWHERE, calls, children, decide, everything, is_planning, ledger, plan, python

FILES = {
    "sales.csv": "month,units\nMay,3\nJune,4\n",
    "north.txt": "North grew.",
    "south.txt": "South shrank.",
}
READ_SALES = "import csv, io\nrows = list(csv.DictReader(io.StringIO(filesystem_read_text('sales.csv'))))"
HANG_TWICE = """
a = charge(1)
for _ in range(2):
    try:
        charge_and_hang(2)
    except ToolError as error:
        print(error)
"""

# By agent: its input, its output, and how many model calls it takes.
EXAMPLES = {
    "release_notes": ("fix: crash on start", "Fixed: a crash", 2),
    "analyst": ("How many units?", "7 units", 2),
    "estimator": ("Tiles for 3 by 4 m?", "12 square metres", 4),
    "researcher": ("What changed?", "North grew. South shrank.", 6),
}


def play_examples(request, gate):
    """Each example's last call, or its children's, waits at the gate."""
    system, text = request.system, request.user_text
    if system.startswith("You write release notes"):
        if request.output_schema:
            return say({"added": [], "fixed": ["a crash"], "breaking": []})
        return say("Fixed: a crash" if "a crash" in text else "Nothing").held(gate)
    if system.startswith("You answer questions about data"):
        if not text.startswith("Observation"):
            return python(READ_SALES)
        return python("final_answer(f\"{sum(int(row['units']) for row in rows)} units\")").held(gate)
    if system.startswith("Role: Estimator"):
        if is_planning(request):
            return plan("Find the area")
        if "## Your step" in text:
            return say(request.tool_results[0]) if request.round else call("calculate", expression="3 * 4")
        return say(f"{text.split()[-1]} square metres").held(gate)
    if system.startswith("Read the file"):
        return (
            say(request.tool_results[0]).held(gate)
            if request.round
            else call("filesystem_read_text", path=text)
        )
    return (
        say(" ".join(request.tool_results)) if request.round else calls("reader", ["north.txt", "south.txt"])
    )


def fan_out(request, gate):
    if request.user_text != "Go":
        return say(request.user_text).held(gate)
    return say(" ".join(request.tool_results)) if request.round else calls("plain", map(str, range(20)))


def check_examples(stack, jobs):
    for agent, job in jobs.items():
        assert stack.wait(job, "succeeded")["output"] == EXAMPLES[agent][1]
    notes = stack.safe_dir / f"release-notes/{jobs['release_notes']['id']}.md"
    assert notes.read_text() == "Fixed: a crash"
    assert len(children(stack, jobs["researcher"])) == 2


def check_fan_out(stack, job):
    assert stack.wait(job, "succeeded")["output"] == " ".join(map(str, range(20)))
    assert (len(children(stack, job)), stack.model.calls) == (20, 22)


def opened():
    gate = Gate()
    gate.release()
    return gate


@pytest.fixture(scope="module")
def fleet(config, postgres_server):
    env = RUN_CODE_ANYWHERE | {"TASKHAND_LEASE_SECONDS": "4"}
    with Stack(config, ScriptedModel([]), database_url=postgres_server.new_database(), env=env) as stack:
        write_files(stack.safe_dir, FILES)
        stack.start_api()
        yield stack


@pytest.fixture
def stack(fleet):
    """It has no worker at first."""
    yield fleet
    for worker in fleet.workers:
        if worker.alive:
            worker.terminate()
    fleet.model.verify()


def start_workers(stack, count, **options):
    def alive():
        return {worker["id"] for worker in stack.list("/v1/workers") if worker["status"] == "alive"}

    workers = [stack.start_worker(**options) for _ in range(count)]
    eventually(lambda: all(any(f"-{worker.pid}-" in id for id in alive()) for worker in workers))
    stack.wait_ready()
    return workers


def submit_examples(stack):
    return {agent: stack.submit(agent, input) for agent, (input, _, _) in EXAMPLES.items()}


def test_the_examples_and_twenty_children_finish_on_one_slot(stack):
    start_workers(stack, 1, concurrency=1)
    stack.model.reset(lambda request: play_examples(request, opened()))
    check_examples(stack, submit_examples(stack))
    assert stack.model.calls == sum(count for _, _, count in EXAMPLES.values())
    stack.model.reset(lambda request: fan_out(request, opened()))
    check_fan_out(stack, stack.submit("caller", "Go"))


def test_the_examples_finish_when_their_worker_is_killed_midway(stack):
    [worker] = start_workers(stack, 1)
    gate = Gate()

    def script(request):
        if not request.system.startswith("You are coder"):
            return play_examples(request, gate)
        return (
            python("final_answer(a)") if request.user_text.startswith("Observation") else python(HANG_TWICE)
        )

    stack.model.reset(script)
    jobs, hanging = submit_examples(stack), stack.submit("coder", "Go")
    gate.wait(5)
    eventually(lambda: len(stack.steps(hanging)) == 4 and ledger(stack, hanging) == [1, 2])
    worker.kill()
    (stack.safe_dir / "sales.csv").unlink()  # the analyst's variables must come from its journal
    gate.release()
    start_workers(stack, 1)
    check_examples(stack, jobs)
    repeats = Counter(Counter(map(everything, stack.model.requests)).values())
    assert (repeats[2], max(repeats)) == (5, 2)  # only the calls in flight are paid twice

    assert "outcome is unknown" in decide(stack, hanging, approve=False)["why"]
    assert (stack.wait(hanging)["output"], ledger(stack, hanging)) == ("1.0", [1, 2])
    assert "Outcome unknown" in stack.model.requests[-1].user_text
    write_files(stack.safe_dir, FILES)


def test_twenty_children_finish_through_a_rolling_restart(stack):
    workers = start_workers(stack, 3, concurrency=2)
    gates = [Gate()]
    stack.model.reset(lambda request: fan_out(request, gates[-1]))
    job = stack.submit("caller", "Go")
    for worker in workers:
        gates[-1].wait(6)
        worker.terminate(wait=False)
        eventually(lambda: any(found["status"] == "draining" for found in stack.list("/v1/workers")))
        gates.append(Gate())
        gates[-2].release()
        assert worker.wait() == 0
        start_workers(stack, 1, concurrency=2)
    gates[-1].release()
    check_fan_out(stack, job)
