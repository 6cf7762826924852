"""Runs `python -m taskhand` in forks of one process that has imported the libraries.

That saves two thirds of each start. taskhand's own code is imported afresh in every fork.
Each line of stdin asks for one process, and a line of stdout answers with its id.
"""

import gc
import json
import os
import runpy
import signal
import sys
from importlib import import_module
from pathlib import Path

LIBRARIES = """
    aiohttp alembic.command alembic.config celery.worker.consumer click fastapi genai_prices.data httpx2
    jsonschema kombu.transport.redis prometheus_client psycopg redis.asyncio rich.console
    sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite uvicorn uvloop yaml
""".split()  # noqa: SIM905


def next_request():
    """Returns only in the process that is to run the request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        request = json.loads(line)
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            if pid := os.fork():
                record_exit(pid, Path(request["status"]))
            return request
    sys.exit()


def record_exit(pid, file):
    """Only a parent learns an exit status, so each process has one that writes it down."""
    try:
        os.closerange(0, 3)
        file.write_text(f"{os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}\n")
    finally:
        os._exit(0)


def become(request):
    os.setsid()
    print(os.getpid(), flush=True)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for stream in (1, 2):
        os.dup2(os.open(request["log"], os.O_WRONLY | os.O_APPEND), stream)
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["args"]
    runpy.run_module("taskhand", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    gc.disable()
    for name in LIBRARIES:
        import_module(name)
    gc.freeze()
    gc.enable()
    become(next_request())
