"""One stack for all the tests of evals."""

import json

import pytest

from harness import Stack
from harness.docs import examples
from taskhand.testing import ScriptedModel, say

KEY = "eval-test-admin-key-0123456789abcdef"
TYPED = """
    ---
    input_schema: {type: object, properties: {text: {type: string}}, required: [text]}
    output_schema:
      type: object
      properties: {category: {type: string}, amount: {type: number}}
      required: [category, amount]
    ---
    Sort it.
"""
[TERSE] = examples("docs/datasets/evals.md", "markdown")
GUIDE_CONFIG = {
    "agents/terse.md": TERSE,
    "agents/guided.md": TERSE + "A card that was taken is stolen.",
    "agents/reviewer.md": "Review the answer.",
    "tools/topics.py": examples("docs/datasets/evals.md", "python")[0],
}
CONFIG = {
    "taskhand.toml": "".join(
        f'[models.{name}]\nmodel_name = "{name}"\nmax_tokens = 10\n'
        f"input_usd_per_million = 0\noutput_usd_per_million = {price}\n"
        for name, price in {"default": 1000, "fast": 1000, "cheap": 100}.items()
    ),
    "agents/echo.md": "Repeat it.",
    "agents/typed.md": TYPED,
    "agents/judge.md": "Judge it.",
    "agents/learner.md": """
        ---
        memory_enabled: true
        memory_scope: shared
        tools: [remember, recall, look]
        ---
        Learn it.
    """,
    "tools/scoring.py": """
        from pathlib import Path

        from taskhand import Context, scorer, tool

        @tool
        def look(ctx: Context) -> str:
            "Show what a tool is given."
            return repr([ctx.metadata, ctx.context])

        @scorer
        def length(output, expected, row):
            if row["text"] == "boom" and not Path("mended").exists():
                raise ValueError("too loud")
            return 7 if row["text"] == "seven" else len(output) / len(expected)
    """,
}


def answer(request):
    """A call costs a cent. The cheap model costs a tenth, and is right only about "i" and "j"."""
    text = json.loads(request.user_text)["text"] if request.user_text.startswith("{") else request.user_text
    text = text if request.model != "cheap" or text in "ij" else "other"
    return say({"category": text, "amount": 1234.5} if "Sort" in request.system else text).with_usage(1, 10)


@pytest.fixture(scope="package")
def running():
    env = {"TASKHAND_ADMIN_KEY": KEY, "TASKHAND_MODEL": None}
    with Stack(GUIDE_CONFIG | CONFIG, ScriptedModel(answer), env=env) as stack:
        yield stack.start()


@pytest.fixture
def stack(running):
    running.model.reset(answer)
    return running
