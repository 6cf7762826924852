"""What a model's limits allow just now: kept in Redis for the fleet, or by one worker while Redis is away.

Each rate is a clock that a call pushes forward by its share of the minute. A call may go when no clock
is ahead of the real one, so calls are evenly spaced and a large one is never starved by small ones.

Jobs whose turn is far off wait elsewhere, with their ranks in a sorted set. Nothing is booked for them:
whenever the line is short, one worker is told how many of the first to call back.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from redis.asyncio import Redis

USED_SHARE = 0.98
"""Of a configured rate. The rest absorbs the jitter between a grant and the call's arrival."""
LOCAL_SHARE = 0.8
"""Of a worker's even share, without Redis."""
POLL_SECONDS = 0.05
"""How often a worker asks for a place that another holds."""
BACKGROUND_RANK = 1e12
"""From this rank on, a call leaves some capacity to others."""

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
local WANTED = 16

local names, s = {'requests', 'tokens', 'slowed', 'paused', 'gap', 'cut_at', 'granted_at', 'recalled_at'}, {}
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

local busy, rivals, best, others_ahead = held, 0, math.huge, 0
local workers = redis.call('HGETALL', KEYS[2])
for i = 1, #workers, 2 do
  local calls, expires, rank, waits, ahead = string.match(workers[i + 1], '(%S+) (%S+) (%S+) (%S+) ?(%S*)')
  if tonumber(expires) < now then
    redis.call('HDEL', KEYS[2], workers[i])
  elseif workers[i] ~= me then
    busy = busy + tonumber(calls)
    if tonumber(waits) > now then
      rivals, best = rivals + 1, math.min(best, tonumber(rank))
      others_ahead = others_ahead + (tonumber(ahead) or 0)
    end
  end
end

local function wait_and_places(rank)
  local due, open = math.max(s.requests, s.tokens, s.slowed), places
  if rank >= background_rank then
    due, open = due + KEPT_SECONDS, math.max(1, places - math.ceil(places * KEPT_PLACES))
  end
  return math.max(0, due - now, s.paused - now), open
end

local granted, wait, open, next_rank, waits = 0, 0, 0, 0, 0
for i = WANTED, #n, 2 do
  local rank = n[i]
  wait, open = wait_and_places(rank)
  if rank > best + 1 or (places > 0 and busy + granted >= open) then wait = math.max(wait, poll) end
  if wait > 0 then
    next_rank, waits = rank, now + 1
    break
  end
  granted, s.granted_at = granted + 1, now
  push('requests', per_request)
  push('tokens', n[i + 1] * per_token)
  push('slowed', gap)
end

-- Only the calls that rank before the first absent job count, or newcomers could keep it out for ever.
local absent = tonumber(redis.call('ZRANGE', KEYS[3], 0, 0, 'WITHSCORES')[2] or '')
local ahead, room = waiting - granted, 0
for i = WANTED + 2 * granted, #n, 2 do
  if absent and n[i] > absent then
    ahead = (i - WANTED) / 2 - granted
    break
  end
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

local function text(number) return string.format('%.6f', number) end
local fields = {}
for i, name in ipairs(names) do fields[2 * i - 1], fields[2 * i] = name, text(s[name]) end
redis.call('HSET', KEYS[1], unpack(fields))
local mine = {text(held + granted), text(now + lease), text(next_rank), text(waits), text(ahead)}
redis.call('HSET', KEYS[2], me, table.concat(mine, ' '))
for i = 1, 2 do redis.call('EXPIRE', KEYS[i], 3600) end
return {granted, text(wait), text(gap), rivals, others_ahead, absent and 1 or 0, room}
"""

_SEND_AWAY = """
local places = {}
for i = 1, #ARGV, 2 do redis.call('ZADD', KEYS[1], ARGV[i + 1], ARGV[i]) end
for i = 1, #ARGV, 2 do places[#places + 1] = redis.call('ZRANK', KEYS[1], ARGV[i]) end
redis.call('EXPIRE', KEYS[1], 3600)
return places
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
    wanted: list[tuple[float, float]] = field(default_factory=list)
    """The rank and the tokens of its first waiting calls."""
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


class SharedAllowance:
    def __init__(self, redis: Redis, key: str, limits: Limits, worker_id: str, lease_seconds: float) -> None:
        self._keys = [f"{key}:{part}" for part in ("clocks", "workers", "absent")]
        self._fixed: list[str | float] = [worker_id, lease_seconds, POLL_SECONDS, BACKGROUND_RANK]
        self._fixed += [limits.seconds_per_request, limits.seconds_per_token, limits.max_concurrency or 0]
        self._redis = redis
        self._take, self._send_away = redis.register_script(_TAKE), redis.register_script(_SEND_AWAY)

    async def take(self, report: Report) -> Verdict:
        news = [report.more_requests, report.more_tokens, report.pause_seconds, report.usual_gap_seconds]
        news += [report.waiting, report.usual_tokens, report.call_seconds, int(report.recalls)]
        wanted = [number for call in report.wanted for number in call]
        answer = await self._take(self._keys, [*self._fixed, report.held, *news, *wanted])
        granted, wait, gap, rivals, rivals_calls, has_absent, room = answer
        return Verdict(granted, float(wait), float(gap), rivals, rivals_calls, bool(has_absent), room)

    async def add_absent(self, jobs: Sequence[tuple[str, float]]) -> list[int]:
        """Given each job's id and rank, how many absent jobs are before it."""
        return list(await self._send_away(self._keys[2:], [part for job in jobs for part in job]))

    async def first_absent(self, count: int) -> list[str]:
        found: list[Any] = await self._redis.zrange(self._keys[2], 0, count - 1)
        return [job_id.decode() for job_id in found]

    async def remove_absent(self, job_ids: Sequence[str]) -> None:
        await self._redis.zrem(self._keys[2], *job_ids)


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
        for granted, (_, tokens) in enumerate(report.wanted):
            if self._due > now:
                return Verdict(granted, self._due - now)
            if places and report.held + granted >= places:
                return Verdict(granted, POLL_SECONDS)
            self._due += limits.seconds(tokens) * stretch
        return Verdict(len(report.wanted), self._due - now if not report.wanted else 0.0)
