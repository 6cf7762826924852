"""The nginx example in docs/operate/deployment.md, in front of an API of two processes."""

import re
import shutil
import ssl
import subprocess

import httpx2
import pytest
from websockets.sync.client import connect

from harness import Process, Stack, eventually, free_port
from harness.docs import ROOT
from taskhand.testing import Gate, ScriptedModel, say

PAGE = ROOT / "docs/operate/deployment.md"
HEADERS = {"Authorization": "Bearer proxy-test-key"}


def start_nginx(stack, port):
    folder = stack.folder
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-keyout", folder / "agents.example.com.key", "-out", folder / "agents.example.com.pem"]
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject, *files], check=True)
    site = re.search(r"```nginx\n(.*?)```", PAGE.read_text(), re.S)[1]
    site = site.replace("/etc/ssl", str(folder)).replace("http://127.0.0.1:8000", stack.url)
    site = site.replace("listen 443", f"listen 127.0.0.1:{port}")
    scratch = "".join(
        f"{use}_temp_path {use};" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    main = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {scratch}\n{site} }}")
    return Process("-p", folder, "-c", folder / "nginx.conf", "-e", "stderr", program=["nginx"])


@pytest.fixture(scope="module")
def proxied():
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("nginx or openssl is not installed")
    port, env = free_port(), {"TASKHAND_ADMIN_KEY": "proxy-test-key"}
    with Stack({"agents/echo.md": "Echo."}, ScriptedModel(), env=env) as stack, start_nginx(stack, port):
        stack.start_api("--processes", 2)
        stack.start_worker()
        stack.wait_ready()
        tls = ssl.create_default_context(cafile=stack.folder / "agents.example.com.pem")
        options = {"verify": tls, "headers": HEADERS, "trust_env": False, "timeout": 60}
        with httpx2.Client(base_url=f"https://127.0.0.1:{port}", **options) as https:
            eventually(lambda: https.get("/readyz").is_success)
            yield stack, https, tls


def test_events_come_through_while_the_job_still_runs(proxied):
    stack, https, _ = proxied
    gate = Gate()
    stack.model.reset([say("Hello.").held(gate)])
    job = https.post("/v1/jobs", json={"agent": "echo", "input": "Hi"}).json()
    with https.stream(
        "GET", f"/v1/jobs/{job['id']}/events", headers={"Accept": "text/event-stream"}
    ) as stream:
        lines = stream.iter_lines()
        assert "event: job.started" in lines
        gate.release()
        assert "event: job.succeeded" in lines


def test_a_websocket_comes_through(proxied):
    stack, https, tls = proxied
    stack.model.reset(["First.", "Second."])
    stack.run("echo", "Hi", conversation_id="chat")
    url = f"wss://127.0.0.1:{https.base_url.port}/v1/conversations/chat/ws"
    with connect(url, ssl=tls, additional_headers=HEADERS, proxy=None) as socket:
        job = stack.submit("echo", "Again", conversation_id="chat")
        while job["id"] not in (message := socket.recv(timeout=60)):
            pass
    assert "job.queued" in message
