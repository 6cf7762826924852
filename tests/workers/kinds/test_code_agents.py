import pytest

from taskhand.testing import call, http_error

from .scripts import children, decide, ledger, python, who


def test_variables_last_and_the_model_sees_what_was_printed(stack, model):
    model.reset([python("paid = charge(5)\nprint('hi')\npaid + 1"), "<code>final_answer(paid * 2)</code>"])
    job = stack.run("coder", "Go")
    assert (job["output"], ledger(stack, job)) == ("10.0", [5])
    first, second = model.requests
    assert (first.tool_names, "charge(amount): Take money." in first.system) == ([], True)
    assert second.user_text == "Observation:\nhi\nLast value: 6.0"
    assert [step["kind"] for step in stack.steps(job)] == ["model", "code", "tool", "model", "code"]


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        (python("def ("), "SyntaxError"),
        (python("1 / 0"), "ZeroDivisionError"),
        (python("import os"), "os is not authorized"),
        (python("charge(-1)"), "ToolError: No negative amounts."),
        ("It is 4.", "Nothing was run"),
        (call("charge", amount=1), "Nothing was run"),
    ],
)
def test_a_mistake_goes_back_to_the_model(stack, model, reply, told):
    model.reset([reply, python("final_answer('ok')")])
    assert stack.run("coder", "Go")["output"] == "ok"
    assert told in model.requests[1].user_text


def test_a_typed_answer_is_checked_and_mistakes_cost_steps(stack, model):
    model.reset([python("n = 3\nfinal_answer({'total': 'many'})"), python("1 / 0"), python("n")])
    job = stack.run("typed_coder", "Go")
    assert job["error"]["code"] == "max_steps_exceeded"
    assert "does not fit the schema: total" in model.requests[1].user_text
    model.reset([python("import json\nfinal_answer(json.dumps({'total': n}))")])
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry", {"max_steps": 4}))["output"] == {"total": 3}


def test_pandas_works(stack, model):
    pytest.importorskip("pandas")
    frame = "import pandas as pd\ndf = pd.DataFrame({'k': list('aab'), 'v': [1, 2, 4]})"
    model.reset([python(frame), python("final_answer(df.groupby('k').v.sum())")])
    assert stack.run("frames", "Go", output_schema={"type": "object"})["output"] == {"a": 3, "b": 4}


def test_an_approval_resumes_with_the_same_chance_and_time_and_repeats_no_call(stack, model):
    first = "import random, time\na = charge(random.random())\nb = charge(time.time())"
    model.reset([python(first), python("print(wire(a + random.random()))"), python("final_answer([a, b])")])
    job = stack.submit("coder", "Go", output_schema={"type": "array"})
    stack.wait(job, "waiting")
    decide(stack, job, approve=True, arguments={"amount": 9})
    job = stack.wait(job)
    assert ledger(stack, job) == [*job["output"], 9]
    assert model.requests[2].user_text.endswith('the arguments of wire to {"amount":9}]\nsent 9')


def test_a_rejection_is_an_error_in_the_code(stack, model):
    model.reset([python("try:\n    wire(1)\nexcept ToolError as error:\n    final_answer(str(error))")])
    job = stack.submit("coder", "Go")
    decide(stack, job, approve=False, reason="Too much")
    assert stack.wait(job)["output"].endswith("Their reason: Too much")


@pytest.mark.parametrize("earlier", [False, True])
def test_code_that_replays_differently_is_stopped_and_the_model_told(stack, model, earlier):
    # The scratch folder's path differs from process to process.
    unstable = "import random\nkept = charge(hash(random._os.getcwd()) % 10**9)"
    blocks = [unstable, "wire(1)"] if earlier else [f"{unstable}\nwire(1)"]
    model.reset([*map(python, blocks), python("final_answer('kept' in globals())")])
    job = stack.submit("coder", "Go")
    stack.wait(job, "waiting")
    decide(stack, job, approve=True)
    assert stack.wait(job)["output"] == "false"
    assert len(ledger(stack, job)) == 1
    told = model.requests[-1].user_text
    assert ("variables and files are lost" in told, "charge({" in told) == (True, not earlier)


def test_a_lost_process_is_not_replayed(stack, model):
    blocks = ["old = charge(1)", "bytearray(2**31)", "new = 2"]
    model.reset([*map(python, blocks), http_error(400)])
    job = stack.run("coder", "Go")
    assert "variables and files are lost" in model.requests[2].user_text
    model.reset([python("final_answer([new, 'old' in globals()])")])
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == "[2,false]"


def test_code_calls_agents_in_a_loop(stack, model):
    block = python("charge(1)\nfinal_answer(' '.join(agent_call('plain', text) for text in 'abc'))")
    model.reset(lambda request: request.user_text.upper() if who(request) == "plain" else block)
    job = stack.run("calling_coder", "Go")
    assert (job["output"], ledger(stack, job), len(children(stack, job))) == ("A B C", [1], 3)
    assert "- plain: The plain agent" in model.requests[0].system


def test_the_documented_code_agent_runs(stack, model):
    model.reset([python("import fractions\nfinal_answer(str(fractions.Fraction(2, 6)))")])
    assert stack.run("maths", "Reduce 2/6")["output"] == "1/3"


def test_a_fork_has_the_variables_without_calling_the_tools(stack, model):
    model.reset([python("a = charge(4)"), python("final_answer(a)"), python("final_answer(a + 1)")])
    job = stack.run("coder", "Go")
    fork = stack.wait(stack.post(f"/v1/jobs/{job['id']}/fork", {"from_step": "round:1/model"}))
    assert fork["output"] == "5.0"
    assert not (stack.safe_dir / f"{fork['id']}.ledger").exists()
