"""Which API process wants to hear of what. A worker sends each only that, and the rest to nobody."""

import time
from collections.abc import Iterator

from taskhand._core.messaging.notices import Interest, Outbox

RENEW_SECONDS = 5
"""How often an API process repeats all that it wants, which drops what it no longer does."""
_FORGET_SECONDS = 3 * RENEW_SECONDS


class Watchers:
    def __init__(self) -> None:
        self._interests: dict[str, Interest] = {}
        self._heard_at: dict[str, float] = {}
        # A client may read the database just before a commit, while word of its interest is still on its way.
        self._recent, self._older = Interest(), Interest()
        self._aged_at = time.monotonic()

    def is_watched(self, conversation_id: str) -> bool:
        return any(conversation_id in interest.conversations for interest in self._interests.values())

    def hear(self, address: str, interest: Interest) -> Interest:
        """Gives the part of it that is new."""
        known = self._interests.setdefault(address, Interest())
        new = Interest(interest.conversations - known.conversations, interest.endings - known.endings)
        known.update(interest)
        self._heard_at[address] = time.monotonic()
        return new

    def missed_by(self, new: Interest) -> Outbox:
        """What happened just before this interest was heard of."""
        missed = Outbox()
        for past in (self._recent, self._older):
            missed.conversations |= new.conversations & past.conversations
            missed.ended += new.endings & past.endings
        return missed

    def trim(self, outbox: Outbox) -> None:
        """Take out what no API process wants."""
        self._age()
        self._recent.conversations |= outbox.conversations
        self._recent.endings.update(outbox.ended)
        wanted = Outbox()
        for interest in self._interests.values():
            wanted.conversations |= outbox.conversations & interest.conversations
            wanted.ended += interest.endings.intersection(outbox.ended).difference(wanted.ended)
        outbox.conversations, outbox.ended = wanted.conversations, wanted.ended

    def parts(self, outbox: Outbox) -> Iterator[tuple[str, Outbox]]:
        """Each address, with what it wants of this."""
        for address, interest in self._interests.items():
            part = Outbox(
                conversations=outbox.conversations & interest.conversations,
                ended=[job_id for job_id in outbox.ended if job_id in interest.endings],
                texts=[text for text in outbox.texts if text.conversation_id in interest.conversations],
            )
            yield address, part

    def _age(self) -> None:
        now = time.monotonic()
        if now - self._aged_at < RENEW_SECONDS:
            return
        self._recent, self._older, self._aged_at = Interest(), self._recent, now
        for address, heard_at in list(self._heard_at.items()):
            if now - heard_at > _FORGET_SECONDS:
                del self._interests[address], self._heard_at[address]
