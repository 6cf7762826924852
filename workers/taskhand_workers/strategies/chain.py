"""The chain strategy: fixed steps in order, each a fresh thread that is shown the outputs so far."""

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject
from taskhand_workers.run import Run
from taskhand_workers.strategies.brief import Brief, Draft, Drafts
from taskhand_workers.strategies.tools import tool_loop


async def drafts(run: Run, brief: Brief) -> Drafts:
    outputs: JsonObject = {}
    last = run.spec.chain[-1]
    for step in run.spec.chain:
        schema = (brief.own_schema if step is last else None) or step.output_schema
        thread = brief.thread(run, f"chain:{step.id}/", step.prompt, output_schema=schema)
        brief.ask(
            thread, *(f"## state.steps.{id}\n{jsonio.as_text(output)}" for id, output in outputs.items())
        )
        outputs[step.id] = await tool_loop(thread)
    while True:
        yield Draft(outputs[last.id], outputs)
        outputs[last.id] = await tool_loop(thread)
