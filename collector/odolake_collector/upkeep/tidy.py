"""All the upkeep of one tenant's storage."""

import datetime as dt

from odolake_collector.archive import expire
from odolake_collector.home import Home


def tidy(home: Home, tenant_name: str) -> None:
    tenant = home.vault.tenant(tenant_name)
    today = dt.datetime.now(dt.UTC).date()
    expire(home.archive(tenant), tenant.archive_days if tenant.archives else 0, today)
