"""What an eval runs on each row of its file. A stored format."""

from collections import Counter
from functools import cached_property

from pydantic import BaseModel

from taskhand._core.spec import version_of

MAX_VARIANTS = 10
MAX_REPEAT = 10
MAX_EXPECTED_COLUMNS = 20
MAX_TRIALS = 200_000
"""A trial is one run of one variant on one row. A report reads them all."""


class Pinned(BaseModel):
    agent: str
    spec_hash: str


class Expectation(BaseModel):
    column: str
    field: str | None = None
    """Of the output, with dots between nested names. `None` is the whole."""


class Variant(Pinned):
    model: str | None = None
    model_is_entry: bool = False
    """Then a worker that lacks the entry does not take it for a model's name."""
    expect: list[Expectation] = []


class Plan(BaseModel):
    """Its trials are a batch's rows. Those of one row of the file are neighbours, so variants keep pace."""

    variants: list[Variant]
    repeat: int = 1
    scorer: str | None = None
    judge: Pinned | None = None

    @property
    def trials_per_row(self) -> int:
        return len(self.variants) * self.repeat

    @property
    def pinned(self) -> list[Pinned]:
        return [*self.variants, *([self.judge] if self.judge else [])]

    @property
    def matches_exactly(self) -> bool:
        return self.scorer is None and self.judge is None

    @cached_property
    def labels(self) -> list[str]:
        """What tells each variant from the others."""
        versions = Counter(agent for agent, _ in {(one.agent, one.spec_hash) for one in self.variants})
        return [
            one.agent
            + (f"@{version_of(one.spec_hash)}" if versions[one.agent] > 1 else "")
            + (f" on {one.model}" if one.model else "")
            for one in self.variants
        ]

    def place(self, position: int) -> tuple[int, int, int]:
        """The indexes of a trial's row, repeat and variant."""
        row, rest = divmod(position, self.trials_per_row)
        return row, *divmod(rest, len(self.variants))
