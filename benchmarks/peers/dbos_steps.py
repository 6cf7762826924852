"""DBOS: a workflow of ten steps, on a queue."""

from dbos import DBOS, SetWorkflowID
from standard_job import DATABASE_URL, SLOTS, add, obey

DBOS(config={"name": "benchmark", "system_database_url": DATABASE_URL, "log_level": "WARNING"})
add_step = DBOS.step()(add)


@DBOS.workflow()
def ten_steps(text: str) -> str:
    total = int(text)
    for number in range(10):
        total = add_step(total, number)
    return str(total)


def submit(texts: list[str]) -> None:
    for text in texts:
        with SetWorkflowID(text):
            queue.enqueue(ten_steps, text)


if __name__ == "__main__":
    DBOS.launch()
    queue = DBOS.register_queue("workflows", worker_concurrency=SLOTS, polling_interval_sec=0.1)
    obey(submit=submit, answers=lambda texts: [DBOS.retrieve_workflow(text).get_result() for text in texts])
    DBOS.destroy()
