"""`taskhand files`."""

from pathlib import Path

import click

from taskhand._cli.display.terminal import echo_item, echo_list
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._cli.values import local_file
from taskhand._core.schemas.files import File
from taskhand.client import Client
from taskhand.errors import InvalidInputError


@click.group(cls=RemoteGroup)
def files() -> None:
    """Upload, list, download and delete files."""


@files.command()
@click.argument("paths", nargs=-1, required=True, type=local_file, metavar="PATH...")
@click.option("--media-type", metavar="TYPE", help='Such as "text/csv; charset=cp1252".')
def upload(client: Client, as_json: bool, paths: tuple[Path, ...], media_type: str | None) -> None:
    """Store files, and print their ids."""
    for path in paths:
        file = client.files.upload(path, media_type=media_type)
        echo_item(file, as_json, file.id)


@files.command("list")
@click.option("--job", "job_id", metavar="ID", help="What this job has made.")
@click.option("--conversation", "conversation_id", metavar="ID")
@click.option("--limit", type=click.IntRange(1), default=100, show_default=True, metavar="N")
def list_files(
    client: Client, as_json: bool, job_id: str | None, conversation_id: str | None, limit: int
) -> None:
    """List files, newest first."""
    found = client.files.list(job_id=job_id, conversation_id=conversation_id, limit=limit)
    echo_list(found, as_json, ["ID", "NAME", "TYPE", "BYTES"], _row, "There are no files.")


@files.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--job", "job_id", metavar="ID", help="All that this job has made.")
@click.option(
    "--out", type=Path, default=".", metavar="PATH", help="A folder, or one file's path.  [default: .]"
)
def download(client: Client, as_json: bool, ids: tuple[str, ...], job_id: str | None, out: Path) -> None:
    """Save files, and print their paths. In a folder, none is replaced."""
    wanted = [*map(client.files.get, ids), *(client.files.list(job_id=job_id) if job_id else ())]
    if not wanted:
        raise InvalidInputError(f"job {job_id} has made no file" if job_id else "give a file's id, or --job")
    if (job_id or len(wanted) > 1) and not out.is_dir():
        raise InvalidInputError(f"{out} is not a folder")
    for file in wanted:
        path = str(client.files.download(file, out))
        echo_item({**dict(file), "path": path}, as_json, path)


@files.command()
@click.argument("file_id", metavar="ID")
def delete(client: Client, as_json: bool, file_id: str) -> None:
    """Delete a file. It is refused while a live job or a schedule has it."""
    client.files.delete(file_id)
    echo_item({"deleted": file_id}, as_json, f"deleted: {file_id}")


def _row(file: File) -> list[str]:
    return [file.id, file.name, file.media_type, f"{file.size:,}"]
