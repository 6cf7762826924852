"""A job as an A2A task, in the protocol's JSON. Workers push it too, and they need not have its library."""

from typing import Any

from taskhand._core.jsonio import JsonObject, dumps, fingerprint, timestamp

SUBMITTED, WORKING = "TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"
INPUT_REQUIRED = "TASK_STATE_INPUT_REQUIRED"
FINAL_STATES = {
    "succeeded": "TASK_STATE_COMPLETED",
    "failed": "TASK_STATE_FAILED",
    "cancelled": "TASK_STATE_CANCELED",
}

_MARK = "a2a:"
_MAX_DATA_DEPTH = 24  # protobuf reads 100 levels, and takes up to three for each of JSON's


def key_prefix(tenant: str, agent: str) -> str:
    """Of the idempotency keys of an agent's tasks, whose index then lists them. A stored format."""
    return f"{_MARK}{fingerprint([tenant, agent])}:"


def is_task(idempotency_key: str | None) -> bool:
    return idempotency_key is not None and idempotency_key.startswith(_MARK)


def task_id(job_id: str, attempt: int) -> str:
    """A task that has failed stays so, and a retry is therefore another."""
    return job_id if attempt == 1 else f"{job_id}.{attempt}"


def parse_task_id(id: str) -> tuple[str, int]:
    job_id, _, attempt = id.rpartition(".")
    is_retry = attempt.isdecimal() and len(attempt) < 10 and task_id(job_id, int(attempt)) == id
    return (job_id, int(attempt)) if job_id and is_retry and int(attempt) else (id, 1)


def part(value: Any, json_type: str = "application/json") -> JsonObject:
    if isinstance(value, str):
        return {"text": value}
    content = {"data": value} if _fits_data(value, _MAX_DATA_DEPTH) else {"text": dumps(value)}
    return content | {"mediaType": json_type}


def _fits_data(value: Any, depth: int) -> bool:
    """A data part holds every number as a double, which would change a long id."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return depth > 0 and all(_fits_data(one, depth - 1) for one in inner)
    return not isinstance(value, int) or abs(value) <= 2**53


def status(state: str, at: float, message: JsonObject | None = None) -> JsonObject:
    return {"state": state, "timestamp": timestamp(at)} | ({"message": message} if message else {})


def question(id: str, text: str | None, schema: JsonObject | None) -> JsonObject:
    parts: list[JsonObject] = [{"text": text or ""}]
    if schema and schema != {"type": "string"}:
        parts.append(part(schema, "application/schema+json"))
    return {"messageId": id, "role": "ROLE_AGENT", "parts": parts}


def failure(task_id: str, code: str | None, text: str | None) -> JsonObject | None:
    if code is None:
        return None
    parts = [{"text": text or code}]
    return {"messageId": f"{task_id}:end", "role": "ROLE_AGENT", "parts": parts, "metadata": {"code": code}}


def status_update(task_id: str, context_id: str, status: JsonObject) -> JsonObject:
    ids = {"taskId": task_id, "contextId": context_id}
    return ids | {"status": status | ({"message": status["message"] | ids} if "message" in status else {})}
