"""The worker's HTTP port: metrics and probes, each request in a thread of its own."""

import socket
import socketserver
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

_TEXT = "text/plain; charset=utf-8"
_EXPOSITION = "text/plain; version=0.0.4; charset=utf-8"


def serve(port: int, render: Callable[[], bytes], probes: Mapping[str, Callable[[], bool]]) -> None:
    """Listen on every address, IPv4 and IPv6, until the process ends."""

    class RequestHandler(BaseHTTPRequestHandler):
        timeout = 10  # seconds; frees the thread of a client that sends nothing

        def handle(self) -> None:
            with suppress(ConnectionError):  # a scraper that gave up is not worth a traceback
                super().handle()

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(HTTPStatus.OK, render(), _EXPOSITION)
            elif path not in probes:
                self._answer(HTTPStatus.NOT_FOUND, b"Try /metrics, /healthz or /readyz.\n")
            elif probes[path]():
                self._answer(HTTPStatus.OK, b"ok\n")
            else:
                self._answer(HTTPStatus.SERVICE_UNAVAILABLE, b"not ok\n")

        def _answer(self, status: HTTPStatus, body: bytes, content_type: str = _TEXT) -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes come every few seconds; they would drown the jobs' lines."""

    dual_stack = socket.has_dualstack_ipv6()
    listener = socket.create_server(
        ("", port),
        family=socket.AF_INET6 if dual_stack else socket.AF_INET,
        dualstack_ipv6=dual_stack,
    )
    # Not HTTPServer: it looks up its own name on binding, which takes seconds where DNS is slow.
    server = socketserver.ThreadingTCPServer(("", port), RequestHandler, bind_and_activate=False)
    server.socket.close()
    server.socket = listener
    server.daemon_threads = True
    # Nothing stops this server, so it has no need to wake and look for a request to stop.
    threading.Thread(target=server.serve_forever, args=(3600,), name="metrics", daemon=True).start()
