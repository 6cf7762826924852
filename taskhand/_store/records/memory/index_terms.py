"""Text as the terms of memory's full-text index. They are a stored format.

They are made here and not by the database, so that SQLite and PostgreSQL agree in every locale. A term
holds only letters and digits, so no text can be query syntax. It begins with a digest of its agent and
scope, so a search never wades through the entries of another.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator

from taskhand._core.jsonio import fingerprint

MAX_QUERY_WORDS = 32
MAX_WORD_CHARACTERS = 64

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W_{_UNSPACED}]+")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ie[sd]|ings?|e[sd]?|y|(?<![su])s)$")
_DOUBLED = re.compile(r"(?<=[a-z]{2})([a-z])\1$")
_FILLERS = frozenset(
    "a about an and any are as at be but by can could did do does for from had has have how i if in is it "  # noqa: SIM905
    "its me my of on or our please s should so t that the their them there they this to us was we were what "
    "when where which who why will with would you your".split()
)


def of_text(agent: str, scope: str, text: str) -> list[str]:
    return _terms(agent, scope, _words(text))


def of_query(agent: str, scope: str, text: str) -> list[str]:
    """English filler words count only if there are no others."""
    words = list(_words(text))
    return _terms(agent, scope, [word for word in words if word not in _FILLERS] or words)[:MAX_QUERY_WORDS]


def of_labels(agent: str, scope: str, kind: str | None, tags: Iterable[str]) -> list[str]:
    labels = [("tag", tag.strip().casefold()) for tag in tags] + ([("kind", kind)] if kind else [])
    return [fingerprint([agent, scope, *label])[:20] for label in labels]


def _terms(agent: str, scope: str, words: Iterable[str]) -> list[str]:
    prefix = fingerprint([agent, scope])[:8]
    return list(dict.fromkeys(prefix + _stem(word[:MAX_WORD_CHARACTERS]) for word in dict.fromkeys(words)))


def _words(text: str) -> Iterator[str]:
    """Without case or accents; text that has no spaces gives each character and each pair."""
    plain = unicodedata.normalize("NFKD", text).casefold()
    if not plain.isascii():
        plain = "".join(letter for letter in plain if not unicodedata.category(letter).startswith("M"))
    for match in _WORD.finditer(plain):
        if match[1] is None:
            yield match[0]
        else:
            letters = "".join(filter(str.isalnum, match[1]))
            yield from (letters[at : at + size] for size in (2, 1) for at in range(len(letters) - size + 1))


def _stem(word: str) -> str:
    """Makes one of ship, ships, shipped and shipping."""
    return _DOUBLED.sub(r"\1", _ENDING.sub("", word))
