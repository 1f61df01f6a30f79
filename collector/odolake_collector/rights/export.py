"""Copies of a vehicle's data or of a table, as files or in the tenant's own storage."""

import datetime as dt
import secrets
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from odolake_collector.aggregate.days import date_at
from odolake_collector.aggregate.run import aggregate
from odolake_collector.aggregate.tables import SPELLS, vehicle_column
from odolake_collector.audit import record
from odolake_collector.convert.output import write_file
from odolake_collector.home import Home
from odolake_collector.lake.specs import EXPORTS, TABLES
from odolake_collector.lake.table import TableSpec
from odolake_collector.storage import delete_days
from odolake_collector.vault import Device, Tenant
from odolake_wire.errors import OdolakeError

EXPORT_DAYS = 7
_TIME_COLUMNS = ("time", "start_time", "TripStart", "first_seen", "arrived_at", "started_at")


@dataclass(frozen=True)
class Selection:
    table: str | None = None  # if None, every table that has rows of the vehicles
    device: Device | None = None
    vehicles: Sequence[str] = ()
    from_us: int | None = None
    to_us: int | None = None  # exclusive
    wide: bool = False


def export(home: Home, tenant: Tenant, selection: Selection, kind: str, out: Path | None) -> str:
    """Returns where it is. `kind` is parquet, csv or json. Without `out` it goes under the tenant's
    lake, where it expires, and where it names no device or VIN."""
    specs, before = _specs(selection), _erased_so_far(home, tenant)
    aggregate(home, tenant.name)
    details = {"tables": [spec.name for spec in specs], "vehicles": len(selection.vehicles)}
    device = selection.device and tenant.hash("device", selection.device.name)
    record(home, tenant.name, "exported", **details, device=device, to_lake=out is None)
    if out is not None:
        for spec in specs:
            path = out if selection.table else out / f"{spec.name}.{kind}"
            _write(home, tenant, spec, selection, kind, path)
        if selection.device and not selection.table:
            (out / "vehicle.json").write_bytes(_particulars(selection.device, selection.vehicles))
        return str(out)
    from pyarrow.fs import copy_files

    folder = f"{EXPORTS}/{dt.datetime.now(dt.UTC).date()}/{secrets.token_hex(6)}"
    store = home.lake(tenant).child(folder)
    file_system, root = store.arrow()
    if not store.remote:
        file_system.create_dir(root)
    with tempfile.TemporaryDirectory() as scratch:
        for spec in specs:
            path = Path(scratch) / f"{spec.name}.{kind}"
            _write(home, tenant, spec, selection, kind, path)
            copy_files(str(path), f"{root}/{path.name}", destination_filesystem=file_system)
    if _erased_so_far(home, tenant) != before:
        store.delete(entry.key for entry in store.entries())
        store.forget_versions()
        raise OdolakeError("data was erased while the export ran; run it again")
    return store.url


def expire_exports(home: Home, tenant: Tenant, today: dt.date) -> None:
    delete_days(home.lake(tenant).child(EXPORTS), before=today - dt.timedelta(EXPORT_DAYS))


def delete_exports(home: Home, tenant: Tenant) -> None:
    expire_exports(home, tenant, dt.date.max)


def _erased_so_far(home: Home, tenant: Tenant) -> object:
    devices = home.vault.devices(tenant.name)
    return home.vault.tenant(tenant.name).location, [d.tombstones for d in devices if d.tombstones]


def _specs(selection: Selection) -> list[TableSpec]:
    if selection.table is None:
        if not selection.vehicles:
            raise OdolakeError("say what to export: --table, --device or --vehicle")
        return [spec for spec in TABLES if vehicle_column(spec) and spec is not SPELLS]
    specs = {spec.name: spec for spec in TABLES}
    if (spec := specs.get(selection.table)) is None:
        raise OdolakeError(
            f"there is no table {selection.table}; the tables are {', '.join(specs)}"
        )
    if selection.vehicles and not vehicle_column(spec):
        raise OdolakeError(f"{spec.name} has no rows of single vehicles")
    if selection.wide and spec.name != "signals":
        raise OdolakeError("only `signals` has a wide form")
    return [spec]


def _write(
    home: Home, tenant: Tenant, spec: TableSpec, of: Selection, kind: str, path: Path
) -> None:
    from odolake_collector.query import query

    with query(home, tenant.name, _sql(tenant, spec, of)) as reader:
        write_file(reader, reader.schema, path, kind, {"compression": "zstd"})


def _sql(tenant: Tenant, spec: TableSpec, selection: Selection) -> str:
    conditions = ["true"]
    if selection.vehicles:  # they come from the vault, and so are plain letters and digits
        conditions.append(f"{vehicle_column(spec)} IN ({', '.join(map(repr, selection.vehicles))})")
    timed = next((name for name in _TIME_COLUMNS if name in spec.schema.names), None)
    for time_us, operator in ((selection.from_us, ">="), (selection.to_us, "<")):
        if time_us is not None and timed:
            conditions.append(f'"{timed}" {operator} make_timestamptz({time_us})')
        elif time_us is not None and spec.partitions:
            day = date_at(time_us - (operator == "<"), tenant.timezone)
            conditions.append(f"date {operator[0]}= '{day}'")
    rows = f'FROM "{spec.name}" WHERE {" AND ".join(conditions)}'
    if selection.wide and spec.name == "signals":
        # Numbered, so that two frames of one instant stay two rows.
        nth = "row_number() OVER (PARTITION BY vehicle, source, message, signal, time)"
        long = (
            f"SELECT vehicle, source, time, {nth} AS nth, message || '.' || signal AS name, value"
        )
        return (
            f"SELECT * EXCLUDE (nth) FROM (PIVOT ({long} {rows}) ON name USING first(value))"
            " ORDER BY vehicle, time, source, nth"
        )
    return f"SELECT * {rows}" + (f' ORDER BY "{timed}"' if timed and selection.vehicles else "")


def _particulars(device: Device, pseudonyms: Sequence[str]) -> bytes:
    vehicles = [v for v in device.vehicles if v.pseudonym in pseudonyms]
    known = [{"pseudonym": vehicle.pseudonym, "vin": vehicle.vin} for vehicle in vehicles]
    return msgspec.json.format(msgspec.json.encode({"device": device.name, "vehicles": known}))
