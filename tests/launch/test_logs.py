"""Log lines."""

import json
import sys

import pytest

from harness import Process
from taskhand._core.logs import scrub

SCRIPT = """
import logging
from taskhand._core import logs
from taskhand._core.settings import load_settings
logs.configure(load_settings())
log = logging.getLogger("taskhand_workers.engine.runner")
logging.getLogger("httpx2").info("chatter")
logs.job_id.set("job-1")
log.info("said %s", "\\x1b[2Jhello\\nERROR forged")
try:
    raise ValueError(" ".join(["sk-in-the-environment", "the-admin-key", "p@ss/word!", "ordinary-value"]))
except ValueError:
    log.exception("failed")
"""


def logged(log_format):
    env = {
        "TASKHAND_LOG_FORMAT": log_format,
        "TASKHAND_ADMIN_KEY": "the-admin-key",
        "TASKHAND_DATABASE_URL": "postgresql://me:p%40ss%2Fword!@db/taskhand",
        "WEATHER_API_KEY": "sk-in-the-environment",
        "KEYBOARD": "ordinary-value",
    }
    with Process("-c", SCRIPT, program=[sys.executable], env=env) as process:
        assert process.wait() == 0
        return process.log.splitlines()


def test_text_lines_carry_the_job_and_neither_secrets_nor_control_characters():
    lines = logged("text")
    assert "INFO    workers[" in lines[0]
    assert lines[0].endswith(r"job=job-1 said \x1b[2Jhello")
    assert lines[1] == "    ERROR forged"
    assert lines[-1] == "    ValueError: *** *** *** ordinary-value"


def test_json_lines_carry_the_job_and_no_secrets():
    said, failed = map(json.loads, logged("json"))
    assert (said["level"], said["job_id"]) == ("INFO", "job-1")
    assert said["message"] == "said \x1b[2Jhello\nERROR forged"
    assert failed["traceback"].endswith("ValueError: *** *** *** ordinary-value")


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("to redis://:pw@cache:6379/0 failed", "to redis://:***@cache:6379/0 failed"),
        ("postgresql://me:a@b@db/x", "postgresql://me:***@db/x"),
        ("http://host:8000/mail/a@b.c", "http://host:8000/mail/a@b.c"),
        ('{"url":"http://host:80","to":"a@b.c"}', '{"url":"http://host:80","to":"a@b.c"}'),
    ],
)
def test_a_url_loses_its_password_and_nothing_else(text, clean):
    assert scrub(text) == clean
