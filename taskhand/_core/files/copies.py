"""Writing a stored file to the user's disk: whole or not at all."""

import hashlib
import secrets
from collections.abc import AsyncIterable
from itertools import chain, count
from pathlib import Path

from taskhand._core.files import media
from taskhand.errors import TaskhandError


async def write(pieces: AsyncIterable[bytes], to: Path, *, name: str, sha256: str) -> Path:
    """If `to` is a folder, the name, which a model may have chosen, replaces and hides nothing there."""
    in_folder = to.is_dir()
    unfinished = (to if in_folder else to.parent) / f".{secrets.token_hex(8)}.part"
    digest = hashlib.sha256()
    try:
        with unfinished.open("xb") as copy:
            async for piece in pieces:
                digest.update(piece)
                copy.write(piece)
        if digest.hexdigest() != sha256:
            raise TaskhandError(f"{name} did not arrive as it was stored", code="file_damaged")
        return unfinished.replace(free_path(to, media.clean_name(name).lstrip(".")) if in_folder else to)
    except OSError as error:
        raise TaskhandError(f"cannot write {to}: {error.strerror}", code="file_not_written") from error
    finally:
        unfinished.unlink(missing_ok=True)


def free_path(folder: Path, name: str) -> Path:
    """`name.ext`, or else `name.1.ext` and so on."""
    path = folder / name
    others = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    return next(each for each in chain([path], others) if not (each.exists() or each.is_symlink()))
