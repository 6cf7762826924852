"""`taskhand run`: one job with no server."""

import sys
import textwrap
from pathlib import Path
from typing import Any

import click

from taskhand import _local as local
from taskhand._cli.display import asking, terminal
from taskhand._cli.values import local_file
from taskhand._core import logs
from taskhand._core.files import safe_folder
from taskhand._core.files.decoding import decode, encoded_part
from taskhand._core.jsonio import JsonObject
from taskhand._core.schemas.jobs import Event
from taskhand._core.settings import load_settings


@click.command()
@click.argument("words", nargs=-1, metavar="AGENT [TEXT]")
@click.option("--agent", help="In place of AGENT.")
@click.option("--input-text", metavar="TEXT", help="In place of TEXT; - reads standard input.")
@click.option("--input", "input_file", metavar="FILE", help="A file in the safe folder, in place of TEXT.")
@click.option(
    "--encoding", metavar="NAME", help="Of the input's file or stdin, or else of each --file, such as cp1252."
)
@click.option(
    "--file", "files", type=local_file, multiple=True, metavar="PATH", help="Give it to the job; repeatable."
)
@click.option("--out", "output_dir", metavar="DIR", help="Write the files that the job makes here.")
@click.option("--tool", "tools", multiple=True, metavar="NAME", help="Give the agent this tool as well.")
@click.option("--conversation", "conversation_id", metavar="ID", help="Go on with this conversation.")
@click.option("--config", metavar="DIR", help="The folder of agents and tools.  [default: config]")
@click.option("--agents-dir", metavar="DIR", help="[default: agents in the config folder]")
@click.option("--tools-dir", metavar="DIR", help="[default: tools in the config folder]")
@click.option("--safe-dir", metavar="DIR", help="The only folder that file tools may touch.  [default: safe]")
@click.option("--json", "as_json", is_flag=True, help="Print the whole job.")
def run(
    words: tuple[str, ...],
    agent: str | None,
    input_text: str | None,
    input_file: str | None,
    encoding: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run one job with no server. The output goes to stdout and progress to stderr; exit 1 if it fails."""
    if agent is None:
        if not words:
            raise click.UsageError("Name the agent: taskhand run AGENT TEXT.")
        agent, words = words[0], words[1:]
    inputs = bool(words) + (input_text is not None) + (input_file is not None)
    if inputs > 1 or not (inputs or options["files"]):
        raise click.UsageError("Give the input once: as TEXT, --input-text or --input FILE.")
    text = " ".join(words) or input_text
    settings = load_settings(config=options["config"], safe_dir=options["safe_dir"])
    logs.configure(local.with_defaults(settings, log_level="ERROR"))
    encoded = encoded_part(input_file, options["files"], input_is_decoded=text == "-")
    job = local.run(
        agent,
        decode(sys.stdin.buffer.read(), "<stdin>", encoding) if text == "-" else text,
        approve=_ask if sys.stdin.isatty() else None,
        answer=_answer if sys.stdin.isatty() else None,
        on_event=_show_progress,
        _hooks=local.Hooks(on_failure=_show_failure),
        input_file=input_file and _in_safe_folder(input_file, settings.safe_dir),
        encoding=encoding if encoded else None,
        **options,
    )
    if as_json:
        terminal.echo_json(job.model_dump(mode="json"))
    elif job.error is None:
        terminal.echo(terminal.as_text(job.output, indent=2))
    for warning in job.warnings:
        terminal.echo(f"warning: {warning.message} ({warning.code})", err=True)
    if job.error is not None:
        terminal.echo(f"error: {job.error.message} ({job.error.code})", err=True)
        sys.exit(1)


def _in_safe_folder(name: str, safe_dir: Path | None) -> str:
    """A path may be given as the shell sees it, or from the safe folder."""
    here = Path(name).resolve()
    inside = safe_dir is not None and here.is_relative_to(safe_dir.resolve())
    path = safe_folder.resolve(safe_dir, str(here) if inside and here.exists() else name)
    if here.exists() and not path.exists():
        safe_folder.resolve(safe_dir, str(here))  # says that it is outside
    assert safe_dir is not None
    return str(path.relative_to(safe_dir.resolve()))


def _show_progress(event: Event) -> None:
    data = event.data
    if event.type == "step.finished":
        terminal.note(f"{data['kind']} {data['name']}: {data['status']}")
    elif event.type == "file.saved":
        terminal.note(f"saved {data['name']} ({data['id']})")
    elif event.type == "job.waiting" and data["reason"] and data["waiting_on"] != "question":
        terminal.note(data["reason"])


def _show_failure(error: JsonObject) -> None:
    """With the traceback, if the message leaves out what it says."""
    message, traceback = error["message"], error.get("traceback", "").rstrip()
    text = traceback if traceback and not traceback.endswith(message.rstrip()) else message
    terminal.echo(textwrap.indent(text, "  "), err=True)


def _answer(question: str, schema: JsonObject) -> Any:
    try:
        return asking.read_answer(question, schema)
    except EOFError:
        raise click.Abort from None


def _ask(tool: str, arguments: JsonObject) -> bool:
    return click.confirm(f"Call {tool} with {terminal.one_line(arguments)}?", err=True)
