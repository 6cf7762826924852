"""What becomes of any strategy's result: compiled output, the output file and the handoff."""

import asyncio
import json
from pathlib import Path
from typing import Any

from taskhand._core import jsonio
from taskhand._core.files import safe_folder
from taskhand._core.jobs.options import JobOptions
from taskhand.errors import TaskhandError
from taskhand_workers.run.run import Run
from taskhand_workers.steps import steering
from taskhand_workers.steps.agent import run_child
from taskhand_workers.strategies.brief import Brief, Draft
from taskhand_workers.strategies.tools import check_output


async def check(run: Run) -> None:
    """Refuse an output file outside the safe folder before anything is paid for."""
    if (name := _file_name(run)) is not None:
        await asyncio.to_thread(safe_folder.resolve, run.safe_dir, name)


def compiled(run: Run, brief: Brief, draft: Draft) -> Any:
    spec = run.spec
    if not spec.output.return_compiled_output or brief.own_schema is not None or run.kind == "chunked":
        return draft.output
    output = {**draft.steps, "last_step_output": draft.output}
    schema = spec.output_schema
    # A chain's schema that none of its steps uses is there to describe the whole.
    if schema is None or not spec.chain or any(step.output_schema == schema for step in spec.chain):
        return output
    try:
        return check_output(run, output, schema)
    except ValueError as error:
        message = f"The compiled output does not fit the agent's output_schema: {error}"
        raise TaskhandError(message, code="invalid_output") from error


def is_needed(run: Run) -> bool:
    return run.hands_off or _file_name(run) is not None


async def deliver(run: Run, key: str, output: Any) -> Any:
    """Write the file, then hand off. Gives the job's output."""
    if (name := _file_name(run)) is not None:
        await _write_file(run, f"{key}/file", name, output)
    if run.spec.handoff is None or not run.hands_off:
        return output
    options = JobOptions(steering=steering.texts(run), output_schema=run.job.options.output_schema)
    return await run_child(run, f"{key}/handoff", run.spec.handoff, jsonio.as_text(output), options)


def _file_name(run: Run) -> str | None:
    job, name = run.job, run.spec.output.file
    if not name or job.options.chunk is not None or not (job.parent_id is None or job.options.writes_file):
        return None
    if (job.options.in_fork or job.options.in_eval) and "{job_id}" not in name:  # it would replace another's
        return None
    return name.replace("{job_id}", job.id)


async def _write_file(run: Run, key: str, name: str, output: Any) -> None:
    journal = run.journal
    if key in journal.steps and journal.steps[key].status == "succeeded":
        return
    await run.begin_step(key, "file", name, None)
    try:
        await asyncio.to_thread(_write, run.safe_dir, name, output)
    except OSError as error:
        message = (
            f"Cannot write the output file {name!r}: {error.strerror}. Put that right, then retry the job."
        )
        raise TaskhandError(message, code="output_not_written") from error
    journal.finish(key, "succeeded")


def _write(safe_dir: Path | None, name: str, output: Any) -> None:
    # If the folder were missing, a file named "." would take its place.
    safe_folder.resolve(safe_dir, ".").mkdir(parents=True, exist_ok=True)
    text = output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
    safe_folder.write_atomically(safe_folder.resolve(safe_dir, name), text)
