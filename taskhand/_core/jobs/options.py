"""What a job was asked besides its input, and which other jobs inherit each part. A stored format."""

from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self, get_args

from taskhand._core.jsonio import JsonObject
from taskhand._core.spec import Pin

Heir = Literal["child", "chunk", "fork"]

_ALL: tuple[Heir, ...] = ("child", "chunk", "fork")
_SAME_WORK: tuple[Heir, ...] = ("chunk", "fork")
_FORK: tuple[Heir, ...] = ("fork",)


@dataclass(kw_only=True)
class JobOptions:
    input_file: Annotated[str | None, _SAME_WORK] = None
    encoding: Annotated[str | None, _SAME_WORK] = None
    attachments: Annotated[list[JsonObject], _SAME_WORK] = field(default_factory=list)
    files: Annotated[list[JsonObject] | None, _ALL] = None
    """Each as users see it. An empty list keeps a child from inheriting any."""
    overrides: Annotated[JsonObject, _SAME_WORK] = field(default_factory=dict)
    """Fields of the agent's spec that this job has otherwise."""
    max_tokens: Annotated[int | None, _SAME_WORK] = None
    """A tenant's cap on each answer, which unlike an override can only lower the operator's."""
    context: Annotated[JsonObject, _ALL] = field(default_factory=dict)
    memory_scope: Annotated[str, _ALL] = ""
    user: Annotated[str | None, _ALL] = None
    client_metadata: Annotated[JsonObject, _ALL] = field(default_factory=dict)
    """What a conversation's token sent as `metadata`."""
    client_tools: Annotated[list[JsonObject], _FORK] = field(default_factory=list)
    """Tools that the caller runs. A call of one ends the turn, and the next turn brings its result."""
    shares_memory: bool = False
    """Its agent has `memory_scope: shared`, which is that agent's choice alone."""
    in_fork: Annotated[bool, _ALL] = False
    in_eval: Annotated[bool, _ALL] = False
    """It learns nothing from other jobs, leaves nothing for them, and takes no fallback."""
    output_schema: Annotated[JsonObject | None, _FORK] = None
    task_type: Annotated[str | None, _FORK] = None
    chunk: Annotated[int | None, _FORK] = None
    """Which part of its parent's input it does."""
    steering: Annotated[list[str], _FORK] = field(default_factory=list)
    """What its parent had been told before it began."""
    writes_file: Annotated[bool, _FORK] = False
    """Though a child, it writes its agent's output file."""
    traceparent: Annotated[str | None, ("child", "chunk")] = None
    pin: Annotated[Pin | None, ("chunk",)] = None
    forked_from: str | None = None
    batch_position: int | None = None
    scores: dict[str, float] | None = None
    """Of the agents that routing chose from."""
    response: JsonObject = field(default_factory=dict)
    """What a Responses request asked that its answer must repeat."""

    @classmethod
    def read(cls, stored: JsonObject) -> Self:
        """During an upgrade, a newer process may have stored more than this one knows."""
        return cls(**{name: value for name, value in stored.items() if name in _DEFAULTS})

    def stored(self) -> JsonObject:
        return {name: value for name, value in vars(self).items() if value != _DEFAULTS[name]}

    def passed_to(self, heir: Heir, own: "JobOptions") -> "JobOptions":
        """The heir's own options, over those that it inherits."""
        inherited = {name: value for name, value in self.stored().items() if heir in _HEIRS.get(name, ())}
        return replace(own, **(inherited | own.stored()))


_DEFAULTS: dict[str, Any] = vars(JobOptions())
_HEIRS = {one.name: get_args(one.type)[1] for one in fields(JobOptions) if hasattr(one.type, "__metadata__")}
