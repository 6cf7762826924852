import json
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import eventually
from harness.rows import tables_that_mention
from taskhand._core.settings import Settings
from taskhand._store.db.tables.keys import KeyRow
from taskhand._store.records import keys
from taskhand.errors import ConflictError
from taskhand_api.app import create_app

SOCKET = "SOCKET"
STREAM = {"Accept": "text/event-stream"}
PROBES_AND_PAGES = {"/healthz", "/readyz", "/openapi.json", "/docs", "/docs/swagger-{name}"}
DASHBOARD_FILES = re.compile(r"/|/(dashboard|static|assets)(/.*)?|/favicon\.\w+")


def doors():
    """Every method and path of the app, whenever it was added, less those that are meant to be open."""
    for route in iter_route_contexts(create_app(Settings()).routes):
        is_socket = "WebSocket" in type(route.original_route).__name__
        path = route.path or route.starlette_route.path  # a socket's, in older FastAPI
        for method in [SOCKET] if is_socket else sorted(route.methods or ["GET"]):
            is_open = path in PROBES_AND_PAGES or DASHBOARD_FILES.fullmatch(path)
            if not (is_open and method in ("GET", "HEAD")):
                yield method, path


DOORS = list(doors())


def scope_of(method, path):
    if path.startswith("/v1/keys") or (method, path) == ("DELETE", "/v1/batches/{batch_id}"):
        return "admin"
    if re.fullmatch(r"/v1/agents/.*/(start|stop)", path) or (path.endswith("/traffic") and method != "GET"):
        return "admin"
    if method in ("GET", "HEAD", SOCKET) and not path.startswith("/a2a/"):  # a card is for who may call
        return "read"
    return "approve" if path.startswith("/v1/approvals") else "submit"


def knock(client, method, path, headers):
    path = re.sub(r"\{.*?\}", "x", path)
    if method != SOCKET:
        return client.request(
            method, path, headers=headers, content=None if method == "GET" else b"{}"
        ).status_code
    try:
        with open_socket(str(client.base_url), path, headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def open_socket(url, path, headers):
    return connect(url.rstrip("/").replace("http", "ws") + path, additional_headers=headers, proxy=None)


def revoke(stack, key):
    assert stack.http.delete(f"/v1/keys/{key['name']}").json()["revoked_at"]


def mint(stack, key, conversation):
    token = stack.post(f"/v1/conversations/{conversation}/tokens", {"agent": "echo"}, headers=key["headers"])
    return {"Authorization": f"Bearer {token['token']}"}


@pytest.fixture(scope="module")
def unfit(stack, new_key):
    """Headers that no door may accept; and by scope, a key with all the other scopes but admin."""
    revoked = new_key("admin")
    token = mint(stack, revoked, "x")
    revoke(stack, revoked)
    unknown = {"Authorization": f"Bearer {keys.new_secret()}"}
    ordinary = {"submit", "read", "approve"}
    lacking = {scope: new_key(*ordinary - {scope})["headers"] for scope in (*ordinary, "admin")}
    return {"missing": {}, "unknown": unknown, "revoked": revoked["headers"], "its token": token}, lacking


def test_the_walk_finds_routes_and_sockets():
    assert {("POST", "/v1/jobs"), ("GET", "/metrics"), ("POST", "/openai/v1/responses")} < set(DOORS)
    assert (SOCKET, "/v1/conversations/{conversation_id}/ws") in DOORS


@pytest.mark.parametrize(("method", "path"), DOORS)
def test_every_door_refuses_a_missing_revoked_or_weak_key(stranger, unfit, method, path):
    invalid, lacking = unfit
    statuses = {name: knock(stranger, method, path, headers) for name, headers in invalid.items()}
    assert statuses == dict.fromkeys(invalid, 401)
    assert knock(stranger, method, path, lacking[scope_of(method, path)]) == 403


@pytest.mark.parametrize("path", ["/healthz", "/readyz", "/openapi.json", "/docs"])
def test_probes_and_pages_are_open(stranger, path):
    assert stranger.get(path).status_code == 200


def test_the_commands_make_list_and_revoke_a_key(stack, stranger, cli):
    secret = cli("keys", "create", "shop", "--scopes", "submit,read", "--agents", "echo").strip()
    headers = {"Authorization": f"Bearer {secret}"}
    assert stack.wait(stack.submit("echo", "hi", headers=headers))["key_name"] == "shop"
    assert not tables_that_mention(stack.database_url, secret.removeprefix("thk_"))
    assert re.search(r"shop +submit,read +echo", cli("keys", "list"))
    assert cli("keys", "revoke", "shop") == "revoked: shop\n"
    assert stranger.get("/v1/jobs", headers=headers).json()["code"] == "key_revoked"
    listed = [json.loads(line) for line in cli("keys", "list", "--json").splitlines()]
    [shop] = [key for key in listed if key["name"] == "shop"]
    assert shop["revoked_at"] and not {"key", "hash"} & shop.keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("create", "admin"), "is taken"),
        (("create", "two words"), "name"),
        (("create", "a", "--scopes", "write"), "'submit', 'read', 'approve' or 'admin'"),
        (("create", "a", "--agents", ""), "agents"),
        (("revoke", "nobody"), 'no key "nobody"'),
        (("revoke", "admin"), "TASKHAND_ADMIN_KEY"),
    ],
)
def test_a_mistake_is_named(cli, arguments, message):
    assert message in cli("keys", *arguments, fails=True)


def test_a_key_with_agents_is_blind_to_the_others(stack, stranger, new_key, receiver):
    other = stack.run("cashier", "fail", webhook_url=receiver.url)
    [webhook] = stack.list("/v1/webhooks", job_id=other["id"])
    ask = partial(stranger.request, headers=new_key("admin", agents=["echo"])["headers"])
    assert ask("POST", "/v1/jobs", json={"agent": "echo", "input": "hi"}).status_code == 202
    assert {job["agent"] for job in ask("GET", "/v1/jobs").json()["data"]} == {"echo"}
    assert ask("GET", f"/v1/webhooks?job_id={other['id']}").json()["data"] == []
    for path in (path for method, path in DOORS if method == "GET" and "{" not in path):
        text = ask("GET", path).text
        assert other["id"] not in text, path
        assert "cashier" not in text, path
    assert stack.list("/v1/tools")
    assert ask("GET", "/v1/tools").json()["data"] == []
    refused = [
        ask("POST", "/v1/jobs", json={"agent": "cashier", "input": "hi"}),
        ask("GET", f"/v1/jobs/{other['id']}"),
        ask("DELETE", f"/v1/conversations/{other['conversation_id']}"),
        ask("GET", f"/v1/webhooks/{webhook['id']}"),
        ask("POST", f"/v1/webhooks/{webhook['id']}/retry"),
        ask("POST", "/v1/keys", json={"name": "wider"}),
        ask("GET", "/v1/keys"),
        ask("GET", "/metrics"),
    ]
    assert [response.status_code for response in refused] == [403] * len(refused)


@pytest.mark.parametrize("by", ["key", "token"])
def test_revocation_reaches_all_that_is_open_on_another_process(stack, stranger, new_key, by):
    key, other, conversation = new_key("submit", "read"), stack.other_url, f"/v1/conversations/open-{by}"
    headers = key["headers"] if by == "key" else mint(stack, key, f"open-{by}")
    later = {
        "agent": "echo",
        "input": "hi",
        "conversation_id": f"open-{by}",
        "run_at": "2100-01-01T00:00:00Z",
    }
    job = stack.post("/v1/jobs", later)
    bystander = open_socket(other, f"{conversation}/ws", new_key("submit", "read")["headers"])
    with (
        bystander,
        ThreadPoolExecutor() as threads,
        stranger.stream("GET", f"{other}{conversation}/events", headers=headers | STREAM) as events,
        stranger.stream("GET", f"{other}/v1/jobs/{job['id']}/events", headers=headers | STREAM) as own_events,
        open_socket(other, f"{conversation}/ws", headers) as socket,
    ):
        waiting = threads.submit(stranger.get, f"{other}/v1/jobs/{job['id']}?wait=50", headers=headers)
        assert stranger.get(f"{other}/v1/jobs/{job['id']}", headers=headers).status_code == 200
        revoke(stack, key)
        assert stranger.get(f"{other}/v1/jobs/{job['id']}", headers=headers).status_code == 401
        assert waiting.result().json()["code"] == "key_revoked"
        for stream in (events, own_events):
            assert b"job.queued" in stream.read()
        with pytest.raises(ConnectionClosed) as closed:
            while socket.recv(timeout=60):
                pass
        assert closed.value.rcvd.code == 1008
        stack.post(f"/v1/jobs/{job['id']}/cancel")
        eventually(lambda: json.loads(bystander.recv(timeout=60))["type"] == "job.cancelled")


def test_a_key_can_revoke_itself(stranger, new_key):
    key = new_key("admin")
    assert stranger.delete(f"/v1/keys/{key['name']}", headers=key["headers"]).status_code == 200
    assert stranger.get("/v1/keys", headers=key["headers"]).status_code == 401


def test_a_server_that_asks_for_no_key_makes_none(stack):
    settings = Settings(database_url=stack.database_url, redis_url=stack.redis.url)
    with TestClient(create_app(settings), base_url="http://localhost") as client:
        refusal = client.post("/v1/keys", json={"name": "shop"})
    assert (refusal.status_code, refusal.json()["code"]) == (409, "no_admin_key")


async def test_a_name_is_never_used_twice(store):
    key = partial(KeyRow, name="shop", scopes=["read"], agents=None, created_by="admin", created_at=0)
    await store.write(partial(keys.create, key=key(hash="first")))
    revoked = await store.write(partial(keys.revoke, name="shop"))
    assert await store.write(partial(keys.revoke, name="shop")) == revoked
    assert await store.read(keys.revoked_among, {"shop", "other"}) == ["shop"]
    with pytest.raises(ConflictError):
        await store.write(partial(keys.create, key=key(hash="second")))
