"""Notices edits to the files that a worker loads."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import watchfiles

from taskhand._core.settings import Settings

WATCHED_SUFFIXES = (".md", ".py", ".toml", ".json", ".yaml", ".yml")


def edits(settings: Settings) -> Iterator[list[Path]]:
    """Each item is what was added, edited or removed since the last, which may be nothing."""
    folders = (settings.config, settings.agents_dir, settings.tools_dir)
    roots = [folder.resolve() for folder in folders if folder and folder.is_dir()]
    # Jobs write there, and must not restart the worker that runs them.
    skipped = [folder.resolve() for folder in (settings.data_dir, settings.safe_dir) if folder]

    def is_loaded(_: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        # A folder that is moved is one change, with none for its files.
        may_be_folder = not path.suffix and not path.is_file()
        return (may_be_folder or path.suffix.lower() in WATCHED_SUFFIXES) and any(
            not any(part.startswith(".") or part == "__pycache__" for part in path.relative_to(root).parts)
            and not any(path.is_relative_to(other) for other in skipped if not root.is_relative_to(other))
            for root in roots
            if path.is_relative_to(root)
        )

    changes = watchfiles.watch(
        *roots, watch_filter=is_loaded, step=200, rust_timeout=1, yield_on_timeout=True
    )
    # It starts to watch only when it is first asked.
    return (sorted({Path(name) for _, name in found}) for found in chain([next(changes)], changes))
