"""An HTTP server on loopback whose answers a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit


class Request(NamedTuple):
    path: str
    query: dict
    headers: object
    body: object


class Response(NamedTuple):
    content: object = b""
    status: int = 200
    content_type: str = "application/json"
    headers: tuple = ()


@contextmanager
def serving(answer):
    """`answer(request)` gives a `Response`, JSON, or None to hang up. The server has `.url` and `.requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            url, content = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
            request = Request(unquote(url.path), dict(parse_qsl(url.query)), self.headers, json.loads(content or "0"))
            server.requests.append(request)
            if (reply := answer(request)) is not None:
                with suppress(OSError):
                    self._send(reply if isinstance(reply, Response) else Response(reply))

        do_GET = do_POST

        def _send(self, reply):
            content = reply.content if isinstance(reply.content, bytes) else json.dumps(reply.content).encode()
            self.send_response(reply.status)
            for name, value in [("content-type", reply.content_type), ("content-length", len(content)), *reply.headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
