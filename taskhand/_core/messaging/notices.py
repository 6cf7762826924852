"""What processes tell each other through Redis. Any of it may be lost or repeated without harm."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Doorbell(NamedTuple):
    """Asks some worker to claim a job."""

    job_id: str
    agent: str
    queue: str
    priority: int
    sent_at: float


class Text(NamedTuple):
    """A piece of a model's answer, as it is generated."""

    conversation_id: str
    job_id: str
    step: str
    tries: int
    typed: bool
    offset: int
    text: str


@dataclass
class Outbox:
    doorbells: list[Doorbell] = field(default_factory=list)

    # For API processes.
    conversations: set[str] = field(default_factory=set)
    """Those with new events."""
    ended: list[str] = field(default_factory=list)
    """Jobs whose wait may be over: they have ended, or asked a question."""
    texts: list[Text] = field(default_factory=list)

    # For workers.
    revoked: list[tuple[str, int]] = field(default_factory=list)
    """The job and epoch of each run that must stop."""
    woken: set[str] = field(default_factory=set)
    """Running jobs for which something has happened."""
    watched: set[str] = field(default_factory=set)
    """Conversations whose text so far is wanted again."""

    # For both.
    topics: set[str] = field(default_factory=set)
    """What has changed and is worth reading again, such as `agents`."""

    def absorb(self, other: "Outbox") -> None:
        self.doorbells += other.doorbells
        self.conversations |= other.conversations
        self.ended += other.ended
        self.texts += other.texts
        self.revoked += other.revoked
        self.woken |= other.woken
        self.watched |= other.watched
        self.topics |= other.topics
