"""/metrics, /healthz and /readyz. They ask for no credentials, so they belong on a private net."""

import contextlib
import http.client
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self

from odolake_wire.errors import OdolakeError

HEALTH, READINESS, METRICS = "/healthz", "/readyz", "/metrics"

Page = Callable[[], tuple[int, bytes]]


class Listener(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"(?:([\w.-]+):)?([0-9]{1,5})", text)
        if not match or not 0 < int(match[2]) < 2**16:
            raise OdolakeError(f"cannot monitor at {text!r}; write it as 9464 or 0.0.0.0:9464")
        return cls(match[1] or "127.0.0.1", int(match[2]))


def verdict(problems: list[str]) -> tuple[int, bytes]:
    return 503 if problems else 200, "".join(f"{line}\n" for line in problems or ["ok"]).encode()


@contextlib.contextmanager
def serving(listener: Listener, pages: Mapping[str, Page]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            page = pages.get(self.path.partition("?")[0])
            status, body = page() if page else (404, f"try {', '.join(pages)}\n".encode())
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """A probe every few seconds is no news."""

    try:
        server = ThreadingHTTPServer(listener, Handler)
    except OSError as error:
        raise OdolakeError(
            f"cannot monitor at {listener.host}:{listener.port} ({error.strerror});"
            " choose another --monitor"
        ) from error
    with server:
        threading.Thread(target=server.serve_forever, name="monitor", daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def fetch(listener: Listener, path: str) -> tuple[int, str]:
    host = "127.0.0.1" if listener.host == "0.0.0.0" else listener.host
    try:
        with contextlib.closing(http.client.HTTPConnection(host, listener.port, 5)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            return reply.status, reply.read().decode(errors="replace").strip()
    except (OSError, http.client.HTTPException) as error:
        raise OdolakeError(
            f"no collector answers at {host}:{listener.port} ({error}); does it run with --monitor?"
        ) from error
