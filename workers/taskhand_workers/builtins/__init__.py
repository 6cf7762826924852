"""The tools that every agent may name. A user's tool of the same name wins."""

from taskhand._tools import as_tool, kind_of
from taskhand_workers.builtins import agents, code, files, memory, web

BUILTIN_TOOLS = {
    name: as_tool(value)
    for module in (agents, files, code, memory, web)
    for name, value in vars(module).items()
    if kind_of(value) == "tool"
}
