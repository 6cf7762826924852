"""`taskhand agents`."""

import click

from taskhand._cli.display.terminal import echo_item, echo_list, one_line
from taskhand._cli.remote import versions
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._core.schemas.jobs import AgentInfo
from taskhand.client import Client


@click.group(cls=RemoteGroup)
def agents() -> None:
    """List, stop and start agents, and roll out their versions."""


@agents.command("list")
def list_agents(client: Client, as_json: bool) -> None:
    """List the agents, with their status and load."""
    header = ["NAME", "STATUS", "WORKERS", "RUNNING", "QUEUED", "DESCRIPTION"]
    echo_list(client.agents(), as_json, header, _row, "There are no agents.")


@agents.command()
@click.argument("name")
def show(client: Client, as_json: bool, name: str) -> None:
    """Print an agent's status, tools and schemas."""
    agent = client.agent(name)
    lines = [f"{field:<17}{one_line(value)}" for field, value in agent if value not in (None, "", [])]
    echo_item(agent, as_json, "\n".join(lines))


@agents.command()
@click.argument("name")
def stop(client: Client, as_json: bool, name: str) -> None:
    """Make an agent's jobs wait. Those that are running go on."""
    _print(client.stop_agent(name), as_json)


@agents.command()
@click.argument("name")
def start(client: Client, as_json: bool, name: str) -> None:
    """Let a stopped agent's jobs run again."""
    _print(client.start_agent(name), as_json)


for command in (versions.list_versions, versions.diff, versions.traffic):
    agents.add_command(command)


def _print(agent: AgentInfo, as_json: bool) -> None:
    echo_item(agent, as_json, f"{agent.name} {agent.status}")


def _row(agent: AgentInfo) -> list[str]:
    counts = (f"{count:,}" for count in (agent.workers, agent.running, agent.queued))
    return [agent.name, agent.status, *counts, one_line(agent.problem or agent.description, 80)]
