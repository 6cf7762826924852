"""Log lines, as text or JSON, with the job's id and without secrets."""

import json
import logging
import os
import re
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from urllib.parse import unquote

from taskhand._core.settings import Settings
from taskhand._core.tenant_secrets import HIDDEN, blank, blank_stray

job_id: ContextVar[str | None] = ContextVar("job_id", default=None)
"""Shown on every line that is logged while it is set."""

# A shorter value is too likely to be an ordinary word or number.
MIN_SECRET_LENGTH = 8

_SECRET_NAME = re.compile(r"KEY(_|$)|SECRET|TOKEN(_|$)|PASSW(OR)?D", re.IGNORECASE)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|ENV)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r'(://[^\s:/"]{0,256}:)([^\s/"]{1,1024})(?=@)')
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_OUR_PACKAGES = ("taskhand", "taskhand_api", "taskhand_workers")
# At INFO these write a line per request, task or connection; at DEBUG some write whole prompts.
_CHATTY = (
    *("aiohttp", "alembic", "asyncio", "celery", "fakeredis", "flower", "httpcore", "httpcore2", "httpx"),
    *("httpx2", "kombu", "mcp", "openai", "psycopg", "redis", "sqlalchemy", "tornado", "uvicorn"),
    "watchfiles",
    "websockets",
)

_secrets: tuple[str, ...] = ()


def configure(settings: Settings) -> None:
    """Send this process's logs to stderr, and learn the secrets that `scrub` removes."""
    _hide_environment()
    hide(settings.admin_key, settings.api_key, settings.webhook_secret)
    hide(*map(str.strip, (settings.secrets_key or "").split(",")))
    hide((settings.flower_auth or "").partition(":")[2])
    for url in (settings.database_url, settings.redis_url):
        if match := _URL_PASSWORD.search(url or ""):
            hide(match[2], unquote(match[2]))

    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else _TextFormatter())
    logging.basicConfig(level=settings.log_level, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.getLogger().level))


def hide(*values: str | None) -> None:
    """Have `scrub` remove these values too."""
    global _secrets
    found = {value for value in values if value and len(value) >= MIN_SECRET_LENGTH}
    # Longest first, since one secret may contain another.
    _secrets = tuple(sorted(found.union(_secrets), key=len, reverse=True))


def scrub(text: str) -> str:
    """The text without the passwords in its URLs and without this process's secrets or this job's."""
    text = blank(text)
    for secret in _secrets:
        text = text.replace(secret, HIDDEN)
    return _URL_PASSWORD.sub(rf"\1{HIDDEN}", text) if "://" in text else text


def _scrub_line(text: str) -> str:
    return scrub(blank_stray(text))


def _hide_environment() -> None:
    names = [name for name in os.environ if _SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name)]
    hide(*(os.environ[name] for name in names))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A message may quote a user or a model: it can neither drive the terminal nor forge a line.
        message = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _scrub_line(super().format(record)))
        message = message.replace("\n", "\n    ")
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        job = f" job={current}" if (current := job_id.get()) else ""
        return f"{time} {record.levelname:<7} {_source(record)}[{record.process}]{job} {message}"


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "job_id": job_id.get(),
            "message": _scrub_line(record.getMessage()),
        }
        if record.exc_info:
            line["traceback"] = _scrub_line(self.formatException(record.exc_info))
        return json.dumps(line)


def _source(record: logging.LogRecord) -> str:
    package = record.name.partition(".")[0]
    return package.removeprefix("taskhand_") if package in _OUR_PACKAGES else record.name


_hide_environment()
