"""`taskhand questions`."""

from datetime import UTC, datetime
from typing import get_args

import click

from taskhand._cli.display.terminal import as_text, duration, echo_item, echo_list
from taskhand._cli.remote.connection import RemoteGroup
from taskhand._core.jobs import answers
from taskhand._core.schemas.jobs import Question, QuestionStatus
from taskhand.client import Client


@click.group(cls=RemoteGroup)
def questions() -> None:
    """List and answer the questions that jobs have asked."""


@questions.command("list")
@click.option("--status", type=click.Choice(get_args(QuestionStatus)), default="open", show_default=True)
@click.option("--job", "job_id", metavar="ID")
@click.option("--conversation", "conversation_id", metavar="ID")
def list_questions(client: Client, as_json: bool, status: str, **filters: str | None) -> None:
    """List questions, oldest first."""
    found = client.questions(status=status, **filters)
    echo_list(
        found, as_json, ["ID", "AGENT", "AGE", "QUESTION", "ANSWER WITH"], _row, f"No question is {status}."
    )


@questions.command(context_settings={"ignore_unknown_options": True})  # so that -3 is an answer
@click.argument("question_id", metavar="ID")
@click.argument("text")
def answer(client: Client, as_json: bool, question_id: str, text: str) -> None:
    """Answer a question with text, a number, yes or no, or JSON, as its schema asks."""
    value = answers.read(client.question(question_id).schema, text)
    echo_item(client.answer(question_id, value), as_json, f"answered: {as_text(value)}")


def _row(question: Question) -> list[str]:
    age = duration(max(0, (datetime.now(UTC) - question.created_at).total_seconds()))
    return [question.id, question.agent, age, question.question, answers.hint(question.schema) or "text"]
