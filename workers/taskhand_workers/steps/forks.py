"""A call that a fork makes again has the idempotency key that it had, so its effect is not repeated."""

from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._store.jobs import forks
from taskhand_workers.run.run import Run


async def earlier_key(run: Run, key: str, name: str, arguments: JsonObject) -> str | None:
    if not run.job.options.in_fork:
        return None
    if run.earlier_calls is None:
        run.earlier_calls = await run.host.read(forks.earlier_calls, run.job.conversation_id)
    journal, note = run.journal, step_keys.idempotency(key)
    if note not in journal.steps and (
        keys := run.earlier_calls.get(forks.call_id(run.job.agent, name, arguments))
    ):
        taken = [
            step.output for other, step in journal.steps.items() if other.endswith(step_keys.idempotency(""))
        ]
        journal.note(note, next((each for each in keys if each not in taken), None))
    return journal.steps[note].output if note in journal.steps else None
