"""Importing the user's code, with one config folder on the import path at a time."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from taskhand._core.files.textfile import FileError, shown
from taskhand._core.jsonio import fingerprint
from taskhand._core.spelling import did_you_mean
from taskhand._loading.source import explain
from taskhand.errors import ConfigError

OUR_PACKAGES = ("taskhand", "taskhand_api", "taskhand_workers")

_PRIVATE_PREFIX = "_taskhand_config_"


@dataclass
class _ImportPath:
    roots: Sequence[Path] = ()
    older_modules: frozenset[str] = frozenset()


_current = _ImportPath()


class _CurrentFolder:
    """Finds the modules of the project that taskhand runs in. It is asked last, so it hides no other."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [""]) if path is None else None


def enter(config: Path, others: Sequence[Path]) -> None:
    """Put these folders on the import path, and forget the folders before them, with their modules."""
    for name in [name for name in list(sys.modules) if _came_from_current_folder(name)]:
        del sys.modules[name]
    for entry in map(str, _current.roots):
        if entry in sys.path:
            sys.path.remove(entry)
    sys.path.insert(0, str(config))
    sys.path += map(str, others)
    if _CurrentFolder not in sys.meta_path:
        sys.meta_path.append(_CurrentFolder)
    _current.roots = [config, *others]
    _current.older_modules = frozenset(sys.modules)
    importlib.invalidate_caches()


def files_in(folder: Path, pattern: str) -> Iterator[Path]:
    """In a fixed order, less whatever has a name, or is in a folder, that starts with `_` or `.`."""
    for path in sorted(folder.glob(pattern)):
        hidden = any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
        if not hidden and (path.is_file() or not path.exists()):  # a broken link is worth reporting
            yield path


def import_file(path: Path) -> ModuleType:
    """Run a file once, as the module that `import` gives if there is one. Raises `FileError`."""
    try:
        name = _importable_name(path)
        return importlib.import_module(name) if name else _import_privately(path)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise FileError(*(_place(error) or (path, 1)), explain(error)) from error


def import_object(reference: Any) -> Any:
    """What `"module:name"` names; anything but a string is returned as it is. Raises `ConfigError`."""
    if not isinstance(reference, str):
        return reference
    module_name, _, name = (part.strip() for part in reference.partition(":"))
    if not module_name or not name:
        raise ConfigError(f'"{reference}" should have the form module:name')
    try:
        module = importlib.import_module(module_name)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise ConfigError(f'cannot import "{module_name}": {_import_fault(module_name, error)}') from error
    try:
        return attrgetter(name)(module)
    except AttributeError:
        raise ConfigError(
            f'module "{module_name}" has no "{name}".{did_you_mean(name, dir(module))}'
        ) from None


def _import_fault(module_name: str, error: BaseException) -> str:
    if place := _place(error):
        return f"{explain(error)} ({shown(place[0])}, line {place[1]})"
    if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
        config = _current.roots[0]
        files = [*files_in(config, "*.py"), *files_in(config, "*/*.py")]
        known = [".".join(file.relative_to(config).with_suffix("").parts) for file in files]
        return f"it is not in {shown(config)} or installed.{did_you_mean(module_name, known)}"
    return explain(error)


def _place(error: BaseException) -> tuple[Path, int] | None:
    """The innermost line of the user's own code that the error passed through."""
    frames = [
        (frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__package__") not in ("taskhand", __package__)
    ]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno or 1))
    for filename, line in reversed(frames):
        path = Path(filename)
        inside = [path.relative_to(root) for root in _current.roots if path.is_relative_to(root)]
        if inside and "site-packages" not in inside[0].parts:
            return path, line
    return None


def _importable_name(path: Path) -> str | None:
    for root in _current.roots:
        parts = path.relative_to(root).with_suffix("").parts if path.is_relative_to(root) else ()
        if not parts or any("." in part for part in parts):
            continue
        # An installed package named `agents` or `tools` hides the folder of that name.
        top = importlib.util.find_spec(parts[0])
        if top and str(root / parts[0]) in (top.submodule_search_locations or ()):
            spec = importlib.util.find_spec(".".join(parts))
            if spec and spec.origin == str(path):
                return spec.name
    return None


def _import_privately(path: Path) -> ModuleType:
    name = _PRIVATE_PREFIX + fingerprint(str(path))
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _came_from_current_folder(name: str) -> bool:
    top = name.partition(".")[0]
    if top.startswith(_PRIVATE_PREFIX):
        return True
    if name in _current.older_modules or top in OUR_PACKAGES:
        return False
    attributes = getattr(sys.modules.get(name), "__dict__", {})
    file = attributes.get("__file__")
    if file is None:  # a folder with no __init__.py, which remembers the submodules imported from it
        return "__path__" in attributes and any((root / top).is_dir() for root in _current.roots)
    return any(
        Path(file) == root / f"{top}.py" or Path(file).is_relative_to(root / top) for root in _current.roots
    )
