"""The fleet's measures in Prometheus's text format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from prometheus_client import generate_latest
from prometheus_client.metrics_core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from taskhand._core.schemas.jobs import FINAL_STATUSES
from taskhand._store.jobs.reading import OPEN_STATUSES
from taskhand._store.records.counters import BOUNDS_MS, QUEUE_WAIT
from taskhand._store.reports.metrics import Measures

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_OF_QUEUES = {
    "load": ("load", "The signal to scale on: backlog plus slots in use, over slots."),
    "backlog": ("queue_backlog", "Jobs that could run now and wait for a worker."),
    "oldest_seconds": ("queue_oldest_age_seconds", "How long the oldest job of the backlog has waited."),
    "slots": ("slots", "Slots of the live workers that serve the queue."),
    "slots_in_use": ("slots_in_use", "Those of the slots that run a job, of any queue."),
}
_OF_USAGE = {
    "calls": ("model_calls", "Calls to a model, failed ones too."),
    "failed_calls": ("model_failed_calls", "Calls that failed."),
    "rate_limited_calls": ("model_rate_limited_calls", "Calls that the server refused for its rate limit."),
    "unpriced_calls": ("model_unpriced_calls", "Calls that the cost leaves out, for want of a price."),
    "input_tokens": ("input_tokens", "Tokens sent."),
    "output_tokens": ("output_tokens", "Tokens received."),
    "cached_tokens": ("cached_tokens", "The input tokens that the server read from its cache."),
    "reasoning_tokens": ("reasoning_tokens", "The output tokens spent on reasoning."),
    "cost_usd": ("cost_usd", "The cost of model calls in US dollars."),
    "unconfirmed_usd": ("unconfirmed_usd", "The most that lost or cancelled calls may have cost beyond it."),
    "rate_limit_seconds": ("rate_limit_wait_seconds", "Time that calls have waited for a configured limit."),
}
# A sum of floats taken in another order may fall in its last digits, which would read as a reset.
_DECIMALS = 9


@dataclass(frozen=True)
class _Collector:
    families: Sequence[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def render(measured: Measures, *, redis_up: bool) -> bytes:
    redis = _gauge(
        "redis_up", "Whether Redis takes the messages of the API that answered.", (), {(): redis_up}
    )
    return generate_latest(_Collector([*_jobs(measured), *_fleet(measured), *_models(measured), redis]))


def _jobs(measured: Measures) -> Iterator[Metric]:
    # Series start at zero, or a rate would miss the first failure.
    agents = sorted({*measured.agents, *(agent for agent, _ in (*measured.tallies, *measured.open_jobs))})
    by_status = {key: measured.open_jobs[key] for key in product(agents, OPEN_STATUSES)}
    yield _gauge("jobs", "Jobs that have not ended.", ("agent", "status"), by_status)
    yield _gauge("jobs_held", "Why jobs are not moving.", ("agent", "waiting_on"), measured.held_jobs)
    ended = CounterMetricFamily("taskhand_jobs_ended", "Jobs that have ended.", labels=("agent", "status"))
    for key in product(agents, FINAL_STATUSES):
        ended.add_metric(key, sum(jobs for jobs, _ in measured.tallies.get(key, {}).values()))
    yield ended
    for name, meaning, measures in (
        ("job_duration_seconds", "From a job's submission or retry to its end.", FINAL_STATUSES),
        ("job_queue_wait_seconds", "How long an ended job's last run waited for a worker.", (QUEUE_WAIT,)),
    ):
        histogram = HistogramMetricFamily(f"taskhand_{name}", meaning, labels=("agent",))
        for agent in agents:
            rows = [row for one in measures for row in measured.tallies.get((agent, one), {}).items()]
            buckets = [
                (str(bound / 1000), sum(jobs for up_to, (jobs, _) in rows if up_to <= bound))
                for bound in BOUNDS_MS
            ]
            buckets.append(("+Inf", sum(jobs for _, (jobs, _) in rows)))
            histogram.add_metric([agent], buckets, sum(total for _, (_, total) in rows) / 1000)
        yield histogram


def _fleet(measured: Measures) -> Iterator[Metric]:
    for field, (name, meaning) in _OF_QUEUES.items():
        values = {(queue,): getattr(state, field) for queue, state in measured.queues.items()}
        yield _gauge(name, meaning, ("queue",), values)
    workers = {(status,): measured.workers[status] for status in ("alive", "draining", "silent")}
    yield _gauge("workers", "Worker processes.", ("status",), workers)
    webhooks = {(status,): measured.webhooks[status] for status in ("pending", "failed")}
    yield _gauge("webhooks", "Webhooks that have not been delivered.", ("status",), webhooks)
    schedules = {(status,): measured.schedules[status] for status in ("active", "paused", "failing")}
    yield _gauge(
        "schedules", "Schedules. The last tick of a failing one had an error.", ("status",), schedules
    )
    for name, meaning, value in (
        ("webhook_delay_seconds", "How overdue the next attempt is.", measured.webhook_delay_seconds),
        ("approvals_pending", "Tool calls that wait for a person.", measured.approvals),
        ("approval_oldest_age_seconds", "How long the oldest has waited.", measured.oldest_approval_seconds),
    ):
        yield _gauge(name, meaning, (), {(): value})


def _models(measured: Measures) -> Iterator[Metric]:
    for column, (name, meaning) in _OF_USAGE.items():
        counter = CounterMetricFamily(f"taskhand_{name}", meaning, labels=("agent", "model"))
        for row in measured.usage:
            counter.add_metric((row["agent"], row["model"]), round(row[column], _DECIMALS))
        yield counter


def _gauge(name: str, meaning: str, labels: Sequence[str], values: Mapping[Any, float]) -> Metric:
    gauge = GaugeMetricFamily(f"taskhand_{name}", meaning, labels=labels)
    for key, value in sorted(values.items()):
        gauge.add_metric(key, value)
    return gauge
