"""Real servers and real taskhand processes, for the tests and the benchmarks."""

from harness.process import Process, clean_environment
from harness.servers import PostgresServer, RedisServer
from harness.stack import Stack, write_files
from harness.waiting import eventually
from taskhand._launch.ports import free_port

__all__ = [
    "PostgresServer",
    "Process",
    "RedisServer",
    "Stack",
    "clean_environment",
    "eventually",
    "free_port",
    "write_files",
]
