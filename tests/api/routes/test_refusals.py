"""Bad input gets a quick 4xx that names the cause, and creates nothing."""

import json

import pytest
from websockets.exceptions import InvalidStatus

from harness import Process, free_port
from harness.problems import refused
from harness.streams import open_socket
from taskhand._core.jsonio import MAX_DEPTH
from taskhand._core.outbound import is_loopback
from taskhand_api.http.bodies import MAX_BODY_BYTES

JOB = {"agent": "plain", "input": "Hi", "conversation_id": "refused"}
BAD_BODIES = {
    "cut off": (b'{"agent": "plain", "inp', 400, "invalid_json", "line 1"),
    "not UTF-8": (b'{"agent": "\xe9"}', 400, "invalid_json", "utf-8"),
    "NaN": (b'{"agent": "plain", "input": NaN}', 400, "invalid_json", "NaN"),
    "endless number": (b'{"input": %b}' % (b"9" * 100_000), 400, "invalid_json", "digits"),
    "deep": (b'{"input": %b%b}' % (b"[" * MAX_DEPTH, b"]" * MAX_DEPTH), 400, "invalid_json", "64 levels"),
    "very deep": (b"[" * 1_000_000, 400, "invalid_json", "64 levels"),
    "large": (b" " * (MAX_BODY_BYTES + 1), 413, "too_large", "8,388,608"),
    "empty": (b"", 422, "invalid_request", "body"),
    "a list": (b"[]", 422, "invalid_request", "body"),
    "no input": ({"agent": "plain"}, 422, "invalid_input", "nothing to answer"),
    "unknown agent": (JOB | {"agent": "plian"}, 404, "unknown_agent", 'Did you mean "plain"?'),
    "broken agent": (JOB | {"agent": "broken"}, 404, "unknown_agent", "`taskhand check`"),
    "unknown field": (JOB | {"priorty": "high"}, 422, "invalid_request", "priorty"),
    "priority": (JOB | {"priority": "now"}, 422, "invalid_request", "'critical'"),
    "time with no zone": (JOB | {"run_at": "2030-01-01T00:00:00"}, 422, "invalid_request", "run_at"),
    "end of time": (JOB | {"run_at": "9999-12-31T23:59:59-12:00"}, 422, "invalid_request", "run_at"),
    "timeout": (JOB | {"timeout_seconds": 10**400}, 422, "invalid_request", "timeout_seconds"),
    "conversation id": (JOB | {"conversation_id": "a/b"}, 422, "invalid_request", "conversation_id"),
    "number as input": (JOB | {"input": 7}, 422, "invalid_input", "string or an object"),
    "typed": (
        JOB | {"agent": "typed", "input": {"text": "", "urgency": "x"}},
        422,
        "invalid_input",
        "urgency",
    ),
    "schema": (JOB | {"output_schema": {"type": "text"}}, 422, "invalid_input", "schema"),
    "attachment": (JOB | {"attachments": [{"type": "video"}]}, 422, "invalid_input", "Attachment 0"),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_is_refused_and_creates_nothing(stack, name):
    body, status, code, words = BAD_BODIES[name]
    newest = [job["id"] for job in stack.get("/v1/jobs", limit=1)["data"]]
    response = stack.http.post("/v1/jobs", content=body if isinstance(body, bytes) else json.dumps(body))
    assert words in refused(response, status, code)
    assert [job["id"] for job in stack.get("/v1/jobs", limit=1)["data"]] == newest
    refused(stack.http.get("/v1/conversations/refused/messages"), 404, "unknown_conversation")


def test_a_body_of_unstated_length_is_bounded_too(stack):
    pieces = (b" " * 1024 * 1024 for _ in range(9))
    refused(stack.http.post("/v1/jobs", content=pieces), 413, "too_large")


def test_json_is_read_however_it_was_saved_or_labelled(stack):
    text = '{\r\n"agent": "plain", "input": "Café"}\r\n'
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        assert (
            stack.post("/v1/jobs?wait=60", content=text.encode(encoding), headers=headers)["output"] == "Café"
        )


@pytest.mark.parametrize(
    ("request_line", "status", "code"),
    [
        ("GET /v1/nothing", 404, "not_found"),
        ("PUT /v1/jobs", 405, "method_not_allowed"),
        ("GET /v1/jobs/none", 404, "unknown_job"),
        ("GET /v1/jobs/%ED%A0%80/steps", 404, "unknown_job"),
        ("GET /v1/jobs/none/events", 404, "unknown_job"),
        ("POST /v1/jobs/none/cancel", 404, "unknown_job"),
        ("GET /v1/agents/none", 404, "unknown_agent"),
        ("GET /v1/approvals/none", 404, "unknown_approval"),
        ("GET /v1/jobs/a%00b", 400, "bad_request"),
        ("GET /v1/jobs?agent=a%00b", 400, "bad_request"),
        ("GET /v1/jobs?limit=0", 422, "invalid_request"),
        ("GET /v1/jobs?status=done", 422, "invalid_request"),
        ("GET /v1/jobs?metadata=colour", 422, "invalid_request"),
        ("GET /v1/jobs/none?wait=nan", 422, "invalid_request"),
        (f"GET /v1/jobs/none/events?after={2**64}", 422, "invalid_request"),
    ],
)
def test_a_bad_address_is_a_problem_too(stack, request_line, status, code):
    refused(stack.http.request(*request_line.split()), status, code)


def test_an_unknown_query_parameter_is_refused_with_the_nearest_name(stack):
    def detail(request_line, **options):
        return refused(stack.http.request(*request_line.split(), **options), 422, "invalid_request")

    assert detail("GET /v1/jobs?agnet=plain") == 'agnet: Unknown parameter. Did you mean "agent"?'
    assert "The route takes agent, batch_id, conversation_id," in detail("GET /v1/jobs?key_name=x")
    assert detail("GET /v1/jobs?agent=plain&agent=other") == "agent: It takes only one value."
    for lists in (
        "jobs?metadata=a:1&metadata=b:2",
        "usage?group_by=day&group_by=agent",
        "agents/plain/memory?tag=a&tag=b",
    ):
        assert stack.http.get(f"/v1/{lists}").is_success
    assert 'Did you mean "after"?' in detail("GET /v1/jobs/none/events?aftr=")
    assert 'Did you mean "header_row"?' in detail("POST /v1/batches?agent=plain&headerrow=2")
    assert 'Did you mean "wait"?' in detail("POST /v1/jobs?wiat=5", json=JOB)
    refused(stack.http.get("/v1/conversations/refused/messages"), 404, "unknown_conversation")
    with pytest.raises(InvalidStatus, match="422"), open_socket(stack.http, "/v1/conversations/a/ws?aftr=1"):
        pass
    for path, operations in stack.get("/openapi.json")["paths"].items():
        for method in operations if path.startswith("/v1/") else ():
            assert "zzz: Unknown parameter." in detail(f"{method} {path}?zzz=1")
    for path in ("/openai/v1/models", "/healthz", "/metrics"):
        assert stack.http.get(path, params={"api-version": "1"}).is_success


def test_a_metadata_filter_stays_text(stack):
    key = 'it\'s "a" $.k[0] \\ %'
    job = stack.run("plain", "Hi", metadata={key: "x:y"})
    assert [found["id"] for found in stack.list("/v1/jobs", metadata=f"{key}:x:y")] == [job["id"]]


def test_without_a_key_no_web_page_can_drive_the_api(stack):
    for host in ("shop.example", "localhost.shop.example", "[::1"):
        refused(stack.http.get("/v1/jobs", headers={"Host": host}), 403, "foreign_host")
    for origin in ("https://shop.example", "null", "http://127.0.0.1:1"):
        refused(stack.http.post("/v1/jobs", json=JOB, headers={"Origin": origin}), 403, "foreign_origin")
    for headers in ({"Host": "localhost:8000"}, {"Host": "[::1]:8000"}, {"Origin": stack.url}):
        assert stack.http.get("/v1/agents", headers=headers).is_success
    socket = open_socket(stack.http, "/v1/conversations/any/ws", origin="https://shop.example")
    with pytest.raises(InvalidStatus, match="403"), socket:
        pass


def test_beyond_loopback_the_api_needs_a_key(redis_url):
    assert not any(map(is_loopback, ("0.0.0.0", "::", "", "localhost.example")))
    with Process(
        "api", "--host", "0.0.0.0", "--port", free_port(), env={"TASKHAND_REDIS_URL": redis_url}
    ) as api:
        assert api.wait() == 1
        assert "TASKHAND_ADMIN_KEY" in api.log
        assert "Traceback" not in api.log
