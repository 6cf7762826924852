"""A call of another agent, as a child job. The parent holds no slot while it waits."""

import asyncio
from functools import partial
from typing import Any

from taskhand._core import validation
from taskhand._core.files import safe_folder
from taskhand._core.jobs.options import JobOptions
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec, name_in
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JobRow
from taskhand._store.jobs import lifecycle, retries
from taskhand._store.jobs.submission import NewJob, spawn
from taskhand._store.records.files import rows
from taskhand.errors import InvalidInputError, TaskhandError
from taskhand_workers.base.interruptions import LeaseLost, Suspend
from taskhand_workers.run.run import Run
from taskhand_workers.steps.files import access

MAX_DEPTH = 8
MAX_CHILDREN = 1000
MAX_DESCENDANTS = 2000
MAX_AGENTS_LISTED = 100
MAX_DESCRIPTION_CHARACTERS = 500


class ChildFailedError(TaskhandError):
    """A child job failed or was cancelled. `code` is that of its error."""


async def call_agent(run: Run, key: str, agent: str, input: Any, options: JobOptions) -> Any:
    """A call that a model or a tool chose, and so is checked. Otherwise as `run_child`."""
    if key not in run.journal.steps:
        await start(run, key, agent, input, options)
    return await run_child(run, key, agent, input, options)


async def start(run: Run, key: str, agent: str, input: Any, options: JobOptions) -> None:
    """Make the child of such a call, or raise a `TaskhandError` that says why not."""
    _check_allowed(run, agent)
    if options.input_file is not None:
        options.input_file = await asyncio.to_thread(_shared, run, options.input_file)
    if options.files:
        found = await access.find(run, [file["id"] for file in options.files])
        options.files = [rows.document(file) for file in found]
    await _spawn(run, key, agent, input, options)


async def resume(run: Run, key: str) -> bool:
    """Continue the failed child of a call that a retry makes again, if this job has one."""
    run.before_step()
    tries = run.journal.tries(key) + 1
    if is_open := await run.journal.commit(partial(retries.reopen_child, key=key)):
        run.journal.mirror(key, status="waiting", error=None, heard_at=None, tries=tries)
    return is_open


async def run_child(run: Run, key: str, agent: str | AgentSpec, input: Any, options: JobOptions) -> Any:
    """Give the child's output. Raises `Suspend` until it has ended, and `ChildFailedError`.

    Any other `TaskhandError` says why there is no child. With a spec, the input is taken as it is.
    """
    step = run.journal.steps.get(key)
    if step is None:
        await _spawn(run, key, agent, input, options)
    elif step.status == "succeeded":
        return step.output
    elif step.status == "failed":
        message = f'The agent "{step.name}" failed: {step.failure["message"]}'
        raise ChildFailedError(message, code=step.failure["code"])
    raise waiting()


def waiting() -> Suspend:
    return Suspend("children", "It is waiting for the agents that it called.")


async def callable_agents(run: Run) -> dict[str, JsonObject]:
    """By name, the `description` and `input_schema` of the agents that the model is told of."""

    async def read() -> dict[str, JsonObject]:
        known, names = await run.host.known_agents(), run.spec.allowed_agents
        if names is None:
            names = tuple(sorted(known.keys() - {run.spec.name}))
        found = [(name, known[name_in(name)]) for name in names if name_in(name) in known]
        return {
            name: {
                "description": " ".join(spec.description.split())[:MAX_DESCRIPTION_CHARACTERS],
                "input_schema": spec.input_schema,
            }
            for name, spec in found[:MAX_AGENTS_LISTED]
        }

    agents: dict[str, JsonObject] = await run.once("agents", read)
    return agents


def _check_allowed(run: Run, name: str) -> None:
    allowed = run.spec.allowed_agents
    if allowed is not None and name not in allowed and name_in(name) not in allowed:
        listed = ", ".join(allowed) or "none"
        message = f'"{run.spec.name}" may not call "{name}". Its allowed_agents are: {listed}.'
        raise TaskhandError(message, code="agent_not_allowed")


def _shared(run: Run, name: str) -> str:
    """A file of the caller's own folder, named from the top of the safe folder as a job names it."""
    top = safe_folder.resolve(run.tenant_dir, ".")
    own = safe_folder.resolve(run.safe_dir, ".")
    # The second reading is for a path made from the caller's own `input_file`.
    for path in (safe_folder.resolve(own, name), (top / name).resolve()):
        if path.is_relative_to(own) and safe_folder.resolve(top, str(path)).is_file():
            return path.relative_to(top).as_posix()
    raise InvalidInputError(f"There is no file {name[:200]!r}.", code="file_not_found")


async def _spawn(run: Run, key: str, spec: str | AgentSpec, input: Any, options: JobOptions) -> None:
    job = run.job
    if isinstance(spec, str):
        agent, spec = spec, await run.host.find_agent(spec, job.conversation_id)
        options.pin = run.host.catalog.pin(agent)
        input = validation.coerce_input(spec.input_schema, input)
    if job.depth >= MAX_DEPTH:
        message = f'Calling "{spec.name}" would nest agents more than {MAX_DEPTH} deep. Look for a cycle.'
        raise TaskhandError(message, code="too_deep")
    if job.children >= MAX_CHILDREN:
        raise TaskhandError(f"A job may call at most {MAX_CHILDREN:,} agents.", code="too_many_children")
    options.writes_file = run.spec.nested_output == "file"
    child = NewJob(
        spec=spec,
        input=input,
        metadata=job.meta,
        options=job.options.passed_to("child" if options.chunk is None else "chunk", options),
        queue=run.host.private_queue,
        timeout_seconds=min(spec.timeout_seconds, run.seconds_left),
    )
    job.children += 1
    # A commit of its own, since no entry may follow one that ends the job.
    add = partial(
        _add_to_tree, key=key, child=child, tries=run.journal.tries(key) + 1, eager=run.kind == "workflow"
    )
    if not await run.journal.commit(add):
        raise LeaseLost("ended with its tree")
    run.journal.mirror(key, kind="agent", name=spec.name, status="waiting", error=None, heard_at=None)


def _add_to_tree(
    tx: Transaction, parent: JobRow, *, key: str, child: NewJob, tries: int, eager: bool
) -> bool:
    root = tx.root(parent)
    if root.descendants >= MAX_DESCENDANTS:
        # Not a tool error: thousands of jobs would each pay for more rounds to be told so.
        message = (
            f"The job and the agents below it made more than {MAX_DESCENDANTS:,} calls of agents, the last "
            f'from "{parent.agent}" to "{child.spec.name}". Look for a cycle, and set allowed_agents.'
        )
        lifecycle.fail(tx, root, "too_many_jobs", message)
        return False
    root.descendants += 1
    parent.hears_each_child = eager
    spawn(tx, parent, key=key, new=child, tries=tries)
    return True
