"""A real model, for the tests that have one.

scripts/real-model/serve 8080 &
REAL_MODEL_URL=http://127.0.0.1:8080/v1 uv run pytest -k real_model

For another server, set REAL_MODEL_NAME and REAL_MODEL_KEY too.
"""

import os

import pytest

ENV = {
    "OPENAI_BASE_URL": os.environ.get("REAL_MODEL_URL"),
    "OPENAI_API_KEY": os.environ.get("REAL_MODEL_KEY"),
    "ANTHROPIC_BASE_URL": os.environ.get("REAL_MODEL_URL"),
    "ANTHROPIC_API_KEY": os.environ.get("REAL_MODEL_KEY"),
    "TASKHAND_MODEL": os.environ.get("REAL_MODEL_NAME", "smol"),
}
MARKS = [
    pytest.mark.may_skip,
    pytest.mark.skipif(
        not ENV["OPENAI_BASE_URL"], reason="no real model: set REAL_MODEL_URL (see scripts/real-model/serve)"
    ),
    pytest.mark.timeout(600),
]
