"""What an agent with `chunk_processing` does in place of its strategy: it runs a child for each chunk."""

import asyncio
from itertools import islice
from typing import Any

from taskhand._core.jobs.options import JobOptions
from taskhand._core.spec import Chunking
from taskhand.errors import InvalidInputError
from taskhand_workers.base.interruptions import settle
from taskhand_workers.run.run import Run
from taskhand_workers.steps import steering
from taskhand_workers.steps.agent import MAX_CHILDREN, ChildFailedError, run_child
from taskhand_workers.strategies import chunks
from taskhand_workers.strategies.brief import Brief, Draft, Drafts


async def drafts(run: Run, brief: Brief) -> Drafts:
    assert run.spec.chunking is not None
    inputs = await asyncio.to_thread(_split, brief.input, run.spec.chunking)
    spec = await run.host.pinned_spec(run.job.spec_hash)  # as published, without a fork's overrides

    async def run_chunk(index: int) -> Any:
        options = JobOptions(chunk=index, steering=steering.texts(run), output_schema=brief.own_schema)
        try:
            return await run_child(run, f"chunk:{index}", spec, inputs[index], options)
        except ChildFailedError as error:
            message = f"Chunk {index + 1} of {len(inputs)}: {error.message}"
            raise ChildFailedError(message, code=error.code) from error

    outputs = await settle([run_chunk(index) for index in range(len(inputs))])
    while True:  # steering has gone straight to the chunks that had not ended
        yield Draft(outputs)


def _split(input: Any, chunking: Chunking) -> list[Any]:
    limit = min(chunking.max_output_items or MAX_CHILDREN, MAX_CHILDREN)
    inputs = [] if input is None else list(islice(chunks.split(input, chunking), limit + 1))
    if not inputs:
        raise InvalidInputError(
            "The agent cuts its input into chunks, and the job has no text. Give it some."
        )
    if len(inputs) > limit:
        remedy = " or max_output_items" if limit < MAX_CHILDREN else ""
        raise InvalidInputError(
            f"The input makes more than {limit:,} chunks. Shorten it, or raise max_chunk_tokens{remedy}.",
            code="too_many_chunks",
        )
    return inputs
