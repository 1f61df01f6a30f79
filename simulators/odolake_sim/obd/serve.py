"""A simulated ELM327 in real time, on loopback TCP like a Wi-Fi adapter or on a pty like USB."""

import os
import select
import socket
import threading
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from odolake_sim.obd.elm import Elm327

_CHECK_STOP_S = 0.05


@contextmanager
def serve_tcp(elm: Elm327, port: int = 0) -> Iterator[str]:
    """Gives the pyserial URL. Like a real adapter, it talks to one client at a time."""
    began_s = time.monotonic()

    def accept(stop: threading.Event) -> None:
        while not stop.is_set():
            if select.select([server], [], [], _CHECK_STOP_S)[0]:
                with server.accept()[0] as client, suppress(ConnectionError):
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    _converse(elm, client.fileno(), began_s, stop)

    with socket.create_server(("127.0.0.1", port)) as server, in_background(accept):
        yield f"socket://127.0.0.1:{server.getsockname()[1]}"


@contextmanager
def serve_pty(elm: Elm327) -> Iterator[str]:
    """Gives the path of the serial device."""
    began_s = time.monotonic()
    ours, theirs = os.openpty()
    try:
        tty.setraw(theirs)
        with in_background(lambda stop: _converse(elm, ours, began_s, stop)):
            yield os.ttyname(theirs)
    finally:
        os.close(ours)
        os.close(theirs)


@contextmanager
def in_background(work: Callable[[threading.Event], None]) -> Iterator[None]:
    """Runs `work` in a thread, and at the end sets its event and waits for it."""
    stop = threading.Event()
    thread = threading.Thread(target=work, args=[stop], daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _converse(elm: Elm327, descriptor: int, began_s: float, stop: threading.Event) -> None:
    os.set_blocking(descriptor, False)
    while not stop.is_set():
        wait_s = min(elm.next_event_s() - (time.monotonic() - began_s), _CHECK_STOP_S)
        if select.select([descriptor], [], [], max(wait_s, 0))[0]:
            if not (data := os.read(descriptor, 4096)):
                return
            elm.write(data, time.monotonic() - began_s)
        if data := elm.read(time.monotonic() - began_s):
            with suppress(BlockingIOError):  # a serial line does not wait for its reader
                os.write(descriptor, data)
