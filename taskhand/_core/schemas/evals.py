"""What the API's eval routes give, shared with the client."""

from typing import Literal

from pydantic import BaseModel, Field

from taskhand._core.schemas.batches import Batch, BatchStatus
from taskhand._core.schemas.jobs import Failure


class Confusion(BaseModel):
    """One wrong answer that a variant gave for one expected value."""

    expected: str
    output: str
    count: int = Field(description="Of rows.")
    job_ids: list[str] = Field(description="The first few.")


class Variant(BaseModel):
    """One version of an agent on one model, and how it did."""

    label: str = Field(description="What tells it from the others.")
    agent: str
    agent_version: str
    model: str | None = Field(description="As the eval named it, or else as the agent does.")
    score: float | None = Field(description="The mean over its scored rows, from 0 to 1.")
    interval: tuple[float, float] | None = Field(description="95%, with each row counted once.")
    rows: int = Field(description="Those with a score for every repeat.")
    failed: int = Field(description="Jobs that failed. Each scores 0.")
    unscored: int = Field(description="Answers on which the scorer or the judge failed. They have no score.")
    unsteady: int = Field(description="Rows whose repeats scored differently.")
    cost_usd: float | None = Field(description="Without the judge's. Null if a model has no known price.")
    median_seconds: float | None = Field(description="Of the jobs that gave an answer.")
    confusions: list[Confusion] = Field(description="The commonest first.")


class Comparison(BaseModel):
    """Two variants, on the rows where both have a score."""

    a: int
    b: int
    rows: int
    better: int = Field(description="Rows where b beat a.")
    worse: int
    difference: float = Field(description="The score of b less that of a.")
    test: Literal["mcnemar", "permutation"]
    p_value: float
    adjusted_p_value: float = Field(description="Allowing for the number of comparisons, by Holm's method.")


class Trial(BaseModel):
    """One variant's answer to one row. Long text is cut; the job has it whole."""

    variant: int
    row: int = Field(description="Its number in the file.")
    output: str | None = Field(description="The part that was compared.")
    score: float | None = Field(description="In a disagreement, the mean of the repeats.")
    reason: str | None = Field(description="The judge's.")
    error: Failure | None
    job_id: str | None = Field(description="The agent's job, or among the failures the one that failed.")


class Disagreement(BaseModel):
    """A row on which the variants scored differently."""

    row: int
    input: str
    expected: str | None
    answers: list[Trial]


class Eval(BaseModel):
    """Variants of an agent, scored on the rows of a file."""

    id: str = Field(description="Also that of its batch, by which it is paused, resumed and cancelled.")
    status: BatchStatus
    total: int = Field(description="Rows of the file.")
    skipped: int
    repeat: int
    scoring: Literal["match", "scorer", "judge"]
    scorer: str | None
    judge: str | None = Field(description="AGENT@VERSION. If there is one, the scores are model-judged.")
    judge_cost_usd: float | None
    variants: list[Variant]
    comparisons: list[Comparison]
    summary: list[str] = Field(description="What the figures show, in sentences.")
    disagreeing_rows: int
    disagreements: list[Disagreement] = Field(description="The widest few.")
    failures: list[Trial] = Field(description="The first few of each variant, and of its scoring.")
    batch: Batch = Field(description="Its progress and spend. Each run of a variant on a row is a row there.")
