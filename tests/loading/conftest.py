import os
import textwrap
from unittest import mock

import pytest

from taskhand._core.settings import Settings
from taskhand._loading import load_project
from taskhand._tools import as_tool, tool

BUILTIN_NAMES = (
    *("agent_call", "remember", "recall", "python_interpreter", "visit_webpage", "web_search"),
    *("filesystem_list_files", "filesystem_read_text", "shell_run"),
)
STAND_INS = {name: as_tool(tool(lambda text: text, name=name)) for name in BUILTIN_NAMES}


@pytest.fixture(autouse=True)
def empty_surroundings(tmp_path, monkeypatch):
    """An empty current folder and no settings; what `.env` exports is undone afterwards."""
    monkeypatch.chdir(tmp_path)
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("TASKHAND_", "OPENAI_"))
    }
    with mock.patch.dict(os.environ, kept, clear=True):
        yield


@pytest.fixture
def load(tmp_path):
    """Write files into a config folder and load it."""

    def load(files, folder="config", **settings):
        (tmp_path / folder / "agents").mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            path = tmp_path / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).lstrip("\n").encode()
            path.write_bytes(content)
        return load_project(Settings(config=tmp_path / folder, **settings), STAND_INS)

    return load


@pytest.fixture
def agent(load):
    """Load one Markdown agent from its front matter; the folder must have no problem."""

    def agent(keys, body="Help.", files=None):
        text = f"---\n{textwrap.dedent(keys).strip()}\n---\n{textwrap.dedent(body)}"
        project = load({"agents/a.md": text.encode(), **(files or {})})
        assert project.problems == ()
        return project.agents["a"]

    return agent
