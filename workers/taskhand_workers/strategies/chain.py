"""The chain strategy: fixed steps in order, each a fresh thread that is shown the outputs so far."""

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand_workers.run.run import Run
from taskhand_workers.strategies.brief import Brief, Draft, Drafts
from taskhand_workers.strategies.tools import tool_loop


async def drafts(run: Run, brief: Brief) -> Drafts:
    outputs: JsonObject = {}
    last, asked = run.spec.chain[-1], brief.input_key
    for step in run.spec.chain:
        prefix, schema = (
            f"chain:{step.id}/",
            (brief.own_schema if step is last else None) or step.output_schema,
        )
        thread = brief.thread(run, prefix, step.prompt, asked=asked, output_schema=schema)
        outputs[step.id] = await tool_loop(thread)
        if step is not last:
            section = f"## state.steps.{step.id}\n{jsonio.as_text(outputs[step.id])}"
            asked = run.journal.extend(f"{prefix}result", asked, section)
    while True:
        yield Draft(outputs[last.id], outputs)
        outputs[last.id] = await tool_loop(thread)
