"""The example triage agent against a real model.

scripts/real-model/serve 8080 &
REAL_MODEL_URL=http://127.0.0.1:8080/v1 uv run pytest tests/launch/test_real_model.py

For another server, set REAL_MODEL_NAME and REAL_MODEL_KEY too.
"""

import os

import jsonschema
import pytest

from harness import Stack
from taskhand._loading import example_config

URL = os.environ.get("REAL_MODEL_URL")
WIRES = ["chat", "responses", "anthropic"]
QUESTIONS = [
    "I was charged twice for March. Please refund one of the payments.",
    "The app crashes whenever I open the settings page.",
    "My parcel was due on Monday and still has not arrived.",
]

pytestmark = [
    pytest.mark.may_skip,
    pytest.mark.skipif(not URL, reason="no real model: set REAL_MODEL_URL (see scripts/real-model/serve)"),
    pytest.mark.timeout(600),
]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The example agent once on each wire."""
    examples = example_config()
    triage = (examples / "agents/triage.md").read_text()
    files = {"schemas.py": (examples / "schemas.py").read_text()}
    for wire in WIRES:
        model = f"model: {{api: {wire}, temperature: 0}}"
        files[f"agents/{wire}.md"] = triage.replace("---", f"---\n{model}", 1)
    env = {
        "OPENAI_BASE_URL": URL,
        "OPENAI_API_KEY": os.environ.get("REAL_MODEL_KEY"),
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": os.environ.get("REAL_MODEL_KEY"),
        "TASKHAND_MODEL": os.environ.get("REAL_MODEL_NAME", "smol"),
    }
    with Stack(files, env=env) as stack:
        yield stack.start()


@pytest.mark.parametrize("wire", WIRES)
def test_triage_gives_valid_typed_results(stack, wire):
    schema = stack.get(f"/v1/agents/{wire}")["output_schema"]
    for question in QUESTIONS:
        job = stack.wait(stack.submit(wire, question), timeout=300)
        assert job["status"] == "succeeded", (job["error"], stack.steps(job))
        jsonschema.validate(job["output"], schema)
        assert job["usage"]["output_tokens"] > 0
