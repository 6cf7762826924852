"""The hand-written async queue: taskiq on Redis streams and uvloop, the async OpenAI client on aiohttp, and
one asyncpg statement, which is its own commit, for each step."""

import asyncio
import gc
import json
import os
from typing import Any

import asyncpg
import uvloop
from openai import AsyncOpenAI, DefaultAioHttpClient
from redis.asyncio import Redis
from standard_job import DATABASE_URL, MODEL, SLOTS, TOOLS, add, first_messages, obey
from taskiq import TaskiqEvents, TaskiqState
from taskiq_redis import RedisStreamBroker

TABLES = """
    CREATE TABLE job (input text PRIMARY KEY, output text);
    CREATE TABLE step (job text, position int, message json, PRIMARY KEY (job, position))"""

broker = RedisStreamBroker(os.environ["REDIS_URL"], consumer_id="0")
redis = Redis.from_url(os.environ["REDIS_URL"])
state = broker.state


@broker.on_event(TaskiqEvents.WORKER_STARTUP, TaskiqEvents.CLIENT_STARTUP)
async def connect(state: TaskiqState) -> None:
    state.database = await asyncpg.create_pool(DATABASE_URL, min_size=1, max_size=SLOTS, reset=keep)
    state.model = AsyncOpenAI(http_client=DefaultAioHttpClient())
    gc.freeze()


async def keep(connection: asyncpg.Connection) -> None:
    """By default, the pool spends a round trip on resetting each connection that it gets back."""


@broker.task(task_name="agent")
async def agent(text: str, is_awaited: bool = False) -> None:
    messages = first_messages(text)

    async def record(message: dict[str, Any]) -> None:
        messages.append(message)
        row = (text, len(messages), json.dumps(message))
        await state.database.execute("INSERT INTO step VALUES ($1, $2, $3)", *row)

    while True:
        answer = await state.model.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
        reply = answer.choices[0].message
        await record(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            result = add(**json.loads(call.function.arguments))
            await record({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    await state.database.execute("UPDATE job SET output = $2 WHERE input = $1", text, reply.content)
    if is_awaited:  # taskiq's own wait for a result polls
        await redis.rpush(f"answer:{text}", reply.content)


async def submit(texts: list[str], is_awaited: bool = False) -> None:
    async def client() -> None:
        for text in remaining:
            await state.database.execute("INSERT INTO job VALUES ($1)", text)
            await agent.kiq(text, is_awaited)

    remaining = iter(texts)
    await asyncio.gather(*(client() for _ in texts[:SLOTS]))


async def run(text: str) -> str:
    await submit([text], is_awaited=True)
    return (await redis.blpop([f"answer:{text}"]))[1].decode()


async def answers(texts: list[str]) -> list[str | None]:
    found = dict(await state.database.fetch("SELECT input, output FROM job WHERE input = ANY($1)", texts))
    return [found[text] for text in texts]


if __name__ == "__main__":
    wait = uvloop.new_event_loop().run_until_complete
    wait(broker.startup())
    wait(state.database.execute(TABLES))
    obey(
        submit=lambda texts: wait(submit(texts)),
        run=lambda text: wait(run(text)),
        answers=lambda texts: wait(answers(texts)),
    )
