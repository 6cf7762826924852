"""`Client` and its parts: the async classes' own methods, run in place on a blocking wire."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from taskhand.client._admin import AsyncKeys, AsyncMemory, AsyncWebhooks
from taskhand.client._async import RECONNECT_SECONDS, RETRY_SECONDS, AsyncClient
from taskhand.client._batches import AsyncBatches
from taskhand.client._conversation import AsyncConversation, AsyncTurn
from taskhand.client._evals import AsyncEvals
from taskhand.client._files import AsyncFiles
from taskhand.client._schedules import AsyncSchedules
from taskhand.client._tenants import AsyncTenants
from taskhand.client._types import JobOptions
from taskhand.client._wire import BlockingWire

P = ParamSpec("P")
T = TypeVar("T")


def _finish(work: Awaitable[T]) -> T:
    try:
        next(work.__await__())
    except StopIteration as done:
        result: T = done.value
        return result
    raise RuntimeError("the client awaited something other than its wire")


def _blocking(method: Callable[Concatenate[Any, P], Awaitable[T]]) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._inner, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Any, P], AsyncGenerator[T]],
) -> Callable[Concatenate[Any, P], Generator[T]]:
    @wraps(method)
    def iterate(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Generator[T]:
        items = method(self._inner, *args, **kwargs)
        try:
            while True:
                yield _finish(anext(items))
        except StopAsyncIteration:
            return
        finally:
            _finish(items.aclose())

    return iterate


class Turn:
    """A job in a conversation, while it runs."""

    def __init__(self, inner: AsyncTurn) -> None:
        self._inner = inner
        self.job_id = inner.job_id

    @property
    def text(self) -> str:
        """What the model has said, as far as `events` has been read, with a blank line between steps."""
        return self._inner.text

    events = _iterating(AsyncTurn.events)
    send = _blocking(AsyncTurn.send)
    cancel = _blocking(AsyncTurn.cancel)
    result = _blocking(AsyncTurn.result)


class Conversation:
    """History, state and events that last from turn to turn. All of it lives on the server."""

    def __init__(self, inner: AsyncConversation) -> None:
        self._inner = inner
        self.id = inner.id
        self.agent = inner.agent

    def turn(self, input: Any = None, **options: Unpack[JobOptions]) -> Turn:
        """Start a turn, to watch, steer or cancel."""
        return Turn(_finish(self._inner.turn(input, **options)))

    def attach(self, job_id: str) -> Turn:
        """A turn that was started earlier, or by another process."""
        return Turn(self._inner.attach(job_id))

    chat = _blocking(AsyncConversation.chat)
    run = _blocking(AsyncConversation.run)
    events = _iterating(AsyncConversation.events)
    history = _blocking(AsyncConversation.history)
    load_history = _blocking(AsyncConversation.load_history)
    reset = _blocking(AsyncConversation.reset)
    erase = _blocking(AsyncConversation.erase)
    state = _blocking(AsyncConversation.state)
    set_state = _blocking(AsyncConversation.set_state)
    update_state = _blocking(AsyncConversation.update_state)
    action = _blocking(AsyncConversation.action)
    token = _blocking(AsyncConversation.token)


class _Twin:
    def __init__(self, inner: object) -> None:
        self._inner = inner


class Batches(_Twin):
    """An agent on every row of a file."""

    submit = _blocking(AsyncBatches.submit)
    preview = _blocking(AsyncBatches.preview)
    get = _blocking(AsyncBatches.get)
    list = _iterating(AsyncBatches.list)
    watch = _iterating(AsyncBatches.watch)
    wait = _blocking(AsyncBatches.wait)
    results = _iterating(AsyncBatches.results)
    download = _iterating(AsyncBatches.download)
    pause = _blocking(AsyncBatches.pause)
    resume = _blocking(AsyncBatches.resume)
    set_budget = _blocking(AsyncBatches.set_budget)
    cancel = _blocking(AsyncBatches.cancel)
    retry = _blocking(AsyncBatches.retry)
    delete = _blocking(AsyncBatches.delete)


class Evals(_Twin):
    """Variants of an agent, scored on a file. `client.batches` steers one, and reads its results."""

    submit = _blocking(AsyncEvals.submit)
    get = _blocking(AsyncEvals.get)
    list = _iterating(AsyncEvals.list)
    wait = _blocking(AsyncEvals.wait)


class Files(_Twin):
    """Stored bytes: what jobs are given, and what they make."""

    upload = _blocking(AsyncFiles.upload)
    get = _blocking(AsyncFiles.get)
    list = _iterating(AsyncFiles.list)
    stream = _iterating(AsyncFiles.stream)
    read = _blocking(AsyncFiles.read)
    download = _blocking(AsyncFiles.download)
    delete = _blocking(AsyncFiles.delete)


class Keys(_Twin):
    """API keys. Every method but `current` needs the scope `admin`."""

    create = _blocking(AsyncKeys.create)
    list = _iterating(AsyncKeys.list)
    current = _blocking(AsyncKeys.current)
    revoke = _blocking(AsyncKeys.revoke)


class Memory(_Twin):
    """What agents remember. `scope` is a job's `memory_scope`; left out, it means the entries with none."""

    add = _blocking(AsyncMemory.add)
    list = _iterating(AsyncMemory.list)
    erase = _blocking(AsyncMemory.erase)
    erase_entry = _blocking(AsyncMemory.erase_entry)


class Schedules(_Twin):
    """Jobs by the clock."""

    put = _blocking(AsyncSchedules.put)
    get = _blocking(AsyncSchedules.get)
    list = _iterating(AsyncSchedules.list)
    pause = _blocking(AsyncSchedules.pause)
    resume = _blocking(AsyncSchedules.resume)
    run = _blocking(AsyncSchedules.run)
    delete = _blocking(AsyncSchedules.delete)


class Tenants(_Twin):
    """Your customers. Every method needs the scope `admin`, and a client with no `tenant`."""

    put = _blocking(AsyncTenants.put)
    get = _blocking(AsyncTenants.get)
    list = _iterating(AsyncTenants.list)
    erase = _blocking(AsyncTenants.erase)
    put_secret = _blocking(AsyncTenants.put_secret)
    delete_secret = _blocking(AsyncTenants.delete_secret)


class Webhooks(_Twin):
    """The messages to `webhook_url`s, and the attempts to deliver them."""

    get = _blocking(AsyncWebhooks.get)
    list = _iterating(AsyncWebhooks.list)
    retry = _blocking(AsyncWebhooks.retry)
    secret = _blocking(AsyncWebhooks.secret)


class _InPlaceClient(AsyncClient):
    _wire = BlockingWire


class Client:
    """`AsyncClient` without `await`. Threads may share one, and it starts no thread or event loop."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        tenant: str | None = None,
        retry_seconds: float = RETRY_SECONDS,
        reconnect_seconds: float = RECONNECT_SECONDS,
    ) -> None:
        self._inner = _InPlaceClient(
            url,
            api_key=api_key,
            tenant=tenant,
            retry_seconds=retry_seconds,
            reconnect_seconds=reconnect_seconds,
        )
        self.url = self._inner.url
        self.batches = Batches(self._inner.batches)
        self.evals = Evals(self._inner.evals)
        self.files = Files(self._inner.files)
        self.keys = Keys(self._inner.keys)
        self.memory = Memory(self._inner.memory)
        self.schedules = Schedules(self._inner.schedules)
        self.tenants = Tenants(self._inner.tenants)
        self.webhooks = Webhooks(self._inner.webhooks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def conversation(self, id: str | None = None, *, agent: str | None = None) -> Conversation:
        """A handle on a conversation, new or old. Without `agent`, it goes on with that of its last turn."""
        return Conversation(self._inner.conversation(id, agent=agent))

    close = _blocking(AsyncClient.close)
    submit = _blocking(AsyncClient.submit)
    run = _blocking(AsyncClient.run)
    wait = _blocking(AsyncClient.wait)
    get = _blocking(AsyncClient.get)
    jobs = _iterating(AsyncClient.jobs)
    steps = _blocking(AsyncClient.steps)
    step = _blocking(AsyncClient.step)
    events = _iterating(AsyncClient.events)
    cancel = _blocking(AsyncClient.cancel)
    retry = _blocking(AsyncClient.retry)
    fork = _blocking(AsyncClient.fork)
    steer = _blocking(AsyncClient.steer)
    signal = _blocking(AsyncClient.signal)
    questions = _blocking(AsyncClient.questions)
    question = _blocking(AsyncClient.question)
    answer = _blocking(AsyncClient.answer)
    approvals = _blocking(AsyncClient.approvals)
    approval = _blocking(AsyncClient.approval)
    approve = _blocking(AsyncClient.approve)
    reject = _blocking(AsyncClient.reject)
    agents = _blocking(AsyncClient.agents)
    agent = _blocking(AsyncClient.agent)
    start_agent = _blocking(AsyncClient.start_agent)
    stop_agent = _blocking(AsyncClient.stop_agent)
    versions = _blocking(AsyncClient.versions)
    version = _blocking(AsyncClient.version)
    traffic = _blocking(AsyncClient.traffic)
    set_traffic = _blocking(AsyncClient.set_traffic)
    clear_traffic = _blocking(AsyncClient.clear_traffic)
    tools = _blocking(AsyncClient.tools)
    workers = _blocking(AsyncClient.workers)
    usage = _blocking(AsyncClient.usage)
    request = _blocking(AsyncClient.request)
    download = _iterating(AsyncClient.download)
