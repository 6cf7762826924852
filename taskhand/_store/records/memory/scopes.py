"""Whose memory a job uses. The names are stored."""

from taskhand._core import tenancy
from taskhand._core.jobs.options import JobOptions

SHARED = "shared"
UNSCOPED = ""
"""An operator's knowledge for all; and what jobs with no scope learnt in 0.1.0, which is as if shared."""
MAX_CHARACTERS = 250
"""Room for a prefix and a name."""


def of_job(options: JobOptions, conversation_id: str) -> str:
    """Where what it learns goes. The prefixes keep a user whose name is "shared" out of that scope."""
    if named := named_by(options):
        return named
    return f"user:{options.user}" if options.user else f"conversation:{tenancy.plain(conversation_id)}"


def named_by(options: JobOptions) -> str | None:
    """An eval's job is in no scope but its conversation's, whatever its agent or a tool asks for."""
    return None if options.in_eval else options.memory_scope or (SHARED if options.shares_memory else None)
