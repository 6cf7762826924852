"""Fair shares of a queue's slots. Each worker has a dealer, and they take turns; there is no leader.

A queue is first in, first out until two tenants wait on it, or one is at its `max_running`. From then until
its backlog is gone it is dealt: several times a second, its messages are replaced by a hand, the next few
jobs in fair order. A deal only reads the database. If deals stop, the reaper finds the jobs without messages.
"""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from taskhand._core import jsonio
from taskhand._core.messaging import envelope
from taskhand._core.messaging.broker import REDIS_ERRORS, Broker
from taskhand._core.messaging.notices import Doorbell
from taskhand._store import Store
from taskhand._store.db.tables.jobs import PRIORITIES
from taskhand._store.jobs import shares
from taskhand_workers.base import tasks

PASS_SECONDS = 0.2
SHORTEST_PASS_SECONDS = 0.05
CROWDED_PASSES = 3
"""While more tenants wait than a hand holds, and hands last, deals are this many passes apart."""
DEALT_SECONDS = 5
"""After a deal, for how long the reaper leaves the queue to the dealers."""
LEAST_HAND, LARGEST_HAND = 128, 5000

# A debt is in slots. It evens out what a hand cannot foresee: whose jobs will end, and how soon.
_SECONDS_PER_DEBT = 4
"""To hold a slot for this long, while others wait, counts as holding one more."""
_DEBT_PER_START = 0.005
_LARGEST_DEBT = 3
"""Plus the jobs that start between two deals. A tenant with long jobs must not be shut out for as long."""

_REPLACE = """
local CLAIM_SECONDS = 0.4
local time = redis.call('TIME')
local now = tonumber(time[1]) + tonumber(time[2]) / 1e6
local hand, taken, list = KEYS[1], KEYS[2], KEYS[3]

-- A job whose message was just taken may still look unclaimed in the database.
local head, popped = redis.call('LINDEX', list, -1), {}
for _, card in ipairs(redis.call('LRANGE', hand, 0, -1)) do
  local job_id, tenant = string.match(card, '(%S+) (%S+)')
  if head and string.find(head, job_id, 1, true) then break end
  redis.call('ZADD', taken, string.format('%.6f', now), card)
  popped[#popped + 1] = tenant
end
redis.call('ZREMRANGEBYSCORE', taken, '-inf', string.format('%.6f', now - CLAIM_SECONDS))

redis.call('DEL', hand)
if ARGV[1] == 'more' then redis.call('DEL', unpack(KEYS, 3)) end
for i = 2, #ARGV, 2 do
  if not redis.call('ZSCORE', taken, ARGV[i]) then
    redis.call('RPUSH', hand, ARGV[i])
    redis.call('LPUSH', list, ARGV[i + 1])
  end
end
for i = 1, 2 do redis.call('EXPIRE', KEYS[i], 5) end
return popped
"""


@dataclass
class _Table:
    """What one deal leaves for the next. Its loss costs only a moment's fairness."""

    debts: dict[str, float] = field(default_factory=dict)
    """Over the tenant's weight."""
    starts: float = 0
    """Between two deals, of late."""

    def charge(self, tenants: Mapping[str, shares.Standing], seconds: float) -> None:
        owed = {
            name: self.debts.get(name, 0) + one.running * seconds / _SECONDS_PER_DEBT / one.weight
            for name, one in tenants.items()
        }
        least = min((owed[name] for name, one in tenants.items() if one.room != 0), default=0)
        most = _LARGEST_DEBT + self.starts
        self.debts = {
            name: min(debt - least, most / tenants[name].weight)
            for name, debt in owed.items()
            if debt > least
        }

    def note_starts(self, tenants: Mapping[str, shares.Standing], started: Sequence[str]) -> None:
        self.starts = max(len(started), 0.8 * self.starts)
        for name in started:
            if name in tenants:
                self.debts[name] = self.debts.get(name, 0) + _DEBT_PER_START / tenants[name].weight


class Dealer:
    def __init__(self, store: Store, queues: Sequence[str], is_busy: Callable[[], bool]) -> None:
        self._store, self._queues, self._is_busy = store, queues, is_busy
        self._dealt: set[str] = set()
        self._owed: set[str] = set()
        """The queues of which this worker may have dropped a message."""
        self._is_urgent = False
        self._news = asyncio.Event()

    def hurry(self) -> None:
        """A tenant with a `max_running` has room again."""
        self._is_urgent = True
        self._news.set()

    def put_back(self, queue: str | None = None) -> None:
        """A message was used up, and its job still waits."""
        self._owed.update([queue] if queue else self._queues)
        self.hurry()

    def is_out_of_turn(self, queue: str, priority: int) -> bool:
        """Redis hands out a message of a higher priority before the hand."""
        return queue in self._dealt and priority < PRIORITIES["normal"]

    async def deal_forever(self, broker: Broker) -> None:
        async def one_pass() -> float:
            is_urgent, self._is_urgent = self._is_urgent, False
            for queue in self._queues:
                # A queue whose workers have time to spare has no backlog to share.
                if is_urgent or queue in self._dealt or queue in self._owed or self._is_busy():
                    with suppress(*REDIS_ERRORS):  # those who send report the outage
                        await self.look(broker, queue, is_urgent=is_urgent)
            if is_urgent:
                await asyncio.sleep(SHORTEST_PASS_SECONDS)
            return 0 if self._is_urgent else PASS_SECONDS

        await tasks.repeat("The dealer's pass", one_pass, retry_seconds=1, news=self._news)

    async def look(self, broker: Broker, queue: str, *, is_urgent: bool = False) -> None:
        """Deal, if the queue needs it and no other worker just has."""
        key = broker.deal_key(queue)
        lists = [broker.list_key(queue, priority) for priority in PRIORITIES.values()]
        if queue not in self._dealt | self._owed and not await broker.redis.exists(key, *lists):
            return
        gap_ms = int(900 * (SHORTEST_PASS_SECONDS if is_urgent else PASS_SECONDS))
        asking: Any = broker.redis.pipeline(transaction=False)
        asking.get(key).pttl(key).exists(*lists)
        asking.set(turn := f"{key}:turn:{gap_ms}", "", nx=True, px=gap_ms)
        stored, ms_left, has_messages, is_our_turn = await asking.execute()
        (self._dealt.add if stored else self._dealt.discard)(queue)
        is_owed = queue in self._owed
        if not (stored or is_owed or has_messages):
            return
        if not is_our_turn:
            self._is_urgent |= is_urgent
            return
        self._owed.discard(queue)
        began = time.monotonic()
        waiting = await self._store.read(shares.waiting, queue)
        if not (stored or len(waiting) > 1 or (is_owed and waiting)):
            return
        tenants = await self._store.read(shares.standings, queue, waiting)
        table = _Table(**jsonio.loads(stored or b"{}"))
        table.charge(tenants, DEALT_SECONDS - ms_left / 1000 if stored else 0)
        size = min(LARGEST_HAND, LEAST_HAND + int(3 * table.starts))
        hand, is_all = await self._store.read(shares.next_jobs, queue, tenants, table.debts, size)
        is_last = is_all and not has_messages
        if not (stored or is_last):  # first, or the reaper would send the whole backlog again
            await broker.redis.set(key, b"{}", ex=DEALT_SECONDS)
        table.note_starts(tenants, await _replace(broker, queue, lists, hand, is_last=is_last))
        if is_last:
            await broker.redis.delete(key, f"{key}:hand")
            self._dealt.discard(queue)
        else:
            await broker.redis.set(key, jsonio.dump_bytes(vars(table)), ex=DEALT_SECONDS)
            self._dealt.add(queue)
        # With thousands of tenants, dealing must not crowd out the work.
        if len(waiting) > size and has_messages:  # a newcomer could not count on the next hand anyway
            await broker.redis.pexpire(turn, CROWDED_PASSES * gap_ms)
        await asyncio.sleep(min(time.monotonic() - began, PASS_SECONDS) if is_urgent else 0)


async def _replace(
    broker: Broker, queue: str, lists: Sequence[str], hand: Sequence[tuple[str, Doorbell]], *, is_last: bool
) -> list[str]:
    """Gives the tenant of each job that was taken from the hand before."""
    key = broker.deal_key(queue)
    # As normal work, or a worker of several queues would serve only this one.
    keys = [f"{key}:hand", f"{key}:taken", broker.list_key(queue, PRIORITIES["normal"]), *lists]
    parts: list[Any] = ["last" if is_last else "more"]
    for tenant, bell in hand:
        parts += [f"{bell.job_id} {tenant} {bell.sent_at}", envelope.celery_message(bell)]
    return [tenant.decode() for tenant in await broker.redis.register_script(_REPLACE)(keys, parts)]
