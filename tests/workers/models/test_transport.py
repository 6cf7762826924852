"""How a request reaches its server: once, at the right address, and with the right headers."""

import asyncio
import os
import socket
import ssl
import struct
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import get_args

import pytest
from httpx2 import create_ssl_context
from yarl import URL

from taskhand._core.outbound import proxy_for
from taskhand._core.spec import ModelSpec
from taskhand_workers.models.client import ModelClient
from taskhand_workers.models.endpoints import openai_headers
from taskhand_workers.models.exchange import Endpoint
from taskhand_workers.models.wires.table import WIRES

BODY = b'{"choices": [{"message": {"content": "Hello"}}]}'
HELLO = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
RESET = None


@asynccontextmanager
async def server(*answers, tls=None):
    """Reads each request whole and gives the next answer. Yields its address and the requests' heads."""
    heads, left = [], list(answers)

    async def serve(reader, writer):
        while left:
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            if head.startswith("POST"):
                await reader.readuntil(b"true}}")
            heads.append(head)
            if (answer := left.pop(0)) is RESET:
                linger = struct.pack("ii", 1, 0)
                writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                return writer.transport.abort()
            writer.write(answer)
        return writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0, ssl=tls) as listener:
        yield f"127.0.0.1:{listener.sockets[0].getsockname()[1]}", heads


@pytest.fixture(autouse=True)
def _no_proxy_of_the_machine(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def test_every_api_that_a_model_may_name_has_a_wire():
    assert set(WIRES) - {"embeddings"} == set(get_args(ModelSpec.model_fields["api"].annotation))


@pytest.mark.parametrize("earlier", [0, 1], ids=["new connection", "kept connection"])
async def test_a_request_that_the_server_read_is_not_sent_again_after_a_reset(chat, earlier):
    async with server(*[HELLO] * earlier, RESET, HELLO) as (address, heads):
        chat.base_url = f"http://{address}/v1"
        for _ in range(earlier):
            await chat()
        assert (await chat.error()).remedy == "retry"
        assert len(heads) == earlier + 1
        assert (await chat()).message["content"] == "Hello"


async def test_a_kept_connection_that_the_server_has_closed_costs_no_try(chat):
    heads = []

    async def serve_one(reader, writer):
        heads.append(await reader.readuntil(b"true}}"))
        writer.write(HELLO)
        writer.write_eof()
        await reader.read()
        writer.close()
        dropped.set()

    async with await asyncio.start_server(serve_one, "127.0.0.1", 0) as listener:
        chat.base_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        for _ in range(2):
            dropped = asyncio.Event()
            assert (await chat()).message["content"] == "Hello"
            await dropped.wait()
    assert len(heads) == 2


async def test_not_even_the_first_connection_to_llama_cpp_is_used_again(chat):
    async def serve_one(reader, writer):
        await reader.readuntil(b"true}}")
        writer.write(HELLO.replace(b"OK", b"OK\r\nServer: llama.cpp"))
        await reader.read(1)  # it drops the connection too late for the client to notice
        writer.close()

    async with await asyncio.start_server(serve_one, "127.0.0.1", 0) as listener:
        chat.base_url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"
        try:
            assert [(await chat()).message["content"] for _ in range(3)] == ["Hello"] * 3
        finally:
            await chat.client.close()


def self_signed(path):
    x509 = pytest.importorskip("cryptography.x509")
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context


async def test_an_untrusted_certificate_fails_at_once_and_the_advice_works(chat, tmp_path, monkeypatch):
    async with server(HELLO, tls=self_signed(tmp_path / "own.pem")) as (address, heads):
        chat.base_url = f"https://{address}/v1"
        error = await chat.error()
        assert (error.code, error.remedy, heads) == ("model_untrusted", "fail", [])
        assert "SSL_CERT_FILE" in error.message
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
        monkeypatch.setattr("httpx2.create_ssl_context", create_ssl_context)
        await chat.client.close()
        chat.client = ModelClient()
        assert (await chat()).message["content"] == "Hello"


async def test_https_to_a_plain_server_fails_at_once(chat):
    chat.base_url = chat.base_url.replace("http:", "https:")
    error = await chat.error()
    assert (error.remedy, "http://" in error.message) == ("fail", True)


@pytest.mark.parametrize("end", ["/v1?api-version=2", "/v1/?api-version=2"])
async def test_the_path_goes_between_the_base_and_its_query(chat, end):
    async with server(HELLO) as (address, heads):
        chat.base_url = f"http://{address}{end}"
        await chat()
    assert heads[0].startswith("POST /v1/chat/completions?api-version=2 ")


async def test_the_environments_proxy_is_used_with_its_login(chat, monkeypatch):
    async with server(HELLO, b"HTTP/1.1 407 No\r\n\r\n") as (address, heads):
        monkeypatch.setenv("ALL_PROXY", f"http://ada:hunter22@{address}")
        chat.base_url = "http://model.test/v1"
        await chat()
        chat.base_url = "https://model.test/v1"
        error = await chat.error()
    plain, tunnel = heads
    assert plain.startswith("POST http://model.test/v1/chat/completions ")
    assert tunnel.startswith("CONNECT ")
    assert all("proxy-authorization: basic ywrhomh1bnrlcjiy" in head.lower() for head in heads)
    assert "sk-test" not in tunnel
    assert ("407" in error.message, "hunter22" in error.message, error.remedy) == (True, False, "fail")


@pytest.mark.parametrize("exempt", ["*", "example.com, 192.0.2.7", "example.com,192.0.2.0/24"])
def test_no_proxy_exempts_a_server(monkeypatch, exempt):
    monkeypatch.setenv("HTTP_PROXY", "proxy.test")
    assert proxy_for(URL("http://192.0.2.7/v1")) == URL("http://proxy.test")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert proxy_for(URL("http://192.0.2.7/v1")) is None


async def test_loopback_takes_no_proxy(chat, monkeypatch):
    async with server(HELLO) as (address, heads):
        monkeypatch.setenv("HTTP_PROXY", address)
        assert (await chat("Direct")).message["content"] == "Direct"
    assert not heads


async def test_a_header_that_http_forbids_is_a_model_error(chat):
    chat.headers = {"X-Token": "hunter22\r\nX-Other: 1"}
    error = await chat.error()
    assert ("hunter22" in error.message, error.remedy) == (False, "fail")
    assert chat.model.calls == 0


def test_openais_variables_reach_the_default_server(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj-1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer other\nX-Team: a:b\nnonsense")
    assert openai_headers(Endpoint(ModelSpec(), "any", "https://api.openai.com/v1", "key")) == {
        "authorization": "Bearer key",
        "openai-organization": "org-1",
        "openai-project": "proj-1",
        "x-team": "a:b",
    }
