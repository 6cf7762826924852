"""Settings: a flag beats the environment, which beats `.env`, `taskhand.toml` and the default, in turn."""

import os
import re
import sys
from io import StringIO
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from taskhand._core.files.textfile import FileError, line_of, read_text, read_toml, shown
from taskhand._core.spelling import did_you_mean
from taskhand.errors import ConfigError

DOTENV = Path(".env")

_IS_ASCII_SYSTEM = sys.getfilesystemencoding() == "ascii"
_HTTP_URL = (r"https?://\S+", "start with http:// or https://")
_KEY = (r"[!-~]+", "be ASCII with no spaces, since it travels in a header")
_FORMS = {
    "database_url": (r"(sqlite|postgres(ql)?)(\+\w+)?://.*", "start with postgresql:// or sqlite:///"),
    "database_schema": (r"[a-z_][a-z0-9_]{0,62}", "be at most 63 of a-z, 0-9 and _, with no digit first"),
    "redis_url": (r"rediss?://\S+", "start with redis:// or rediss://"),
    "files_url": (
        r"file:///.+|(s3|gs|az)://[^\s/@?]+(/[^\s?]*)?",
        "be file:///FOLDER, or s3://, gs:// or az:// and then BUCKET/PREFIX, with no credentials",
    ),
    "url": _HTTP_URL,
    "flower_url": _HTTP_URL,
    "searxng_url": _HTTP_URL,
    "admin_key": _KEY,
    "api_key": _KEY,
    "flower_auth": (r"[^:]+:.+", "have the form user:password"),
    "webhook_secret": (r"whsec_[A-Za-z0-9+/]+=*", "be whsec_ and then Base64, as `taskhand init` writes it"),
    "secrets_key": (
        r"[A-Za-z0-9_+/-]{43}=(\s*,\s*[A-Za-z0-9_+/-]{43}=)*",
        "be 32 bytes in URL-safe Base64, as `taskhand init` writes it, or several such with commas",
    ),
}


class Settings(BaseModel):
    """A field `some_name` is `TASKHAND_SOME_NAME` in the environment and `some_name` in `taskhand.toml`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, hide_input_in_errors=True)

    config: Path = Path("config")
    agents_dir: Path | None = None
    tools_dir: Path | None = None
    data_dir: Path = Path(".taskhand")
    safe_dir: Path | None = Path("safe")
    database_url: str | None = Field(None, repr=False)
    database_schema: str | None = None
    redis_url: str | None = Field(None, repr=False)
    files_url: str | None = None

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
    secrets_key: str | None = Field(None, repr=False)
    allow_private_urls: bool = False
    allow_unconfined_code: bool = False
    searxng_url: str | None = None

    log_format: Literal["text", "json"] = "text"
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    traces: bool = False
    trace_content: bool = False

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _split_commas(cls, value: Any) -> Any:
        return (
            [part.strip() for part in value.split(",") if part.strip()] if isinstance(value, str) else value
        )

    @field_validator("log_format", "log_level", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any, info: ValidationInfo) -> str:
        return str(value).upper() if info.field_name == "log_level" else str(value).lower()

    @field_validator("config", "agents_dir", "tools_dir", "data_dir", "safe_dir")
    @classmethod
    def _expand_home(cls, value: Path | None) -> Path | None:
        return value and Path(os.path.expanduser(_for_system(str(value))))

    @field_validator(*_FORMS)
    @classmethod
    def _check_form(cls, value: str | None, info: ValidationInfo) -> str | None:
        pattern, form = _FORMS[str(info.field_name)]
        if value is not None and not re.fullmatch(pattern, value):
            raise ValueError(f"must {form}")
        return value

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings, whichever folder it starts in."""
        return {_variable(name): _for_system(_as_text(value)) for name, value in self}


def load_settings(**flags: Any) -> Settings:
    """Read the settings; a flag that is `None` was not given. Raises `ConfigError`.

    Variables in the current folder's `.env` are added to `os.environ`, unless they are already set.
    """
    for name in flags.keys() - Settings.model_fields.keys():
        raise ConfigError(f'there is no setting "{name}".{did_you_mean(name, Settings.model_fields)}')
    for variable, (value, _) in read_dotenv().items():
        if not _is_given(variable, os.environ.get(variable)):
            os.environ[variable] = _for_system(value)
    return _read_settings(flags)


def isolated(settings: Settings, folder: Path, **more: Any) -> Settings:
    """With its data in this folder, and on none of the user's own servers."""
    database_url = f"sqlite:///{folder.absolute()}/taskhand.db"
    own = {"data_dir": folder, "database_url": database_url, "redis_url": None, "files_url": None}
    return settings.model_copy(update=own | more)


def fault_at_start(config: Path) -> str | None:
    """What would stop a process that started now on this config folder, as after a bad edit."""
    try:
        _read_settings({"config": config})
    except ConfigError as error:
        return error.message
    return None


def _read_settings(flags: dict[str, Any]) -> Settings:
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}

    def offer(name: str, value: Any, origin: str) -> None:
        if name not in values and _is_given(_variable(name), value):
            values[name] = (value.strip() or None) if isinstance(value, str) else value
            origins[name] = origin

    for name in Settings.model_fields:
        offer(name, flags.get(name), f"--{name.replace('_', '-')}")
        offer(name, _from_system(os.environ.get(_variable(name))), _variable(name))
    file = Path(os.path.expanduser(values.get("config", Settings().config))) / "taskhand.toml"
    table, lines = read_toml(file)
    for name in Settings.model_fields.keys() - {"config"}:
        offer(name, table.get(name), f"{shown(file)}:{line_of(lines, (name,))}: {name}")

    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
        # Not chained: Pydantic's own message quotes the value.
        raise ConfigError(f"{origins[str(fault['loc'][0])]} {reason}") from None


def read_dotenv() -> dict[str, tuple[str, int]]:
    """The value and the line of each variable in the current folder's `.env`."""
    if not DOTENV.is_file():
        return {}
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    text = read_text(DOTENV)
    lines = {}
    for binding in parse_stream(StringIO(text)):
        source = binding.original.string
        line = binding.original.line + source.removesuffix(source.lstrip()).count("\n")
        if binding.error or "=" in (binding.key or ""):
            raise FileError(DOTENV, line, "expected NAME=value, with any quotes closed")
        if (binding.value or "").startswith(("“", "‘")):
            raise FileError(DOTENV, line, "the value is in curly quotes; use straight ones or none")
        lines[binding.key] = line
    values = dotenv_values(stream=StringIO(text))
    return {name: (value, lines[name]) for name, value in values.items() if value is not None}


def _variable(name: str) -> str:
    return f"TASKHAND_{name.upper()}"


def _for_system(text: str) -> str:
    """Where the locale is ASCII, as under `LC_ALL=C`, variables and paths still hold UTF-8."""
    return os.fsdecode(text.encode(errors="surrogateescape")) if _IS_ASCII_SYSTEM else text


def _from_system(text: str | None) -> str | None:
    return os.fsencode(text).decode(errors="surrogateescape") if text and _IS_ASCII_SYSTEM else text


def _is_given(variable: str, value: Any) -> bool:
    """An empty value means unset, except that an empty safe folder denies every file."""
    return value is not None and (variable == "TASKHAND_SAFE_DIR" or bool(str(value).strip()))


def _as_text(value: Any) -> str:
    if isinstance(value, Path):
        return str(value.absolute())
    if isinstance(value, tuple):
        return ",".join(value)
    return "" if value is None else str(value)
