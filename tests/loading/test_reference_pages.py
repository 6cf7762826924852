import re
import shutil
from dataclasses import fields

import pytest

from harness.docs import ROOT
from taskhand import Agent
from taskhand._core.settings import Settings
from taskhand._core.spec import ModelSpec
from taskhand._loading import example_config
from taskhand._tools import ToolOptions

DOCS = ROOT / "docs"


def test_the_examples_in_the_pages_load(load):
    text = "".join((DOCS / page).read_text() for page in ("write/agents.md", "write/tools.md", "settings.md"))
    shutil.copytree(example_config(), "config")
    project = load(dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)))
    assert project.problems == ()
    assert {"billing", "reviewer", "planner", "shop"} <= set(project.agents)
    assert project.tools["stock_level"].function("lamp") == 12
    assert list(project.models) == ["default", "local"]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("write/agents.md", [key.name for key in fields(Agent)]),
        ("write/tools.md", list(ToolOptions.__annotations__)),
        ("settings.md", list(Settings.model_fields)),
        ("write/models.md", [key for key in ModelSpec.model_fields if key != "chat_only"]),
    ],
)
def test_every_key_is_documented(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if not re.search(rf"`{name}[`.]", text)] == []
