"""A tenant's secrets as a worker holds them, and blanking their values out of what it stores or logs."""

import json
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, quote_plus

from taskhand.errors import TaskhandError

HIDDEN = "***"

_VALUES_KEPT = 3
"""Of each name: a call that began before a change may still give the old value back."""

_of_job: ContextVar["Secrets | None"] = ContextVar("secrets", default=None)
_by_tenant: dict[str, "Secrets"] = {}


class MissingSecretError(TaskhandError, KeyError):
    code = "secret_missing"

    def __str__(self) -> str:
        return self.message


class Secrets(Mapping[str, str]):
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self._values: Mapping[str, str | None] = {}
        self._recent: dict[str, list[str]] = {}
        self._forms: list[str] = []

    def load(self, values: Mapping[str, str | None]) -> None:
        """`None` stands for one that cannot be decrypted."""
        for name, value in values.items():
            if value is not None and value not in (recent := self._recent.get(name, [])):
                self._recent[name] = [value, *recent][:_VALUES_KEPT]
        forms = {form for recent in self._recent.values() for value in recent for form in _forms(value)}
        # Longest first, since one may contain another.
        self._forms, self._values = sorted(forms, key=len, reverse=True), values

    def __getitem__(self, name: str) -> str:
        if name not in self._values:
            put = f"taskhand tenants put-secret {self.tenant} {name}"
            raise MissingSecretError(f'The tenant has no secret "{name}". Store it with `{put}`.')
        if (value := self._values[name]) is None:
            message = f'The secret "{name}" cannot be decrypted. Check the worker\'s TASKHAND_SECRETS_KEY.'
            raise TaskhandError(message, code="secret_unreadable")
        return value

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Secrets({list(self._values)})"

    def use(self) -> None:
        """Have `blank` hide these, in this task and whatever it starts."""
        _of_job.set(self)
        _by_tenant[self.tenant] = self

    def blank(self, value: Any) -> Any:
        """A JSON value with none of these in its texts or its keys."""
        if not self._forms:
            return value
        if isinstance(value, str):
            for form in self._forms:
                value = value.replace(form, HIDDEN)
            return value
        if isinstance(value, dict):
            return {self.blank(key): self.blank(item) for key, item in value.items()}
        return [self.blank(item) for item in value] if isinstance(value, list) else value


def _forms(value: str) -> set[str]:
    """As it is, and as JSON, a traceback or a URL would quote it."""
    value = value.strip()
    escaped = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
    return {value, *(text[1:-1] for text in escaped), quote(value), quote(value, safe=""), quote_plus(value)}


def blank(value: Any) -> Any:
    """Only the current job's tenant's: another's would show, by what goes missing, what they are."""
    secrets = _of_job.get()
    return value if secrets is None else secrets.blank(value)


def blank_stray(line: str) -> str:
    """For a log line of no job's, which may come from a thread that any tool has started."""
    for secrets in list(_by_tenant.values()) if _of_job.get() is None else ():
        line = secrets.blank(line)
    return line
