"""`taskhand chat`."""

import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

import click

from taskhand._cli.display.asking import read_line
from taskhand._cli.display.live import noting_if_stuck, progress, take_answer
from taskhand._cli.display.report import content_text
from taskhand._cli.display.terminal import as_text, echo, echo_json, note, one_line
from taskhand._cli.remote.connection import RemoteCommand
from taskhand._cli.values import json_object
from taskhand._core.jsonio import parse
from taskhand._core.schemas.jobs import FINAL_STATUSES, Approval
from taskhand.client import Client, Conversation, Turn
from taskhand.errors import ConflictError, InvalidInputError, TooLargeError

RECALLED_MESSAGES = 10


@click.command(cls=RemoteCommand)
@click.argument("agent", required=False)
@click.option("-c", "--conversation", "conversation_id", metavar="ID", help="Resume it, or start it.")
def chat(client: Client, as_json: bool, agent: str | None, conversation_id: str | None) -> None:
    """Chat with an agent, one line a turn. Ctrl-C cancels a turn and Ctrl-D leaves."""
    jobs = client.jobs(conversation_id=conversation_id) if conversation_id else ()
    turns = [job for job in jobs if job.turn is not None]
    if agent is None and not turns:
        raise InvalidInputError("name an agent, or give the --conversation of an earlier chat")
    agent = agent or turns[0].agent
    client.agent(agent)
    conversation = client.conversation(conversation_id, agent=agent)
    session = _Chat(client, conversation, as_json)
    if sys.stdin.isatty():
        with suppress(ImportError):
            import_module("readline")  # gives `input` line editing
    note(f"Chatting with {agent} in conversation {conversation.id}. Ctrl-C cancels a turn; Ctrl-D leaves.")
    try:
        if turns:
            session.recall()
        for job in reversed(turns):
            if job.status not in FINAL_STATUSES:
                note(f"you: {one_line(job.input, 200)}")
                session.follow(conversation.attach(job.id))
        while True:
            if line := read_line("> ").strip():
                session.take_turn(line)
    except (EOFError, KeyboardInterrupt):
        echo(err=True)
    finally:
        note(f"To go on: taskhand chat --conversation {shlex.quote(conversation.id)}")


class _Chat:
    def __init__(self, client: Client, conversation: Conversation, as_json: bool) -> None:
        self._client = client
        self._conversation = conversation
        self._as_json = as_json
        self._line_is_open = False

    def recall(self) -> None:
        speakers = {"user": "you", "assistant": self._conversation.agent}
        said = [m for m in self._conversation.history() if m["role"] in speakers and m.get("content")]
        for message in said[-RECALLED_MESSAGES:]:
            note(f"{speakers[message['role']]}: {one_line(content_text(message['content']), 200)}")

    def take_turn(self, line: str) -> None:
        turn = None
        try:
            with _interrupt_afterwards():
                turn = self._conversation.turn(line)
        except (InvalidInputError, TooLargeError) as error:
            self._fail(error.message)
        except KeyboardInterrupt:
            if turn is not None:
                self._cancel(turn)
        else:
            self.follow(turn)

    def follow(self, turn: Turn) -> None:
        try:
            with noting_if_stuck(self._client, turn.job_id):
                self._stream(turn)
        except KeyboardInterrupt:
            self._cancel(turn)

    def _stream(self, turn: Turn) -> None:
        last_text = ""
        for event in turn.events():
            if self._as_json:
                echo_json(event)
            elif event.type == "text.delta":
                echo(event.data["text"], nl=False)
                self._line_is_open = not event.data["text"].endswith("\n")
            elif event.type == "text.reset":
                self._note("[that answer was cut off; it starts again]")
            elif line := progress(event):
                self._note(line)
            elif event.type == "step.finished" and event.data.get("kind") == "model":
                self._end_line()
                last_text = event.data.get("text") or ""
            if event.type == "approval.requested":
                self._end_line()
                self._decide(self._client.approval(event.data["id"]))
            elif event.type == "question.asked":
                self._end_line()
                take_answer(self._client, event.data["id"])
        self._end_line()
        job = self._client.get(turn.job_id)
        if job.status == "cancelled":
            note("[cancelled]")
        elif job.error:
            self._fail(f"{job.error.message} (taskhand jobs show {job.id})")
        elif not self._as_json and not _says(last_text, job.output):
            echo(as_text(job.output, indent=2))

    def _decide(self, approval: Approval) -> None:
        if approval.status != "pending":
            return
        echo(
            f"{approval.agent} wants to call {approval.tool} {as_text(approval.arguments)}",
            err=True,
            bold=True,
        )
        if approval.why:
            note(approval.why)
        while True:
            answer = read_line("Approve? [y]es, [n]o, [e]dit the arguments: ").strip().lower()
            try:
                if answer in ("y", "yes"):
                    self._client.approve(approval.id)
                elif answer in ("n", "no"):
                    self._client.reject(
                        approval.id, reason=read_line("Reason, for the model: ").strip() or None
                    )
                elif answer in ("e", "edit"):
                    self._client.approve(
                        approval.id, arguments=json_object(read_line("Arguments, as JSON: "))
                    )
                else:
                    continue
            except (click.BadParameter, ValueError, InvalidInputError) as error:
                self._fail(str(error))
                continue
            except ConflictError as error:  # someone else was quicker
                note(error.message)
            return

    def _cancel(self, turn: Turn) -> None:
        self._end_line()
        job = turn.cancel()
        note("[cancelled]" if job.status == "cancelled" else f"[too late to cancel: the turn {job.status}]")

    def _fail(self, message: str) -> None:
        echo(f"error: {one_line(message)}", err=True, fg="red")

    def _note(self, text: str) -> None:
        self._end_line()
        note(text)

    def _end_line(self) -> None:
        if self._line_is_open:
            echo()
        self._line_is_open = False


def _says(text: str, output: object) -> bool:
    """Whether the model's last words were the output, which a chain or a code agent builds otherwise."""
    with suppress(ValueError):
        return text.strip() == output.strip() if isinstance(output, str) else parse(text) == output
    return False


@contextmanager
def _interrupt_afterwards() -> Iterator[None]:
    """Hold back one Ctrl-C: in the middle of a submit it would leave a job that nobody can cancel."""
    pressed = False

    def remember(*_: object) -> None:
        nonlocal pressed
        pressed = True
        signal.signal(signal.SIGINT, previous)

    previous = signal.signal(signal.SIGINT, remember)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
    if pressed:
        raise KeyboardInterrupt
