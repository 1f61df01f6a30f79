"""What a device's signals mean: its DBCs, the signals of its imported files, and their roles."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, lru_cache

import msgspec

from odolake_collector.vault import Device, NamedSignal, Vault
from odolake_dbc.layout import BusDatabase, Database, Message, Signal
from odolake_dbc.load import parse_dbc
from odolake_dbc.role import POSITION, ROLE_UNITS, ROLES, Role
from odolake_dbc.roles.find import find_roles, role_of
from odolake_dbc.roles.known import DERIVED_SPEED, KNOWN
from odolake_dbc.shipped import shipped_databases
from odolake_dbc.units import factor_to, unitless
from odolake_wire import names
from odolake_wire.errors import OdolakeError

_OUR_SAMPLES = [
    *(
        NamedSignal(source=names.GNSS_SOURCE, message=names.GNSS, signal=signal, unit=unit)
        for signal, unit in names.GNSS_UNITS.items()
    ),
    NamedSignal(source="", message=names.DERIVED, signal=names.SPEED, unit="km/h"),
]


def built_in() -> list[BusDatabase]:
    """The signals that need no DBC."""
    return [BusDatabase(None, each) for each in shipped_databases()] + as_databases(_OUR_SAMPLES)


def built_in_unit(message: str, signal: str) -> str:
    """Our own samples are tried first, which spares parsing the shipped DBCs."""
    ours = (each.unit for each in _OUR_SAMPLES if (each.message, each.signal) == (message, signal))
    return next(ours, "") or _built_in_units().get((message, signal), "")


def dbcs_of(vault: Vault, tenant: str, device: Device) -> list[BusDatabase]:
    return [BusDatabase(use.bus, _parsed(vault, tenant, use.digest)) for use in device.dbcs]


def described(vault: Vault, tenant: str, device: Device) -> list[BusDatabase]:
    """All that stored rows may have come from: the DBCs, the imported signals in the same form,
    and the signals that only earlier DBCs had."""
    known = dbcs_of(vault, tenant, device) + as_databases(device.named_signals)
    for use in reversed(device.former_dbcs):
        held = {(message.name, signal.name) for message, signal in signals_of(known)}
        messages = (
            replace(m, signals=tuple(s for s in m.signals if (m.name, s.name) not in held))
            for m in _parsed(vault, tenant, use.digest).messages
        )
        known.append(BusDatabase(use.bus, Database(tuple(m for m in messages if m.signals))))
    return known


def signals_of(databases: Sequence[BusDatabase]) -> Iterator[tuple[Message, Signal]]:
    for each in databases:
        yield from ((m, signal) for m in each.database.messages for signal in m.signals)


def as_databases(named: Iterable[NamedSignal]) -> list[BusDatabase]:
    sources: dict[str, dict[str, list[Signal]]] = {}
    for each in named:
        signals = sources.setdefault(each.source, {}).setdefault(each.message, [])
        signals.append(Signal(each.signal, 64 * len(signals), 64, floating=True, unit=each.unit))
    return [
        BusDatabase(source, Database(tuple(Message(n, 0, 0, tuple(s)) for n, s in of.items())))
        for source, of in sources.items()
    ]


def with_roles(vault: Vault, tenant: str, device: Device) -> Device:
    """Works out `roles` again. What the user said of a signal replaces what was found of it."""
    said = {(role.message, role.signal) for role in device.given_roles}
    known = {(role.message, role.signal, role.role) for role in KNOWN}
    found = find_roles(described(vault, tenant, device))
    # A DBC that reuses a built-in name knows better what that signal's unit and flag are.
    redefined = {(r.message, r.signal, r.role) for r in found if r.factor != 1 or r.valid} & known
    others = [r for r in found if (r.message, r.signal, r.role) not in known - redefined]
    others += [role for role in KNOWN if (role.message, role.signal, role.role) not in redefined]
    placed = {(role.message, role.signal) for pair in position_pairs(others) for role in pair}
    unnamed = ((s.message, s.signal) for s in device.named_signals if s.like_degrees)
    others += [Role(POSITION, *name) for name in unnamed if name not in placed]
    halves = {
        role
        for pair in position_pairs(others)
        if any((role.message, role.signal) in said for role in pair)
        for role in pair
    }
    others = [r for r in others if (r.message, r.signal) not in said and r not in halves]
    return msgspec.structs.replace(device, roles=(*device.given_roles, *others, DERIVED_SPEED))


def position_pairs(roles: Sequence[Role]) -> list[tuple[Role, Role]]:
    latitudes = [role for role in roles if role.role == "latitude"]
    return list(zip(latitudes, (r for r in roles if r.role == "longitude"), strict=False))


def parse_roles(texts: Sequence[str], databases: Sequence[BusDatabase]) -> tuple[Role, ...]:
    """Each text is ROLE=MESSAGE.SIGNAL, with `:UNIT` after it where the DBC's unit is no use."""
    roles = tuple(_parse_role(text, databases) for text in texts)
    kinds = [role.role for role in roles]
    if kinds.count("latitude") != kinds.count("longitude"):
        raise OdolakeError("give --role latitude=… and --role longitude=… together")
    return roles


def _parse_role(text: str, databases: Sequence[BusDatabase]) -> Role:
    role, _, target = text.partition("=")
    if role not in ROLES or "." not in target:
        raise OdolakeError(
            f"--role {text}: write ROLE=MESSAGE.SIGNAL, where ROLE is one of {', '.join(ROLES)}"
        )
    signals = {f"{m.name}.{signal.name}": (m, signal) for m, signal in signals_of(databases)}
    name, unit = target, ""
    if name not in signals and ":" in target:
        name, _, unit = target.rpartition(":")
    if name not in signals and databases:
        near = difflib.get_close_matches(name, signals, n=3)
        hint = f"; the nearest are {', '.join(near)}" if near else ""
        raise OdolakeError(f"--role {text}: this device has no signal {name}{hint}")
    # With no DBC yet, the role is for a file that is still to be imported.
    message_name, _, signal_name = name.partition(".")
    unseen = Message(message_name, 0, 0, ()), Signal(signal_name, 0, 64)
    message, signal = signals.get(name, unseen)
    unit = unit or signal.unit
    factor = factor_to(ROLE_UNITS[role], unit) if role in ROLE_UNITS and not unitless(unit) else 1.0
    if factor is None:
        raise OdolakeError(
            f"--role {text}: cannot turn {unit!r} into {ROLE_UNITS[role]}; add the signal's true"
            f" unit, as in {role}={name}:{ROLE_UNITS[role]}"
        )
    return role_of(role, None, message, signal, factor)


@cache
def _built_in_units() -> dict[tuple[str, str], str]:
    return {(message.name, signal.name): signal.unit for message, signal in signals_of(built_in())}


@lru_cache(maxsize=256)
def _parsed(vault: Vault, tenant: str, digest: str) -> Database:
    return parse_dbc(vault.dbc(tenant, digest))
