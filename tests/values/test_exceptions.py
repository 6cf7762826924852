"""What of an exception the model and a token read, and what the operator does."""

import asyncio
import json
import sqlite3
import sys

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from pydantic import TypeAdapter

from harness import write_files
from taskhand import ToolError
from taskhand._cli.local.run import run as run_command
from taskhand.testing import call, say
from taskhand_workers.base import user_code

SECRET = "hunter" + "2"


class OutOfStockError(Exception):
    pass


class Refusing(sa.TypeDecorator):
    impl, cache_ok = sa.String, True

    def process_bind_param(self, value, dialect):
        raise ValueError("refused")


def throw(error):
    raise error


def execute(kind=sa.String):
    with sa.create_engine("sqlite://", poolclass=sa.NullPool).connect() as connection:
        connection.execute(
            sa.text("select :key from nowhere").bindparams(sa.bindparam("key", type_=kind)), {"key": SECRET}
        )


def compiled():
    connection = sqlite3.connect(":memory:")
    try:
        connection.execute(f"select {SECRET}")
    finally:
        connection.close()


def raised_again():
    try:
        execute()
    except Exception as error:
        raise error


async def in_a_group():
    async with asyncio.TaskGroup() as group:
        group.create_task(asyncio.to_thread(execute))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (execute, "OperationalError"),
        (compiled, "OperationalError"),
        (raised_again, "OperationalError"),
        (in_a_group, "OperationalError"),
        (lambda: execute(Refusing), "StatementError"),
        (lambda: TypeAdapter(int).validate_python(SECRET), "ValidationError"),
        (lambda: __import__("ipaddress").ip_address(SECRET), "ValueError"),
    ],
)
async def test_a_librarys_exception_is_told_by_its_class_alone(function, message):
    with pytest.raises(Exception) as raised:
        await user_code.call(function, {}, timeout_seconds=60)
    error = user_code.describe(raised.value, function)
    assert error["message"] == message
    assert SECRET in error["traceback"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: throw(ToolError("No lamp.")), "No lamp."),
        (lambda: throw(OutOfStockError("lamp")), "OutOfStockError: lamp"),
        (lambda: throw(sqlite3.DataError("no lamp")), "DataError: no lamp"),
        (lambda: {"chair": 1}["lamp"], "KeyError: 'lamp'"),
        (lambda: sys.exit(3), "RuntimeError: The function raised SystemExit: 3"),
    ],
)
async def test_the_users_own_exception_is_told_in_full(function, message):
    with pytest.raises(Exception) as raised:
        await user_code.call(function, {}, timeout_seconds=60)
    assert user_code.describe(raised.value, function)["message"] == message


def test_the_users_package_is_their_own_even_when_it_is_installed():
    namespace = {"__name__": "shop.stock", "__file__": "/venv/site-packages/shop/stock.py"}
    exec("def look(): raise ValueError('no lamp')", namespace)
    with pytest.raises(ValueError, match="no lamp") as raised:
        namespace["look"]()
    assert user_code.describe(raised.value, namespace["look"])["message"] == "ValueError: no lamp"
    assert user_code.describe(raised.value, throw)["message"] == "ValueError"


AGENT = """
    import ipaddress
    from pydantic import BaseModel, model_validator
    from taskhand import Agent, ToolError

    def look_up():
        ipaddress.ip_address("hunter" + "2")

    def lazy():
        return (look_up() for _ in "a")

    def refuse():
        raise ToolError("No lamp.")

    class Provider:
        title = "Orders"
        def get_info(self):
            look_up()

    class Checked(BaseModel):
        @model_validator(mode="after")
        def check(self):
            __import__("zoneinfo").ZoneInfo("hunter" + "2")

    agent = Agent(name="a", %s)
"""


@pytest.mark.parametrize(
    ("keys", "replies", "told"),
    [
        ("tools=[look_up]", [call("look_up"), say("Sorry.")], "Error: ValueError"),
        ("tools=[lazy]", [call("lazy"), say("Sorry.")], "stored as JSON: ValueError"),
        ("context_providers=[Provider()]", [], "failed: ValueError"),
        ("output_schema=Checked", [say("{}")], "ZoneInfoNotFoundError"),
    ],
)
def test_neither_the_model_nor_the_job_nor_its_events_have_a_librarys_words(run, model, keys, replies, told):
    events = []
    job = run(AGENT % keys, replies, on_event=events.append)
    assert (job.error.message if job.error else model.requests[-1].tool_results[0]).endswith(told)
    assert SECRET not in json.dumps([job, events, [one.messages for one in model.requests]], default=repr)


def test_a_job_that_waits_for_a_failed_hook_does_not_quote_a_library(run):
    class SeenError(Exception):
        pass

    def stop_at_the_wait(event):
        if event.type == "job.waiting":
            raise SeenError(event.data["reason"])

    with pytest.raises(SeenError, match=r"on_start hook failed: ValueError$"):
        run(AGENT % "on_start=look_up", [], on_event=stop_at_the_wait)


@pytest.mark.parametrize(
    ("keys", "replies", "printed"),
    [
        ("tools=[refuse]", [call("refuse"), say("Sorry.")], "tool refuse: failed\n  No lamp.\n"),
        ("tools=[look_up]", [call("look_up"), say("Sorry.")], f"ValueError: '{SECRET}' does not appear"),
        ("context_providers=[Provider()]", [], f"ValueError: '{SECRET}' does not appear"),
    ],
)
def test_the_run_command_prints_why_a_step_failed(run, model, tmp_path, monkeypatch, keys, replies, printed):
    monkeypatch.setattr("taskhand._core.logs.configure", lambda settings: None)  # they are pytest's
    model.reset(replies)
    write_files(tmp_path / "config", {"agents/a.py": AGENT % keys})
    assert printed in CliRunner().invoke(run_command, ["a", "Go"]).stderr
