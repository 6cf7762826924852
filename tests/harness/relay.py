"""A TCP relay to a server on loopback, which can lose data at a chosen moment."""

import socket
import threading
from contextlib import suppress


class Relay:
    """`rule(link, to_server, data)` says what becomes of each piece: "cut" drops it and the connection,
    "swallow" drops it alone, and anything else passes it on. `link` is a dict for that connection."""

    def __init__(self, server_port):
        self.rule = None
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self.cut_all()

    def cut_all(self):
        _hang_up(*self._sockets)

    def reroute(self, url):
        """The server's URL, by way of this relay."""
        return url.replace(f":{self._server_port}", f":{self.port}")

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(("127.0.0.1", self._server_port))
                self._sockets += [client, server]
                link = {}
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=self._carry, args=(link, *ends), daemon=True).start()

    def _carry(self, link, source, target, to_server):
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                fate = self.rule and self.rule(link, to_server, data)
                if fate == "cut":
                    break
                if fate != "swallow":
                    target.sendall(data)
        _hang_up(source, target)


def is_commit(link, to_server, data):
    """Whether this is a writer's commit or its answer: a COMMIT, or a statement that checks and writes."""
    link["writes"] = link.get("writes") or b"FOR UPDATE" in data
    if to_server:
        link["checks"] = link.get("checks") or b"AS passed" in data
        return link["checks"] or (link["writes"] and b"COMMIT" in data)
    return link.pop("checks", False) or (link["writes"] and b"COMMIT" in data)


def _hang_up(*sockets):
    for one in sockets:
        with suppress(OSError):
            one.shutdown(socket.SHUT_RDWR)
        one.close()
