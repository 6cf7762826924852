"""The guide's examples, as they are written."""

import csv
import re
import shlex
from string import Template

from click.testing import CliRunner

from harness.docs import examples
from taskhand._cli import taskhand

LINE = re.compile(r"(?:(?P<keep>\w+)=\$\(|(?P<name>\w+)=(?P<value>\S+) )?taskhand (?P<words>[^)>]*).*")


def shell(script):
    """Runs the commands in this process, which is quicker. Gives what the last one prints."""
    kept = {}
    for line in script.splitlines():
        parts = LINE.fullmatch(Template(line).substitute(kept) if "$(" not in line else line)
        env = {parts["name"]: parts["value"]} if parts["name"] else {}
        done = CliRunner().invoke(taskhand, shlex.split(parts["words"]), env=env, catch_exceptions=False)
        assert done.exit_code == 0, done.output
        kept[parts["keep"]] = done.stdout.strip()
    return done.stdout


def test_the_guide_ends_in_a_bill(stack, monkeypatch, capsys):
    monkeypatch.chdir(stack.folder)
    for name in ("TASKHAND_URL", "TASKHAND_ADMIN_KEY"):
        monkeypatch.setenv(name, stack.env[name])
    make, submit, bill, erase = examples("docs/operate/tenants.md", "sh")
    [python] = examples("docs/operate/tenants.md", "python")

    shell(make + submit)
    exec(python, {})
    assert f"# {capsys.readouterr().out}" in python
    assert shell(erase) == "erased: globex\n"
    rows = {
        row["tenant"]: (row["calls"], row["cost_usd"]) for row in csv.DictReader(shell(bill).splitlines())
    }
    assert rows["acme"] == rows["globex"] == ("1", "0.000120000")
    listed = {line.split()[0]: line.split()[1:] for line in shell("taskhand tenants list").splitlines()}
    assert "globex" not in listed
    assert listed["acme"] == ["active", "1", "-", "$200.00", "$0.000120", "-"]
