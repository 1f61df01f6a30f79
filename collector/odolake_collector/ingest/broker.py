"""The embedded broker, for loopback only. It may drop messages, which costs only a resend."""

import asyncio
import logging
import socket
import sys
import threading
from concurrent.futures import Future

from odolake_wire.errors import OdolakeError


def start_embedded(port: int) -> bool:
    """Runs it until the process ends. False if something listens on that port already."""
    with socket.socket() as probe:
        if probe.connect_ex(("127.0.0.1", port)) == 0:
            return False
    started: Future[None] = Future()
    threading.Thread(target=asyncio.run, args=(_serve(port, started),), daemon=True).start()
    started.result()
    return True


async def _serve(port: int, started: Future[None]) -> None:
    try:
        from amqtt.broker import Broker

        # Its messages name clients and topics, and so devices.
        for name in ("amqtt", "transitions"):
            logging.getLogger(name).setLevel(logging.CRITICAL + 1)
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{port}"}}
        broker = Broker({"listeners": listeners, "plugins": plugins})
        await broker.start()
    except ModuleNotFoundError as error:
        started.set_exception(error)
    except Exception as error:
        message = f"cannot start the embedded broker on port {port}: {error.__cause__ or error}"
        started.set_exception(OdolakeError(f"{message}; set `embedded_port` in odolake.toml"))
    else:
        started.set_result(None)
        await asyncio.Event().wait()


if __name__ == "__main__":
    if not start_embedded(int(sys.argv[1])):
        sys.exit(f"port {sys.argv[1]} is taken")
    threading.Event().wait()
