"""DBOS: a workflow on a queue, with each model call and tool call a step."""

import json
from typing import Any

from dbos import DBOS, SetWorkflowID
from openai import OpenAI
from standard_job import DATABASE_URL, MODEL, SLOTS, TOOLS, add, first_messages, obey

DBOS(config={"name": "benchmark", "system_database_url": DATABASE_URL, "log_level": "WARNING"})
model = OpenAI()
add_step = DBOS.step()(add)


@DBOS.step()
def ask(messages: list[Any]) -> dict[str, Any]:
    reply = model.chat.completions.create(model=MODEL, messages=messages, tools=TOOLS)
    return reply.choices[0].message.model_dump(exclude_none=True)


@DBOS.workflow()
def agent(text: str) -> str:
    messages = first_messages(text)
    while "tool_calls" in (reply := ask(messages)):
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = add_step(**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(result)})
    return reply["content"]


def enqueue(text: str) -> Any:
    with SetWorkflowID(text):
        return queue.enqueue(agent, text)


def submit(texts: list[str]) -> None:
    for text in texts:
        enqueue(text)


if __name__ == "__main__":
    DBOS.launch()
    # Polling once a second, its default, would make it wait rather than work.
    queue = DBOS.register_queue("agents", worker_concurrency=SLOTS, polling_interval_sec=0.1)
    obey(
        submit=submit,
        run=lambda text: enqueue(text).get_result(polling_interval_sec=0.01),
        answers=lambda texts: [DBOS.retrieve_workflow(text).get_result() for text in texts],
    )
    DBOS.destroy()
