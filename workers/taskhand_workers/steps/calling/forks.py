"""A call that a fork makes again has the idempotency key that it had, so its effect is not repeated."""

from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._store.jobs import forks
from taskhand_workers.run.run import Run


async def earlier_key(run: Run, key: str, name: str, arguments: JsonObject) -> str | None:
    if not run.job.options.in_fork:
        return None
    journal, note = run.journal, step_keys.idempotency(key)
    if run.earlier_calls is None:
        calls = await run.host.read(forks.earlier_calls, run.job.conversation_id)
        suffix = step_keys.idempotency("")
        taken = {step.output for other, step in journal.steps.items() if other.endswith(suffix)}
        run.earlier_calls = {call: [k for k in keys if k not in taken] for call, keys in calls.items()}
    if note not in journal.steps and (keys := run.earlier_calls.get(run.spec.call_id(name, arguments))):
        journal.note(note, keys.pop(0))
    return journal.steps[note].output if note in journal.steps else None
