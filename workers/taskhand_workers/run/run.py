"""One run of a job on this worker: all that its strategy and its steps work with."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from taskhand._context import ContextProvider
from taskhand._core.files import safe_folder
from taskhand._core.jobs import kinds, step_keys
from taskhand._core.jsonio import Message
from taskhand._core.spec import AgentSpec, ToolSpec
from taskhand._loading.project import LoadedAgent
from taskhand._store.db.tables.jobs import WholeJob
from taskhand._store.jobs.shares import Share
from taskhand._store.records import history
from taskhand.errors import TaskhandError
from taskhand_workers.base.interruptions import Suspend, hand_back
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.run.host import Host
from taskhand_workers.run.journal import Journal
from taskhand_workers.run.state import State

MISSING_CODE_SECONDS = 300
_MISSING_CODE_PAUSE_SECONDS = 3


class Run:
    def __init__(
        self, host: Host, job: WholeJob, share: Share, spec: AgentSpec, journal: Journal, state: State
    ) -> None:
        self.host = host
        self.job = job
        self.share = share
        """Its tenant's, as of the claim."""
        self.spec = spec.with_overrides(job.options.overrides)
        """As pinned when the job was submitted."""
        self.agent = host.project.agents.get(spec.name) or LoadedAgent(spec)
        """This worker's code for it, which may be newer."""
        self.kind = kinds.kind_of(job.kind, spec, job.options)
        self.hands_off = kinds.hands_off(spec, job.options)
        self.journal = journal
        self.secrets = host.vault.of(job.tenant)
        self.endpoints: dict[float | None, list[Endpoint]] = {}
        """Its models, once found, by when its tenant's secrets were set."""
        self.state = state
        self.context = job.options.context
        self.providers: dict[str, ContextProvider | None] = dict.fromkeys(spec.context_providers)
        """`None` stands for the agent's own provider of that name."""
        self.made_providers: dict[str, ContextProvider] = {}
        self.mcp_tools: dict[str, tuple[str, str, ToolSpec]] = {}
        """By the name that the model knows: the server, the tool's name there, and its spec."""
        self.client_tools: dict[str, ToolSpec] = {}
        """Those of the caller's tools that the model is offered."""
        self.uncertain_calls: set[str] = set()
        """Fingerprints of the tool calls whose outcome is unknown."""
        self.earlier_calls: dict[str, list[str]] | None = None
        """In a fork, once read: the idempotency keys of the calls that it may make again."""
        self.refused_files: set[tuple[str, str]] = set()
        """A model's name, and the id of a file, or the fingerprint of a part, that it did not take."""
        self.scales_pictures_for: set[str] = set()
        """The names of the models that have refused a picture as it was."""
        self.steering: list[str] = []
        """The keys of the steering messages seen so far."""
        self.clock = asyncio.timeout(max(0.0, job.timeout_seconds - job.run_seconds))
        self._counted, self._counting_since, self._waits = job.run_seconds, time.monotonic(), 0
        journal.run_seconds = self._seconds_run

    @cached_property
    def tenant_dir(self) -> Path | None:
        return safe_folder.of_tenant(self.host.settings.safe_dir, self.job.tenant)

    @cached_property
    def safe_dir(self) -> Path | None:
        return safe_folder.narrow(self.tenant_dir, self.spec.safe_dir)

    def _seconds_run(self) -> float:
        return max(0.0, self._counted + (0 if self._waits else time.monotonic() - self._counting_since))

    @property
    def seconds_left(self) -> float:
        return max(0.001, self.job.timeout_seconds - self._seconds_run())

    def discount(self, seconds: float) -> None:
        """Leave time that an outage took out of the job's running time."""
        self._set_clock(0, seconds)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Stop the job's timeout while it waits. Waits that overlap count once."""
        self._set_clock(1)
        try:
            yield
        finally:
            self._set_clock(-1)

    def _set_clock(self, more_waits: int, discount: float = 0) -> None:
        self._counted, self._counting_since = self._seconds_run() - discount, time.monotonic()
        self._waits += more_waits
        with suppress(RuntimeError):  # it has expired, or the run is over
            self.clock.reschedule(
                None if self._waits else asyncio.get_running_loop().time() + self.seconds_left
            )

    def before_step(self) -> None:
        """Call this before new work begins; a draining worker begins none."""
        if self.host.draining:
            raise hand_back()

    async def begin_step(self, key: str, kind: str, name: str, input: Any) -> None:
        """Commit a step's start. Once this returns, the step may have its effect."""
        self.before_step()
        began = time.monotonic()
        self.journal.start(key, kind, name, input)
        await self.journal.flush()
        await self.confirm_claim(began)

    async def confirm_claim(self, since: float) -> None:
        """This worker may have been frozen, and the job moved, since a commit. Raises `LeaseLost`."""
        if not self.host.lease.held_since(since):
            await self.journal.flush()

    @property
    def is_history_cut(self) -> bool:
        return history.is_cut(self.job.history, self.spec)

    async def history(self) -> list[Message]:
        seen = self.job.history or history.NO_HISTORY
        if history.is_empty(seen, self.spec):
            return history.opening(seen, self.spec)
        if self.is_history_cut:
            cut = f"The job saw only the latest {history.MAX_MESSAGES_SEEN:,} messages of its conversation."
            self.journal.warn("history_shortened", cut)
        return await self.host.read(history.seen_by_job, self.job, self.spec)

    async def once(self, key: str, compute: Callable[[], Awaitable[Any]]) -> Any:
        """Journal something that the run reads, so that every replay sees the same JSON value."""
        if key not in self.journal.steps:
            self.journal.note(key, await compute())
        return self.journal.steps[key].output

    def missing_code(self, what: str) -> BaseException:
        """To raise when this worker lacks code that the job pinned: in a rolling deploy, another has it."""
        return missing_code(self.job, self.journal, what)


def missing_code(job: WholeJob, journal: Journal, what: str) -> BaseException:
    key = step_keys.of_attempt(job.attempt, f"missing:{what}")
    now = job.claimed_at or 0.0
    if key not in journal.steps:
        journal.note(key, now)
    if now - journal.steps[key].output < MISSING_CODE_SECONDS:
        reason = f"It needs the {what}, which this worker does not have or cannot reach."
        return Suspend("code", reason, delay_seconds=_MISSING_CODE_PAUSE_SECONDS)
    return TaskhandError(
        f"No worker has had the {what} for {MISSING_CODE_SECONDS} s. Put it back, then retry the job.",
        code="missing_code",
    )
