"""Models' answers on their way to listeners, if there are any. The step holds the whole text in any case."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from taskhand._core.messaging.notices import Outbox, Text

# The pieces of all jobs that come within this time share one message.
_GATHER_SECONDS = 0.01


@dataclass(eq=False, slots=True)
class _Answer:
    source: tuple[str, str, str, int, bool]
    sent: str = ""
    unsent: list[str] = field(default_factory=list)


class LiveText:
    def __init__(self, send: Callable[[Outbox], None]) -> None:
        self._send = send
        self.is_watched: Callable[[str], bool] = lambda conversation_id: False
        self._answers: dict[str, set[_Answer]] = {}
        self._changed: set[_Answer] = set()
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def answer(
        self, conversation_id: str, job_id: str, step: str, tries: int, *, typed: bool
    ) -> Iterator[Callable[[str], None]]:
        """Gives the function that takes each piece."""
        answer = _Answer((conversation_id, job_id, step, tries, typed))
        answers = self._answers.setdefault(conversation_id, set())
        answers.add(answer)

        def take(piece: str) -> None:
            answer.unsent.append(piece)
            if self.is_watched(conversation_id):
                self._mark(answer)

        try:
            yield take
        finally:
            self._changed.discard(answer)
            answers.remove(answer)
            if not answers:
                del self._answers[conversation_id]

    def so_far(self, conversation_id: str, job_id: str, step: str) -> str:
        own = (one for one in self._answers.get(conversation_id, ()) if one.source[1:3] == (job_id, step))
        return next((answer.sent + "".join(answer.unsent) for answer in own), "")

    def repeat(self, conversation_ids: Iterable[str]) -> None:
        """Send the text so far again, for a listener that has joined late or missed a piece."""
        for conversation_id in conversation_ids:
            for answer in self._answers.get(conversation_id, ()):
                if answer.sent or answer.unsent:
                    answer.unsent.insert(0, answer.sent)
                    answer.sent = ""
                    self._mark(answer)

    def _mark(self, answer: _Answer) -> None:
        self._changed.add(answer)
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._flush)

    def _flush(self) -> None:
        changed, self._changed, self._timer = self._changed, set(), None
        texts = []
        for answer in changed:
            text = "".join(answer.unsent)
            texts.append(Text(*answer.source, len(answer.sent), text))
            answer.sent += text
            answer.unsent.clear()
        if texts:
            self._send(Outbox(texts=texts))
