"""What processes tell each other through Redis. Any of it may be lost or repeated without harm."""

from dataclasses import dataclass, field
from typing import NamedTuple

ROLL_CALL = "roll-call"
"""The topic of a worker that has just begun to listen, and so does not know what is watched."""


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
class Interest:
    """What the clients of one API process follow."""

    conversations: set[str] = field(default_factory=set)
    endings: set[str] = field(default_factory=set)
    """Jobs whose end is awaited."""
    is_whole: bool = False
    """It replaces all that was said before, rather than adding to it."""

    def update(self, later: "Interest") -> None:
        if later.is_whole:
            self.conversations, self.endings, self.is_whole = set(), set(), True
        self.conversations |= later.conversations
        self.endings |= later.endings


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
    interest: Interest | None = None
    """That of the sender."""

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
        if self.interest is None:
            self.interest = other.interest
        elif other.interest is not None:
            self.interest.update(other.interest)
