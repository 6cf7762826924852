"""Fixtures and rules for every test."""

import gc
import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import PostgresServer, RedisServer  # noqa: E402
from harness.forking import ForkServer  # noqa: E402
from harness.process import PERSONAL_PREFIXES, Process, clean_environment, take_logs  # noqa: E402
from harness.scheduling import FolderScheduling  # noqa: E402

IN_CI = os.environ.get("CI", "").lower() == "true"


def pytest_configure(config):
    config.addinivalue_line("markers", "may_skip: needs a download that even CI may be unable to make")
    # A shell's background job ignores Ctrl-C, and so would every process that a test sends it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in list(os.environ):
        if name.startswith(PERSONAL_PREFIXES):
            del os.environ[name]
    gc.set_threshold(50_000)  # as in taskhand's own processes
    Process.fork_server = ForkServer(clean_environment())


def pytest_xdist_auto_num_workers(config):
    """Two for each core, since tests often wait. Tests that are named run in this process."""
    return 0 if config.args_source is config.ArgsSource.ARGS else min(8, 2 * (os.cpu_count() or 1))


def pytest_xdist_make_scheduler(config, log):
    return FolderScheduling(config, log)


@pytest.fixture(autouse=True)
def _no_leaked_settings():
    """Loading an `.env` changes the environment, and the next test must not inherit that."""
    before = dict(os.environ)
    yield
    for name in os.environ.keys() - before.keys():
        if name.startswith(PERSONAL_PREFIXES):
            del os.environ[name]


@pytest.fixture(scope="session")
def postgres_server():
    """Shared: a test that stops or freezes a server starts its own."""
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_server():
    """Shared, so not for a `Stack`, whose workers would take another's messages. It may be fakeredis."""
    with RedisServer() as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty Redis."""
    redis_server.flush()
    return redis_server.url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind in turn."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/taskhand.db"
    server = request.getfixturevalue("postgres_server")
    url = server.new_database()
    request.addfinalizer(lambda: server.drop_database(url))  # before the system has to write it to disk
    return url


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if not item.get_closest_marker("may_skip"):
        _refuse_skip_in_ci(report)
    if report.failed:
        report.sections += take_logs()
    elif report.when == "teardown":
        take_logs()
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    _refuse_skip_in_ci(report)
    return report


def _refuse_skip_in_ci(report):
    if IN_CI and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI must run every test. {report.longrepr[-1]}"
