"""Offering the name that was probably meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known name; empty if none is near."""
    nearest = get_close_matches(name[:200], list(known), n=1)
    return f' Did you mean "{nearest[0]}"?' if nearest else ""
