"""TCP ports on this machine."""

import errno
import secrets
import socket

from taskhand._core.outbound import is_loopback
from taskhand.errors import ConfigError

LOOPBACK = "127.0.0.1"
# Below the ports of outgoing connections, one of which could take ours before its server starts or restarts.
_SPARE_PORTS = range(20_000, 32_000)


def require_key_beyond_loopback(host: str, admin_key: str | None) -> None:
    if not is_loopback(host) and not admin_key:
        raise ConfigError(
            f"Listening on {host} needs a key. Set TASKHAND_ADMIN_KEY; `taskhand init` makes one."
        )


def free_port() -> int:
    while True:
        port = secrets.choice(_SPARE_PORTS)
        try:
            socket.create_server((LOOPBACK, port)).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
        else:
            return port


def is_listening(port: int, host: str = LOOPBACK) -> bool:
    try:
        socket.create_connection((host, port), timeout=5).close()
    except OSError:
        return False
    return True


def require_free(host: str, port: int, flag: str) -> None:
    """Raise `ConfigError`, naming the `flag` to change, unless a server could listen there."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise ConfigError(f"port {port} is in use. Free it, or choose another with {flag}.") from error
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}.") from error


def local_url(host: str, port: int) -> str:
    """Where this machine reaches a server that listens on `host`."""
    host = {"0.0.0.0": LOOPBACK, "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
