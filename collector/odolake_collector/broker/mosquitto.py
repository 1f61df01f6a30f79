"""`odolake broker init`: Mosquitto with mutual TLS, where each device has its own topics alone."""

import ipaddress
import re
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from odolake_collector.broker import certificates
from odolake_collector.broker.authority import (
    COLLECTOR,
    KEY,
    Authority,
    decode_authority,
    serial_of,
)
from odolake_collector.home import CONFIG_NAME, Home
from odolake_collector.storage import open_store
from odolake_collector.vault import Vault
from odolake_wire.broker import Broker
from odolake_wire.errors import OdolakeError
from odolake_wire.seal import MAX_SEALED_BYTES

CONF_NAME = "mosquitto.conf"
LOOPBACK = "127.0.0.1"

_ACL = f"""\
# The user name is the name in the client's certificate: TENANT.DEVICE.
pattern write odolake/up/+/%u
pattern read odolake/down/%u

user {COLLECTOR}
topic read odolake/up/#
topic write odolake/down/#
"""
_CONF = """\
# Written by `odolake broker init`, which writes over any change made here.
allow_anonymous false
acl_file {at}/acl
# Vehicles keep their data until the lake has it, so the broker stores nothing.
persistence false
max_packet_size {max_packet_bytes}
# Room for a whole fleet that comes back at once.
max_queued_messages 50000
max_queued_bytes 100000000
set_tcp_nodelay true
# These would name devices in the log.
connection_messages false

# Vehicles. The certificate sets the client id too, so none can take over another's connection.
listener {vehicles.port} {bind}
cafile {at}/ca.pem
crlfile {at}/revoked.pem
certfile {at}/server.pem
keyfile {at}/server.pem
require_certificate true
use_identity_as_username true
use_username_as_clientid true

# Collectors, whose many connections share one certificate.
listener {collectors.port} {collector_bind}
cafile {at}/collectors.pem
certfile {at}/server.pem
keyfile {at}/server.pem
require_certificate true
use_identity_as_username true
"""


@dataclass(frozen=True)
class Site:
    """Where the broker is, as vehicles and as collectors see it."""

    vehicles: Broker
    collectors: Broker
    bind: str = LOOPBACK

    def __post_init__(self) -> None:
        if self.vehicles.port == self.collectors.port:
            raise OdolakeError("vehicles and collectors need a port each; change one of them")
        if not _is_address(self.bind):
            raise OdolakeError(f"cannot listen on {self.bind!r}; give an address, such as 0.0.0.0")


def endpoint(host: str, port: int) -> Broker:
    if not (_is_address(host) or re.fullmatch(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*", host)):
        raise OdolakeError(
            f"{host!r} is no host; give a name in ASCII or an address, without scheme or port"
        )
    return Broker(url=f"mqtts://{f'[{host}]' if ':' in host else host}:{port}")


def set_up(home: Home, site: Site, out: Path, installed_at: Path | None = None) -> int:
    """Returns how many certificates are revoked. Run again, it keeps the authority."""
    if home.config.broker:
        raise OdolakeError(
            f"this home uses {home.config.broker.url}; to have a broker of its own, remove [broker]"
            f" from {home.folder / CONFIG_NAME} and any ODOLAKE_BROKER_ variable"
        )
    revoked = list(_revoked(home.vault))
    authority = _enrol(home.vault, site)
    conf = _CONF.format(
        at=(installed_at or out).absolute(),
        max_packet_bytes=MAX_SEALED_BYTES + 1000,
        collector_bind=site.collectors.host if site.collectors.loopback else site.bind,
        **vars(site),
    )
    hosts = site.vehicles.host, site.collectors.host
    files = {
        "acl": _ACL.encode(),
        "ca.pem": authority.issuer.certificate.encode(),
        "collectors.pem": authority.collector.certificate.encode(),
        "server.pem": certificates.new_server(hosts, authority.issuer).pem,
        "revoked.pem": certificates.revocation_list(authority.issuer, revoked),
        CONF_NAME: conf.encode(),
    }
    store = open_store(str(out), private=True)
    for name, content in files.items():
        store.put(name, content)
    return len(revoked)


def _enrol(vault: Vault, site: Site) -> Authority:
    def moved(content: bytes | None) -> bytes:
        if content:
            earlier = decode_authority(vault, content)
            issuer, collector = earlier.issuer, earlier.collector
        else:
            issuer = certificates.new_authority(f"odolake authority {secrets.token_hex(8)}")
            collector = certificates.new_client(COLLECTOR, None)
        urls = site.vehicles.url, site.collectors.url
        return msgspec.json.encode(Authority(*urls, issuer, collector))

    return decode_authority(vault, vault.store.update(KEY, moved))


def _revoked(vault: Vault) -> Iterator[int]:
    for tenant in vault.tenants():
        for device in vault.devices(tenant.name):
            for key_id in range(1, max(device.keys) + 1):
                if device.revoked or key_id not in device.keys:
                    yield serial_of(tenant, device.name, key_id)


def _is_address(text: str) -> bool:
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return True
