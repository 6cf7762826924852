"""Which file a job's `encoding` applies to."""

from collections.abc import Sequence
from typing import Literal


def encoded_part(
    input_file: str | None, files: Sequence[object], *, input_is_decoded: bool = False
) -> Literal["input_file", "files"] | None:
    """The input's, if it comes as bytes, or else each file's. Never both, since they may well differ.

    `None` if the job has no use for it, as when a command has decoded the input already.
    """
    if input_file:
        return "input_file"
    return "files" if files and not input_is_decoded else None
