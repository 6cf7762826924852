"""One stack for all the kinds: real processes, and agents that each test scripts afresh."""

import re
import shutil
from pathlib import Path

import pytest

from harness import Stack, write_files
from harness.docs import ROOT
from taskhand._loading import example_config
from taskhand.testing import ScriptedModel

from .scripts import RUN_CODE_ANYWHERE

DOCS = ROOT / "docs/write"
FIXTURES = Path(__file__).parent / "config"


@pytest.fixture(scope="session")
def config(tmp_path_factory):
    """The shipped examples, the agents in the docs, and these tests' own."""
    folder = shutil.copytree(example_config(), tmp_path_factory.mktemp("kinds") / "config")
    shutil.copytree(FIXTURES, folder, dirs_exist_ok=True)
    page = (DOCS / "agent-kinds.md").read_text()
    return write_files(folder, dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", page, re.S | re.M)))


@pytest.fixture(scope="package")
def shared_stack(config):
    with Stack(config, ScriptedModel([]), env=RUN_CODE_ANYWHERE) as stack:
        yield stack.start()


@pytest.fixture
def stack(shared_stack):
    yield shared_stack
    shared_stack.model.verify()


@pytest.fixture
def model(stack):
    stack.model.reset([])
    return stack.model
