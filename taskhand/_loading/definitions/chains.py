"""The keys that shape a chain and its result: `chain`, `output`, `handoff` and `content_processing`."""

from typing import Any

from taskhand._agent import Agent
from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import ChainStep, Chunking, OutputOptions, Sampling
from taskhand._loading.definitions.typed import Schemas
from taskhand._loading.source import Source

MAX_CHAIN_STEPS = 100
DEFAULT_RATIOS = (25, 50, 25)


def chain_fields(agent: Agent, source: Source, schemas: Schemas) -> dict[str, Any]:
    """The spec's fields for those keys, with its `output_schema`, which any of them may decide."""
    given = agent.output or {}
    output = OutputOptions.model_validate(given)
    schema = schemas.resolve(agent.output_schema, "output_schema")
    nested = schemas.resolve(given.get("output_schema"), "output", "output_schema")
    if schema and nested and schema != nested:
        source.error(("output", "output_schema"), "output_schema and output.output_schema differ; keep one")
    schema = nested if schema is None else schema
    chain = _steps(agent, source, schemas, schema)
    handoff, chunking = _handoff(agent, source), _chunking(agent, source)
    if chain and not output.return_compiled_output:
        if chain[-1].output_schema is None:
            chain[-1] = chain[-1].model_copy(update={"output_schema": schema})
        elif schema is None and not (handoff or chunking):
            schema = chain[-1].output_schema
    is_text = schema is None and not (chain and chain[-1].output_schema)
    _check_format(given.get("format"), is_text and not (output.return_compiled_output or chunking), source)
    return {
        "chain": chain,
        "output": output,
        "output_schema": schema,
        "handoff": handoff,
        "chunking": chunking,
        "sampling": _sampling(agent, source),
    }


def _check_format(format: str | None, is_text: bool, source: Source) -> None:
    """The result's type decides its format. Quick Agent's files may say `json` of text, and must run."""
    if format in ("json", "structured") and is_text:
        source.warn(("output", "format"), f"the result is text, not {format}, until it has an output_schema")
    elif format in ("markdown", "text") and not is_text:
        source.warn(
            ("output", "format"), f"the result is JSON, not {format}, since it is typed, compiled or a list"
        )


def _steps(agent: Agent, source: Source, schemas: Schemas, output: JsonObject | None) -> list[ChainStep]:
    steps: list[ChainStep] = []
    if len(agent.chain) > MAX_CHAIN_STEPS:
        source.error(("chain",), f"a chain may have {MAX_CHAIN_STEPS} steps")
        return steps
    for index, step in enumerate(agent.chain):
        name, kind, given = step["id"], step.get("kind"), step.get("output_schema")
        if any(earlier.id == name for earlier in steps):
            source.error(("chain", index), f'two steps have the id "{name}"')
        if "prompt" not in step:
            source.error(("chain", index), f'step "{name}" has no prompt')
        if kind == "text" and given is not None:
            source.warn(("chain", index, "output_schema"), f'step "{name}" is text, so its schema is ignored')
            given = None
        schema = schemas.resolve(given, "chain", index, "output_schema")
        if kind == "structured" and given is None:
            schema = output
            if output is None:
                source.error(("chain", index), f'step "{name}" is structured, so it needs an output_schema')
        steps.append(ChainStep(id=name, prompt=step.get("prompt", ""), output_schema=schema))
    return steps


def _handoff(agent: Agent, source: Source) -> str | None:
    handoff = agent.handoff or {}
    if not handoff.get("enabled"):
        if "enabled" not in handoff and handoff.get("agent_id"):
            source.warn(("handoff",), 'the handoff is ignored until it says "enabled: true"')
        return None
    if not handoff.get("agent_id"):
        source.error(("handoff",), "an enabled handoff needs an agent_id")
    elif handoff["agent_id"] == agent.name:
        source.error(("handoff", "agent_id"), "an agent that hands off to itself would never finish")
    return handoff.get("agent_id")


def _sampling(agent: Agent, source: Source) -> Sampling | None:
    given = (agent.content_processing or {}).get("sample")
    if given is None:
        return None
    sampling = Sampling.model_validate({"ratios": DEFAULT_RATIOS, **given})
    if not any(sampling.ratios):
        source.error(("content_processing", "sample", "ratios"), "at least one ratio must be above 0")
    return sampling


def _chunking(agent: Agent, source: Source) -> Chunking | None:
    given = (agent.content_processing or {}).get("chunk_processing")
    if given is None:
        return None
    if given.get("overlap_token", 0) >= given["max_chunk_tokens"]:
        at = ("content_processing", "chunk_processing", "overlap_token")
        source.error(at, "overlap_token must be less than max_chunk_tokens")
    return Chunking.model_validate(given)
