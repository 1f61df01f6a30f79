"""Adds to a profile what a gateway needs to know of its DBCs, which stay in the vault."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec

from odolake_collector.meanings import dbcs_of
from odolake_collector.protect import Guard, guard_of
from odolake_collector.vault import Device, Tenant, Vault
from odolake_dbc.j1939.ids import pgn_of
from odolake_dbc.j1939.matching import is_j1939
from odolake_dbc.layout import BusDatabase, Database, Message
from odolake_dbc.obd.makers import described
from odolake_dbc.obd.table import pids
from odolake_dbc.shipped import fms_database
from odolake_wire import names
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import EXTENDED
from odolake_wire.profile import MAX_PROFILE_BYTES, Profile, Resolved, Speed, Trait, Trigger

_Name = tuple[str, str]  # a message and a signal


def resolve(vault: Vault, tenant: Tenant, device: Device, profile: Profile) -> bytes:
    """The content of the device's ProfileOffer."""
    own, guard = dbcs_of(vault, tenant.name, device), guard_of(vault, tenant, device)
    databases = [BusDatabase(None, fms_database()), *own]
    messages = [message for each in databases for message in each.database.messages]
    messages += [pid.message for pid in pids().values()]
    known = {f"{m.name}.{s.name}": (m.name, s.name) for m in messages for s in m.signals}
    known |= {f"{names.GNSS}.{signal}": (names.GNSS, signal) for signal in names.GNSS_UNITS}
    watched = {_watched(each, known, guard, profile) for each in profile.trigger if each.signal}
    speeds = []
    if any(each.on == "harsh_braking" for each in profile.trigger):
        # A speed that can be void may fall to zero without any braking.
        roles = [r for r in guard.speeds if not r.valid and f"{r.message}.{r.signal}" in known]
        speeds = [Speed(role.message, role.signal, role.factor) for role in roles]
        watched |= {(speed.message, speed.signal) for speed in speeds}
    resolved = Resolved(
        profile,
        tuple(trait for each in own for trait in _traits(each, position_messages(guard))),
        tuple(speeds),
        msgspec.msgpack.encode(_layouts(databases, watched)),
    )
    content = msgspec.msgpack.encode(resolved)
    if len(content) > MAX_PROFILE_BYTES:
        raise OdolakeError(
            f"the profile is {len(content):,} bytes with its signals' layouts, and the limit is"
            f" {MAX_PROFILE_BYTES:,}; use fewer ids or triggers"
        )
    return content


def position_messages(guard: Guard) -> set[str]:
    return {role.message for pair in guard.pairs for role in pair}


def _watched(trigger: Trigger, known: dict[str, _Name], guard: Guard, profile: Profile) -> _Name:
    text = trigger.signal or ""
    if text not in known:
        near = difflib.get_close_matches(text, known, n=3)
        hint = f"the nearest are {', '.join(near)}" if near else "write MESSAGE.SIGNAL of its DBC"
        raise OdolakeError(f"trigger {trigger.name}: the device has no signal {text}; {hint}")
    if not guard.passes(*known[text]):
        raise OdolakeError(
            f"trigger {trigger.name} would tell of {text}, which the tenant's policy withholds as"
            f" {guard.kind(*known[text])}; choose another signal"
        )
    if (choice := profile.obd) and choice.pids:
        polled = {*choice.pids, *(int(pid, 16) for pid in choice.every_s)}
        for number, pid in pids().items():
            if pid.message.name == known[text][0] and number not in polled:
                raise OdolakeError(f"trigger {trigger.name}: add 0x{number:02X} to `obd.pids`")
    return known[text]


def _traits(each: BusDatabase, placed: set[str]) -> Iterator[Trait]:
    for message in each.database.messages:
        pages = _multiplexers(message)
        bits = {bit for s in message.signals if s.name in pages for bit in s.bits if bit < 64}
        transported, position = described(message) is not None, message.name in placed
        if bits or transported or position:
            page_bits = sum(1 << bit for bit in bits).to_bytes(8, "little").rstrip(b"\0")
            yield Trait(
                message.can_id, _id_mask(message), each.bus, page_bits, transported, position
            )


def _layouts(databases: Sequence[BusDatabase], watched: set[_Name]) -> list[BusDatabase]:
    """Messages that compete for a watched id come along, so the gateway chooses as we do."""
    wanted = {
        _meaning(message)
        for each in databases
        for message in each.database.messages
        if any((message.name, signal.name) in watched for signal in message.signals)
    }
    layouts = []
    for each in databases:
        found = [m for m in each.database.messages if _meaning(m) in wanted]
        if found:
            reduced = Database(tuple(_reduced(message, watched) for message in found))
            layouts.append(BusDatabase(each.bus, reduced))
    return layouts


def _reduced(message: Message, watched: set[_Name]) -> Message:
    pages = _multiplexers(message)
    signals = [s for s in message.signals if s.name in pages or (message.name, s.name) in watched]
    if described(message):  # which services it covers is told from all of its signals
        signals = list(message.signals)
    plain = tuple(replace(signal, comment="", unit="") for signal in signals)
    return replace(message, signals=plain, j1939=is_j1939(message))


def _multiplexers(message: Message) -> set[str | None]:
    return {signal.multiplexer for signal in message.signals}


def _meaning(message: Message) -> int:
    return message.can_id & _id_mask(message)


def _id_mask(message: Message) -> int:
    """The bits of an id that tell this message from others: under J1939, those of its PGN."""
    if not is_j1939(message):
        return 0xFFFF_FFFF
    return int(EXTENDED | 0x03FF_0000 | pgn_of(message.can_id | 0xFF00) << 8)
