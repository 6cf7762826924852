"""What a job asks its model: its input, checked and put into words."""

import asyncio
from typing import Any

from pydantic import ValidationError

from taskhand import jsonio, safe_folder, validation
from taskhand.errors import InvalidInputError
from taskhand.jsonio import JsonObject
from taskhand_workers import user_code
from taskhand_workers.run import Run


async def read_input(run: Run) -> Any:
    """The job's input, from its file if it names one, as the agent's own class accepts it."""
    value = run.job.input
    if (name := run.job.options.get("input_file")) is not None:
        path = safe_folder.resolve(run.engine.settings.safe_dir, name)
        text = await run.once("input_file", lambda: asyncio.to_thread(safe_folder.read_text, path))
        value = validation.coerce_input(run.spec.input_schema, jsonio.clean_text(text))
    model = run.agent.class_of(run.spec.input_schema)
    if value is None or model is None:
        return value
    try:
        return user_code.to_json(model.model_validate(value))
    except ValidationError as error:
        raise InvalidInputError(f"Invalid input: {validation.describe(error)}") from error


def request_content(run: Run, input: Any) -> str | list[JsonObject]:
    """The user's message; empty if the job asks for an answer to the history as it stands."""
    parts = []
    if input is not None:
        text = jsonio.as_text(input)
        template = run.spec.prompt_template
        parts.append(template.replace("{{request}}", text) if template else text)
    if run.context:
        parts.append(f"Context:\n{jsonio.dumps(run.context)}")
    text = "\n\n".join(parts)
    if attachments := run.job.options.get("attachments"):
        return [*([{"type": "text", "text": text}] if text else []), *attachments]
    return text


def system_prompt(run: Run) -> str:
    """The agent's, with what its input schema says about the fields."""
    fields = (run.spec.input_schema or {}).get("properties", {})
    described = [
        f"- {name}: {field['description']}"
        for name, field in fields.items()
        if isinstance(field, dict) and "description" in field
    ]
    if not described:
        return run.spec.system_prompt
    return "\n".join(
        [run.spec.system_prompt, "", "The input is JSON with these fields:", *described]
    ).lstrip()
