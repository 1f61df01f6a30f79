"""Adding many devices from a CSV file."""

import csv
import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.gateway import Sources, check_folder, write_folder
from odolake_collector.home import Home
from odolake_collector.meanings import parse_roles
from odolake_collector.storage import overlapped
from odolake_collector.vault import Device, Tenant
from odolake_dbc.dbc_file import DbcFile
from odolake_wire.errors import OdolakeError
from odolake_wire.topics import DEVICE_PATTERN

COLUMNS = ("device", "dbc", "role", "can", "obd", "gnss")
_SPOILT_NUMBER = re.compile(r"\d[.,]\d+E\+\d+", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    device: str
    dbcs: list[DbcFile]
    roles: list[str]
    sources: Sources


def add_devices(home: Home, tenant: Tenant, rows: list[Row], out: Path) -> list[list[Device]]:
    """Each device's folder goes under `out`. Returns them, grouped by their DBCs and roles."""
    for row in rows:
        check_folder(out / row.device, tenant.name, row.device)
    listed: set[Hashable] = set()
    alike: dict[Hashable, list[Device]] = {}

    def add(row: Row) -> Device:
        device = set_device(home, tenant, row.device, row.dbcs, row.roles, listed)
        write_folder(home, tenant, device, row.sources, out / row.device)
        return device

    # Those that change the catalog go one at a time: the first of each kind, and any that exists.
    known = {device.name for device in home.vault.devices(tenant.name)}
    kinds: dict[Hashable, str] = {}
    alone, together = list[Row](), list[Row]()
    for row in rows:
        kind = tuple((dbc.bus, dbc.path) for dbc in row.dbcs), tuple(row.roles)
        first = row.device in known or kinds.setdefault(kind, row.device) == row.device
        (alone if first else together).append(row)
    for device in [*map(add, alone), *overlapped(home.vault.store, add, together)]:
        alike.setdefault(device.reading, []).append(device)
    return list(alike.values())


def read_rows(path: Path) -> list[Row]:
    """Checks every row before any is used. Several values in a cell are parted by `|`."""
    read_dbc, rows = cache(lambda option: DbcFile.read(option, path.parent)), dict[str, Row]()
    for number, cells in _records(path):
        lists = {
            name: [v.strip() for v in cells.get(name, "").split("|") if v.strip()]
            for name in COLUMNS
        }
        name = cells["device"]
        try:
            if not re.fullmatch(DEVICE_PATTERN, name):
                spoilt = "; a spreadsheet has turned it into a number" * bool(
                    _SPOILT_NUMBER.match(name)
                )
                raise OdolakeError(f"{name!r} cannot name a device{spoilt}")
            if name in rows:
                raise OdolakeError(f"device {name} is listed twice")
            if not re.fullmatch(r"|auto|gpsd|.*[/:].*", cells.get("gnss", "")):
                raise OdolakeError("`gnss` must be auto, gpsd, a serial device or a URL")
            dbcs = list(map(read_dbc, lists["dbc"]))
            parse_roles(lists["role"], [dbc.for_bus for dbc in dbcs])
        except (OdolakeError, OSError) as error:
            raise OdolakeError(f"{path}, line {number}: {error}") from error
        sources = Sources(lists["can"], cells.get("obd") or None, cells.get("gnss") or None)
        rows[name] = Row(name, dbcs, lists["role"], sources)
    return list(rows.values())


def _records(path: Path) -> list[tuple[int, dict[str, str]]]:
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    for start, line in enumerate(lines):
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for d in ",;\t"
        }
        delimiter = max(splits, key=lambda d: len(splits[d]))
        header = [cell.strip().lower() for cell in splits[delimiter]]
        if "device" not in header:
            continue
        if unknown := set(header) - {*COLUMNS, "", "note", "notes", "remarks", "comment"}:
            raise OdolakeError(f"{path}: unknown column {min(unknown)!r}; use {', '.join(COLUMNS)}")
        if twice := [name for name in COLUMNS if header.count(name) > 1]:
            raise OdolakeError(
                f"{path} has two columns {twice[0]!r}; use one, and part values by |"
            )
        reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
        found = [(start + 1 + reader.line_num, [cell.strip() for cell in row]) for row in reader]
        if surplus := [number for number, cells in found if any(cells[len(header) :])]:
            raise OdolakeError(
                f"{path}, line {surplus[0]}: more cells than columns; part values by |"
            )
        return [
            (number, {"device": ""} | dict(zip(header, cells, strict=False)))
            for number, cells in found
            if any(cells) and [cell.lower() for cell in cells] != header
        ]
    raise OdolakeError(f"{path} has no header with a `device` column; save it as CSV in UTF-8")
