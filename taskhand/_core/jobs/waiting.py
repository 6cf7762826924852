"""Why a job is not moving."""

from typing import Literal

WaitingOn = Literal[
    "worker", "run_at", "turn", "agent_stopped",
    "children", "approval", "budget", "retry", "rate_limit", "agent_error", "code", "sandbox",
]  # fmt: skip

BEFORE_A_RUN: tuple[WaitingOn, ...] = ("worker", "run_at", "turn", "agent_stopped")
"""A run asked for every other wait, so waking the job ends it."""
