"""The text of a reply as it arrives, with reasoning and tool-call markup held back."""

from collections.abc import Callable

from taskhand._core.chat.model_text import BARE_THINK_END
from taskhand._core.jsonio import clean_text
from taskhand_workers.models.wires.prompted import CALL_START

_THINK_START, _THINK_END = "<think>", "</think>"


def mend(text: str) -> str:
    """Join surrogate pairs that a stream split, and replace what cannot be stored."""
    if text.isascii() and "\x00" not in text:
        return text
    return clean_text(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


class VisibleText:
    """Passes on only what is sure to begin the final content; `finish` passes on the rest."""

    def __init__(
        self, on_text: Callable[[str], None], *, hides_calls: bool, starts_thinking: bool, muted: bool
    ) -> None:
        self._on_text = on_text
        self._hides_calls = hides_calls
        self._starts_thinking = starts_thinking
        self._held = ""
        self._shown: list[str] = []
        self._step = self._ignore if muted else self._open

    def add(self, piece: str) -> None:
        text, self._held = self._held + piece, ""
        self._step(text)

    def finish(self, content: str) -> None:
        shown = "".join(self._shown)
        if len(content) > len(shown) and content.startswith(shown):
            self._on_text(content[len(shown) :])

    def _open(self, text: str) -> None:
        start = text.lstrip()
        if start.startswith(_THINK_START):
            self._step = self._think
        elif _THINK_START.startswith(start):
            self._held = text
            return
        else:
            self._step = self._think_untagged if self._starts_thinking else self._answer
        self._step(text)

    def _think(self, text: str) -> None:
        _, end, answer = text.partition(_THINK_END)
        if end:
            self._step = self._skip_space
            self._step(answer)
        else:
            self._held = text[-len(_THINK_END) :]

    def _think_untagged(self, text: str) -> None:
        if end := BARE_THINK_END.search(text, 1):
            self._think(text[end.start() :])
        else:
            self._held = text[-len(_THINK_END) :]

    def _skip_space(self, text: str) -> None:
        if text := text.lstrip():
            self._step = self._answer
            self._step(text)

    def _answer(self, text: str) -> None:
        sure = text
        if self._hides_calls:
            sure, call, _ = text.partition(CALL_START)
            if call:
                self._step = self._ignore
            elif (bracket := text.rfind("<")) >= 0 and CALL_START.startswith(text[bracket:]):
                sure = text[:bracket]
            sure = sure.rstrip()
        if "\ud800" <= sure[-1:] <= "\udbff":  # its other half may be in the next piece
            sure = sure[:-1]
        self._held = text[len(sure) :]
        if sure:
            sure = mend(sure)
            self._shown.append(sure)
            self._on_text(sure)

    def _ignore(self, text: str) -> None:
        pass
