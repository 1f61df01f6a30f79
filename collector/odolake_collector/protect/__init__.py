"""The privacy policy, applied to decoded values before anything is written."""

from collections.abc import Sequence

import numpy as np

from odolake_collector.home import Home
from odolake_collector.meanings import described
from odolake_collector.protect.guard import Guard
from odolake_collector.protect.positions import coarsened, derived_speed, fixes_of
from odolake_collector.vault import Device, Tenant, Vault
from odolake_dbc.series import Series

__all__ = ["Guard", "guard_of", "protect", "withheld"]


def guard_of(vault: Vault, tenant: Tenant, device: Device) -> Guard:
    databases = described(vault, tenant.name, device)
    return Guard(tenant.location, databases, device.roles, device.given_roles)


def protect(series: Sequence[Series], guard: Guard, derive: bool = True) -> list[Series]:
    """Without `derive` no speed is made, as for stored rows, which have theirs."""
    kept = [each for each in series if guard.passes(each.message, each.signal)]
    by_name: dict[tuple[str, str], dict[str, Series]] = {}
    for each in series:
        by_name.setdefault((each.message, each.signal), {})[each.source] = each
    with_speed = [
        each.origin
        for role in guard.speeds
        for source, each in by_name.get((role.message, role.signal), {}).items()
        if role.serves(source)
    ]
    for pair in guard.pairs:
        for fixes in fixes_of(by_name, pair):
            if guard.location == "coarse":
                kept += coarsened(fixes, pair)
            if derive:
                origins = np.concatenate([np.empty(0, np.int32), *with_speed])
                speed = derived_speed(fixes.take(~np.isin(fixes.origin, origins)))
                with_speed.append(speed.origin)
                kept.append(speed)
    return [each for each in kept if len(each)]


def withheld(home: Home, tenant: Tenant | str) -> set[tuple[str, str]]:
    """The (message, signal) that the policy keeps out of the lake, for any of the devices."""
    tenant = home.vault.tenant(tenant) if isinstance(tenant, str) else tenant
    kinds = {device.reading: device for device in home.vault.devices(tenant.name)}
    guards = (guard_of(home.vault, tenant, device) for device in kinds.values())
    return {name for guard in guards for name in guard.withheld()}
