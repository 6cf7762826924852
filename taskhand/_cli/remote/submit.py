"""`taskhand submit`."""

import base64
import mimetypes
import sys
from pathlib import Path
from typing import Any, BinaryIO, get_args

import click

from taskhand._cli.display.live import print_job
from taskhand._cli.remote.connection import RemoteCommand
from taskhand._cli.values import json_object, key_value, local_file, moment, positive, stacked
from taskhand._core.files.decoding import decode, encoded_part
from taskhand._core.files.safe_folder import MAX_FILE_BYTES
from taskhand._core.jsonio import JsonObject, parse
from taskhand._core.schemas.jobs import Priority
from taskhand.client import Client
from taskhand.errors import InvalidInputError, TooLargeError

job_flags = stacked(
    click.argument("text", required=False),
    click.option("--input", "file", type=click.File("rb"), help="Read the input from this local file."),
    click.option("--input-file", metavar="NAME", help="Or from this one in the safe folder."),
    click.option(
        "--encoding",
        metavar="NAME",
        help="Of the input's file or stdin, or else of each --file, such as cp1252.",
    ),
    click.option(
        "--file",
        "paths",
        type=local_file,
        multiple=True,
        metavar="PATH",
        help="Upload it for the job; repeatable.",
    ),
    click.option("--file-id", "file_ids", multiple=True, metavar="ID", help="A stored file; repeatable."),
    click.option(
        "--attachment", "attach", type=click.File("rb"), multiple=True, help="A small image or PDF, inline."
    ),
    click.option("--conversation", "conversation_id", metavar="ID", help="Make it a turn of this one."),
    click.option(
        "--if-busy", type=click.Choice(["enqueue", "reject", "interrupt"]), help="[default: enqueue]"
    ),
    click.option("--context", type=json_object, metavar="JSON", help="An object that the model sees."),
    click.option("--metadata", type=key_value, metavar="KEY=VALUE", multiple=True, help="Repeatable."),
    click.option("--output-schema", type=json_object, metavar="JSON", help="In place of the agent's."),
    click.option("--user", metavar="NAME", help="Whom it is for. Their jobs share a memory."),
    click.option("--memory-scope", metavar="NAME"),
    click.option("--priority", type=click.Choice(get_args(Priority)), help="[default: normal]"),
    click.option("--timeout-seconds", type=positive, metavar="N", help="Counts only the time spent running."),
    click.option("--budget-usd", type=positive, metavar="N"),
    click.option("--webhook-url", metavar="URL"),
)


@click.command(cls=RemoteCommand)
@click.argument("agent")
@job_flags
@click.option("--wait", is_flag=True, help="Print the output, not the id. Exits 1 if the job fails.")
@click.option("--run-at", type=moment(1), metavar="TIME", help="A time, or a span from now such as 2h.")
@click.option("--expires-at", type=moment(1), metavar="TIME", help="Fail it if it has not ended by then.")
@click.option("--idempotency-key", metavar="KEY", help="The same key again gives the same job.")
def submit(client: Client, as_json: bool, agent: str, wait: bool, **flags: Any) -> None:
    """Submit a job and print its id. The input is TEXT, a file, or - for stdin; JSON for a typed agent."""
    print_job(client, client.submit(agent, **job_from_flags(**flags)), wait=wait, as_json=as_json)


def job_from_flags(
    text: str | None,
    file: BinaryIO | None,
    attach: tuple[BinaryIO, ...],
    paths: tuple[Path, ...],
    file_ids: tuple[str, ...],
    encoding: str | None,
    metadata: tuple[tuple[str, str], ...],
    **options: Any,
) -> dict[str, Any]:
    if sum(source is not None for source in (text, file, options["input_file"])) > 1:
        raise InvalidInputError("give the input once: as TEXT, with --input or with --input-file")
    files = [*paths, *file_ids]
    gives_nothing = text is None and not (file or options["input_file"] or files or attach)
    if text == "-" or (gives_nothing and not sys.stdin.isatty()):
        file = sys.stdin.buffer
    input = text if file is None else _read_input(file, encoding)
    input = None if input == "" else input
    encoded = encoded_part(options["input_file"], files, input_is_decoded=file is not None)
    options |= {"files": files, "encoding": encoding if encoded else None}
    attachments = [_attachment(each) for each in attach]
    return options | {"input": input, "metadata": dict(metadata), "attachments": attachments}


def _read(file: BinaryIO) -> bytes:
    data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise TooLargeError(
            f"the file is over {MAX_FILE_BYTES >> 20} MB. Give it with --file, or use a batch."
        )
    return data


def _read_input(file: BinaryIO, encoding: str | None) -> Any:
    name = getattr(file, "name", "<stdin>")
    text = decode(_read(file), name, encoding).rstrip("\n")
    if not name.lower().endswith(".json"):
        return text
    try:  # sent as text, broken JSON would pass for the value of a schema's only field
        value = parse(text)
    except ValueError as error:
        raise InvalidInputError(f"{name} is not valid JSON: {error}") from None
    return value if isinstance(value, dict) else text


def _attachment(file: BinaryIO) -> JsonObject:
    name = Path(file.name).name
    kind = mimetypes.guess_type(name)[0] or ""
    if not (kind.startswith("image/") or kind == "application/pdf"):
        raise InvalidInputError(f"{name} is not an image or a PDF. For text, use --input.")
    url = f"data:{kind};base64,{base64.b64encode(_read(file)).decode()}"
    if kind == "application/pdf":
        return {"type": "file", "file": {"filename": name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}
