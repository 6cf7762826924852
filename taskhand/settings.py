"""Settings: a flag beats the environment, which beats `.env`, `taskhand.toml` and the default, in turn."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """A field `some_name` is `TASKHAND_SOME_NAME` in the environment and `some_name` in `taskhand.toml`."""

    model_config = ConfigDict(frozen=True)

    config: Path = Path("config")
    agents_dir: Path | None = None
    tools_dir: Path | None = None
    data_dir: Path = Path(".taskhand")
    safe_dir: Path | None = Path("safe")
    database_url: str | None = Field(None, repr=False)
    redis_url: str | None = Field(None, repr=False)

    model: str | None = None
    model_retry_seconds: float = Field(6 * 3600, ge=0)

    concurrency: int = Field(1000, ge=1)
    lease_seconds: float = Field(15, ge=1)
    grace_seconds: float = Field(25, ge=0)
    max_backlog: int = Field(100_000, ge=1)
    retention_days: float | None = Field(None, gt=0)

    admin_key: str | None = Field(None, repr=False)
    url: str = "http://127.0.0.1:8000"
    api_key: str | None = Field(None, repr=False)
    cors_origins: tuple[str, ...] = ()
    flower_auth: str | None = Field(None, repr=False)
    flower_url: str | None = None

    webhook_secret: str | None = Field(None, repr=False)
    allow_private_urls: bool = False
    allow_unconfined_code: bool = False
    searxng_url: str | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    traces: bool = False
    trace_content: bool = False


def load_settings(**flags: Any) -> Settings:
    """Read the settings; a flag that is `None` was not given. Raises `ConfigError`."""
    found = {name: os.environ.get(f"TASKHAND_{name.upper()}") for name in Settings.model_fields}
    found |= {name: value for name, value in flags.items() if value is not None}
    return Settings.model_validate({name: value for name, value in found.items() if value is not None})
