"""A thread: one running exchange with a model, inside a job. Its keys are a stored format."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from taskhand._core.jsonio import JsonObject, Message
from taskhand._core.spec import ToolSpec
from taskhand_workers.run.run import Run


@dataclass(kw_only=True)
class Thread:
    run: Run
    prefix: str = ""
    """Begins the key of each of its steps, such as `chain:draft/`."""
    system_prompt: str
    tools: Sequence[ToolSpec] = ()
    output_schema: JsonObject | None = None
    history: list[Message] | None = None
    """From `run.history()`, if the model is to see the conversation so far."""
    writes_history: bool = False
    """Whether its messages become the conversation's history."""

    messages: list[Message] = field(default_factory=list)
    round: int = 0
    unsent_keys: list[str] = field(default_factory=list)
    last_model_key: str | None = None
    _keys: set[str] = field(default_factory=set)

    @property
    def model_key(self) -> str:
        """Of the next model call."""
        return f"{self.prefix}round:{self.round}/model"

    def record(self, key: str, message: Message) -> None:
        """Journal a message without giving it a place yet. On a replay the recorded one stands."""
        self.run.journal.message(key, message, in_history=self.writes_history)

    def append(self, key: str) -> None:
        """Make a recorded message, of this thread or another, the next one."""
        self.messages.append(self.run.journal.messages[key])
        self.unsent_keys.append(key)
        self._keys.add(key)

    def say(self, key: str, content: str | list[JsonObject]) -> None:
        """Add a user message; `key` is whole, prefix included."""
        self.record(key, {"role": "user", "content": content})
        self.append(key)

    def hear_steering(self) -> None:
        """Add the steering that the job has had and this thread has not."""
        for key in self.run.steering:
            if key not in self._keys:
                self.append(key)
