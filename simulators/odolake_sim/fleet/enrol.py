"""The simulated devices in the vault, and what the lake holds of them."""

from collections.abc import Hashable

from odolake_collector.fleet.devices import set_device
from odolake_collector.fleet.tenants import add_tenant
from odolake_collector.home import Home
from odolake_collector.query import query
from odolake_collector.vault import Device
from odolake_wire.errors import OdolakeError
from odolake_wire.names import DERIVED

_PREFIX = "simulated-"


def enrol(home: Home, tenant_name: str, count: int) -> list[Device]:
    """Adds the tenant and the devices that are not there yet."""
    tenant = home.vault.find_tenant(tenant_name) or add_tenant(home, tenant_name, "exact")
    if tenant.location != "exact":
        raise OdolakeError(f"tenant {tenant_name} keeps only some of what is sent; name a new one")
    known = {device.name: device for device in home.vault.devices(tenant_name)}
    if not all(name.startswith(_PREFIX) for name in known):
        raise OdolakeError(
            f"tenant {tenant_name} has real devices; give the simulated ones a tenant of their own"
        )
    listed: set[Hashable] = set()
    names = (f"{_PREFIX}{number:06}" for number in range(count))
    return [known.get(name) or set_device(home, tenant, name, listed=listed) for name in names]


def stored(home: Home, tenant_name: str, since_us: int) -> tuple[int, int]:
    """How many values the lake has from then on, and how many of them are distinct."""
    sql = f"""
        SELECT count(*) AS rows, count(DISTINCT hash(vehicle, source, message, signal, time)) AS own
        FROM signals WHERE epoch_us(time) >= {since_us} AND message <> '{DERIVED}'"""
    with query(home, tenant_name, sql) as reader:
        [row] = reader.read_all().to_pylist()
    return row["rows"], row["own"]
