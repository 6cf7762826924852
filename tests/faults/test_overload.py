"""Callers who give up and ask again must not keep a slow database from catching up."""

import asyncio
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg

from harness import Stack, eventually
from taskhand._store.db.tables.fleet import RECEIPT


async def test_many_refused_writes_in_a_group_run_no_other_over_and_over(rig):
    runs = Counter()

    def write(tx, number):
        runs[number] += 1
        tx.insert(RECEIPT, {"worker_id": str(number), "serial": number})
        if number % 2:
            raise ValueError(number)
        return number

    writes = [rig.api.write(partial(write, number=number)) for number in range(100)]
    results = await asyncio.gather(*writes, return_exceptions=True)
    assert [str(result) for result in results] == [str(number) for number in range(100)]
    kept = await rig.api.read(lambda connection: connection.execute(RECEIPT.select()).all())
    assert sorted(row.serial for row in kept) == list(range(0, 100, 2))
    assert max(runs.values()) <= 4


def test_an_api_whose_writes_wait_takes_no_more_until_they_move(stage, postgres_server):
    url = postgres_server.new_database()
    with Stack(stage.config, stage.model, database_url=url) as stack, ThreadPoolExecutor() as pool:
        stack.start()
        job = stack.wait(stack.submit("player", stage.play("pay").text))
        with psycopg.connect(url) as blocker:
            blocker.execute("LOCK file")
            upload = pool.submit(stack.http.post, "/v1/files?name=a.txt", content=b"one")
            # With no body it would be refused anyway, and so never waits behind the upload.
            eventually(lambda: stack.http.post("/v1/jobs").status_code == 503)
            refused = stack.http.post("/v1/jobs", json={"agent": "player", "input": "more"})
            assert (refused.json()["code"], refused.headers["Retry-After"]) == ("database_unavailable", "1")
            assert [each["id"] for each in stack.get("/v1/jobs")["data"]] == [job["id"]]
        assert upload.result().is_success
        assert stack.wait(stack.submit("player", stage.play("pay").text))["output"] == "paid"
