"""What the commands that call the API share: their options, their client and their one-line errors."""

from typing import Any

import click

from taskhand._cli.display.terminal import one_line
from taskhand.client import Client
from taskhand.errors import TaskhandError


class RemoteCommand(click.Command):
    """Adds `--url`, `--json` and `--tenant`. Its function receives `client` and `as_json`."""

    acts_as_tenant = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.acts_as_tenant:
            self.params.append(
                click.Option(["--tenant", "act_as"], metavar="NAME", help="Act as this tenant.")
            )
        self.params += [
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON, one object a line."),
            click.Option(["--url"], metavar="URL", help="The API.  [default: TASKHAND_URL]"),
        ]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise TaskhandError(one_line(error.format_message())) from error

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with Client(ctx.params.pop("url"), tenant=ctx.params.pop("act_as", None)) as client:
                ctx.params["client"] = client
                return super().invoke(ctx)
        except TaskhandError as error:
            error.message = one_line(error.message)  # it may quote a model
            raise


class RemoteGroup(click.Group):
    command_class = RemoteCommand


class OperatorCommand(RemoteCommand):
    acts_as_tenant = False


class OperatorGroup(click.Group):
    command_class = OperatorCommand
