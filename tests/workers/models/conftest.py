import pytest

from taskhand._core.spec import ModelSpec
from taskhand.testing import ScriptedModel
from taskhand_workers.models.client import ModelClient
from taskhand_workers.models.exchange import Endpoint, ModelError, ModelRequest
from taskhand_workers.models.wires.table import WIRES

APIS = ("chat", "responses", "anthropic")
KEY = "sk-test-0123456789"


@pytest.fixture(scope="module")
def shared_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(shared_model):
    shared_model.reset()
    yield shared_model
    shared_model.verify()


class Caller:
    """Calls the scripted model over HTTP, and keeps the live text of the last call."""

    def __init__(self, model):
        self.model, self.client, self.pieces = model, ModelClient(), []
        self.settings = {"input_usd_per_million": 1, "output_usd_per_million": 2}
        self.base_url, self.name, self.headers = model.base_url, "scripted", {}

    async def __call__(self, *replies, messages=({"role": "user", "content": "Hi"},), **request):
        self.model.script, self.pieces = replies, []
        spec = ModelSpec(base_url=self.base_url, api_key_env="MY_KEY", **self.settings)
        endpoint = Endpoint(
            spec, self.name, self.base_url, KEY, self.headers, "fast", maker=WIRES[spec.api].maker
        )
        return await self.client.call(endpoint, ModelRequest(messages, **request), self.pieces.append)

    async def error(self, *replies, **request):
        with pytest.raises(ModelError) as raised:
            await self(*replies, **request)
        return raised.value

    @property
    def sent(self):
        return self.model.requests[-1]


@pytest.fixture(scope="module")
def certificates_loaded_once():
    """Each new client would spend longer on reading the system's certificates than its test takes."""
    import httpx2

    context = httpx2.create_ssl_context()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpx2, "create_ssl_context", lambda **_: context)
        yield


@pytest.fixture
async def chat(model, certificates_loaded_once):
    caller = Caller(model)
    yield caller
    await caller.client.close()


@pytest.fixture(params=[f"{api}-{mode}" for api in APIS for mode in ("stream", "whole")])
def ask(request, chat):
    api, mode = request.param.split("-")
    if api == "anthropic":
        pytest.importorskip("anthropic", reason="the anthropic extra is not installed")
    chat.settings |= {"api": api, "stream": mode == "stream"}
    return chat
