"""The safe folder: the only place where a job reads and writes files."""

import os
import secrets
import shutil
from pathlib import Path

from taskhand._core import tenancy
from taskhand._core.files import scratch
from taskhand._core.files.decoding import decode
from taskhand._core.jsonio import clean_text
from taskhand.errors import InvalidInputError, TooLargeError

MAX_FILE_BYTES = 10 * 1024 * 1024
TENANTS = ".tenants"
"""Holds a folder for each tenant but the default one, which has the rest."""


def of_tenant(safe_dir: Path | None, tenant: str) -> Path | None:
    """All that the tenant's jobs know of as the safe folder."""
    if safe_dir is None or tenant == tenancy.DEFAULT:
        return safe_dir
    folder = Path(os.path.realpath(safe_dir), TENANTS, tenant)
    # A command of the default tenant's may have made it.
    if folder.parent.is_symlink() or folder.is_symlink():
        raise InvalidInputError("The tenant's folder is a link. Make it a folder.", code="outside_safe_dir")
    return folder


def erase_tenant(safe_dir: Path | None, tenant: str) -> None:
    if safe_dir is None or not (folder := safe_dir / TENANTS / tenant).exists():
        return
    if folder.parent.is_symlink() or folder.is_symlink():
        return  # no job has used it
    scratch.remove(folder)


def resolve(safe_dir: Path | None, path: str) -> Path:
    """The real location of `path`, which need not exist. A relative path starts at the safe folder.

    Raises `InvalidInputError` with the code `outside_safe_dir` unless that is inside the folder.
    """
    if safe_dir is None:
        raise InvalidInputError(
            "File access is off, as there is no safe folder. Set TASKHAND_SAFE_DIR.", code="outside_safe_dir"
        )
    root = Path(os.path.realpath(safe_dir))
    try:
        # Twice, since at a loop of links `realpath` gives up and leaves later links unresolved.
        found = Path(os.path.realpath(root / path))
        settled = found == Path(os.path.realpath(found))
    except (ValueError, RecursionError):
        raise InvalidInputError(f"{path[:200]!r} is not a valid path.") from None
    if not settled or not found.is_relative_to(root) or _is_tenants(found.relative_to(root)):
        raise InvalidInputError(
            f"{path[:200]!r} is outside the safe folder. Give a path inside it, relative to it.",
            code="outside_safe_dir",
        )
    return found


def _is_tenants(relative: Path) -> bool:
    return bool(relative.parts) and relative.parts[0].casefold() == TENANTS


def narrow(safe_dir: Path | None, relative: str | None) -> Path | None:
    """The safe folder of an agent whose own `safe_dir` is `relative`. Raises as `resolve` does."""
    return resolve(safe_dir, relative) if safe_dir is not None and relative else safe_dir


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, with no byte order mark and with `\\n` as its line ending.

    Raises `InvalidInputError` if it is missing or not text, and `TooLargeError` past `MAX_FILE_BYTES`.
    """
    try:
        if not path.is_file():  # Opening a named pipe would wait for ever.
            raise InvalidInputError(f"There is no file {path.name!r}.", code="file_not_found")
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path.name[:200]!r}: {error.strerror}.") from error
    if len(data) > MAX_FILE_BYTES:
        raise TooLargeError(f"{path.name!r} is larger than {MAX_FILE_BYTES:,} bytes. Split it.")
    return decode(data, repr(path.name), encoding)


def write_atomically(path: Path, text: str) -> None:
    """Write UTF-8, making folders as needed. A reader sees the old file or the new one, never a part."""
    if path.is_dir():  # The draft of the safe folder itself would land outside it.
        raise InvalidInputError(f"{path.name!r} is a folder. Name a file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(clean_text(text).encode())
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
