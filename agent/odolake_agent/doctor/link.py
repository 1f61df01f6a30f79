"""The broker, and whether the collector behind it knows this device's key."""

import os
import time
from contextlib import closing, suppress
from pathlib import Path

from odolake_agent.clock import Clock
from odolake_agent.doctor.finding import Finding, Result
from odolake_agent.uplink.connection import Connection
from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError, RefusedError
from odolake_wire.messages import TimeReply, TimeRequest, decode
from odolake_wire.seal import Kind, unseal

_ASK_EVERY_S = 2.0
_REWRITE = "write the folder again with `odolake device add --out`, and install it"
# By words in the error, since a running agent reports only its text.
_REMEDIES = (
    (("tls files",), _REWRITE),
    (("name or service", "name resolution", "no address"), "check the network, and `broker.url`"),
    (("hostname mismatch", "address mismatch"), "use a name from its certificate in `broker.url`"),
    (("verify failed",), "set `broker.ca_file` to the authority that signed its certificate"),
    (("wrong version", "eof occurred"), "check that this port of the broker speaks TLS"),
    (("ssl", "alert"), f"the broker does not take this device's certificate: {_REWRITE}"),
    (("refused the connection", "acl"), "check [broker]'s login, and the broker's ACL for it"),
    (("closed", "reset"), "check the port, mqtt:// against mqtts://, and the device's certificate"),
)


def check_link(config: AgentConfig, folder: Path, clock: Clock, wait_s: float) -> list[Finding]:
    """Asks the collector the time, which only one that holds the key can answer."""
    asked_us: dict[bytes, int] = {}
    try:
        with closing(Connection(config, folder)) as connection:
            connection.open()
            ask_s, deadline_s = 0.0, time.monotonic() + wait_s
            while time.monotonic() < deadline_s:
                if connection.ready and time.monotonic() >= ask_s:
                    ask_s, nonce = time.monotonic() + _ASK_EVERY_S, os.urandom(16)
                    asked_us[nonce] = clock.now_us()
                    connection.send(Kind.TIME_REQUEST, TimeRequest(nonce).encode())
                for sealed in connection.receive(0.1):
                    if (reply := _time_reply(config, sealed)) and reply.nonce in asked_us:
                        clock.offer_reply(reply.time_us, asked_us[reply.nonce])
                        return reached(config, answered=True)
    except (OSError, ValueError, OdolakeError) as error:
        return unreached(config, str(error))
    return reached(config, answered=False) if asked_us else unreached(config, "it does not answer")


def reached(config: AgentConfig, answered: bool) -> list[Finding]:
    broker = Finding("broker", Result.OK, f"connected to {config.broker.url}")
    if answered:
        return [broker, Finding("key", Result.OK, f"the collector knows {config.address}")]
    remedy = (
        "check that `odolake collect` runs on this broker. If it does, the device is unknown or"
        f" revoked, or its key is old: {_REWRITE}"
    )
    return [broker, Finding("key", Result.FAIL, f"no collector answers {config.address}", remedy)]


def unreached(config: AgentConfig, why: str) -> list[Finding]:
    broker = config.broker
    remedy = f"check the network, that the broker runs, and that port {broker.port} is let through"
    if broker.loopback:
        remedy = "that is this computer: start the broker, or give its real address in `broker.url`"
    remedy = next((r for words, r in _REMEDIES if any(w in why.lower() for w in words)), remedy)
    return [
        Finding("broker", Result.FAIL, f"no link to {broker.url}: {why}", remedy),
        Finding("key", Result.SKIP, "cannot be checked without the broker"),
    ]


def _time_reply(config: AgentConfig, sealed: bytes) -> TimeReply | None:
    with suppress(RefusedError):
        kind, _, plain = unseal(config.address, {config.key_id: config.key}, sealed)
        if kind == Kind.TIME_REPLY:
            return decode(plain, TimeReply)
    return None
