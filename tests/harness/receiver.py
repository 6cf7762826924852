"""A server on loopback that keeps what is posted to it."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.waiting import eventually


class Receiver(ThreadingHTTPServer):
    """Answers a POST with `status`, and a GET with `files[path]`: (media type, bytes). Use it in a `with`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status, self.posts, self.files, self.gets = 204, [], {}, []
        self.posted_to = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait(self, count=1):
        """The posts, as (headers, body), once there are so many."""
        eventually(lambda: len(self.posts) >= count)
        return self.posts


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.posted_to.append(self.path)
        self.server.posts.append(({name.lower(): value for name, value in self.headers.items()}, body))
        self.send_response(status)
        self.end_headers()

    def do_GET(self):
        self.server.gets.append(self.path)
        media_type, body = self.server.files.get(self.path, ("text/plain", b""))
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", media_type)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
