"""Context providers: titled sections of the system prompt, read afresh for every model call."""

import inspect
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from taskhand._context import ContextProvider
from taskhand._core import jsonio
from taskhand._core.jobs import step_keys
from taskhand.errors import TaskhandError
from taskhand_workers.base import user_code
from taskhand_workers.base.interruptions import settle
from taskhand_workers.run.run import Run
from taskhand_workers.steps.context import ToolContext

TIMEOUT_SECONDS = 60
MAX_CHARACTERS = 200_000

log = logging.getLogger(__name__)


@dataclass
class _LastReading:
    """Stands in, after a resume, for a provider that a tool made: an object cannot be journaled."""

    title: str
    text: str

    async def get_info(self) -> str:
        return self.text


async def system_prompt(run: Run, base: str) -> str:
    if not run.providers:
        return base
    await run.journal.flush()  # which also tells whether the state has changed
    await run.state.refresh()
    sections = await settle([_section(run, name, provider) for name, provider in run.providers.items()])
    return "\n\n".join(part for part in (base, *sections) if part)


async def _section(run: Run, name: str, provider: ContextProvider | None) -> str:
    provider = provider or run.agent.context_providers.get(name)
    if provider is None:
        raise run.missing_code(f'context provider "{name}"')
    try:
        text = await _read(run, provider)
    except Exception as error:
        failure = user_code.describe(error, provider.get_info)
        key = step_keys.of_attempt(run.job.attempt, f"context:{name}")
        run.journal.failed(key, "context", name, None, failure)
        log.warning('The context provider "%s" failed.\n%s', name, failure["traceback"].rstrip())
        message = f'The context provider "{name}" failed: {failure["message"]}'
        raise TaskhandError(message, code="context_provider_failed") from error
    return f"## {jsonio.clean_text(provider.title)}\n{text}" if text.strip() else ""


async def _read(run: Run, provider: ContextProvider) -> str:
    wanted = list(inspect.signature(provider.get_info).parameters)[:1]
    arguments = {name: ToolContext(run) for name in wanted}
    info = await user_code.call(provider.get_info, arguments, timeout_seconds=TIMEOUT_SECONDS)
    text = "" if info is None else jsonio.as_text(user_code.to_json(info))
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"it gave more than {MAX_CHARACTERS:,} characters")
    return text


async def record_changes(run: Run, tool_key: str, changes: Mapping[str, ContextProvider | None]) -> None:
    """Journal what a tool registered and unregistered, since a replay will not run the tool."""
    recorded: dict[str, dict[str, str] | bool] = {}
    for name, provider in changes.items():
        if provider is None or provider is run.agent.context_providers.get(name):
            recorded[name] = provider is not None
        else:
            reading = {"title": jsonio.clean_text(provider.title), "text": ""}
            # The tool has done its work, so it must not be shown as failed; the next model call reports this.
            with suppress(Exception):
                reading["text"] = await _read(run, provider)
            recorded[name] = reading
    run.journal.note(f"{tool_key}/providers", recorded)
    run.made_providers |= {name: provider for name, provider in changes.items() if provider is not None}


def apply_changes(run: Run, tool_key: str) -> None:
    note = run.journal.steps.get(f"{tool_key}/providers")
    for name, change in (note.output if note else {}).items():
        if change is False:
            run.providers.pop(name, None)
        elif change is True:
            run.providers[name] = None
        else:
            run.providers[name] = run.made_providers.get(name) or _LastReading(**change)
