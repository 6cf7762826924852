"""What users may import and call stays for good: public_surface.txt may gain lines, and never loses one."""

import dataclasses
import inspect
import re
from importlib import import_module
from pathlib import Path

from harness.docs import ROOT
from taskhand._tools import ToolOptions

MODULES = ["taskhand", "taskhand.errors", "taskhand.client", "taskhand.testing", "taskhand.testing.replay"]
MANUAL = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))


def exported(module):
    names = getattr(module, "__all__", None) or [name for name in vars(module) if name.endswith("Error")]
    return {name: getattr(module, name) for name in names}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else ...)
        for each in found
        if each.name != "self" and not each.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("=Ellipsis", "=")


def members(kind):
    """Those that the class itself defines, with `None` for a plain attribute."""
    found = dict.fromkeys(inspect.get_annotations(kind))
    if "__init__" in vars(kind) and not dataclasses.is_dataclass(kind):
        found |= dict.fromkeys(re.findall(r"self\.(\w+)[^=\n(]* = ", inspect.getsource(kind.__init__)))
    found |= vars(kind)
    return {name: value for name, value in found.items() if not name.startswith(("_", "model_config"))}


def surface():
    seen = set()
    for module in MODULES:
        for name, value in exported(import_module(module)).items():
            yield f"{module}.{name}", value
            # Another test holds each async class to its blocking twin.
            if inspect.isclass(value) and value not in seen and not name.startswith("Async"):
                seen.add(value)
                yield from ((f"{module}.{name}.{member}", it) for member, it in members(value).items())


def line(name, value):
    if inspect.isfunction(value):
        return name + parameters(value)
    if inspect.isclass(value) and issubclass(value, Exception):
        return f"{name} {value.status} {value.code}"
    return name + (parameters(value.__init__) if name.endswith(("Client", "ScriptedModel")) else "")


def is_code(value):
    return inspect.isfunction(value) or inspect.isclass(value) or isinstance(value, property)


def test_the_public_surface_is_pinned():
    lines = [line(name, value) for name, value in surface()]
    lines += [f"taskhand.tool option {name}" for name in ToolOptions.__annotations__]
    assert sorted(lines) == Path(__file__).with_name("public_surface.txt").read_text().splitlines()


def test_all_public_code_has_a_docstring_and_a_place_in_the_manual():
    code = {name: value for name, value in surface() if is_code(value)}
    assert [name for name, value in code.items() if not value.__doc__] == []
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", MANUAL))))
    assert [name for name in code if name.rpartition(".")[2].removeprefix("Async") not in words] == []
