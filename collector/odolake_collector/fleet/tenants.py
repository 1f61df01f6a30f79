"""Adding a tenant, and saying what its policy means."""

import secrets

from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.specs import FOLDERS
from odolake_collector.vault import Tenant
from odolake_dbc.logs.times import zone_of
from odolake_wire.errors import OdolakeError
from odolake_wire.location import Location

_POSITION = {
    "coarse": (
        "each position as the centre of its H3 resolution 8 cell (about 0.7 km²)",
        "exact positions, heading and altitude",
    ),
    "exact": ("exact positions, heading and altitude", None),
    "none": (None, "every position, heading and altitude; the agent does not send them"),
}


def add_tenant(
    home: Home,
    name: str,
    location: Location = "coarse",
    timezone: str = "UTC",
    lake: str | None = None,
) -> Tenant:
    """Adding a tenant again with the same settings changes nothing."""
    zone_of(timezone)
    lake = lake and home.resolve(lake)
    if existing := home.vault.find_tenant(name):
        if (existing.location, existing.timezone, existing.lake) != (location, timezone, lake):
            raise OdolakeError(
                f"tenant {name} exists with other settings; change them with `odolake tenant set`"
            )
        return existing
    secret = secrets.token_bytes(32)
    tenant = Tenant(name=name, secret=secret, location=location, timezone=timezone, lake=lake)
    _check_place(home, tenant)
    home.table(tenant, SIGNALS).snapshot()
    home.vault.add_tenant(tenant)
    return tenant


def describe_policy(tenant: Tenant) -> list[str]:
    kept, discarded = _POSITION[tenant.location]
    keeps = ["decoded values and their times, under a random pseudonym for each vehicle", kept]
    discards = ["device names, VINs and other signals that identify", discarded]
    archive = (
        f"raw batches, encrypted, with exact positions, for {tenant.archived_days} days"
        if tenant.archives
        else "nothing"
    )
    retention = ", ".join(f"{table} {days} days" for table, days in tenant.keep_days.items())
    rates = (tenant.max_batches_per_s, "batches a second"), (tenant.max_mb_per_day, "MB a day")
    limits = ", ".join(f"{limit:g} {unit}" for limit, unit in rates if limit)
    return [
        f"The lake keeps:     {'; '.join(filter(None, keeps))}.",
        f"It never holds:     {'; '.join(filter(None, discards))}.",
        f"The archive keeps:  {archive}.",
        f"Retention:          {retention or 'until erased'}.",
        *([f"Data from before {tenant.frozen_before} is dropped."] if tenant.frozen_before else []),
        *([f"Limits:             {limits}."] if limits else []),
    ]


def _check_place(home: Home, tenant: Tenant) -> None:
    ours = f"{home.lake(tenant).url}/"
    home.check_lake(ours)
    for other in home.vault.tenants():
        theirs = f"{home.lake(other).url}/"
        if ours.startswith(theirs) or theirs.startswith(ours):
            raise OdolakeError(f"{ours} overlaps the lake of tenant {other.name}; choose another")
    # Upkeep deletes whatever it does not know in these folders.
    for folder in FOLDERS:
        if any("/_delta_log/" not in entry.key for entry in home.lake(tenant).entries(folder)):
            raise OdolakeError(
                f"{ours}{folder} holds data that this vault does not know; choose another place,"
                " or if it is odolake's, restore the vault that goes with it"
            )
