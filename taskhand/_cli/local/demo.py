"""`taskhand demo`: everything at once, on a throwaway database."""

import json
import os
import shlex
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import click
from rich.console import Console

from taskhand._cli.display.tour import EXAMPLES, run_examples
from taskhand._cli.local.serve import API_PORT, FLOWER_PORT, PORT, prepare
from taskhand._core.settings import DOTENV, Settings, isolated
from taskhand._launch.ports import LOOPBACK, free_port, require_free
from taskhand._launch.system import running_system
from taskhand._loading import example_config, load_project
from taskhand.client import Client
from taskhand.errors import ConfigError

# A model server that is down should fail the demo in moments, not hours.
MODEL_RETRY_SECONDS = 10

_AGENTS = {agent for agent, _ in EXAMPLES}
_CURL_BODY = json.dumps({"agent": "triage", "input": "My parcel has not arrived."})
_STAND_IN = """\
[yellow]No model is configured, so a scripted stand-in answers. All the rest is real. For a real model:[/]
  OpenAI  export TASKHAND_MODEL=gpt-6-luna OPENAI_API_KEY=sk-...
  Claude  export TASKHAND_MODEL=claude-sonnet-5-5 ANTHROPIC_API_KEY=sk-ant-...
  Ollama  export TASKHAND_MODEL=llama3.2 OPENAI_BASE_URL=http://localhost:11434/v1"""


@click.command()
@click.option("--exit", "stop", is_flag=True, help="Stop after the example jobs; exit with 1 if one failed.")
@click.option("--port", type=PORT, help=f"[default: {API_PORT}, or any that is free]")
@click.option("--flower-port", type=PORT, help=f"[default: {FLOWER_PORT}, or any that is free]")
@click.option("--config", metavar="DIR", help="Used if it has the example agents.  [default: config]")
def demo(stop: bool, port: int | None, flower_port: int | None, **flags: Any) -> None:
    """Start everything, run example jobs over HTTP, and keep serving.

    It uses your model if one is configured, but always a Redis and a database of its own, which go when it
    stops.
    """
    key_is_exported = bool(os.environ.get("TASKHAND_ADMIN_KEY"))
    settings = prepare(**flags, log_level=os.environ.get("TASKHAND_LOG_LEVEL") or "WARNING")
    console = Console(highlight=False)
    with ExitStack() as stack:
        settings = _demo_settings(settings, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        if models := _configured_models(settings):
            console.print(f"Using your model: {', '.join(sorted(models))}.", markup=False)
        else:
            console.print(_STAND_IN, soft_wrap=True)
            settings = _with_stand_in(settings, stack)

        console.print("\nStarting Redis, the API, a Celery worker and Flower...\n")
        ports = {"port": port or _usual(API_PORT), "flower_port": flower_port or _usual(FLOWER_PORT)}
        system = stack.enter_context(running_system(settings, host=LOOPBACK, **ports))
        client = stack.enter_context(Client(system.url, api_key=settings.admin_key))
        all_succeeded = run_examples(client, console, system.supervisor.tick)

        curl = _curl(system.url, needs_key=bool(settings.admin_key), key_is_exported=key_is_exported)
        click.echo(f"\n{system.addresses}\n\nSubmit a job of your own, from another terminal:\n\n  {curl}\n")
        if stop:
            raise SystemExit(0 if all_succeeded else 1)
        click.echo("Still serving; Ctrl-C stops it. For agents of your own: `taskhand init`, `taskhand up`.")
        system.supervisor.run()


def _demo_settings(settings: Settings, folder: Path) -> Settings:
    """Never the user's own servers, where the stand-in would answer real jobs."""
    settings = isolated(settings, folder, flower_url=None, model_retry_seconds=MODEL_RETRY_SECONDS)
    if not {file.stem for file in (settings.agents_dir or settings.config / "agents").rglob("*")} >= _AGENTS:
        config = folder / "config"
        shutil.copytree(example_config(), config, copy_function=shutil.copyfile)
        if (settings.config / "taskhand.toml").is_file():  # it may name the user's model
            shutil.copyfile(settings.config / "taskhand.toml", config / "taskhand.toml")
        folders = {"config": config, "agents_dir": config / "agents", "tools_dir": config / "tools"}
        return settings.model_copy(update=folders)
    return settings


def _configured_models(settings: Settings) -> set[str]:
    """The names of the example agents' models; none if the user has configured none."""
    project = load_project(settings, resolve_name("taskhand_workers.builtins:BUILTIN_TOOLS"))
    if missing := _AGENTS - project.agents.keys():
        raise ConfigError(f'the agent "{min(missing)}" does not load. `taskhand check` says why.')
    agents = [project.agents[name] for name in sorted(_AGENTS)]
    default = project.models.get("default")
    if not (settings.model or (default and default.spec.model_name) or any(a.spec.model for a in agents)):
        return set()
    resolve = resolve_name("taskhand_workers.models.choice:resolve")
    options = {"entries": project.models, "default_model": settings.model}
    return {resolve(a.spec.model, extra_headers=a.extra_headers, **options).model_name for a in agents}


def _with_stand_in(settings: Settings, stack: ExitStack) -> Settings:
    from taskhand._launch.stand_in import answer
    from taskhand.testing import ScriptedModel

    model = ScriptedModel(answer, record=False).start()
    stack.callback(model.stop)
    os.environ.update(model.env)
    return settings.model_copy(update={"model": model.env["TASKHAND_MODEL"]})


def _usual(port: int) -> int:
    try:
        require_free(LOOPBACK, port, "--port")
    except ConfigError:
        return free_port()
    return port


def _curl(url: str, *, needs_key: bool, key_is_exported: bool) -> str:
    command = f"curl -s '{url}/v1/jobs?wait=60' -H 'Content-Type: application/json' -d '{_CURL_BODY}'"
    if not needs_key:
        return command
    # The key stays off the screen, which may be shared or logged.
    command += ' -H "Authorization: Bearer $TASKHAND_ADMIN_KEY"'
    return command if key_is_exported else f"(. {shlex.quote(str(DOTENV.absolute()))}; {command})"
