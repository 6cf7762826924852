"""A job whose version has other code than this worker: hand it over, or say what it really runs."""

from functools import partial

from taskhand._core.spec import AgentSpec
from taskhand._store import Transaction
from taskhand._store.db.tables.jobs import JOB, JobRow, WholeJob
from taskhand._store.records import steps
from taskhand._store.records.agents import fleet
from taskhand_workers.base.interruptions import Suspend
from taskhand_workers.base.tasks import patiently
from taskhand_workers.run.host import Host
from taskhand_workers.run.journal import Journal
from taskhand_workers.run.run import missing_code

HAND_OVER_SECONDS = 0.25


async def spec_to_run(host: Host, job: WholeJob, journal: Journal) -> AgentSpec:
    """The job's own spec, or else that with this worker's code, which the job then shows as its version."""
    spec, own = await host.pinned_spec(job.spec_hash), host.specs.get(job.agent)
    if spec.code is None or job.kind != "agent" or (own and own.version == spec.version):
        return spec
    here = host.code_for(spec)
    if here == spec.code:
        return spec
    changed = ", ".join(sorted({part for part, _ in here.items() ^ spec.code.items()}))
    has_begun = any(step.kind != steps.NOTE for step in journal.steps.values())
    if has_begun or job.options.pin:
        if any(offer.can_run(spec, job.queue) for offer in await patiently(host.catalog.offers)):
            reason = f"It needs a worker with the code of its version {spec.version}."
            raise Suspend("code", reason, delay_seconds=HAND_OVER_SECONDS)
        if job.options.pin == "named" and not has_begun:
            raise missing_code(job, journal, f"{changed} of the version {spec.version}")
    # What this worker lacks altogether stays as it was: the step that needs it waits for it.
    kept = {part: mark for part, mark in spec.code.items() if part != "validators"}
    actual = spec.with_code(kept | here)
    if actual.version == spec.version:
        return spec
    actual = own if own and own.version == actual.version else actual
    warning = f"It {'began' if has_begun else 'was submitted'} as the version {spec.version}, "
    warning += f"and no worker had that any more. It went on with an edited {changed}."
    await journal.commit(
        partial(_move, spec=actual, warning=warning if has_begun or job.options.pin else None)
    )
    job.spec_hash = actual.hash
    return actual


def _move(tx: Transaction, job: JobRow, *, spec: AgentSpec, warning: str | None) -> None:
    fleet.add_spec(tx, spec)
    tx.execute(JOB.update().filter_by(id=job.id).values(spec_hash=spec.hash))
    job.spec_hash = spec.hash
    if warning is not None:
        steps.warn(tx, job, code="version_changed", message=warning)
