"""The folder that goes into the vehicle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from odolake_collector.broker import certificates
from odolake_collector.broker.authority import CA_NAME, Authority, serial_of
from odolake_collector.home import Home
from odolake_collector.meanings import dbcs_of
from odolake_collector.profiles.resolve import position_messages
from odolake_collector.protect import guard_of
from odolake_collector.storage import Store, open_store
from odolake_collector.vault import Device, Tenant
from odolake_dbc.j1939.ids import pgn_of
from odolake_dbc.j1939.matching import is_j1939
from odolake_dbc.layout import Message
from odolake_dbc.obd.makers import requests
from odolake_dbc.role import POSITION
from odolake_dbc.roles.suspects import POSITION_PGNS
from odolake_dbc.shipped import fms_database
from odolake_wire.agent_config import AgentConfig, CanBus, Gnss
from odolake_wire.broker import Broker
from odolake_wire.errors import OdolakeError
from odolake_wire.obd_config import MakerRequest, Obd
from odolake_wire.profile import Messages
from odolake_wire.settings import convert_settings, load_settings
from odolake_wire.topics import Address

CONFIG_NAME = "agent.toml"
CERTIFICATE_NAME = "device.pem"


@dataclass(frozen=True)
class Sources:
    can: Sequence[str] = ()
    obd: str | None = None
    gnss: str | None = None


def check_folder(folder: Path, tenant: str, device: str) -> AgentConfig | None:
    """The configuration that is there already. Another device's is never written over."""
    if not (path := folder / CONFIG_NAME).exists():
        return None
    config = load_settings(path, AgentConfig)
    if config.address != (tenant, device):
        raise OdolakeError(f"{path} belongs to {config.address}; give each device its own --out")
    return config


def write_folder(
    home: Home, tenant: Tenant, device: Device, sources: Sources, folder: Path
) -> None:
    """Settings that the user has added to an earlier agent.toml there are kept."""
    store = open_store(str(folder), private=True)
    earlier = check_folder(folder, tenant.name, device.name)
    settings = {name: getattr(earlier, name) for name in AgentConfig.__struct_fields__ if earlier}
    key_id = max(device.keys)
    settings |= {"tenant": tenant.name, "device": device.name, "shard": device.shard}
    settings |= {"key_id": key_id, "key": device.keys[key_id], "location": tenant.location}
    settings |= _withheld(home, tenant, device)
    settings["positions"] = _positions(home, tenant, device)
    if home.authority:
        settings["broker"] = _certified(home.authority, tenant, device, store)
    elif not earlier or earlier.broker.url != home.broker.url:
        # The collector's own password and certificate are not the vehicle's to have.
        ca_file = home.broker.ca_file
        settings["broker"] = Broker(url=home.broker.url, ca_file=ca_file and CA_NAME)
        if ca_file:
            store.put(CA_NAME, (home.folder / ca_file).read_bytes())
    if sources.can:
        settings["can"] = tuple(CanBus(channel=channel) for channel in sources.can)
    if sources.obd:
        settings["obd"] = Obd(port=sources.obd, requests=_maker_requests(home, tenant, device))
    if sources.gnss:
        settings["gnss"] = Gnss(port=sources.gnss)
    document = msgspec.to_builtins(settings)
    config = convert_settings(document, AgentConfig, str(folder / CONFIG_NAME))
    heading = "# This file holds the device's key: keep it private, and use it in one vehicle.\n"
    store.put(CONFIG_NAME, heading.encode() + msgspec.toml.encode(config))


def _certified(authority: Authority, tenant: Tenant, device: Device, store: Store) -> Broker:
    """A certificate that is there stays, unless the device has a new key."""
    name = str(Address(tenant.name, device.name))
    if len(name) > certificates.LONGEST_NAME:
        raise OdolakeError(
            f"{name} has {len(name)} characters, and a certificate's name holds"
            f" {certificates.LONGEST_NAME}; add the device under a shorter name"
        )
    serial = serial_of(tenant, device.name, max(device.keys))
    if not certificates.is_issued(store.get(CERTIFICATE_NAME) or b"", authority.issuer, serial):
        store.put(CERTIFICATE_NAME, certificates.new_client(name, authority.issuer, serial).pem)
    store.put(CA_NAME, authority.issuer.certificate.encode())
    return Broker(url=authority.vehicle_url, ca_file=CA_NAME, cert_file=CERTIFICATE_NAME)


def _maker_requests(home: Home, tenant: Tenant, device: Device) -> tuple[MakerRequest, ...]:
    databases = dbcs_of(home.vault, tenant.name, device)
    wanted = {request for each in databases for request in requests(each.database)}
    return tuple(MakerRequest(ecu=ecu, did=did) for ecu, did in sorted(wanted))


def _positions(home: Home, tenant: Tenant, device: Device) -> tuple[Messages, ...]:
    placed = position_messages(guard_of(home.vault, tenant, device))
    return tuple(
        _listed(found, each.bus)
        for each in dbcs_of(home.vault, tenant.name, device)
        if (found := [message for message in each.database.messages if message.name in placed])
    )


def _withheld(home: Home, tenant: Tenant, device: Device) -> dict[str, tuple[int, ...]]:
    """Under `none`, the messages that hold a position stay in the vehicle."""
    if tenant.location != "none":
        return {"withheld_ids": (), "withheld_pgns": ()}
    guard = guard_of(home.vault, tenant, device)
    databases = [each.database for each in dbcs_of(home.vault, tenant.name, device)]
    placed: list[Message] = [
        message
        for database in (*databases, fms_database())
        for message in database.messages
        if any(guard.kind(message.name, signal.name) == POSITION for signal in message.signals)
    ]
    listed = _listed(placed, None)
    pgns = tuple(sorted({*listed.pgns, *POSITION_PGNS}))
    return {"withheld_ids": listed.ids, "withheld_pgns": pgns}


def _listed(messages: Sequence[Message], bus: str | None) -> Messages:
    ids = {message.can_id for message in messages if not is_j1939(message)}
    pgns = {pgn_of(message.can_id) for message in messages if is_j1939(message)}
    return Messages(ids=tuple(sorted(ids)), pgns=tuple(sorted(pgns)), bus=bus)
