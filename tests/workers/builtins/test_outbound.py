"""The guard on requests. Only the test's own loopback server is ever requested."""

import socket

import pytest
from aiohttp.abc import AbstractResolver

from taskhand._core import outbound
from taskhand.errors import InvalidInputError


class Names(AbstractResolver):
    def __init__(self, *answers):
        self.answers = list(answers)

    async def resolve(self, host, port=0, family=socket.AF_INET):
        address = self.answers.pop(0)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return [{"hostname": host, "host": address, "port": port, "family": family, "proto": 0, "flags": 0}]

    async def close(self):
        pass


def refusal(url, allow_private=False):
    try:
        return outbound.check_url(url, allow_private)
    except InvalidInputError as error:
        return error.code


def test_urls_are_judged_on_their_face():
    private = """localhost a.LOCALHOST. 127.0.0.1 127.0.0.1. 127.1 2130706433 0x7f000001 0177.0.0.1 0.0.0.0
        10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 192.0.0.100 a.example@10.1.2.3 [::1]
        [::] [fe80::1] [fd00::1] [fec0::1] [ff02::1] [::ffff:10.1.2.3] [::10.1.2.3] [64:ff9b::10.1.2.3]
        [2002:a01:203::]"""
    for host in private.split():
        assert refusal(f"http://{host}/") == "private_address", host
        assert refusal(f"http://{host}/", allow_private=True) is None
    for host in ("a.example", "1a.example:8443", "11.0.0.1", "[2600::1]", "[64:ff9b::11.0.0.1]"):
        assert refusal(f"https://{host}/") is None, host
    for url in ("", "a.example", "file:///a", "http://", "http://a:x", "http://[", "http://a/" + "a" * 9000):
        assert refusal(url, allow_private=True) == "invalid_url", url


@pytest.mark.parametrize("address", ["127.0.0.1", "::ffff:127.0.0.1"])
async def test_a_private_address_is_refused_by_name_and_as_a_literal(site, address):
    async with outbound.session(False, resolver=Names(address)) as session:
        for host in ("site.test", f"[{address}]" if ":" in address else address):
            with pytest.raises(InvalidInputError, match="TASKHAND_ALLOW_PRIVATE_URLS"):
                await session.get(f"http://{host}:{site.port}/")
    assert site.requests == []


async def test_the_operator_can_allow_private_addresses(site):
    async with outbound.session(True, resolver=Names("127.0.0.1")) as session:
        assert (await session.get(f"http://site.test:{site.port}/")).status == 404


@pytest.mark.parametrize("target", ["inner.test", "[::ffff:127.0.0.1]"])
async def test_a_redirect_is_checked_too_and_each_name_is_looked_up_once(site, monkeypatch, target):
    # One spelling of the server's address stands for a public one; the other stays private.
    monkeypatch.setattr(outbound, "_is_public", lambda host: host == "127.0.0.1")
    site.pages["/"] = {"status": 302, "headers": {"Location": f"http://{target}:{site.port}/secret"}}
    names = Names("127.0.0.1", "::ffff:127.0.0.1")
    async with outbound.session(False, resolver=names) as session:
        with pytest.raises(InvalidInputError, match="not a public address"):
            await session.get(f"http://outer.test:{site.port}/")
    assert [request.path for request in site.requests] == ["/"]
    assert len(names.answers) == (0 if target == "inner.test" else 1)
