"""Workers and the definitions that they publish."""

from dataclasses import dataclass, field

from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import AgentSpec, version_of
from taskhand._store.db.tables.columns import Id, table


@dataclass(kw_only=True)
class SpecRow:
    """Written once and never changed."""

    hash: Id
    body: JsonObject
    created_at: float


SPEC = table("spec", SpecRow, "hash")


@dataclass(kw_only=True)
class AgentRow:
    name: Id
    spec_hash: Id | None = None
    """Null once the agent has been removed."""
    queue: Id
    stopped: bool = False
    traffic: dict[str, float] | None = None
    """Percentages by version. While it is set, `spec_hash` only says that the agent exists."""


AGENT = table("agent", AgentRow, "name")


@dataclass(kw_only=True)
class WorkerRow:
    """One lease per worker process."""

    id: Id
    queues: list[str]
    concurrency: int
    agents: dict[str, str]
    """Name to spec hash."""
    tools: dict[str, JsonObject] = field(default_factory=dict)
    """Large, so `fleet.live_workers` leaves it out."""
    scorers: dict[str, str] | None = None
    """Name to a fingerprint of the code. Null for a worker that is too old to run evals."""
    problems: list[str]
    agent_errors: dict[str, str]
    draining: bool = False
    started_at: float
    seen_at: float
    expires_at: float
    model_entries: list[str] | None = None
    code: dict[str, dict[str, str]] | None = None
    """By agent, its spec's `code`; under "", the folder's."""

    def is_able(self, agent: str, queue: str) -> bool:
        """Whether it carries the agent, in any version, and has found no fault with it."""
        return queue in self.queues and agent in self.agents and agent not in self.agent_errors

    def serves(self, spec: AgentSpec) -> bool:
        return spec.name in self.agents or spec.queue in self.queues

    def can_run(self, spec: AgentSpec, queue: str | None = None) -> bool:
        if (queue or spec.queue) not in self.queues:
            return False
        if version_of(self.agents.get(spec.name, "")) == spec.version:
            return spec.name not in self.agent_errors
        if self.code is None or spec.name not in self.agents:
            return False
        has = self.code[""] | self.code[spec.name]
        if spec.code is None:  # stored before specs recorded their code
            return all(f"tool {tool.name}" in has for tool in spec.tools)
        return spec.code_among(has) == spec.code


WORKER = table("worker", WorkerRow, "id")


@dataclass(kw_only=True)
class ReceiptRow:
    """A worker's last commit, which tells it the fate of one that lost its connection."""

    worker_id: Id
    serial: int


RECEIPT = table("receipt", ReceiptRow, "worker_id")
