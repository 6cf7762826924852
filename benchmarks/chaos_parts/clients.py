"""The customers: each order is submitted, followed to its end and checked, through the API."""

import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import aiohttp

from chaos_parts import workflows
from chaos_parts.agents import TICKET
from chaos_parts.counts import Call, Ledger, has_gap
from taskhand._core import jsonio

KINDS = (
    *["batch row"] * 4,
    *["tools", "workflow", "chain", "sub-agent"] * 2,
    *("tools", "tools", "tools", "streamed", "file", "plan", "code", "action"),
)
"""By an order's number. The rows that stand together are one batch."""
TENANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "heavy": {"weight": 3},
    "narrow": {"max_running": 30},
    "capped": {"monthly_budget_usd": 100_000},
    **{f"plain-{number}": {} for number in range(3)},
}
LOST_AFTER_SECONDS = 1800
"""Under overload, a batch's rows wait for minutes behind their tenant's other jobs."""

_ROWS = KINDS.count("batch row")
_AGENTS = {"workflow": "fulfil", "chain": "chained", "sub-agent": "boss", "plan": "planner", "code": "coder"}
_STEPS = {"workflow": None, "code": None, "chain": 7, "sub-agent": 4, "plan": 9}
_ENDED = ("succeeded", "failed", "cancelled")
_NO_ANSWER = (aiohttp.ClientError, TimeoutError)


def orders_with(order: int, total: int) -> range:
    """Those that are submitted together with this one, if it is their first."""
    place = order % len(KINDS)
    return range(order, min(total, order + (1 if place >= _ROWS else 0 if place else _ROWS)))


class Clients:
    def __init__(self, session: aiohttp.ClientSession, urls: Sequence[str], ledger: Ledger) -> None:
        self._session, self._urls, self._ledger = session, urls, ledger
        self.under_way: set[int] = set()
        self.succeeded: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.usage = {"cost_usd": 0.0, "unconfirmed_usd": 0.0}

    async def serve(self, orders: range) -> None:
        first = orders[0]
        kind = KINDS[first % len(KINDS)]
        self._ledger.calls.update({order: [] for order in orders})
        try:
            async with asyncio.timeout(LOST_AFTER_SECONDS):
                if kind == "batch row":
                    await self._batch(orders)
                else:
                    await (self._action(first) if kind == "action" else self._job(first, kind))
        except Exception as error:  # it counts as lost, and the run goes on
            self.errors[f"{kind}: {error!r}"] += 1
        finally:
            self.under_way.difference_update(orders)

    async def _job(self, order: int, kind: str) -> None:
        body: dict[str, Any] = {"agent": _AGENTS.get(kind, "clerk"), "input": f"order-{order}"}
        if kind == "file":
            file = await self._insist(order, "/v1/files?name=order.txt", f"file-{order}", data=body["input"])
            body |= {"input": f"See the file of number {order}.", "files": [file["id"]]}
        body["budget_usd"] = 0.02 if order // len(KINDS) % 2 else None
        job = await self._insist(order, "/v1/jobs", str(order), json=body)
        self.under_way.add(order)
        path, events = f"/v1/jobs/{job['id']}", None
        if kind == "workflow":
            await self._signal(order, path)
        elif kind == "streamed":
            events = await self._stream(order, path)
        await self._check(order, kind, await self._ended(order, path), events)

    async def _signal(self, order: int, path: str) -> None:
        """Some come early, some race a timeout, and some find the job without a worker."""
        chance = random.Random(order)
        for data in workflows.SIGNALS:
            await asyncio.sleep(chance.choice((0, 0, 0.2, 0.2, 0.4, 2.5)))
            await self._insist(order, f"{path}/signals/news", data, json=data)

    async def _stream(self, order: int, path: str) -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = []
        while not (events and events[-1]["type"].removeprefix("job.") in _ENDED):
            resume = {"Accept": "text/event-stream", "Last-Event-ID": str(events[-1]["id"] if events else 0)}
            with suppress(*_NO_ANSWER):
                async with self._request(order, "GET", f"{path}/events", resume, 30) as response:
                    async for line in response.content:
                        is_whole = line.startswith(b"data: ") and line.endswith(b"\n")
                        if is_whole and "id" in (event := jsonio.loads(line[6:])):
                            events.append(event)
            await asyncio.sleep(0.25)
        return events

    async def _batch(self, orders: range) -> None:
        first, rows = orders[0], "".join(f'{{"input": "order-{order}"}}\n' for order in orders)
        batch = await self._insist(first, "/v1/batches?agent=clerk&name=orders.jsonl", str(first), data=rows)
        self.under_way.update(orders)
        while not batch["finished_at"]:
            await asyncio.sleep(2)
            batch = await self._insist(first, f"/v1/batches/{batch['id']}")
        for job in (await self._insist(first, f"/v1/jobs?batch_id={batch['id']}"))["data"]:
            await self._check(int(job["input"]["input"].removeprefix("order-")), "batch row", job)
        self._ledger.totals["batches miscounted"] += batch["counts"]["succeeded"] != len(orders)

    async def _action(self, order: int) -> None:
        """A second request is a second call, so each has its number: none may run twice."""
        path = f"/v1/conversations/order-{order}/actions/adjust?agent=clerk"
        for attempt in itertools.count():
            with suppress(*_NO_ANSWER):
                body = {"order": order, "attempt": attempt}
                async with self._request(order, "POST", path, {}, 120, json=body) as response:
                    if response.ok:
                        result = (await response.json())["result"]
                        self._ledger.add(Call(time.time(), "", order, "end", "", (result,)))
                        self.succeeded["action"] += 1
                        return
            await asyncio.sleep(1)

    async def _ended(self, order: int, path: str) -> Any:
        while (job := await self._insist(order, f"{path}?wait=20"))["status"] not in _ENDED:
            pass
        return job

    async def _check(self, order: int, kind: str, job: Any, events: list[Any] | None = None) -> None:
        self.under_way.discard(order)
        for name in self.usage:
            self.usage[name] += job["usage"][name] or 0
        totals, output = self._ledger.totals, job["output"]
        totals["jobs moved off a dead worker"] += job["crashes"] > 0
        if job["status"] != "succeeded" or not (tickets := TICKET.findall(jsonio.dumps(output))):
            self.errors[f"{kind}: {job['error']['message'] if job['error'] else 'it has no answer'}"] += 1
            return
        ended_at = datetime.fromisoformat(job["finished_at"]).timestamp()
        self._ledger.add(Call(ended_at, "", order, "end", "", tuple(tickets)))
        if events is None:
            events = (await self._insist(order, f"/v1/jobs/{job['id']}/events?limit=1000"))["data"]
        signals = len(workflows.SIGNALS) if kind == "workflow" else 0
        totals["gaps in events"] += has_gap(events, _STEPS.get(kind, 6), signals, int(kind != "sub-agent"))
        totals["tool outcomes unknown"] += sum(
            event["type"] == "step.finished" and event["data"]["status"] == "unknown" for event in events
        )
        if signals:
            totals.update(workflows.count_signals(output["signals"]))
        self.succeeded[kind] += 1

    async def _insist(self, order: int, path: str, key: str | None = None, **body: Any) -> Any:
        """As a careful client would: again and again, and a POST under one key, until it is answered."""
        method, headers, seconds = ("POST", {"Idempotency-Key": key}, 4) if key else ("GET", {}, 30)
        pause = 0.5
        while True:
            with suppress(*_NO_ANSWER):
                async with self._request(order, method, path, headers, seconds, **body) as response:
                    answer = await response.read()
                    if response.ok:
                        return jsonio.loads(answer)
                    if response.status not in (409, 429, 503):
                        raise RuntimeError(f"{response.status} {answer[:200]!r}")
                    if response.status == 409 and "/signals/" in path:  # its job has failed
                        return None
            await asyncio.sleep(random.uniform(0.5, 1) * pause)
            pause, seconds = min(2 * pause, 4), min(2 * seconds, 30)

    def _request(
        self, order: int, method: str, path: str, headers: dict[str, str], seconds: float, **body: Any
    ) -> Any:
        url = self._urls[order // len(KINDS) // 2 % len(self._urls)] + path
        headers = headers | {"Taskhand-Tenant": tenant_of(order)}
        timeout = aiohttp.ClientTimeout(sock_read=seconds, sock_connect=2)
        return self._session.request(method, url, headers=headers, timeout=timeout, **body)


def tenant_of(order: int) -> str:
    return list(TENANTS)[order // _ROWS % len(TENANTS)]
