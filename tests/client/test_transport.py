"""What the client does when the server, or the way to it, misbehaves."""

import inspect
import json
import socket
import subprocess
import sys
import threading
import time
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from taskhand import client as clients
from taskhand import errors
from taskhand.client import AsyncClient, Client

JOB = {
    "id": "j",
    "agent": "a",
    "status": "queued",
    "conversation_id": "c",
    "created_at": "2030-01-01T00:00:00Z",
}
HANG_UP = None


def answer(body, status=200, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    return status, {"Content-Length": len(data), **headers}, data


def problem(status, code="some_code", **headers):
    return answer(
        {"title": "T", "status": status, "detail": "Why.", "code": code, "field": "x"}, status, **headers
    )


def stream(*events, cut=False):
    data = "".join(f": ping\n\ndata: {json.dumps({'job_id': 'j', **event})}\n\n" for event in events).encode()
    return 200, {"Content-Type": "text/event-stream", "Content-Length": len(data) + cut}, data


def delta(offset, text):
    return {"type": "text.delta", "data": {"step": "s", "offset": offset, "text": text}}


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        while self.headers.get("Transfer-Encoding") and (size := int(self.rfile.readline(), 16)):
            body += self.rfile.read(size + 2)[:-2]
        self.server.seen.append(
            SimpleNamespace(path=self.path, headers=self.headers, body=body, at=time.time())
        )
        if (reply := self.server.replies.pop(0)) is not HANG_UP:
            self.send_response(reply[0])
            for name, value in reply[1].items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply[2])

    do_GET = do_POST = respond

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.seen, server.url = [], [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
        assert server.replies == []


@pytest.fixture(params=[Client, AsyncClient])
async def client(request, server):
    client = request.param(server.url, api_key="secret")
    yield client
    await done(client.close())


async def done(result):
    """The value of a call to either client."""
    if inspect.isasyncgen(result):
        return [item async for item in result]
    if inspect.isgenerator(result):
        return list(result)
    return await result if inspect.isawaitable(result) else result


def test_importing_the_client_imports_no_server_library():
    code = "import sys; from taskhand import AsyncClient, Client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "httpx2" in loaded
    assert not {"celery", "kombu", "sqlalchemy", "sqlmodel", "fastapi", "openai", "redis"} & set(loaded)


@pytest.mark.parametrize("name", ["Client", "Conversation", "Turn", "Batches", "Keys", "Memory", "Webhooks"])
def test_both_clients_have_the_same_methods(name):
    def methods(kind):
        public = (name for name in dir(kind) if not name.startswith("_") and callable(getattr(kind, name)))
        return {name: inspect.signature(getattr(kind, name)).parameters for name in public}

    assert methods(getattr(clients, name)) == methods(getattr(clients, f"Async{name}"))


def test_job_options_are_the_fields_of_a_job_request():
    from taskhand._core.schemas.jobs import JobRequest

    options = clients.JobOptions.__annotations__.keys() - {"idempotency_key"}
    assert options | {"agent", "input"} == JobRequest.model_fields.keys()


async def test_a_submit_whose_answer_is_lost_is_repeated_with_the_same_key(server, client):
    server.replies += [HANG_UP, answer(b"Bad Gateway", 502), answer(JOB, 202), answer(JOB, 202)]
    assert (await done(client.submit("a", "hi"))).id == "j"
    await done(client.submit("a", "hi"))
    keys = [request.headers["Idempotency-Key"] for request in server.seen]
    assert keys[0] == keys[1] == keys[2] != keys[3]
    assert server.seen[0].headers["Authorization"] == "Bearer secret"


async def test_a_call_that_may_have_acted_is_not_repeated(server, client):
    server.replies += [HANG_UP]
    with pytest.raises(errors.UnavailableError, match="lost the connection"):
        await done(client.retry("j"))
    assert len(server.seen) == 1


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_is_obeyed(server, client, status):
    server.replies += [problem(status, **{"Retry-After": "0.3"}), answer(JOB)]
    await done(client.steer("j", "hurry"))
    assert server.seen[1].at - server.seen[0].at >= 0.3


@pytest.mark.parametrize("when", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
async def test_a_retry_after_past_the_limit_raises(server, client, when):
    server.replies += [problem(429, "backlog_full", **{"Retry-After": when})]
    with pytest.raises(errors.OverloadedError):
        await done(client.submit("a", "hi"))


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (401, errors.UnauthorizedError),
        (404, errors.NotFoundError),
        (409, errors.ConflictError),
        (422, errors.InvalidInputError),
        (500, errors.TaskhandError),
    ],
)
def test_a_problem_becomes_its_typed_error(server, status, kind):
    server.replies += [problem(status)]
    with Client(server.url) as client, pytest.raises(errors.TaskhandError) as raised:
        client.get("j")
    error = raised.value
    assert (type(error), error.code, str(error), error.details) == (kind, "some_code", "Why.", {"field": "x"})


@pytest.mark.parametrize("reply", [answer(b"<html>"), answer(b"<html>", 404), answer({"detail": []}, 422)])
def test_another_kind_of_server_is_named_as_such(server, reply):
    server.replies += [reply]
    with Client(server.url) as client, pytest.raises(errors.TaskhandError, match="Check TASKHAND_URL"):
        client.get("j")


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_a_server_that_never_answered_is_not_waited_for(kind):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        client = kind(f"http://me:hunter2@{address}", retry_seconds=1e6, reconnect_seconds=1e6)
        for call in (client.run, client.wait, client.events):
            with pytest.raises(
                errors.UnavailableError, match=f"cannot reach taskhand at http://{address} "
            ) as e:
                await done(call("a"))
            assert "\n" not in str(e.value)


@pytest.mark.parametrize("url", ["", "localhost:8000", "ftp://host", "http://", "http://host:99999"])
def test_a_bad_address_names_the_setting(url):
    with pytest.raises(errors.ConfigError, match="TASKHAND_URL"):
        Client(url)


async def test_an_id_stays_one_path_segment(server, client):
    server.replies += [answer(JOB)] * 2
    await done(client.get(".."))
    await done(client.get("a b?c#é"))
    assert [request.path for request in server.seen] == ["/v1/jobs/%2E%2E", "/v1/jobs/a%20b%3Fc%23%C3%A9"]
    for bad in ("", "j/cancel"):
        with pytest.raises(errors.InvalidInputError):
            await done(client.get(bad))


async def test_a_list_is_paged_as_far_as_its_limit(server, client):
    server.replies += [answer({"data": [JOB] * 2, "next_cursor": cursor}) for cursor in "ab"]
    assert len(await done(client.jobs(limit=3, metadata={"k": "v"}))) == 3
    assert server.seen[1].path == "/v1/jobs?metadata=k%3Av&limit=1&cursor=a"


async def test_a_file_is_uploaded_whole_on_every_try(server, client, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_bytes(b"row\n" * 200_000)
    server.replies += [problem(503), answer({"id": "b"})]
    assert await done(client.request("post", "/v1/batches", content=file)) == {"id": "b"}
    assert [request.body for request in server.seen] == [file.read_bytes()] * 2


async def test_a_download_that_is_cut_short_raises(server, client):
    server.replies += [answer(b"whole"), (200, {"Content-Length": 9}, b"part")]
    assert b"".join(await done(client.download("/file"))) == b"whole"
    with pytest.raises(errors.UnavailableError):
        await done(client.download("/file"))


async def test_a_stream_resumes_with_no_gap_and_no_repeat(server, client):
    started = {"id": 1, "type": "step.started", "data": {"step": "s", "kind": "model"}}
    answered = {"step": "s", "kind": "model", "status": "succeeded", "text": "a😀bc!"}
    finished = {"id": 2, "type": "step.finished", "data": answered}
    server.replies += [
        stream(started, delta(0, "a😀"), cut=True),
        answer(JOB),
        problem(503),
        stream(started, delta(0, "a😀b"), delta(3, "c"), finished, {"id": 3, "type": "job.succeeded"}),
    ]
    events = await done(client.events("j"))
    assert [event.id for event in events if event.id] == [1, 2, 3]
    assert [event.data["text"] for event in events if not event.id] == ["a😀", "b", "c", "!"]
    assert server.seen[-1].headers["Last-Event-ID"] == "1"


async def test_a_stream_that_closes_at_an_earlier_failure_goes_on(server, client):
    failed = {"id": 2, "type": "job.failed"}
    server.replies += [
        stream({"id": 1, "type": "job.failed"}),
        answer(JOB | {"status": "failed"}),
        answer({"data": [failed]}),
        stream(failed),
        answer(JOB | {"status": "failed"}),
        answer({"data": []}),
    ]
    assert [event.id for event in await done(client.events("j"))] == [1, 2]


def test_a_stream_gives_up_after_its_limit(server):
    server.replies += [stream(cut=True)]
    with Client(server.url, reconnect_seconds=0) as client, pytest.raises(errors.UnavailableError):
        list(client.conversation("c").events())


async def test_a_result_is_checked_against_its_type(server, client):
    class Due(BaseModel, strict=True):
        day: date

    server.replies += [
        answer(JOB | {"status": "succeeded", "output": {"day": d}}) for d in ("2030-01-02", "?")
    ]
    job = await done(client.wait("j", output_type=Due))
    assert job.output == Due(day=date(2030, 1, 2))
    assert json.loads(job.model_dump_json())["output"] == {"day": "2030-01-02"}
    with pytest.raises(errors.InvalidInputError, match=r"output\.day"):
        await done(client.wait("j", output_type=Due))
