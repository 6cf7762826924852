"""Traces, as the real OTLP exporter sends them to a collector."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import Stack, eventually
from harness.docs import examples
from taskhand.testing import ScriptedModel, call, say

otlp = pytest.importorskip(
    "opentelemetry.proto.collector.trace.v1.trace_service_pb2", reason="the otel extra is not installed"
)

TRACE_ID, CALLER_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CONFIG = {"agents/boss.md": "---\ntools: [agent_call]\n---\nDelegate.", "agents/clerk.md": "Do it."}


def script(request):
    if request.system.startswith("Do it") or request.tool_results:
        return say("A private answer.")
    return call("agent_call", agent="clerk", input_text="A private question.")


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            export = otlp.ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            server.spans += [s for r in export.resource_spans for scope in r.scope_spans for s in scope.spans]
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("with_content", [False, True])
def test_one_trace_runs_from_the_caller_to_every_call_and_child(collector, with_content):
    [documented] = examples("docs/operate/monitoring.md", "dotenv")
    env = dict(line.split("=") for line in documented.replace("4318", str(collector.server_port)).split())
    env |= {"OTEL_BSP_SCHEDULE_DELAY": "50", "TASKHAND_TRACE_CONTENT": str(with_content)}
    with Stack(CONFIG, ScriptedModel(script), env=env) as stack:
        headers = {"traceparent": f"00-{TRACE_ID}-{CALLER_ID}-01"}
        assert stack.start().run("boss", "A private request.", headers=headers)["status"] == "succeeded"
        expected = {
            ("submit boss", "caller"),
            ("invoke_agent boss", "submit boss"),
            ("chat scripted", "invoke_agent boss"),
            ("execute_tool agent_call", "invoke_agent boss"),
            ("invoke_agent clerk", "invoke_agent boss"),
            ("chat scripted", "invoke_agent clerk"),
        }

        def arrived():
            names = {span.span_id.hex(): span.name for span in collector.spans} | {CALLER_ID: "caller"}
            assert {(span.name, names.get(span.parent_span_id.hex())) for span in collector.spans} == expected
            return sum(span.name == "chat scripted" for span in collector.spans) == 3

        eventually(arrived)
    assert {span.trace_id.hex() for span in collector.spans} == {TRACE_ID}
    chat = next(span for span in collector.spans if span.name == "chat scripted")
    assert {item.key: item.value for item in chat.attributes}["gen_ai.usage.input_tokens"].int_value > 0
    assert ("private" in "".join(map(str, collector.spans))) == with_content
