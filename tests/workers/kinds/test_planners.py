from taskhand.testing import Gate, call, http_error, say

from .scripts import children, expire, ledger, plan


def test_a_plan_is_made_shown_carried_out_and_summed_up(stack, model):
    model.reset([plan("Pay", "Check"), call("charge", amount=2), "paid", "checked", "All done"])
    job = stack.run("planned", "Settle up")
    assert (job["output"], ledger(stack, job)) == ("All done", [2])
    planning, _, _, second, summary = model.requests
    assert ("- charge: Take money." in planning.system, planning.tool_names) == (True, [])
    assert second.user_text.endswith("## Result of step 1\npaid\n\n## Your step: 2\nCheck")
    assert "paid" in summary.user_text and "checked" in summary.user_text
    steps = [{"task": "Pay"}, {"task": "Check"}]
    assert [step["output"] for step in stack.steps(job) if step["kind"] == "plan"] == [steps]
    assert [event["data"] for event in stack.events(job) if event["type"] == "plan.created"] == [
        {"steps": steps}
    ]


def test_placeholders_are_filled_and_the_rest_of_the_context_is_seen(stack, model):
    model.reset([plan(), "Done"])
    context = {"city": "{days}", "days": [1, 2], "unused": "vegan"}
    stack.run("planned", 'Visit {city} on {days}, {{as is}} {{city}} {"a": {"b": 1}}', context=context)
    assert model.requests[0].user_text.startswith('Visit {days} on [1,2], {{as is}} {city} {"a": {"b": 1}}\n')
    assert "vegan" in model.requests[0].user_text


def test_a_missing_key_is_a_clear_error_and_costs_nothing(stack, model):
    error = stack.run("planned", "Visit {city}", context={"citty": "Oslo"})["error"]
    assert error["code"] == "missing_context"
    assert error["message"].startswith('The task has {city}, but its context has no "city". Did you mean')


def test_braces_in_a_file_are_left_alone(stack, model):
    (stack.safe_dir / "code.txt").write_text("f'{name}'")
    model.reset([plan(), "Done"])
    assert stack.run("planned", input_file="code.txt")["output"] == "Done"


def test_a_plan_longer_than_max_steps_goes_back_to_the_model(stack, model):
    model.reset([plan(*"abcd"), plan("a"), "one", "Done"])
    assert stack.run("planned", "Go")["output"] == "Done"


def test_compiled_output_holds_the_plan_and_its_results(stack, model):
    model.reset([plan("a"), "one", "Done"])
    expected = {"plan": [{"task": "a"}], "1": "one", "last_step_output": "Done"}
    assert stack.run("compiled_plan", "Go")["output"] == expected


def test_an_orchestrator_delegates_and_hears_of_failures(stack, model):
    steps = plan({"task": "Order", "agent": "clerk"}, {"task": "Tell", "agent": "plain"})
    order = {"item": "nail", "count": 9}
    unknown = plan({"task": "Order", "agent": "nobody"})
    model.reset([unknown, steps, say(order), "ordered", http_error(400, "No."), "Half done"])
    job = stack.run("boss", "Get nails")
    assert job["output"] == "Half done"
    assert model.requests[0].system.count("- plain: The plain agent") == 1
    clerk, plain = children(stack, job)
    assert clerk["input"] == order
    assert all(part in plain["input"] for part in ("Get nails", "ordered", "## Your step: 2\nTell"))
    assert 'Error: The agent "plain" failed' in model.requests[-1].user_text
    assert [event["type"] for event in stack.events(job)].count("plan.created") == 1


def test_a_retry_does_not_pay_for_a_child_whose_failure_the_plan_got_past(stack, model):
    gate, steps = Gate(), plan({"task": "One", "agent": "plain"}, {"task": "Two", "agent": "plain"})
    model.reset([steps, http_error(400), say("cut off").held(gate), "two", "Half done"])
    job = stack.submit("boss", "Go")
    gate.wait()
    expire(stack, job)
    assert stack.wait(job)["error"]["code"] == "expired"
    assert stack.wait(stack.post(f"/v1/jobs/{job['id']}/retry"))["output"] == "Half done"
    assert [(child["status"], child["attempt"]) for child in children(stack, job)] == [
        ("failed", 1),
        ("succeeded", 2),
    ]


def test_a_hybrid_does_some_steps_itself(stack, model):
    model.reset([plan({"task": "a", "agent": None}, {"task": "b", "agent": "plain"}), "one", "two", "Done"])
    job = stack.run("foreman", "Go")
    assert (job["output"], [child["output"] for child in children(stack, job)]) == ("Done", ["two"])


def test_the_documented_orchestrator_runs(stack, model):
    model.reset([plan({"task": "Add", "agent": "maths"}), "<code>final_answer(4)</code>", "Four"])
    assert stack.run("manager", "Add {a} to itself", context={"a": 2})["output"] == "Four"
    assert model.requests[0].system.startswith("Role: Office manager\nGoal:")
