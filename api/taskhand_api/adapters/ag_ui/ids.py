"""The ids that a page gets. They follow from the job, so every replay gives the same."""

_CLIENT = ":client:"


def of_step(job_id: str, step: str) -> str:
    """Of a model's message, or of a tool call."""
    return f"{job_id}:{step}"


def of_client_call(job_id: str, index: int) -> str:
    return f"{job_id}{_CLIENT}{index}"


def is_client_call(id: str) -> bool:
    return _CLIENT in id


def job_in(id: str) -> str:
    return id.partition(":")[0]
