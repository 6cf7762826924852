"""What a job asks its model: its input, checked and put into words."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from taskhand._core import jsonio, validation, values
from taskhand._core.files import references, safe_folder
from taskhand._core.jobs import step_keys
from taskhand._core.jsonio import JsonObject
from taskhand._core.spelling import did_you_mean
from taskhand.errors import InvalidInputError
from taskhand_workers.run.run import Run

Content = str | list[JsonObject]

_PLACEHOLDER = re.compile(r"\{\{([^\W\d][\w-]*)\}\}|\{([^\W\d][\w-]*)\}")


async def read_input(run: Run) -> Any:
    """The job's input, from its file if it names one, as the agent's own class accepts it."""
    value = run.job.input
    if run.job.options.chunk is not None:  # a part of what its parent has read and checked
        return value
    if (name := run.job.options.input_file) is not None:
        text = await run.once("input_file", lambda: asyncio.to_thread(_read_file, run, name))
        value = validation.coerce_input(run.spec.input_schema, jsonio.clean_text(text))
    model = run.agent.class_of(run.spec.input_schema)
    if value is None or model is None:
        return value
    try:
        return values.store(model, values.load(model, value), strict=False)
    except ValidationError as error:
        raise InvalidInputError(f"Invalid input: {validation.describe(error)}") from error


def _read_file(run: Run, name: str) -> str:
    path = safe_folder.resolve(run.tenant_dir, name)
    return safe_folder.read_text(path, run.job.options.encoding)


def fill_placeholders(run: Run, task: str) -> str:
    """Replace each `{key}` from the job's context. `{{key}}` stands for the text `{key}`."""
    # Braces in a file, or in what another agent wrote, were not meant as placeholders.
    is_template = run.job.parent_id is None and not run.job.options.input_file

    def value(match: re.Match[str]) -> str:
        if (key := match[2]) in run.context:
            return jsonio.as_text(run.context[key])
        if not is_template:
            return match[0]
        if key is None:
            return f"{{{match[1]}}}"
        raise InvalidInputError(
            f'The task has {{{key}}}, but its context has no "{key}".{did_you_mean(key, run.context)} '
            f"Add the key, or write {{{{{key}}}}} to keep the braces.",
            code="missing_context",
        )

    return _PLACEHOLDER.sub(value, task)


def record_request(run: Run, input: Any) -> str | None:
    """Gives the key of the user's message, if there is one."""
    if not (content := _request_content(run, input)):
        return None
    run.journal.message(step_keys.INPUT, {"role": "user", "content": content}, in_history=True)
    return step_keys.INPUT


def _request_content(run: Run, input: Any) -> Content:
    """The user's message; empty if the job asks for an answer to the history as it stands."""
    parts = []
    if input is not None:
        text = jsonio.as_text(input)
        template = run.spec.prompt_template
        parts.append(template.replace("{{request}}", text) if template else text)
    if run.context:
        parts.append(f"Context:\n{jsonio.dumps(run.context)}")
    text = paragraphs(*parts)
    if attachments := [*run.job.options.attachments, *map(references.part, run.job.options.files or ())]:
        return [*([{"type": "text", "text": text}] if text else []), *attachments]
    return text


def text_of(content: Content) -> str:
    if isinstance(content, str):
        return content
    return paragraphs(*(part["text"] for part in content if part["type"] == "text"))


def input_fields(run: Run) -> str:
    """What the input schema says about its fields."""
    fields = (run.spec.input_schema or {}).get("properties", {})
    described = {
        name: field["description"]
        for name, field in fields.items()
        if isinstance(field, dict) and "description" in field
    }
    return listing("The input is JSON with these fields:", described)


def listing(heading: str, described: Mapping[str, str]) -> str:
    """Empty if there is nothing to list."""
    lines = [f"- {name}: {text}" if text else f"- {name}" for name, text in described.items()]
    return "\n".join([heading, *lines]) if lines else ""


def paragraphs(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part)
