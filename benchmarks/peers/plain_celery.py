"""The hand-rolled worker: Celery's threads pool, the openai SDK, and a SQLModel commit per step."""

import json
import os
from typing import Any

from celery import Celery
from openai import OpenAI
from sqlmodel import Field, Session, SQLModel, col, create_engine, select
from standard_job import DATABASE_URL, MODEL, SLOTS, TOOLS, add, first_messages, obey

app = Celery("plain_celery", broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
engine = create_engine(DATABASE_URL.replace("postgresql:", "postgresql+psycopg:"), pool_size=SLOTS)
model = OpenAI()


class Job(SQLModel, table=True):
    input: str = Field(primary_key=True)
    output: str | None = None


class Step(SQLModel, table=True):
    id: int | None = Field(None, primary_key=True)
    job: str = Field(index=True)
    message: str


def save(row: SQLModel) -> None:
    with Session(engine) as session:
        session.add(row)
        session.commit()


@app.task(name="agent")
def agent(text: str) -> str:
    messages = first_messages(text)

    def record(message: dict[str, Any]) -> None:
        messages.append(message)
        save(Step(job=text, message=json.dumps(message)))

    while True:
        reply = model.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS).choices[0].message
        record(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            break
        for call in reply.tool_calls:
            result = add(**json.loads(call.function.arguments))
            record({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    with Session(engine) as session:
        session.get_one(Job, text).output = reply.content
        session.commit()
    return reply.content


def submit(texts: list[str]) -> None:
    for text in texts:
        save(Job(input=text))
        agent.apply_async((text,), ignore_result=True)  # the cheaper way, as the result is in the database


def run(text: str) -> str:
    save(Job(input=text))
    return agent.delay(text).get()


def answers(texts: list[str]) -> list[str | None]:
    with Session(engine) as session:
        found = {job.input: job.output for job in session.exec(select(Job).where(col(Job.input).in_(texts)))}
    return [found[text] for text in texts]


if __name__ == "__main__":
    SQLModel.metadata.create_all(engine)
    obey(submit=submit, run=run, answers=answers)
