"""How kombu lays out a Celery task in Redis. It does not publish this, so a test compares the two."""

import base64

import uuid_utils

from taskhand._core import jsonio
from taskhand._core.messaging.notices import Doorbell

TASK_NAME = "taskhand.run"


def list_name(queue: str, priority: int) -> str:
    """Where one priority of a queue is kept, after the installation's prefix."""
    return f"{queue}\x06\x16{priority}" if priority else queue


def celery_message(bell: Doorbell) -> bytes:
    """Celery's message protocol, version 2, in kombu's envelope. `send_task` would block the loop."""
    task_id = str(uuid_utils.uuid4())  # fresh at every send: a repeated one corrupts Flower's view
    args = (bell.agent, bell.job_id)
    headers = {"lang": "py", "task": TASK_NAME, "id": task_id, "root_id": task_id, "sent_at": bell.sent_at}
    return jsonio.dump_bytes(
        {
            "body": base64.b64encode(jsonio.dump_bytes([args, {}, {}])).decode(),
            "content-encoding": "utf-8",
            "content-type": "application/json",
            "headers": headers | {"shadow": bell.agent, "argsrepr": repr(args), "kwargsrepr": "{}"},
            "properties": {
                "correlation_id": task_id,
                "delivery_info": {"exchange": "", "routing_key": bell.queue},
                "priority": bell.priority,
                "body_encoding": "base64",
                "delivery_tag": task_id,
            },
        }
    )


def sent_at(message: bytes) -> float:
    return float(jsonio.loads(message)["headers"]["sent_at"])
