"""Pieces of scripts and of checks that the kinds' tests share."""

import json
import re
import sqlite3
from contextlib import closing
from functools import reduce
from operator import add

from harness import eventually
from taskhand.testing import call, say

# All the code is these tests' own, and it is still confined wherever that works.
RUN_CODE_ANYWHERE = {"TASKHAND_ALLOW_UNCONFINED_CODE": "1"}


def python(code):
    return say(f"Let me see.\n```python\n{code}\n```")


def plan(*steps):
    return say({"steps": [step if isinstance(step, dict) else {"task": step} for step in steps]})


def calls(agent, texts):
    return reduce(add, [call("agent_call", agent=agent, input_text=text) for text in texts])


def who(request):
    return re.match(r"You are (\w+)\.", request.system)[1]


def is_planning(request):
    return "Make a plan" in request.system


def everything(request):
    return json.dumps(request.messages)


def ledger(stack, job):
    return [float(line) for line in (stack.safe_dir / f"{job['id']}.ledger").read_text().split()]


def children(stack, job):
    return sorted(stack.list("/v1/jobs", parent_id=job["id"]), key=lambda child: child["id"])


def query(stack, sql, *values):
    with closing(sqlite3.connect(stack.folder / "taskhand.db", timeout=60)) as database, database:
        return database.execute(sql, values).fetchall()


def expire(stack, job):
    """As if its `expires_at` had come."""
    query(stack, "UPDATE job SET expires_at = 1, due_at = 1 WHERE id = ?", job["id"])


def steer(stack, job, text):
    assert stack.http.post(f"/v1/jobs/{job['id']}/messages", json={"content": text}).is_success


def decide(stack, job, **decision):
    """The next approval in the job's tree."""
    [asked] = eventually(lambda: stack.list("/v1/approvals", conversation_id=job["conversation_id"]))
    stack.post(f"/v1/approvals/{asked['id']}", decision)
    return asked
