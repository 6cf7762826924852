"""Which models a job may call, in order of preference."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from taskhand._core.spec import AgentSpec
from taskhand._core.tenant_secrets import Secrets
from taskhand._loading.project import LoadedAgent
from taskhand._loading.servers import ModelEntry
from taskhand_workers.models.endpoints import NO_PRICES, is_elsewhere, resolve
from taskhand_workers.models.exchange import Endpoint, ModelError


def endpoints(
    spec: AgentSpec,
    agent: LoadedAgent,
    entries: Mapping[str, ModelEntry],
    default_model: str | None,
    secrets: Secrets | None = None,
) -> list[Endpoint]:
    """The job's model, then its fallback, and so on. Raises `ModelError` if it is not configured."""
    find = partial(resolve, entries=entries, default_model=default_model, secrets=secrets)
    if spec.model_override in entries:
        first = find(spec.model_override, extra_headers={})
    elif spec.model_entry is not None and spec.model_entry not in entries:
        # Taken for a model's name, it would send the prompt to the default server.
        lacks = f"entry [models.{spec.model_entry}]"
        message = f"This worker's taskhand.toml has no {lacks}."
        raise ModelError(message, code="model_not_configured", remedy="fail", lacks=lacks)
    else:
        # Headers may be keys, so they go only to the server that they were written for.
        same_server = getattr(spec.model, "base_url", None) == getattr(agent.spec.model, "base_url", None)
        first = find(spec.model, extra_headers=agent.extra_headers if same_server else {})
        if spec.model_override is not None and is_elsewhere(spec.model_override, first):
            first = find(spec.model_override, extra_headers={})
        elif spec.model_override is not None and spec.model_override != first.model_name:
            other = first.spec.model_copy(update=NO_PRICES | {"fallback": None})
            first = replace(first, spec=other, model_name=spec.model_override)
    found = [first]
    while (name := found[-1].spec.fallback) in entries and all(name != one.entry for one in found):
        found.append(find(name, extra_headers={}))
    return found
