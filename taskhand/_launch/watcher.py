"""Notices edits to the files that a worker loads."""

import os
import time
from contextlib import suppress
from pathlib import Path

from taskhand._core.settings import Settings

INTERVAL_SECONDS = 0.5
WATCHED_SUFFIXES = (".md", ".py", ".toml", ".json", ".yaml", ".yml")


class Watcher:
    def __init__(self, settings: Settings) -> None:
        self._roots = [root for root in (settings.config, settings.agents_dir, settings.tools_dir) if root]
        # Jobs write there, and must not restart the worker that runs them.
        self._skipped = {folder.resolve() for folder in (settings.data_dir, settings.safe_dir) if folder}
        self._loaded = self._seen = self._scan()
        self._scanned_at = time.monotonic()

    def changes(self) -> list[Path]:
        """The files that were added, edited or removed, once they have stopped changing."""
        if time.monotonic() - self._scanned_at < INTERVAL_SECONDS:
            return []
        previous, self._seen, self._scanned_at = self._seen, self._scan(), time.monotonic()
        if self._seen != previous:
            return []
        loaded, self._loaded = self._loaded, self._seen
        return sorted({path for path, _ in loaded ^ self._seen})

    def _scan(self) -> set[tuple[Path, int]]:
        found = set()
        for root in self._roots:
            for folder, folders, files in os.walk(root):
                folders[:] = [name for name in folders if self._enters(Path(folder, name))]
                for path in (Path(folder, name) for name in files if not name.startswith(".")):
                    if path.suffix.lower() in WATCHED_SUFFIXES:
                        with suppress(OSError):  # removed this instant, or a broken link
                            found.add((path, path.stat().st_mtime_ns))
        return found

    def _enters(self, folder: Path) -> bool:
        return not folder.name.startswith(".") and folder.resolve() not in self._skipped
