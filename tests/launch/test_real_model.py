"""The example triage agent against a real model."""

import jsonschema
import pytest

from harness import Stack, real_model
from taskhand._loading import example_config

WIRES = ["chat", "responses", "anthropic"]
QUESTIONS = [
    "I was charged twice for March. Please refund one of the payments.",
    "The app crashes whenever I open the settings page.",
    "My parcel was due on Monday and still has not arrived.",
]

pytestmark = real_model.MARKS


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """The example agent once on each wire."""
    examples = example_config()
    triage = (examples / "agents/triage.md").read_text()
    files = {"schemas.py": (examples / "schemas.py").read_text()}
    for wire in WIRES:
        model = f"model: {{api: {wire}, temperature: 0}}"
        files[f"agents/{wire}.md"] = triage.replace("---", f"---\n{model}", 1)
    with Stack(files, env=real_model.ENV) as stack:
        yield stack.start()


@pytest.mark.parametrize("wire", WIRES)
def test_triage_gives_valid_typed_results(stack, wire):
    schema = stack.get(f"/v1/agents/{wire}")["output_schema"]
    for question in QUESTIONS:
        job = stack.wait(stack.submit(wire, question), timeout=300)
        assert job["status"] == "succeeded", (job["error"], stack.steps(job))
        jsonschema.validate(job["output"], schema)
        assert job["usage"]["output_tokens"] > 0
