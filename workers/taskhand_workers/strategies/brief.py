"""What every strategy is given, and what it gives back."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import Any

from taskhand._core import jsonio
from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.spec import ToolSpec
from taskhand_workers.run.run import Run
from taskhand_workers.steps import memory
from taskhand_workers.steps.agent import callable_agents
from taskhand_workers.steps.thread import Thread
from taskhand_workers.steps.tool import offered_tools
from taskhand_workers.strategies import chunks, prompts

_SAMPLED = "You see only parts of a longer input. If your answer depends on what is missing, say so."
_HISTORY_CUT = "This conversation's oldest messages were left out. If your answer depends on them, say so."


@dataclass(frozen=True, kw_only=True, slots=True)
class Brief:
    input: Any
    input_key: str | None
    """Of the input as the user's message, with the job's context and attachments; `None` if that is empty."""
    system_prompt: str
    tools: Sequence[ToolSpec]
    history: list[Message]
    output_schema: JsonObject | None
    own_schema: JsonObject | None
    """The job's, if it stands in for the agent's."""

    def thread(
        self,
        run: Run,
        prefix: str = "",
        instructions: str = "",
        *,
        asked: str | None = None,
        with_tools: bool = True,
        output_schema: JsonObject | None = None,
        writes_history: bool = False,
    ) -> Thread:
        """A fresh exchange that sees the history, with `instructions` after the system prompt.

        It opens with the input, or with the message whose key is `asked`: some servers refuse two in a row.
        """
        thread = Thread(
            run=run,
            prefix=prefix,
            system_prompt=prompts.paragraphs(self.system_prompt, instructions),
            tools=self.tools if with_tools else (),
            output_schema=output_schema,
            history=self.history,
            writes_history=writes_history,
        )
        if key := asked or self.input_key:
            thread.append(key)
        return thread


@dataclass(frozen=True, slots=True)
class Draft:
    """A strategy's result, which stands unless the job has been steered meanwhile."""

    output: Any
    steps: JsonObject = field(default_factory=dict)
    """What compiled output holds besides."""
    in_history: bool = False
    """Whether the strategy has already left it in the conversation."""


Drafts = AsyncGenerator[Draft, None]
"""A strategy is asked for another draft when there is more in `run.steering`."""


async def prepare(run: Run) -> Brief:
    spec, options = run.spec, run.job.options
    input = await prompts.read_input(run)
    notes = [_HISTORY_CUT] if run.is_history_cut else []
    if options.chunk is None:
        if spec.strategy == "plan" and isinstance(input, str):
            input = prompts.fill_placeholders(run, input)
        if spec.sampling is not None and input is not None:
            whole, input = input, chunks.sample(input, spec.sampling)
            if input is not whole:
                notes.append(_SAMPLED)
                run.journal.warn("input_shortened", "The model saw only a sample of the input.")
    input_key = prompts.record_request(run, input)
    tools = await offered_tools(run)
    sections = [spec.system_prompt, prompts.input_fields(run)]
    if any(tool.name == "agent_call" for tool in tools) and "agent_call" not in run.client_tools:
        sections.append(await describe_agents(run))
    if spec.memory_enabled:
        await memory.consult(run, input)
        sections.append(memory.prompt_section(run))
    own_schema = None if run.hands_off else options.output_schema
    return Brief(
        input=input,
        input_key=input_key,
        system_prompt=prompts.paragraphs(*sections, *notes),
        tools=tools,
        history=await run.history(),
        output_schema=own_schema or spec.output_schema,
        own_schema=own_schema,
    )


async def describe_agents(run: Run) -> str:
    described = {}
    for name, agent in (await callable_agents(run)).items():
        schema = (
            agent["input_schema"] and f"Its input is JSON that fits: {jsonio.dumps(agent['input_schema'])}"
        )
        description = (agent["description"] or "").rstrip()
        if schema and description and not description.endswith((".", "!", "?")):
            description += "."
        described[name] = " ".join(filter(None, (description, schema)))
    return (
        prompts.listing("The agents that you may call:", described) or "There is no agent that you may call."
    )
