"""Why a job is not moving."""

from typing import Literal

from taskhand._core.jsonio import JsonObject

WaitingOn = Literal[
    "worker", "run_at", "turn", "agent_stopped",
    "approval", "question", "signal", "children", "sleep",
    "batch_paused", "budget", "retry", "rate_limit", "agent_error", "code", "sandbox", "process",
]  # fmt: skip

BEFORE_A_RUN: tuple[WaitingOn, ...] = ("worker", "run_at", "turn", "agent_stopped")
"""A run asked for every other wait, so waking the job ends it."""
FOR_NEWS: tuple[WaitingOn, ...] = ("approval", "question", "signal", "children", "sleep")
"""Part of the job's own work, and no hindrance. A job with several shows the first."""


def recorded_arguments(kind: str, name: str, question: str | None) -> JsonObject:
    """What a replay knows a wait by. Users' exported tests hold these."""
    if kind == "question":
        return {"question": question}
    return {"name": name} if kind == "signal" else {}
