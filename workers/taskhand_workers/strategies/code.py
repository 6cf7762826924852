"""The code strategy: the model acts by writing Python, until its code calls `final_answer`."""

from typing import Any

from taskhand._core import jsonio
from taskhand._core.chat.transcript import OBSERVATION
from taskhand._core.files import references
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ToolSpec
from taskhand_workers.base import user_code
from taskhand_workers.run.run import Run
from taskhand_workers.sandbox.blocks import extract_code
from taskhand_workers.sandbox.interpreter import IMPORT_NAMES, BlockResult, function_name
from taskhand_workers.steps.model import call_model
from taskhand_workers.steps.thread import Thread
from taskhand_workers.strategies import prompts
from taskhand_workers.strategies.brief import Brief, Draft, Drafts
from taskhand_workers.strategies.notebook import Notebook
from taskhand_workers.strategies.tools import check_output, out_of_rounds, read_output, run_tools

_HOW = """\
You work by writing Python. In each reply, think briefly, then write one block and stop:

```python
print(6 * 7)
```

You are then shown what it printed and the value of its last line. Variables last from block to block, until \
you answer. To answer, call `final_answer(value)` in a block; nothing else reaches the user. The code has no \
network. It can read only the files of this conversation, as files/NAME. What it writes as outputs/NAME is \
saved for the user."""
_NO_CODE = "Nothing was run. Write one ```python block. To answer, call final_answer(value) in it."


async def drafts(run: Run, brief: Brief) -> Drafts:
    thread = brief.thread(run, instructions=_instructions(run, brief), with_tools=False)
    async with Notebook(run, brief.tools) as notebook:
        while True:
            yield Draft(await _code_loop(thread, notebook, brief.output_schema))


def _instructions(run: Run, brief: Brief) -> str:
    imports = [*IMPORT_NAMES, *run.spec.additional_authorized_imports]
    parts = [_HOW, "You may import: " + ("any module" if "*" in imports else ", ".join(imports))]
    heading = "Call these as functions, with no import. One that fails raises ToolError."
    parts.append(prompts.listing(heading, dict(map(_describe, brief.tools))))
    if brief.output_schema is not None:
        parts.append(
            f"The value for final_answer must fit this JSON Schema:\n{jsonio.dumps(brief.output_schema)}"
        )
    return prompts.paragraphs(*parts)


def _describe(tool: ToolSpec) -> tuple[str, str]:
    names = tool.parameters.get("properties", {})
    arguments = f" Its arguments: {jsonio.dumps(tool.parameters)}" if names else ""
    return f"{function_name(tool.name)}({', '.join(names)})", f"{tool.description}{arguments}"


async def _code_loop(thread: Thread, notebook: Notebook, schema: JsonObject | None) -> Any:
    run = thread.run
    for _ in range(run.job.max_steps):
        answer = await call_model(thread)
        key = answer.key.removesuffix("/model")
        if answer.message.get("tool_calls"):  # none were offered, but each call must have its result
            await run_tools(thread, answer)
        recorded = run.journal.steps.get(f"{key}/code")  # what ran, however this version reads the reply
        if (code := recorded.input["code"] if recorded else extract_code(answer.text)) is None:
            observation = _NO_CODE
        else:
            result = await notebook.run(f"{key}/code", code)
            observation = _observation(result)
            if result.is_final:
                try:
                    return _read_answer(run, result.answer, schema)
                except ValueError as error:
                    observation = f"The answer does not fit the schema: {user_code.storable(str(error))}"
        shown = {"role": "user", "content": f"{OBSERVATION}\n{observation}"}
        thread.record(f"{key}/observation", shown | references.pictures_in(observation))
        thread.append(f"{key}/observation")
    raise out_of_rounds(run)


def _observation(result: BlockResult) -> str:
    parts = [result.printed.removesuffix("\n")]
    if result.error is not None:
        parts.append(f"Error: {result.error}")
    elif result.value is not None:
        parts.append(f"Last value: {result.value}")
    return "\n".join(filter(None, parts)) or "The code ran and printed nothing."


def _read_answer(run: Run, answer: Any, schema: JsonObject | None) -> Any:
    if schema is None:
        return jsonio.as_text(answer)
    try:
        return check_output(run, answer, schema)
    except ValueError:
        if not isinstance(answer, str):
            raise
        return read_output(run, answer, schema)  # it may have made the JSON itself
