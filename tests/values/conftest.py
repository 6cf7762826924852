import pytest

import taskhand
from harness import write_files
from taskhand.testing import ScriptedModel


@pytest.fixture
def model():
    with ScriptedModel([]) as model:
        yield model


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    """Run the agent "a", defined by this Python source, in this process."""
    monkeypatch.chdir(tmp_path)
    for name, value in model.env.items():
        monkeypatch.setenv(name, value)

    def run(source, replies, input="Go", files=None, **options):
        model.reset(replies)
        config = write_files(tmp_path / "config", {"agents/a.py": source, **(files or {})})
        return taskhand.run("a", input, config=config, **options)

    return run
