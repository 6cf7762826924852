"""The README and the manual: their examples run, their links lead somewhere, their reference is current."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from harness import Process, Stack, eventually, free_port, write_files
from harness.docs import ROOT, examples
from harness.process import clean_environment
from taskhand._cli import taskhand
from taskhand._launch.ports import is_listening
from taskhand.testing import ScriptedModel, call, say

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^(`{3,}).*?^\1$", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert page.read_text().startswith("# ")
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_manual_stays_short():
    assert len(PAGES[1:]) <= 38
    assert sum(len(page.read_text().split()) for page in PAGES) <= 31_000


def test_the_walk_through_the_source_names_files_that_exist():
    files = re.findall(r"^\| \d+ \| `(.+?)`", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    assert 0 < len(files) <= 10
    assert [name for name in files if not (ROOT / name).is_file()] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "reference.py"))
    assert script["PAGE"].read_text() == script["render"](), "run `uv run scripts/reference.py`"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_readmes_agent_answers_its_curl(tmp_path):
    [agent], curl = examples("README.md", "markdown"), examples("README.md", "sh")[-1]
    assert CliRunner().invoke(taskhand, ["init", str(tmp_path)]).exit_code == 0
    config = {
        "agents/quotes.md": agent,
        "tools/everyday.py": (tmp_path / "config/tools/everyday.py").read_text(),
    }
    key = re.search("TASKHAND_ADMIN_KEY=(.*)", (tmp_path / ".env").read_text())[1]

    def script(request):
        return (
            say(request.tool_results[0]) if request.round else call("calculate", expression="3 * 49.90 * 1.2")
        )

    with Stack(config, ScriptedModel(script), env={"TASKHAND_ADMIN_KEY": key}) as stack:
        curl = curl.replace("http://127.0.0.1:8000", stack.start().url)
        job = subprocess.check_output(["sh", "-c", curl], cwd=tmp_path, env=clean_environment({}))
        assert json.loads(job)["output"] == "179.64"


def test_the_readmes_workflow_is_the_one_that_the_demo_runs():
    assert (ROOT / "config/agents/complaints.py").read_text() in examples("README.md", "python")


def test_the_tutorial_works_from_an_empty_folder(tmp_path):
    def storekeeper(request):
        if not request.tool_results:
            return call("in_stock", item="chair" if "chair" in request.user_text else "desk")
        return say({"can_ship": request.tool_results != ["0"], "reason": "By the stock."})

    page, port = (ROOT / "docs/start/tutorial.md").read_text(), free_port()
    init, check, run, submit, listing = "".join(examples("docs/start/tutorial.md", "sh")).splitlines()
    with ScriptedModel(storekeeper) as model:
        env = clean_environment(model.env | {"TASKHAND_URL": f"http://127.0.0.1:{port}"})

        def python(*arguments):
            done = subprocess.run(
                [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        def shell(line):
            return python("-m", *shlex.split(line))

        shell(init)
        write_files(
            tmp_path, dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
        )
        shell(check)
        assert json.loads(shell(run))["can_ship"] is True
        with Process(
            "up", "--reload", "--port", port, "--flower-port", free_port(), env=env, cwd=tmp_path
        ) as up:
            eventually(lambda: is_listening(port))
            up.wait_for("Worker .* has")
            assert json.loads(shell(submit))["can_ship"] is False
            assert shell(listing).count("storekeeper") == 2
            assert python("-c", *examples("docs/start/tutorial.md", "python")).startswith("True ")
            up.terminate()
