"""Chromium on a real stack."""

from pathlib import Path

import pytest

from harness import Stack
from harness.browser import page, window  # noqa: F401
from taskhand.testing import ScriptedModel

CONFIG = Path(__file__).parent / "config"
FLOWER_URL = "http://127.0.0.1:1/flower"


@pytest.fixture(scope="package")
def shared_stack():
    env = {
        "TASKHAND_MODEL": "gpt-5-mini",
        "TASKHAND_FLOWER_URL": FLOWER_URL,
        "TASKHAND_ALLOW_UNCONFINED_CODE": "1",
    }
    with Stack(CONFIG, ScriptedModel([]), env=env) as stack:
        stack.start_api()
        stack.start_worker(queues="default")
        stack.wait_ready()
        yield stack


@pytest.fixture
def stack(shared_stack):
    shared_stack.model.reset([])
    yield shared_stack
    for status in ("queued", "running", "waiting"):
        for job in shared_stack.list("/v1/jobs", status=status):
            shared_stack.post(f"/v1/jobs/{job['id']}/cancel")
