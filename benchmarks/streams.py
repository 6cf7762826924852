"""Many open streams on one API process: what they hold, and the delay that taskhand adds to a token.

uv run --group ci benchmarks/streams.py

Each token is the time at which the model wrote it. Its delay runs from then until a client has parsed it,
so it also counts this process, which is the model and all the clients.
"""

import argparse
import asyncio
import random
import statistics
import time
from typing import Any

import aiohttp
import psutil
from aiohttp import web
from workload import cpu_seconds, harness

from taskhand._core import jsonio
from taskhand._launch.resources import raise_open_file_limit

IDLE_SECONDS = 10


async def serve_model(port: int, tokens: int, interval: float) -> web.ServerRunner:
    def chunk(**choice: Any) -> bytes:
        return b"data: %b\n\n" % jsonio.dump_bytes({"choices": [{"index": 0, **choice}]})

    async def answer(request: web.BaseRequest) -> web.StreamResponse:
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(tokens):
            await asyncio.sleep(random.uniform(0.5, 1.5) * interval)
            await response.write(chunk(delta={"content": f"{time.perf_counter():.6f} "}))
        await response.write(chunk(delta={}, finish_reason="stop") + b"data: [DONE]\n\n")
        return response

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    return runner


async def read_turn(stream: aiohttp.ClientResponse) -> list[float]:
    """The delay of each token of the conversation's next turn."""
    delays = []
    async for line in stream.content:
        if line.startswith(b"data: "):
            event = jsonio.loads(line[6:])
            if event["type"] == "text.delta":
                now = time.perf_counter()
                delays += [now - float(written) for written in event["data"]["text"].split()]
            elif event["type"] in ("job.succeeded", "job.failed"):
                return delays
    raise RuntimeError("A stream was closed.")


async def measure(stack: Any, database_port: int, model_port: int, options: argparse.Namespace) -> None:
    api = psutil.Process(stack.api.pid)
    pids = (api.pid, stack.workers[0].pid)

    def held() -> str:
        connections = sum(
            bool(one.raddr) and one.raddr.port == database_port for one in api.net_connections()
        )
        return f"{connections} database connections, {api.memory_info().rss / 2**20:.0f} MB"

    async def turn(number: int) -> list[float]:
        await asyncio.sleep(random.random())
        body = {"agent": "talker", "input": "Talk.", "conversation_id": f"c{number}"}
        (await session.post("/v1/jobs", json=body)).release()
        delays = await read_turn(streams[number])
        assert len(delays) == options.tokens, f"{len(delays)} of {options.tokens} tokens came"
        return delays

    model = await serve_model(model_port, options.tokens, 1 / options.tokens_per_second)
    unlimited = {"connector": aiohttp.TCPConnector(limit=0), "timeout": aiohttp.ClientTimeout(sock_read=60)}
    async with aiohttp.ClientSession(stack.url, raise_for_status=True, **unlimited) as session:
        print(f"API with no stream: {held()}")
        streams = [
            await session.get(f"/v1/conversations/c{number}/events", headers={"Accept": "text/event-stream"})
            for number in range(options.streams)
        ]
        await turn(0)  # warms the worker up
        began = cpu_seconds([api.pid])
        await asyncio.sleep(IDLE_SECONDS)
        idle = (cpu_seconds([api.pid]) - began) / IDLE_SECONDS
        print(f"API with {options.streams:,} idle streams: {held()}, {idle:.1%} of a core")
        for answering in options.answering:
            before = [cpu_seconds([pid]) for pid in pids]
            turns = await asyncio.gather(*map(turn, range(min(answering, options.streams))))
            cuts = statistics.quantiles([delay * 1000 for delays in turns for delay in delays], n=100)
            api_us, worker_us = (
                (cpu_seconds([pid]) - was) * 1e6 / (len(turns) * options.tokens)
                for pid, was in zip(pids, before, strict=True)
            )
            print(
                f"{len(turns):,} answering at {options.tokens_per_second:g} tokens/s each: "
                f"delay {cuts[49]:.1f} ms at the median, {cuts[98]:.1f} ms at p99; {held()}; "
                f"CPU per token {api_us:.0f} µs in the API and {worker_us:.0f} µs in the worker"
            )
    await model.cleanup()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument(
        "--answering", type=int, nargs="+", default=[1, 25, 100], help="answers under way at once"
    )
    parser.add_argument("--tokens", type=int, default=200, help="in an answer")
    parser.add_argument("--tokens-per-second", type=float, default=40)
    options = parser.parse_args()
    raise_open_file_limit()
    port = harness.free_port()
    env = {"OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1", "OPENAI_API_KEY": "none", "TASKHAND_MODEL": "m"}
    with (
        harness.PostgresServer(fsync=True) as postgres,
        harness.RedisServer(real=True) as redis,
        harness.Stack(
            {"agents/talker.md": "Talk."}, database_url=postgres.new_database(), redis=redis, env=env
        ) as stack,
    ):
        asyncio.run(measure(stack.start(), postgres.port, port, options))


if __name__ == "__main__":
    main()
