"""The example jobs, and their progress on the terminal."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from taskhand._cli.display.terminal import as_text, one_line
from taskhand._core.schemas.jobs import Job, Step
from taskhand.client import Client
from taskhand.errors import TaskhandError

EXAMPLES = (
    ("assistant", "What is (19.99 + 5.01) * 12?"),
    ("assistant", "What is 42.195 km in miles, and what time is it in Tokyo?"),
    ("triage", "I was charged twice for March. Please fix it today."),
    ("support", "Where is my order A-1002?"),
    ("complaints", "My parcel has not arrived."),
)


@dataclass
class _Example:
    agent: str
    text: str
    progress: str = "queued"
    job: Job | None = None
    steps: list[Step] = field(default_factory=list)
    ended: bool = False
    spinner: Spinner = field(default_factory=lambda: Spinner("dots", style="cyan"))

    def follow(self, client: Client) -> None:
        try:
            job = client.submit(self.agent, self.text)
            said = ""
            for event in client.events(job.id):
                if event.type == "text.delta":
                    said += event.data["text"]
                    self.progress = said[-60:]
                elif event.type == "step.started":
                    said, self.progress = "", f"calling {event.data.get('name', 'the model')}"
                elif event.type == "question.asked":
                    client.steer(job.id, "yes")
                elif event.type == "job.waiting":
                    self.progress = f"waiting: {client.get(job.id).waiting_reason}"
            self.job, self.steps = client.get(job.id), client.steps(job.id)
        except TaskhandError as error:
            self.progress = error.message
        finally:
            self.ended = True

    @property
    def succeeded(self) -> bool:
        return self.job is not None and self.job.status == "succeeded"

    def under_way(self) -> Spinner:
        self.spinner.update(text=Text.assemble((self.agent, "bold"), "  ", (one_line(self.progress), "dim")))
        return self.spinner

    def result(self) -> Text:
        mark = ("✓ ", "green") if self.succeeded else ("✗ ", "red")
        lines = [
            Text(one_line(f"{step.name} {_asked(step)} → {as_text(step.output)}", 100), style="dim")
            for step in self.steps
            if step.kind in ("tool", "agent", "question")
        ]
        if self.job and self.succeeded:
            lines.append(Text(one_line(self.job.output), style="green"))
        else:
            reason = self.job and (self.job.error.message if self.job.error else self.job.status)
            lines.append(Text(one_line(reason or self.progress), style="red"))
        heading = Text.assemble(mark, (self.agent, "bold"), "  ", self.text)
        return Text("\n  ").join([heading, *lines]).append("\n")


def _asked(step: Step) -> str:
    return as_text(step.input if step.kind == "tool" else step.input.get("question", step.input.get("input")))


def run_examples(client: Client, console: Console, pause: Callable[[], None]) -> bool:
    """Run them all at once, showing each result as it comes. Returns whether all succeeded."""
    examples = [_Example(agent, text) for agent, text in EXAMPLES]
    for example in examples:
        threading.Thread(target=example.follow, args=(client,), daemon=True).start()
    pending = list(examples)
    with Live(console=console, transient=True, auto_refresh=False) as live:
        while pending:
            for example in [example for example in pending if example.ended]:
                pending.remove(example)
                console.print(example.result(), soft_wrap=True)
            live.update(Group(*(example.under_way() for example in pending)), refresh=True)
            pause()
    console.print(f"{sum(example.succeeded for example in examples)} of {len(examples)} jobs succeeded.")
    return all(example.succeeded for example in examples)
