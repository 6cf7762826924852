"""The file that `--out` names: checked before a batch runs, and written whole or not at all."""

import os
from collections.abc import Sequence
from pathlib import Path

from taskhand._cli.display.terminal import note
from taskhand._core.schemas.batches import Delimiter, RowStatus
from taskhand._datasets import ResultFormat
from taskhand.client import Client
from taskhand.errors import InvalidInputError, TaskhandError

_FORMATS: dict[str, ResultFormat] = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".xlsx": "xlsx"}


def check(out: Path | None, *, format: ResultFormat | None = None, source: Path | None = None) -> None:
    if out is None:
        return
    if format is None and out.suffix.lower() not in _FORMATS:
        raise InvalidInputError(f"--out must end in .csv, .jsonl or .xlsx, and {out.name} does not")
    if not (out.parent.is_dir() and os.access(out.parent, os.W_OK)):
        raise InvalidInputError(f"cannot write {out}: {out.parent} is not a folder that you may write to")
    if source is not None and out.exists() and out.samefile(source):
        raise InvalidInputError("--out would overwrite the input; choose another name")


def save(
    client: Client,
    batch_id: str,
    out: Path,
    *,
    format: ResultFormat | None = None,
    status: Sequence[RowStatus] = (),
    delimiter: Delimiter | None = None,
) -> None:
    """An earlier file of this name stays until the new one is whole."""
    format = format or _FORMATS[out.suffix.lower()]
    unfinished = out.with_name(f".{out.name}.{os.getpid()}.part")
    try:
        with unfinished.open("wb") as file:
            file.writelines(
                client.batches.download(batch_id, format=format, status=status, delimiter=delimiter)
            )
        unfinished.replace(out)
    except OSError as error:
        raise TaskhandError(f"cannot write {out}: {error.strerror}. The results are kept.") from error
    finally:
        unfinished.unlink(missing_ok=True)
    note(f"Wrote {out}.")
