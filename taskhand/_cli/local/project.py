"""`taskhand init` and `taskhand check`."""

import os
import secrets
import shutil
from base64 import b64encode, urlsafe_b64encode
from importlib import import_module
from pathlib import Path

import click

from taskhand._core.settings import DOTENV, Settings, load_settings, read_dotenv
from taskhand._core.spelling import did_you_mean
from taskhand._loading import Problem, example_config, load_project
from taskhand.errors import ConfigError

_DOTENV = """\
# Secrets for taskhand and docker compose. Keep this file out of version control.
TASKHAND_ADMIN_KEY={admin_key}
TASKHAND_FLOWER_AUTH=admin:{flower_password}
TASKHAND_WEBHOOK_SECRET=whsec_{webhook_secret}
TASKHAND_SECRETS_KEY={secrets_key}
POSTGRES_PASSWORD={postgres_password}
REDIS_PASSWORD={redis_password}

# For OpenAI:
# TASKHAND_MODEL=gpt-6-luna
# OPENAI_API_KEY=

# For Claude, with the extra taskhand[anthropic]:
# TASKHAND_MODEL=claude-sonnet-5-5
# ANTHROPIC_API_KEY=

# For Ollama, or any other OpenAI-compatible server:
# TASKHAND_MODEL=llama3.2
# OPENAI_BASE_URL=http://localhost:11434/v1
"""


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write FOLDER/config with example agents, and FOLDER/.env with fresh secrets.

    Whatever is already there is kept.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        written = {
            folder / "config": _copy_examples(folder / "config"),
            folder / DOTENV: _write_new(folder / DOTENV, _fresh_dotenv(), mode=0o600),
            folder / ".gitignore": _write_new(folder / ".gitignore", ".env\n.taskhand/\n__pycache__/\n"),
        }
    except OSError as error:
        raise ConfigError(f"cannot write {error.filename or folder}: {error.strerror}") from error
    for path, is_new in written.items():
        click.echo(f"wrote {path}" if is_new else f"kept  {path}")
    click.echo(f"\nChoose a model in {folder / DOTENV}, then run `taskhand up` in that folder.")


def _copy_examples(target: Path) -> bool:
    """All or nothing: the examples depend on each other, and do not belong among someone's own agents."""
    if target.is_dir() and any(target.iterdir()):
        return False
    examples = example_config()
    for file in examples.rglob("*"):
        if file.is_file() and "__pycache__" not in file.relative_to(examples).parts:
            copy = target / file.relative_to(examples)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)  # without its mode, as an installed package may be read-only
    return True


def _fresh_dotenv() -> str:
    # Hexadecimal needs no quoting in a URL or a shell.
    return _DOTENV.format(
        admin_key=secrets.token_hex(24),
        flower_password=secrets.token_hex(16),
        webhook_secret=b64encode(secrets.token_bytes(24)).decode(),
        secrets_key=urlsafe_b64encode(secrets.token_bytes(32)).decode(),
        postgres_password=secrets.token_hex(16),
        redis_password=secrets.token_hex(16),
    )


def _write_new(path: Path, text: str, mode: int = 0o666) -> bool:
    try:
        with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text)
    except FileExistsError:
        return False
    return True


@click.command()
@click.option("--config", metavar="DIR", help="The config folder.  [default: ./config]")
@click.option("--agents-dir", metavar="DIR", help="Read agents from here instead.")
@click.option("--tools-dir", metavar="DIR", help="Read tools from here instead.")
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def check(strict: bool, **flags: str | None) -> None:
    """Validate the config folder, which runs its Python files.

    Prints each fault as `file:line: message`, and exits with 1 if there is an error.
    """
    try:
        settings = load_settings(**flags)
    except ConfigError as error:
        click.echo(error.message)
        raise SystemExit(1) from None
    project = load_project(settings, import_module("taskhand_workers.builtins").BUILTIN_TOOLS)
    problems = [*_misspelt_variables(), *project.problems]
    for problem in problems:
        click.echo(problem)
    warnings = sum(problem.is_warning for problem in problems)
    errors = len(problems) - warnings
    loaded = _count(len(project.agents), "agent")
    click.echo(f"{loaded} loaded, {_count(errors, 'error')}, {_count(warnings, 'warning')}")
    if errors or (strict and warnings):
        raise SystemExit(1)


def _misspelt_variables() -> list[Problem]:
    known = Settings().environment()
    return [
        Problem(str(DOTENV), line, f"{name} is not a setting.{did_you_mean(name, known)}", is_warning=True)
        for name, (_, line) in read_dotenv().items()
        if name.startswith("TASKHAND_") and name not in known
    ]


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
