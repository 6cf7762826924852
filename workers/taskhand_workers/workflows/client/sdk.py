"""The SDK's clients, on a transport that opens no connection. Importing this takes about a second."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib import import_module
from typing import Any

import openai

from taskhand_workers.models.exchange import ModelError
from taskhand_workers.steps.calls import Call
from taskhand_workers.workflows.client import replies, requests
from taskhand_workers.workflows.client.exchanges import Exchanges

_ROOT = "/v1/"
_OPTIONS: dict[str, Any] = {
    "base_url": f"http://taskhand.invalid{_ROOT}",
    "api_key": "none",
    "max_retries": 0,
}

# The library that this version of the SDK is built on: httpx for 2, and httpx2 for 3.
_http: Any = import_module(openai.DefaultHttpxClient.__bases__[0].__module__.partition(".")[0])
for _resource in ("chat", "responses", "embeddings"):  # or the first call would, on the worker's loop
    import_module(f"openai.resources.{_resource}")


def async_client(exchanges: Exchanges, make: Callable[[Call], Awaitable[Any]]) -> openai.AsyncOpenAI:
    async def answer(request: Any) -> Any:
        try:
            call, render = _read(exchanges, request)
            return _response(render(await make(call)))
        except ModelError as error:
            return _Failure(error)

    http = _http.AsyncClient(transport=_http.MockTransport(answer), trust_env=False)
    client = openai.AsyncOpenAI(http_client=http, **_OPTIONS)
    # Or it would ask in a thread, and parallel calls would reach us in an order that differs between runs.
    client._platform = "Unknown"
    return client


def sync_client(exchanges: Exchanges, block_on: Callable[[Call], Any]) -> openai.OpenAI:
    def answer(request: Any) -> Any:
        try:
            call, render = _read(exchanges, request)
            return _response(render(block_on(call)))
        except ModelError as error:
            return _Failure(error)

    http = _http.Client(transport=_http.MockTransport(answer), trust_env=False)
    return openai.OpenAI(http_client=http, **_OPTIONS)


def _read(exchanges: Exchanges, request: Any) -> tuple[Call, Callable[[replies.Recorded], replies.Body]]:
    path = request.url.path.removeprefix(_ROOT)
    if request.method != "POST" or path not in requests.READERS:
        advice = "It makes chat, Responses and embeddings calls. Make others in a step, with your own client."
        raise requests.refusal(f"{request.method} {request.url.path}", advice)
    asked, body = requests.read(path, request.content)
    return exchanges.call(asked), partial(replies.render, path, body)


def _response(body: replies.Body) -> Any:
    return _http.Response(body.status, content=body.content, headers={"content-type": body.media_type})


class _Failure(_http.Response):  # type: ignore[misc]
    """The SDK's error comes of ours, so a job that it fails has our code, and a retry knows the step."""

    def __init__(self, error: ModelError) -> None:
        body, self._error = replies.failure(error), error
        super().__init__(body.status, content=body.content, headers={"content-type": body.media_type})

    def raise_for_status(self) -> None:
        raise _http.HTTPStatusError(self._error.message, request=self.request, response=self) from self._error
