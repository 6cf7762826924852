"""Have a release leave unfinished work in SQLite and in PostgreSQL, and keep both as text.

    PYTHONPATH=tests uv run python -m store.db.upgrade.write CHECKOUT VERSION

CHECKOUT is a checkout of the release, after `uv sync`. The dumps go to the folder VERSION beside this file,
where `test_upgrade.py` finds them. A release's dumps are never written again once they are committed.
"""

import re
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import PostgresServer, Process, eventually
from taskhand.testing import Gate, ScriptedModel, http_error

from .scene import FOLDER, TOOLS_BY_INPUT, Scene, answer, topic

TIMER_SECONDS = 30
HELD = {
    ("cut in a model call", 1),
    ("children in turn, slow", 0),
    ("children at once, slow", 0),
    ("part 2, slow", 0),
    ("part 4, slow", 0),
    ("Polish it.", 0),
    ("turn 2", 0),
}


class Release(Scene):
    def __init__(self, checkout, database_url=None):
        super().__init__(ScriptedModel(self._reply), database_url)
        self._program = [checkout / ".venv/bin/python", "-m", "taskhand"]
        self._gate = Gate()
        self.env["BEFORE_THE_UPGRADE"] = "1"

    def spawn(self, *args, env=None):
        process = Process(*args, env=self.env, cwd=self.folder, program=self._program)
        return self._cleanup.enter_context(process)

    def _reply(self, request):
        if topic(request) == ("backing off", 1):
            return http_error(503, headers={"Retry-After": str(TIMER_SECONDS)})
        return answer(request).held(self._gate) if topic(request) in HELD else answer(request)

    def case(self, name, agent="clerk", **fields):
        input = None if "input_file" in fields else name
        return self.submit(agent, input, metadata={"case": name}, **fields)

    def leave_work_unfinished(self):
        self.start()
        done = self.wait(self.case("done"))
        self.wait(self.case("turn 1", conversation_id="talk"))
        rows = "input\n" + "".join(f"row {number}\n" for number in range(1, 5))
        batch = self.post("/v1/batches", content=rows, params={"agent": "clerk", "sample": 2})
        eventually(lambda: self.get(f"/v1/batches/{batch['id']}")["status"] == "paused")

        for name in [*TOOLS_BY_INPUT, "turn 2", "turn 3"]:
            if name not in ("done", "queued"):
                self.case(name, conversation_id="talk" if name.startswith("turn") else None)
        self.case("chunks", "reader", input_file="report.txt")
        self.case("chain", "chained")
        self.case("later", run_at=(datetime.now(UTC) + timedelta(seconds=TIMER_SECONDS)).isoformat())
        self._gate.wait(len(HELD))
        eventually(self._has_settled)

        self.workers[0].kill()
        self.case("queued")
        schema = {"type": "object", "properties": {"words": {"type": "integer"}}, "required": ["words"]}
        self.case("with options", output_schema=schema, context={"shop": "Leeds"}, memory_scope="ada")
        self.post(f"/v1/jobs/{done['id']}/fork", {"from_step": "round:1/model", "instructions": "Be brief."})
        self.api.kill()

    def _has_settled(self):
        states = [job["waiting_on"] or job["status"] for job in self.list("/v1/jobs")]
        assert {"approval", "retry", "turn"} <= set(states), states
        assert states.count("running") == len(HELD) + 2, states  # and the two tools that hang
        assert {"ship cut in a tool", "reserve cut in an idempotent tool"} <= set(self.tool_calls())
        return not {"queued", "worker"} & set(states)


def dump_sqlite(url):
    """Not by `iterdump`, which cannot restore a full-text index. The triggers fill that one."""
    with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as database:
        kinds = {name: kind for _, name, kind, *_ in database.execute("PRAGMA table_list")}
        schema = database.execute("SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL").fetchall()
        lines = [" ".join(sql.split()) for name, sql in schema if kinds.get(name) != "shadow"]
        for table in (name for name, _ in schema if kinds.get(name) == "table"):
            columns = [f'quote("{name}")' for _, name, *_ in database.execute(f"PRAGMA table_info({table})")]
            rows = database.execute(f"SELECT {', '.join(columns)} FROM {table}")
            lines += [f"INSERT INTO {table} VALUES ({', '.join(row)})" for row in rows]
    return "".join(f"{line};\n" for line in lines)


def dump_postgresql(url):
    """Without the comments, settings and psql commands, which vary with the server's version."""
    text = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--no-privileges", url], text=True)
    return re.sub(r"^(--.*|SET .*|\\.*|)\n", "", text, flags=re.M)


def write(checkout, database_url, dump, path):
    with Release(checkout, database_url) as release:
        release.leave_work_unfinished()
        text = dump(release.database_url).replace(f"{socket.gethostname()}-", "host-")
        for private in (checkout, FOLDER, release.folder, release.redis.password, "scripted-key"):
            assert str(private) not in text, f"The dump holds {private}."
    path.write_text(text)


if __name__ == "__main__":
    checkout, folder = Path(sys.argv[1]).resolve(), FOLDER / sys.argv[2]
    folder.mkdir(exist_ok=True)
    write(checkout, None, dump_sqlite, folder / "sqlite.sql")
    with PostgresServer() as server:
        write(checkout, server.new_database(), dump_postgresql, folder / "postgresql.sql")
