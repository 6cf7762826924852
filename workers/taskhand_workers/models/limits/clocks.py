"""What a model's limits allow just now: kept in Redis for the fleet, or by one worker while Redis is away.

Each rate is a clock that a call pushes forward by its share of the minute. A call may go when no clock
is ahead of the real one, so calls are evenly spaced and a large one is never starved by small ones.

Jobs whose turn is far off wait elsewhere, with their ranks in a sorted set. Nothing is booked for them:
whenever the line is short, one worker is told how many of the first to call back.

A rank orders one tenant's calls. Between tenants, the one that has been served least for its weight goes
first. A tenant that was idle has saved nothing up: it starts from a floor just behind the others.
"""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, repeat
from typing import Any, NamedTuple

from redis.asyncio import Redis

from taskhand._core import tenancy
from taskhand._core.turns import in_turns

USED_SHARE = 0.98
"""Of a configured rate. The rest absorbs the jitter between a grant and the call's arrival."""
LOCAL_SHARE = 0.8
"""Of a worker's even share, without Redis."""
POLL_SECONDS = 0.05
"""How often a worker asks for a place that another holds."""
BACKGROUND_RANK = 1e12
"""From this rank on, a call leaves some capacity to others, unless another tenant's calls are waiting."""

_TAKE = """
local CATCH_UP, KEPT_SECONDS, KEPT_PLACES = 0.25, 0.25, 0.1
local LEAST_GAP, LONGEST_GAP, HALF_LIFE, SLOW_SECONDS = 0.01, 10, 15, 120
local FIRST_CUT, CUT = 1.2, 1.6
local AT_HAND_SECONDS, RECALL_SECONDS, MOST_RECALLED = 3, 1, 2000

local time = redis.call('TIME')
local now = tonumber(time[1]) + tonumber(time[2]) / 1e6
local me, n = ARGV[1], {}
for i = 2, #ARGV do n[i - 1] = tonumber(ARGV[i]) end
local lease, poll, background_rank = n[1], n[2], n[3]
local per_request, per_token, places = n[4], n[5], n[6]
local held, more_requests, more_tokens, pause, usual_gap = n[7], n[8], n[9], n[10], n[11]
local waiting, usual_tokens, call_seconds, recalls = n[12], n[13], n[14], n[15]
local wanted = {}
for i = 16, #ARGV - 1, 5 do
  local cost, weight = n[i + 3], n[i + 4]
  wanted[#wanted + 1] = {
    rank = n[i], tokens = n[i + 1], tenant = ARGV[i + 3], step = cost / weight,
    -- How far it may run ahead, so that workers need not take strict turns.
    lead = math.max(cost, 2 * poll) / weight,
  }
end

local s, names = {}, {
  'requests', 'tokens', 'slowed', 'paused', 'gap', 'cut_at', 'granted_at', 'recalled_at', 'floor',
}
local stored = redis.call('HMGET', KEYS[1], unpack(names))
for i, name in ipairs(names) do s[name] = tonumber(stored[i] or 0) end
local function push(clock, seconds)
  s[clock] = math.max(s[clock], now - CATCH_UP - KEPT_SECONDS) + seconds
end
push('requests', more_requests * per_request)
push('tokens', more_tokens * per_token)

local gap = 0
if now - s.cut_at < SLOW_SECONDS then gap = s.gap * 0.5 ^ ((now - s.cut_at) / HALF_LIFE) end
if pause > 0 then
  -- The calls that were under way together are refused together, and count as one.
  if now > s.paused and now - s.cut_at > 1 then
    -- At a configured pace, one refusal is more likely jitter than a wrong limit.
    gap = gap < usual_gap and usual_gap * FIRST_CUT or math.max(gap, LEAST_GAP) * CUT
    gap = math.min(gap, LONGEST_GAP)
    s.gap, s.cut_at = gap, now
  end
  s.paused = math.max(s.paused, now + pause)
  s.slowed = s.paused
end

local function text(number) return string.format('%.6f', number) end
local served, tenants = {}, 0
local function served_to(tenant)
  served[tenant] = served[tenant] or tonumber(redis.call('ZSCORE', KEYS[4], tenant) or 0)
  return math.max(served[tenant], s.floor)
end
local best = {}  -- by tenant, the first rank that waits on another worker
local function note_waiting(tenant, rank)
  if not best[tenant] then tenants = tenants + 1 end
  best[tenant] = math.min(best[tenant] or math.huge, rank)
end
for _, call in ipairs(wanted) do note_waiting(call.tenant, math.huge) end

local busy, rivals, others_ahead, rival_tenants = held, 0, 0, {}
local workers = redis.call('HGETALL', KEYS[2])
for i = 1, #workers, 2 do
  local calls, expires, rank, waits, ahead, tenant =
    string.match(workers[i + 1], '(%S+) (%S+) (%S+) (%S+) ?(%S*) ?(%S*)')
  if tonumber(expires) < now then
    redis.call('HDEL', KEYS[2], workers[i])
  elseif workers[i] ~= me then
    busy = busy + tonumber(calls)
    if tonumber(waits) > now then
      rivals = rivals + 1
      rival_tenants[rivals] = tenant == '' and 'default' or tenant
      note_waiting(rival_tenants[rivals], tonumber(rank))
      others_ahead = others_ahead + (tonumber(ahead) or 0)
    end
  end
end

local function wait_and_places(rank)
  local due, open = math.max(s.requests, s.tokens, s.slowed), places
  if rank >= background_rank and tenants <= 1 then
    due, open = due + KEPT_SECONDS, math.max(1, places - math.ceil(places * KEPT_PLACES))
  end
  return math.max(0, due - now, s.paused - now), open
end

local function is_early(index)
  local call = wanted[index]
  if call.rank > best[call.tenant] + 1 then return true end
  if tenants == 1 then return false end
  local start = served_to(call.tenant) - call.lead - 1e-5
  for _, tenant in ipairs(rival_tenants) do
    if served_to(tenant) < start then return true end
  end
  for i = index + 1, #wanted do  -- the worker ordered them by what it last heard
    if served_to(wanted[i].tenant) < start then return true end
  end
  return false
end

local granted, wait, open, next_rank, next_tenant, waits = 0, 0, 0, 0, '', 0
for i, call in ipairs(wanted) do
  wait, open = wait_and_places(call.rank)
  if (places > 0 and busy + granted >= open) or is_early(i) then wait = math.max(wait, poll) end
  if wait > 0 then
    next_rank, next_tenant, waits = call.rank, call.tenant, now + 1
    break
  end
  granted, s.granted_at = granted + 1, now
  push('requests', per_request)
  push('tokens', call.tokens * per_token)
  push('slowed', gap)
  local start = served_to(call.tenant)
  served[call.tenant], s.floor = start + call.step, math.max(s.floor, start - 2 * call.lead)
  redis.call('ZADD', KEYS[4], text(served[call.tenant]), call.tenant)
end

local absent, absent_tenant, absent_due
while not absent do
  local first = redis.call('ZRANGE', KEYS[5], 0, 0, 'WITHSCORES')
  if not first[1] then break end
  absent_tenant, absent_due = first[1], math.max(tonumber(first[2]), served_to(first[1]))
  absent = tonumber(redis.call('ZRANGE', KEYS[3] .. ':' .. first[1], 0, 0, 'WITHSCORES')[2] or '')
  if absent then
    redis.call('ZADD', KEYS[5], text(absent_due), absent_tenant)
  else
    redis.call('ZREM', KEYS[5], absent_tenant)
  end
end

-- Only the calls that go before the first absent job count, or newcomers could keep it out for ever.
local ahead, room, turns = waiting - granted, 0, {}
for i = granted + 1, absent and #wanted or 0 do
  local call = wanted[i]
  local turn, is_own = turns[call.tenant] or served_to(call.tenant), call.tenant == absent_tenant
  if (is_own and call.rank > absent) or (not is_own and turn > absent_due) then
    ahead = i - 1 - granted
    break
  end
  turns[call.tenant] = turn + call.step
end
if absent and recalls > 0 and now - s.recalled_at >= RECALL_SECONDS then
  local due, own_places = wait_and_places(absent)
  local each = math.max(per_request, usual_tokens * per_token, gap, AT_HAND_SECONDS / MOST_RECALLED)
  room = math.ceil((AT_HAND_SECONDS - due) / each)
  if places > 0 then
    local free = math.max(0, own_places - busy - granted)
    local lasts = call_seconds > 0 and call_seconds or AT_HAND_SECONDS
    if free == 0 then lasts = math.max(lasts, now - s.granted_at) end
    room = math.min(room, free + math.ceil(own_places * AT_HAND_SECONDS / lasts))
  end
  room = math.max(0, room - ahead - others_ahead)
  if room > 0 then s.recalled_at = now end
end

local fields = {}
for i, name in ipairs(names) do fields[2 * i - 1], fields[2 * i] = name, text(s[name]) end
redis.call('HSET', KEYS[1], unpack(fields))
local mine = {text(held + granted), text(now + lease), text(next_rank), text(waits), text(ahead), next_tenant}
redis.call('HSET', KEYS[2], me, table.concat(mine, ' '))
redis.call('ZREMRANGEBYSCORE', KEYS[4], '-inf', text(s.floor))
for _, i in ipairs({1, 2, 4}) do redis.call('EXPIRE', KEYS[i], 3600) end
local answer = {granted, text(wait), text(gap), rivals, others_ahead, absent and 1 or 0, room, text(s.floor)}
for tenant in pairs(best) do
  answer[#answer + 1] = tenant
  answer[#answer + 1] = text(served_to(tenant))
end
return answer
"""

# KEYS[3] begins the name of each tenant's absent jobs. KEYS[5] has its clock at the turn of the first.
_SEND_AWAY = """
for i = 1, #ARGV, 5 do
  local tenant, due = ARGV[i + 2], ARGV[i + 3]
  redis.call('ZADD', KEYS[3] .. ':' .. tenant, ARGV[i + 1], ARGV[i])
  redis.call('EXPIRE', KEYS[3] .. ':' .. tenant, 3600)
  local known = redis.call('ZSCORE', KEYS[5], tenant)
  if not known or tonumber(due) < tonumber(known) then redis.call('ZADD', KEYS[5], due, tenant) end
  redis.call('HSET', KEYS[6], tenant, ARGV[i + 4])
end
local places, tenants = {}, redis.call('ZCARD', KEYS[5])
for i = 1, #ARGV, 5 do
  places[#places + 1] = tenants * redis.call('ZRANK', KEYS[3] .. ':' .. ARGV[i + 2], ARGV[i])
end
for i = 5, 6 do redis.call('EXPIRE', KEYS[i], 3600) end
return places
"""

_FIRST_AWAY = """
local found = {}
local first = redis.call('ZRANGE', KEYS[5], 0, ARGV[1] - 1, 'WITHSCORES')
for i = 1, #first, 2 do
  local tenant = first[i]
  local served = redis.call('ZSCORE', KEYS[4], tenant) or redis.call('HGET', KEYS[1], 'floor') or '0'
  local step, jobs = redis.call('HGET', KEYS[6], tenant) or '1', redis.call('ZCARD', KEYS[3] .. ':' .. tenant)
  found[#found + 1] = {tenant, first[i + 1], served, step, jobs}
end
return found
"""


@dataclass(frozen=True, slots=True)
class Limits:
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    max_concurrency: int | None = None

    @property
    def seconds_per_request(self) -> float:
        return 60 / USED_SHARE / self.requests_per_minute if self.requests_per_minute else 0.0

    @property
    def seconds_per_token(self) -> float:
        return 60 / USED_SHARE / self.tokens_per_minute if self.tokens_per_minute else 0.0

    def seconds(self, tokens: float) -> float:
        """The share of the minute that a call takes."""
        return max(self.seconds_per_request, tokens * self.seconds_per_token)


class Want(NamedTuple):
    rank: float
    tokens: float
    tenant: str = tenancy.DEFAULT
    cost: float = 1
    """The seconds of the whole capacity that it takes."""
    weight: float = 1


class Absence(NamedTuple):
    job_id: str
    rank: float
    tenant: str = tenancy.DEFAULT
    due: float = 0
    """Its tenant's clock at its turn."""
    step: float = 1


@dataclass(slots=True)
class Report:
    """What a worker has learnt since it last asked, and what it asks for."""

    more_requests: int = 0
    more_tokens: float = 0
    """What its calls really used, less what was reserved for them."""
    pause_seconds: float = 0
    """Above 0 after a 429."""
    usual_gap_seconds: float = 0
    held: int = 0
    """All its calls under way. As a total, it mends whatever Redis has lost."""
    wanted: list[Want] = field(default_factory=list)
    """Its first waiting calls."""
    waiting: int = 0
    usual_tokens: float = 0
    call_seconds: float = 0
    recalls: bool = False
    """Whether it could call absent jobs back just now."""


@dataclass(frozen=True, slots=True)
class Verdict:
    granted: int
    wait_seconds: float
    gap_seconds: float = 0.0
    """The least time between calls, while the fleet is slowed by a 429."""
    rivals: int = 0
    """Other workers with waiting calls."""
    rivals_calls: int = 0
    """Those of their calls that go before any absent job."""
    has_absent: bool | None = None
    """`None` without Redis."""
    room: int = 0
    """How many absent jobs this worker is to call back."""
    floor: float | None = None
    served: Mapping[str, float] = field(default_factory=dict)
    """The clocks of the tenants that were named."""


class SharedAllowance:
    def __init__(self, redis: Redis, key: str, limits: Limits, worker_id: str, lease_seconds: float) -> None:
        self._keys = [f"{key}:{part}" for part in ("clocks", "workers", "absent", "served", "away", "steps")]
        self._fixed: list[str | float] = [worker_id, lease_seconds, POLL_SECONDS, BACKGROUND_RANK]
        self._fixed += [limits.seconds_per_request, limits.seconds_per_token, limits.max_concurrency or 0]
        self._redis = redis
        self._take, self._send_away = redis.register_script(_TAKE), redis.register_script(_SEND_AWAY)
        self._first_away = redis.register_script(_FIRST_AWAY)

    async def take(self, report: Report) -> Verdict:
        news = [report.more_requests, report.more_tokens, report.pause_seconds, report.usual_gap_seconds]
        news += [report.waiting, report.usual_tokens, report.call_seconds, int(report.recalls)]
        wanted = [part for call in report.wanted for part in call]
        answer = await self._take(self._keys, [*self._fixed, report.held, *news, *wanted])
        granted, wait, gap, rivals, rivals_calls, has_absent, room, floor, *clocks = answer
        served = {name.decode(): float(at) for name, at in zip(clocks[::2], clocks[1::2], strict=True)}
        return Verdict(
            granted,
            float(wait),
            float(gap),
            rivals,
            rivals_calls,
            bool(has_absent),
            room,
            float(floor),
            served,
        )

    async def add_absent(self, jobs: Sequence[Absence]) -> list[int]:
        """For each, about how many absent jobs are before it."""
        return list(await self._send_away(self._keys, [part for job in jobs for part in job]))

    async def first_absent(self, count: int) -> list[Absence]:
        """In the order of their turns."""
        lines = {
            name.decode(): (max(float(due), float(served)), float(step), jobs)
            for name, due, served, step, jobs in await self._first_away(self._keys, [count])
        }
        order = in_turns((due, repeat((name, step), jobs)) for name, (due, step, jobs) in lines.items())
        counts = Counter(name for _, name in islice(order, count))
        pipeline = self._redis.pipeline(transaction=False)
        for name, jobs in counts.items():
            pipeline.zrange(f"{self._keys[2]}:{name}", 0, jobs - 1, withscores=True)
        found: list[Any] = await pipeline.execute()
        first = [
            (due, [(Absence(id.decode(), rank, name, due, step), step) for id, rank in ranked])
            for name, ranked in zip(counts, found, strict=True)
            for due, step, _ in [lines[name]]
        ]
        return [job for _, job in in_turns(first)]

    async def remove_absent(self, called: Sequence[Absence], gone: Sequence[Absence]) -> None:
        pipeline, due = self._redis.pipeline(transaction=False), dict[str, float]()
        for job in called:
            due[job.tenant] = due.get(job.tenant, job.due) + job.step
        for job in (*called, *gone):
            pipeline.zrem(f"{self._keys[2]}:{job.tenant}", job.job_id)
        if due:
            pipeline.zadd(self._keys[4], due, xx=True)
        await pipeline.execute()


class LocalAllowance:
    """Assumes that every other worker is as busy as this one."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._due = 0.0

    def take(self, report: Report, workers: int) -> Verdict:
        limits, now, stretch = self._limits, time.monotonic(), workers / LOCAL_SHARE
        owed = max(0.0, report.more_tokens) * limits.seconds_per_token * stretch
        self._due = max(max(self._due, now) + owed, now + report.pause_seconds)
        places = limits.max_concurrency and max(1, limits.max_concurrency // workers)
        for granted, call in enumerate(report.wanted):
            if self._due > now:
                return Verdict(granted, self._due - now)
            if places and report.held + granted >= places:
                return Verdict(granted, POLL_SECONDS)
            self._due += limits.seconds(call.tokens) * stretch
        return Verdict(len(report.wanted), self._due - now if not report.wanted else 0.0)
