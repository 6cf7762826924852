"""The guard on requests to addresses that users or models choose, and which requests take a proxy."""

import ipaddress
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from taskhand.errors import InvalidInputError

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientSession
    from aiohttp.abc import AbstractResolver, ResolveResult
    from yarl import URL

MAX_URL_CHARACTERS = 8192

_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
# Older releases of Python count most of this reserved block as global.
_PROTOCOL_ASSIGNMENTS = ipaddress.IPv4Network("192.0.0.0/24")


def check_url(url: str, allow_private: bool) -> None:
    """Refuse what is wrong with a URL on its face. Looks up no name, so request it through `session`.

    Raises `InvalidInputError` with the code `invalid_url` or `private_address`.
    """
    from yarl import URL

    if len(url) > MAX_URL_CHARACTERS:
        raise _invalid(f"it is longer than {MAX_URL_CHARACTERS} characters")
    try:
        parsed = URL(url)
        host = (parsed.raw_host or "").rstrip(".")
    except ValueError:
        raise _invalid("its host or port is malformed") from None
    if parsed.scheme not in ("http", "https") or not host:
        raise _invalid("it must start with http:// or https:// and a host")
    if allow_private:
        return
    last_label = host.rpartition(".")[2]
    is_address = ":" in host or last_label.isdigit() or last_label.startswith("0x")
    if last_label == "localhost" or (is_address and not _is_public(host)):
        raise _private(host)


def session(
    allow_private: bool, *, resolver: "AbstractResolver | None" = None, connections: int = 100, **options: Any
) -> "ClientSession":
    """An aiohttp session whose every request, and every redirect, raises as `check_url` does.

    A name is judged by the very addresses that are then connected to. The session keeps no cookies and
    uses no proxy. `options` go to `ClientSession`. Call this on the event loop.
    """
    import aiohttp
    from aiohttp.abc import AbstractResolver

    names = resolver or aiohttp.ThreadedResolver()

    class PublicResolver(AbstractResolver):
        async def resolve(
            self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
        ) -> "list[ResolveResult]":
            return await resolve_public(names, host, port, family)

        async def close(self) -> None:
            await names.close()

    # aiohttp asks no resolver about an IP literal.
    async def check_each_hop(request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
        check_url(str(request.url), allow_private)
        return await send(request)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            resolver=names if allow_private else PublicResolver(), limit=connections
        ),
        middlewares=[check_each_hop],
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,
        **options,
    )


async def resolve_public(
    names: "AbstractResolver", host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
) -> "list[ResolveResult]":
    found = await names.resolve(host, port, family)
    if not all(_is_public(entry["host"]) for entry in found):
        raise _private(host)
    return found


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def httpx_mounts(host: str | None) -> dict[str, None]:
    """For httpx2, which reads the same variables as `proxy_for`, and makes no exception of loopback."""
    return dict.fromkeys(("all://", "http://", "https://")) if is_loopback(host) else {}


def proxy_for(url: "URL") -> "URL | None":
    """By HTTP_PROXY, HTTPS_PROXY, ALL_PROXY and NO_PROXY. It may hold a password."""
    from urllib.request import getproxies, proxy_bypass

    from yarl import URL

    proxies = getproxies()
    # A proxy would look for loopback on its own machine, and read the key on the way.
    if is_loopback(url.host) or not (address := proxies.get(url.scheme) or proxies.get("all")):
        return None
    # NO_PROXY may list networks, such as 10.0.0.0/8, and `proxy_bypass` knows only names.
    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(url.host or "") in ipaddress.ip_network(entry.strip(), strict=False):
                return None
    if proxy_bypass(f"{url.host}:{url.port}"):
        return None
    return URL(address if "://" in address else f"http://{address}")


def _is_public(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:  # such as 127.1 or 0x7f000001, which the system would take for an address
        return False
    if isinstance(address, ipaddress.IPv4Address):
        return address.is_global and not address.is_multicast and address not in _PROTOCOL_ASSIGNMENTS
    if address in _NAT64:
        return _is_public(str(ipaddress.IPv4Address(address.packed[-4:])))
    if inner := address.ipv4_mapped or address.sixtofour:
        return _is_public(str(inner))
    return address.is_global and address in _GLOBAL_UNICAST


def _invalid(reason: str) -> InvalidInputError:
    return InvalidInputError(f"The URL is not valid: {reason}.", code="invalid_url")


def _private(host: str) -> InvalidInputError:
    return InvalidInputError(
        f"{host} is not a public address. The operator can allow it with TASKHAND_ALLOW_PRIVATE_URLS=1.",
        code="private_address",
    )
