from pathlib import Path

import pytest

from harness import Stack
from taskhand.testing import ScriptedModel

ENV = {"OPENAI_API_KEY": "sk-model-secret-1234", "SHOP_API_KEY": "shop-secret-5678"}


@pytest.fixture(scope="package", params=["sqlite", "postgresql"])
def shared_stack(request):
    url = request.getfixturevalue("postgres_server").new_database() if request.param != "sqlite" else None
    with Stack(Path(__file__).parent / "config", ScriptedModel(), database_url=url, env=ENV) as stack:
        stack.start_worker(queues="default")
        yield stack.start(workers=0)
        assert "Traceback" not in stack.api.log


@pytest.fixture
def stack(shared_stack):
    """One API with no key, and one worker. Unless told otherwise, the model echoes."""
    shared_stack.model.reset(lambda request: request.user_text)
    yield shared_stack
    shared_stack.model.verify()
