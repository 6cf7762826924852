"""The tools that every agent may name. A user's tool of the same name wins."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module

from taskhand._tools import Tool, as_tool

_HOMES = {
    "agent_call": "agents",
    "filesystem_append_text": "files",
    "filesystem_delete_file": "files",
    "filesystem_find_closest_file": "files",
    "filesystem_list_files": "files",
    "filesystem_read_text": "files",
    "filesystem_write_text": "files",
    "python_interpreter": "code",
    "recall": "memory",
    "remember": "memory",
    "shell_run": "code",
    "visit_webpage": "web",
    "web_search": "web",
}


@cache
def _load(name: str) -> Tool:
    return as_tool(getattr(import_module(f"{__name__}.{_HOMES[name]}"), name))


class _BuiltinTools(Mapping[str, Tool]):
    """Builds a tool on first use, so that a worker pays only for those that its agents name."""

    def __getitem__(self, name: str) -> Tool:
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_HOMES)

    def __len__(self) -> int:
        return len(_HOMES)


BUILTIN_TOOLS: Mapping[str, Tool] = _BuiltinTools()
