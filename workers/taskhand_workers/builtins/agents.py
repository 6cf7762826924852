"""The tools that turn to someone else: another agent, or a person."""

from pathlib import PurePosixPath
from typing import Any

from taskhand._context import Context
from taskhand._tools import tool
from taskhand.errors import ToolError

_BASE_DIRECTORY = "{base_directory}"


@tool(idempotent=True)
async def agent_call(
    ctx: Context,
    agent: str,
    input_text: str | None = None,
    input_file: str | None = None,
    encoding: str | None = None,
    file_ids: list[str] | None = None,
) -> Any:
    """Run another agent on a text or on a file, and return its result.

    Args:
        agent: The agent's id.
        input_text: The text to give it.
        input_file: Instead of text, a file's path. {base_directory} is the folder of your own input file.
        encoding: Only for a file that is not UTF-8, such as cp1252.
        file_ids: The attached or saved files to give it. By default, those that you were given.
    """
    # Models often fill the argument that they do not mean with an empty string.
    if bool(input_text) == bool(input_file):
        raise ToolError("Give exactly one of input_text and input_file.")
    if input_file and _BASE_DIRECTORY in input_file:
        folder = PurePosixPath(ctx.input_file or ".").parent
        input_file = str(PurePosixPath(input_file.replace(_BASE_DIRECTORY, str(folder))))
    return await ctx.call_agent(
        agent,
        input_text or None,
        input_file=input_file or None,
        encoding=encoding or None,
        files=file_ids or None,
    )


@tool(idempotent=True)
async def ask_user(ctx: Context, question: str) -> str:
    """Ask the user a question, and wait for the answer.

    Args:
        question: One that makes sense without anything else that you have written.
    """
    answer: str = await ctx.ask(question)
    return answer
