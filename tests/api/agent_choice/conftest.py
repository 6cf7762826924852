import re

import pytest

from harness import Stack
from harness.docs import ROOT
from taskhand.testing import ScriptedModel, say

PAGE = (ROOT / "docs/write/routing.md").read_text()
CONFIG = {
    **dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)),
    "agents/team.py": """
        import asyncio, os, time
        from pathlib import Path
        from taskhand import Agent
        from taskhand_workers.background import hooks as agent_hooks

        agent_hooks.RETRY_START_SECONDS = 1
        FOLDER = Path(os.environ["TASKHAND_SAFE_DIR"])

        def hooks(name):
            async def hook(event):
                with open(FOLDER / f"{name}.log", "a") as log:
                    print(event, file=log)
                while (FOLDER / f"{name}.hold").exists():
                    await asyncio.sleep(0.02)
                if (FOLDER / f"{name}.fail").exists():
                    raise OSError("no licence")
            return {"on_start": lambda: hook("start"), "on_stop": lambda: hook("stop")}

        def obey(job, score):
            time.sleep(job["context"].get("sleep", 0))
            (FOLDER / "scored-by").write_text(str(os.getpid()))
            return job["context"]["score"]

        def agent(name, capabilities, **keys):
            return Agent(name=name, instructions=f"You are {name}.", capabilities=capabilities, **keys)

        left, right = agent("left", ["twin"]), agent("right", ["twin"], specializations=["rightwards"])
        solo, boss = agent("solo", ["lead"]), agent("boss", ["lead"], role_type="orchestrator")
        moody, steady = agent("moody", ["judge", "mood"], suitability=obey), agent("steady", ["judge"])
        form = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
        counter, reader = agent("counter", ["read", "count"], input_schema=form), agent("reader", ["read"])
        slow = agent("slow", [], **hooks("slow"))
        tidy = agent("tidy", [], **hooks("tidy"))
        far = agent("far", ["reach"], queue="elsewhere", **hooks("far"))
        near = agent("near", ["reach"])
        """,
}


@pytest.fixture(scope="package")
def running_stack():
    env = {"TASKHAND_LEASE_SECONDS": "6", "TASKHAND_ADMIN_KEY": "admin-key-for-the-routing-tests"}
    with Stack(CONFIG, ScriptedModel(), env=env) as stack:
        stack.start_api()
        stack.start_worker(concurrency=8, queues="default")
        stack.wait_ready()
        yield stack


@pytest.fixture
def stack(running_stack):
    running_stack.model.script = lambda request: say(request.system)
    return running_stack
