"""The plan strategy: the model makes a plan, each step is done or delegated, and a last call sums up."""

from itertools import count
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jobs import outward, step_keys
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand.errors import ConfigError
from taskhand_workers.run.run import Run
from taskhand_workers.steps import steering
from taskhand_workers.steps.agent import ChildFailedError, call_agent, callable_agents
from taskhand_workers.strategies import prompts
from taskhand_workers.strategies.brief import Brief, Draft, Drafts, describe_agents
from taskhand_workers.strategies.tools import tool_loop

_PLAN = (
    "Make a plan for the user's task, but do not carry it out. Use as few steps as will do. They run in "
    "order, and each sees the results of those before it. The final answer is written afterwards and needs "
    "no step."
)
_DELEGATE = {
    "worker": "",
    "orchestrator": "Give each step to the agent that suits it best.",
    "hybrid": "Give a step to an agent if one suits it, and leave its agent null to do it yourself.",
}
_EXECUTE = "You are carrying out one step of a plan. Do that step alone, and reply with its result."
_WRITE_INPUT = 'The agent "{agent}" will carry out the step. Write its input.'
_SUM_UP = (
    "The plan has been carried out. Answer the user's task from the results of its steps, and say so if "
    "any part could not be done."
)


async def drafts(run: Run, brief: Brief) -> Drafts:
    agents = {} if run.spec.role_type == "worker" else await callable_agents(run)
    plan = await _make_plan(run, brief, agents)
    outputs: JsonObject = {"plan": plan}
    listed = "\n".join(["## The plan", *(f"{n}. {step['task']}" for n, step in enumerate(plan, 1))])
    extend = run.journal.extend
    so_far = extend("planning/result", brief.input_key, listed)
    for number, step in enumerate(plan, 1):
        prefix = f"plan:{number}/"
        asked = extend(f"{prefix}input", so_far, f"## Your step: {number}\n{step['task']}")
        if (agent := step.get("agent")) is not None:
            output = await _delegate(run, brief, prefix, asked, agent, agents[agent]["input_schema"])
        else:
            output = await tool_loop(brief.thread(run, prefix, _EXECUTE, asked=asked))
        outputs[str(number)] = output
        so_far = extend(f"{prefix}result", so_far, f"## Result of step {number}\n{jsonio.as_text(output)}")
    for revision in count():
        # Steering may ask for work that the plan left out, so a revision has the tools.
        prefix = f"revision:{revision}/" if revision else "summary/"
        thread = brief.thread(
            run, prefix, _SUM_UP, asked=so_far, with_tools=revision > 0, output_schema=brief.output_schema
        )
        output = await tool_loop(thread)
        yield Draft(output, outputs)
        so_far = extend(f"{prefix}result", so_far, f"## Your earlier answer\n{jsonio.as_text(output)}")


async def _make_plan(run: Run, brief: Brief, agents: dict[str, JsonObject]) -> list[JsonObject]:
    role = run.spec.role_type
    if role == "orchestrator" and not agents:
        message = f'The orchestrator "{run.spec.name}" has no agent to delegate to. Check its allowed_agents.'
        raise ConfigError(message)
    tools = {tool.name: tool.description for tool in brief.tools if role != "orchestrator"}
    instructions = [_PLAN, prompts.listing("A step may use these tools:", tools)]
    if agents:
        listed = await describe_agents(run)
        instructions += [_DELEGATE[role], "" if listed in brief.system_prompt else listed]
    schema = _plan_schema(run, list(agents))
    thread = brief.thread(
        run, "planning/", prompts.paragraphs(*instructions), with_tools=False, output_schema=schema
    )
    plan: list[JsonObject] = (await tool_loop(thread))["steps"]
    if "plan" not in run.journal.steps:
        run.journal.start("plan", "plan", run.spec.name, None)
        run.journal.finish("plan", "succeeded", output=plan)
    run.journal.emit("plan/created", "plan.created", {"steps": plan})
    return plan


def _plan_schema(run: Run, agents: list[str]) -> JsonObject:
    fields: JsonObject = {"task": {"type": "string", "description": "What to do in this step."}}
    required = ["task"]
    if agents and run.spec.role_type == "orchestrator":
        fields["agent"] = {"type": "string", "enum": agents}
        required.append("agent")
    elif agents:
        fields["agent"] = {"anyOf": [{"type": "string", "enum": agents}, {"type": "null"}]}
    step = {"type": "object", "properties": fields, "required": required, "additionalProperties": False}
    steps = {"type": "array", "items": step, "maxItems": run.spec.max_steps}
    return {"title": "Plan", "type": "object", "properties": {"steps": steps}, "required": ["steps"]}


async def _delegate(
    run: Run, brief: Brief, prefix: str, asked: str, agent: str, input_schema: JsonObject | None
) -> Any:
    """A child's failure is the step's result, for the later steps and the summary to work around."""
    options = JobOptions(attachments=run.job.options.attachments)
    if input_schema is None:
        task = prompts.text_of(run.journal.messages[asked]["content"])
        input: Any = prompts.paragraphs(_EXECUTE, "## The whole task", task)
        options.steering = steering.texts(run)
    else:
        instructions = _WRITE_INPUT.format(agent=agent)
        thread = brief.thread(
            run, prefix, instructions, asked=asked, with_tools=False, output_schema=input_schema
        )
        input = await tool_loop(thread)
    key = f"{prefix}agent"
    try:
        return await call_agent(run, key, agent, input, options)
    except ChildFailedError as error:
        run.journal.note(step_keys.passed(key))
        return f"Error: {outward.told(error.message, error.code)}"
