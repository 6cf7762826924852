"""The faults that other tests rely on are real."""

import sys

import psycopg
import pytest
import redis

from harness import PostgresServer, Process, RedisServer, eventually
from harness.process import descendants, survivors


def test_postgres_keeps_its_port_and_data_through_faults():
    with PostgresServer() as server:
        url = server.new_database()
        server.query("CREATE TABLE kept AS SELECT 1", url=url)
        server.freeze()
        with pytest.raises(psycopg.errors.ConnectionTimeout):
            psycopg.connect(url, connect_timeout=2)
        server.thaw()
        server.kill()
        with pytest.raises(psycopg.OperationalError):
            psycopg.connect(url)
        server.start()
        server.restart()
        assert server.query("SELECT * FROM kept", url=url) == [(1,)]


def test_redis_keeps_its_port_and_loses_its_data_through_faults():
    with RedisServer() as server:
        server.client().set("key", 1)
        server.freeze()
        with pytest.raises(redis.TimeoutError):
            server.client(socket_timeout=0.1, retry=None).ping()
        server.kill()
        server.start()
        assert server.client().get("key") is None


def test_even_a_frozen_and_deaf_child_dies_with_its_parent():
    script = """
import subprocess, time
from taskhand._launch.child import Child
deaf = "trap '' TERM; sleep 600 & echo deaf; kill -s STOP $$; wait"
child = Child(["sh", "-c", deaf], patience_seconds=1)
print("guarded")
time.sleep(600)
"""
    with Process("-c", script, program=[sys.executable]) as parent:
        parent.wait_for("deaf")
        parent.wait_for("guarded")
        family = descendants(parent.pid)
        assert len(family) == 3
        parent.kill()
        eventually(lambda: not survivors(family))
