"""What is the same before and after the upgrade: the agents, their files and their model."""

from pathlib import Path

from harness import Stack
from taskhand.testing import call, say

FOLDER = Path(__file__).parent
PARAGRAPHS = ["part 1, quick", "part 2, slow", "part 3, quick", "part 4, slow"]

TOOLS_BY_INPUT = {
    "done": ["charge"],
    "queued": ["charge"],
    "approval": ["charge", "refund"],
    "cut in a model call": ["charge"],
    "cut in a tool": ["charge", "ship"],
    "cut in an idempotent tool": ["charge", "reserve"],
    "children in turn": ["charge", "ask_in_turn"],
    "children at once": ["charge", "ask_at_once"],
    "backing off": ["charge"],
}


def topic(request):
    """A request's input or its chain's prompt, and its round."""
    prompts = (prompt for prompt in ("Draft it.", "Polish it.") if prompt in request.system)
    return next(prompts, request.user_text.splitlines()[0]), request.round


def answer(request):
    """Call the input's tools one by one, then repeat the input and what the tools gave."""
    text, round = topic(request)
    tools = TOOLS_BY_INPUT.get(text, [])
    if round < len(tools):
        return call(tools[round], order=text)
    if request.output_schema:
        return say({"words": 2})
    return say(" | ".join([f"re: {text}", *request.tool_results]))


class Scene(Stack):
    def __init__(self, model, database_url=None):
        super().__init__(FOLDER / "config", model, database_url=database_url)
        (self.safe_dir / "report.txt").write_text("\n\n".join(PARAGRAPHS))
        self._ledger = self.folder / "ledger"
        self._ledger.touch()
        self.env |= {"LEDGER": self._ledger, "TASKHAND_LEASE_SECONDS": 3}

    def tool_calls(self):
        return sorted(self._ledger.read_text().splitlines())
