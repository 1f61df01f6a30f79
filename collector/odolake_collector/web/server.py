"""Running the application on a socket."""

import contextlib
import ipaddress
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from odolake_collector.home import Home
from odolake_collector.web.app import STREET_TILES, create_app
from odolake_collector.web.tending import keep_tending
from odolake_collector.web.tokens import add_token, list_tokens
from odolake_wire.errors import OdolakeError

_FIRST_TOKEN_DAYS = 7  # the link may linger in a log


def serve(
    home: Home,
    host: str,
    port: int,
    say: Callable[[str], None],
    tls: tuple[Path, Path] | None = None,
    tiles_url: str | None = None,
) -> None:
    """Until SIGTERM or Ctrl-C. `tls` is a certificate and its key."""
    app = create_app(home, _checked(tiles_url or STREET_TILES))
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # a path holds a pseudonym, which an erasure could not take from a log
        server_header=False,
        timeout_graceful_shutdown=5,
        ssl_certfile=certificate,
        ssl_keyfile=key,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise OdolakeError(
            f"{certificate} and {key} are not a PEM certificate and its key"
        ) from error
    with _listening(host, port) as listener:
        address, port = listener.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        shown = "localhost" if bound.is_unspecified else f"[{host}]" if ":" in host else host
        url = f"{'https' if tls else 'http'}://{shown}:{port}"
        say(f"Serving the dashboard at {url}/ and the API under {url}/api/v1/")
        if not (tls or bound.is_loopback):
            say("Tokens cross the network in the clear: put TLS in front, or give --tls CERT KEY.")
        for line in _sign_in_lines(home, url):
            say(line)
        lakes = app.state.site.lakes
        threading.Thread(target=keep_tending, args=[home, lakes], daemon=True).start()
        with contextlib.suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _sign_in_lines(home: Home, url: str) -> Iterator[str]:
    """Only a tenant that never had an admin gets one, so that revoking the last one holds."""
    if not (tenants := home.vault.tenants()):
        yield f"{home.folder} has no tenant; run `odolake tenant add NAME`, or set ODOLAKE_HOME."
    for tenant in tenants:
        if any(token.role == "admin" for token in list_tokens(home, tenant.name)):
            yield f"For a new way into {tenant.name}: odolake token add {tenant.name} --role admin"
        else:
            secret, _ = add_token(home, tenant, "admin", (), _FIRST_TOKEN_DAYS, "first start")
            yield f"Sign in to {tenant.name} (for {_FIRST_TOKEN_DAYS} days): {url}/#token={secret}"


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise OdolakeError(
            f"cannot listen on {host}:{port} ({error.strerror}); choose another --port or --host"
        ) from error
    # Connections inherit it. Without it a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _checked(tiles_url: str) -> str:
    parts = urlsplit(tiles_url)
    numbered = all(mark in parts.path + parts.query for mark in ("{z}", "{x}", "{y}"))
    if parts.scheme not in ("http", "https") or not numbered or "{" in parts.netloc:
        raise OdolakeError(f"--tiles needs a URL like {STREET_TILES}")
    return tiles_url
