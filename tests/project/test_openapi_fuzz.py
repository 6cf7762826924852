"""No request that the OpenAPI schema suggests, valid or not, gets a 5xx."""

from contextlib import contextmanager

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings, strategies
from hypothesis.errors import Unsatisfiable

from harness import Stack
from taskhand._core.settings import Settings
from taskhand.testing import ScriptedModel, call, say
from taskhand_api.app import create_app

schemathesis = pytest.importorskip("schemathesis", reason="schemathesis is in the ci group")

EXAMPLES_PER_ROUTE_AND_MODE = 8
CONFIG = {
    "agents/plain.md": "Answer.",
    "agents/spare.md": "---\ntools: [pay]\nactions: [ping]\n---\nPay.",
    "tools/pay.py": '''
        from taskhand import action, tool

        @tool(approval=True)
        def pay() -> str:
            """Pay."""

        @action
        def ping() -> str:
            """Answer."""
        ''',
}


def script(request):
    return call("pay") if request.tool_names and not request.tool_results else say({})


# Those that delete come last, so that the others find what they name.
ROUTES = sorted(
    (
        (method, path)
        for path, methods in create_app(Settings()).openapi()["paths"].items()
        for method in methods
    ),
    key=lambda route: route[0] == "delete",
)


@pytest.fixture(scope="module")
def servers(postgres_server):
    """One on each database. Both get every request, since making one up costs more than answering it."""
    with serve(None) as on_sqlite, serve(postgres_server.new_database()) as on_postgres:
        yield on_sqlite, on_postgres


@pytest.fixture(scope="module")
def schema(servers):
    return schemathesis.openapi.from_dict(servers[0][0].get("/openapi.json"))


@contextmanager
def serve(url):
    # With no webhook secret, a made-up webhook_url is refused and never called.
    with Stack(CONFIG, ScriptedModel(script, record=False), database_url=url) as stack:
        job = stack.start().run("plain", "Hello", conversation_id="known")
        stack.wait(stack.submit("spare", "Pay"), "waiting")
        known = {
            "job_id": job["id"],
            "response_id": f"resp_{job['id']}",
            "conversation_id": "known",
            "approval_id": stack.list("/v1/approvals")[0]["id"],
            "eval_id": stack.http.post("/v1/evals?agent=plain&expect=b", content="a,b\nHi,Hi\n").json()["id"],
            "batch_id": stack.http.post("/v1/batches?agent=plain", content="text\nHello\n").json()["id"],
            "name": "spare",
            "key": "round:0/model",
            "agent": "plain",
            "model": "plain",
            "from_step": "round:0/model",
        }
        yield stack, known


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_no_request_gets_a_server_error(servers, schema, method, path):
    answered = [fuzz(servers, schema[path][method], mode) for mode in schemathesis.GenerationMode]
    assert any(answered)


def fuzz(servers, operation, mode):
    statuses = set()

    @seed(1)
    @settings(
        max_examples=EXAMPLES_PER_ROUTE_AND_MODE,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
        deadline=None,
        database=None,
    )
    @given(operation.as_strategy(generation_mode=mode), strategies.booleans())
    def send_to_all(case, invented):
        for stack, known in servers:
            send(case, stack, {} if invented else known)

    def send(case, stack, known):
        # Made-up names alone would all end at a 404.
        for part in (case.path_parameters, case.query, case.body):
            if isinstance(part, dict):
                part.update({name: known[name] for name in part.keys() & known.keys()})
        if case.query:
            case.query.pop("wait", None)
        response = case.call(base_url=stack.url, timeout=60)
        statuses.add(response.status_code)
        # A job that fails is an error in OpenAI's protocol, and no fault of the server's.
        job_failed = operation.path.startswith("/openai") and "(job " in response.text
        assert response.status_code < 500 or job_failed, (case.as_curl_command(), response.text)

    try:
        send_to_all()
    except Unsatisfiable:  # a route that takes nothing has no invalid request
        assert mode == schemathesis.GenerationMode.NEGATIVE
    return statuses
