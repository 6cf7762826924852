"""The example triage agent against a real model.

scripts/real-model/serve 8080 &
REAL_MODEL_URL=http://127.0.0.1:8080/v1 uv run pytest tests/launch/test_real_model.py

For another server, set REAL_MODEL_NAME and REAL_MODEL_KEY too.
"""

import os
import shutil

import jsonschema
import pytest

from harness import Stack
from taskhand._loading import example_config

URL = os.environ.get("REAL_MODEL_URL")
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


@pytest.mark.parametrize("wire", ["chat", "responses"])
def test_triage_gives_valid_typed_results(tmp_path, wire):
    config = shutil.copytree(example_config(), tmp_path / "config")
    (config / "taskhand.toml").write_text(f'[models.default]\napi = "{wire}"\n')
    env = {
        "OPENAI_BASE_URL": URL,
        "OPENAI_API_KEY": os.environ.get("REAL_MODEL_KEY"),
        "TASKHAND_MODEL": os.environ.get("REAL_MODEL_NAME", "smol"),
    }
    with Stack(config, env=env) as stack:
        stack.start()
        schema = stack.get("/v1/agents/triage")["output_schema"]
        for question in QUESTIONS:
            job = stack.wait(stack.submit("triage", question), timeout=300)
            assert job["status"] == "succeeded", (job["error"], stack.steps(job))
            jsonschema.validate(job["output"], schema)
            assert job["usage"]["output_tokens"] > 0
