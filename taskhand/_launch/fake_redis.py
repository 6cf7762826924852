"""fakeredis over TCP, for machines with no Redis. Like `redis-server -`, it reads its config from stdin.

fakeredis's own TCP server polls each connection every 10 ms and checks no password. Here a connection's two
threads sleep until there is something to read or to write.
"""

import hmac
import socket
import socketserver
import sys
import threading
from contextlib import suppress
from typing import Any

import redis
from fakeredis import FakeServer
from fakeredis._clients._tcp_server import encode_reply
from fakeredis._helpers import SimpleError
from fakeredis._socket import FakeSocket

_HANG_UP = object()


class _Session(FakeSocket):
    """One client's view of the data; it obeys nothing until it has been given the password."""

    def __init__(self, server: FakeServer, password: bytes) -> None:
        super().__init__(server, db=0, client_class=redis.Redis)
        self._password = password
        self._trusted = False

    def _process_command(self, fields: list[bytes]) -> None:
        if fields and not self._trusted:
            offers_one = b"AUTH" in (word.upper() for word in fields[:3])
            self._trusted = offers_one and any(hmac.compare_digest(word, self._password) for word in fields)
        if self._trusted:
            super()._process_command(fields)
        else:
            self.put_response(SimpleError("NOAUTH Authentication required."))

    def put_response(self, msg: Any) -> None:
        # Encoded now: a later HELLO must not change the protocol of a reply that is still queued.
        super().put_response(encode_reply(msg, self._client_info.protocol_version))


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, host: str, port: int, password: str) -> None:
        super().__init__((host, port), socketserver.BaseRequestHandler)
        self._password = password.encode()
        self._data = FakeServer(config={b"requirepass": self._password})

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        session = _Session(self._data, self._password)
        replies: Any = session.responses
        threading.Thread(target=_write_replies, args=(replies, request), daemon=True).start()
        try:
            with suppress(OSError, SimpleError, ValueError):  # it hung up, or does not speak Redis
                while received := request.recv(1 << 16):
                    session.sendall(received)
        finally:
            replies.put(_HANG_UP)
            session.close()


def _write_replies(replies: Any, connection: socket.socket) -> None:
    with suppress(OSError):
        while (reply := replies.get()) is not _HANG_UP:
            connection.sendall(reply)


if __name__ == "__main__":
    config = dict(line.strip().split(" ", 1) for line in sys.stdin)
    _Server(config["bind"], int(config["port"]), config["requirepass"]).serve_forever(poll_interval=3600)
