"""What a job does. The workers have a table of how each kind does it."""

from typing import Literal

from taskhand._core.jobs.options import JobOptions
from taskhand._core.spec import AgentSpec

Call = Literal["agent", "action", "suitability", "score"]
"""What a job calls: the agent itself, one of its functions, or an eval's scorer."""
Kind = Literal["tools", "chain", "code", "plan", "workflow", "chunked", "action", "suitability", "score"]


def kind_of(call: Call, spec: AgentSpec, options: JobOptions) -> Kind:
    if call != "agent":
        return call
    return "chunked" if spec.chunking is not None and options.chunk is None else spec.strategy


def hands_off(spec: AgentSpec, options: JobOptions) -> bool:
    return spec.handoff is not None and options.chunk is None


def answers_aloud(call: Call, spec: AgentSpec, options: JobOptions) -> bool:
    """Whether its model's text is its answer. Any other job's answer is known only at its end."""
    is_reworked = options.output_schema or spec.output_schema or spec.output.return_compiled_output
    return kind_of(call, spec, options) == "tools" and not (is_reworked or hands_off(spec, options))
