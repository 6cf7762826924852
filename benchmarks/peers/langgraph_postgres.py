"""LangGraph's agent, checkpointed to PostgreSQL at each step. It has no queue, so threads call it."""

from concurrent.futures import Future, ThreadPoolExecutor

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.rows import dict_row
from psycopg_pool import ConnectionPool
from standard_job import DATABASE_URL, INSTRUCTIONS, MODEL, SLOTS, add, obey

options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
checkpointer = PostgresSaver(ConnectionPool(DATABASE_URL, max_size=SLOTS, kwargs=options, open=True))
agent = create_agent(ChatOpenAI(model=MODEL), [add], system_prompt=INSTRUCTIONS, checkpointer=checkpointer)
threads = ThreadPoolExecutor(SLOTS)
started: dict[str, Future[str]] = {}


def run(text: str) -> str:
    request = {"messages": [{"role": "user", "content": text}]}
    state = agent.invoke(request, {"configurable": {"thread_id": text}}, durability="sync")
    return state["messages"][-1].content


def submit(texts: list[str]) -> None:
    started.update({text: threads.submit(run, text) for text in texts})


if __name__ == "__main__":
    checkpointer.setup()
    obey(submit=submit, run=run, answers=lambda texts: [started.pop(text).result() for text in texts])
