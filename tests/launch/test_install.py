"""Installed outside the checkout, taskhand still starts. On in CI, or with TEST_INSTALL=1."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import Process
from harness.docs import ROOT

pytestmark = [
    pytest.mark.skipif(
        os.environ.get("CI") != "true" and not os.environ.get("TEST_INSTALL"),
        reason="it downloads packages; set TEST_INSTALL=1 to run it",
    ),
    pytest.mark.timeout(600),
]


def run(*command, cwd=None):
    subprocess.run(command, cwd=cwd, check=True)


def wheel(folder):
    # Built from the source distribution, which is then proved complete too.
    run("uv", "build", "--quiet", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the working tree as it stands, committed or not."""
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    run("git", "init", "--quiet", cwd=folder)
    run("git", "add", "--all", cwd=folder)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-qm", "All", cwd=folder)
    return f"taskhand @ git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def shared_venv(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    run("uv", "venv", "--quiet", "--python", sys.executable, folder)
    return folder


@pytest.fixture
def venv(shared_venv):
    """Without taskhand. The libraries stay, since compiling them takes longer than all the rest."""
    yield shared_venv
    run("uv", "pip", "uninstall", "--quiet", "--python", shared_venv, "taskhand")


@pytest.mark.parametrize("source", [wheel, git_url])
def test_init_and_demo_work_once_installed(tmp_path, venv, source):
    project = tmp_path / "project"
    project.mkdir()
    pins = ROOT / "constraints.txt"
    run(
        "uv",
        "pip",
        "install",
        "--quiet",
        "--python",
        venv,
        "--constraints",
        pins,
        source(tmp_path / "source"),
        cwd=tmp_path,
    )
    for arguments in (["init"], ["demo", "--exit"]):
        with Process(*arguments, program=[venv / "bin/taskhand"], cwd=project) as process:
            assert process.wait(300) == 0
    assert (project / "config/agents/triage.md").exists()
    assert "succeeded" in process.log
