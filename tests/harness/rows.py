"""Jobs made through the store alone, and ways to look at a whole database."""

from functools import partial

import sqlalchemy as sa

from taskhand._core.spec import AgentSpec
from taskhand._store.db.tables import metadata
from taskhand._store.jobs import lifecycle, runs, submission
from taskhand._store.records import messages, steps

SPEC = AgentSpec(name="echo", instructions="You repeat.")


async def add_job(store, status="succeeded", **fields):
    new = submission.NewJob(spec=SPEC, input="hello", **fields)
    await store.write(partial(submission.submit, new=new), conversation_id=new.conversation_id, create=True)

    def run(tx):
        runs.claim(tx, new.id, "worker")
        job = tx.job(new.id)
        steps.note(tx, job, key="note")
        messages.add(tx, job, key="input", body={"role": "user", "content": "hello"}, in_history=True)
        if status == "failed":
            lifecycle.fail(tx, job, "broken", "It broke.")
        elif status != "running":
            lifecycle.end(tx, job, status)

    if status != "queued":
        await store.write(run, job_id=new.id)
    return new.id


def tables_that_mention(database_url, *texts):
    engine = sa.create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as connection:
        dumps = {
            name: repr(connection.execute(sa.select(one)).all()) for name, one in metadata.tables.items()
        }
    engine.dispose()
    return {name for name, dump in dumps.items() if any(text in dump for text in texts)}
