"""Tools for files in the safe folder."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from taskhand._context import Context
from taskhand._core.files import safe_folder
from taskhand._core.jsonio import clean_text
from taskhand._tools import tool
from taskhand.errors import InvalidInputError, TooLargeError, ToolError

MAX_ENTRIES = 10_000


@contextmanager
def inside(ctx: Context, path: str) -> Iterator[Path]:
    """The path's real location. Failures become messages for the model that omit where the folder is."""
    try:
        yield safe_folder.resolve(ctx.safe_dir, path)
    except (InvalidInputError, TooLargeError) as error:
        raise ToolError(error.message, code=error.code) from error
    except OSError as error:
        raise ToolError(f"{path[:200]!r}: {error.strerror}.") from error


@tool(idempotent=True)
def filesystem_read_text(ctx: Context, path: str, encoding: str | None = None) -> str:
    """Read a text file.

    Args:
        encoding: Only for a file that is not UTF-8, such as cp1252.
    """
    with inside(ctx, path) as file:
        return safe_folder.read_text(file, encoding)


@tool(idempotent=True)
def filesystem_write_text(ctx: Context, path: str, content: str) -> str:
    """Create or replace a text file, and any missing folders. Returns its path."""
    with inside(ctx, path) as file:
        _prepare(ctx, len(content.encode()))
        safe_folder.write_atomically(file, content)
    return path


@tool
def filesystem_append_text(ctx: Context, path: str, content: str) -> str:
    """Add text to the end of a file, which is created if it is missing. Returns its path."""
    with inside(ctx, path) as file:
        data = content.encode()
        _prepare(ctx, len(data) + (file.stat().st_size if file.exists() else 0))
        if file.exists() and not file.is_file():
            raise ToolError(f"{path!r} is not a file.")
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a+b") as stream:
            stream.seek(0)
            try:
                stream.read().decode()
            except UnicodeDecodeError:
                raise ToolError(f"{path!r} is not UTF-8, so adding to it would garble it.") from None
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
    return path


@tool(idempotent=True)
def filesystem_list_files(ctx: Context, directory: str = ".") -> list[str]:
    """List the names in a folder. The names of folders end in a slash."""
    with inside(ctx, directory) as folder:
        if not folder.exists() and folder == safe_folder.resolve(ctx.safe_dir, "."):
            return []  # The safe folder is made by the first write.
        with os.scandir(folder) as entries:
            own = (entry for entry in entries if entry.name != safe_folder.TENANTS)
            names = [clean_text(e.name) + "/" * e.is_dir() for e in islice(own, MAX_ENTRIES + 1)]
    if len(names) > MAX_ENTRIES:
        raise ToolError(f"{directory!r} holds more than {MAX_ENTRIES:,} entries.")
    return sorted(names)


@tool(idempotent=True)
def filesystem_delete_file(ctx: Context, path: str) -> str:
    """Delete a file."""
    with inside(ctx, path) as file:
        try:
            is_folder = stat.S_ISDIR(file.stat().st_mode)
        except FileNotFoundError:
            return f"There is no file {path}."
        if is_folder:
            raise ToolError(f"{path!r} is a folder; only files can be deleted.")
        # Of a link, the link goes and its target stays.
        (safe_folder.resolve(ctx.safe_dir, str(Path(path).parent)) / Path(path).name).unlink(missing_ok=True)
    return f"Deleted {path}."


@tool(idempotent=True)
def filesystem_find_closest_file(ctx: Context, directory: str, name: str) -> str:
    """Find the file in a folder whose name is most like the given one. Returns its path."""
    files = [entry for entry in filesystem_list_files(ctx, directory) if not entry.endswith("/")]
    spellings = {Path(file).stem.casefold(): file for file in files}
    spellings |= {file.casefold(): file for file in files}
    nearest = get_close_matches(name[:255].casefold(), spellings, n=1, cutoff=0.4)
    if not nearest:
        raise ToolError(f"No file in {directory!r} has a name like {name[:255]!r}.")
    return str(Path(directory, name if name in files else spellings[nearest[0]]))


def _prepare(ctx: Context, size: int) -> None:
    if size > safe_folder.MAX_FILE_BYTES:
        raise ToolError(f"The file would be larger than {safe_folder.MAX_FILE_BYTES:,} bytes. Split it.")
    # If it were missing, a write to "." would put a file in its place.
    safe_folder.resolve(ctx.safe_dir, ".").mkdir(parents=True, exist_ok=True)
