"""Who erased, exported, changed a policy or looked behind a pseudonym, and when.

It lies in the vault, and outlasts the tenant. So it holds no device name, VIN or pseudonym: a
device appears as the keyed hash that `odolake audit --device` can match.
"""

import datetime as dt
import os
import pwd
import secrets
from typing import Any

import msgspec

from odolake_collector.home import Home
from odolake_collector.storage import overlapped


def record(home: Home, tenant_name: str, action: str, **details: Any) -> dict[str, Any]:
    now = dt.datetime.now(dt.UTC)
    entry = {"time": now.isoformat(), "action": action, "by": _user(), **details}
    key = f"audit/{tenant_name}/{now:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(4)}.json"
    home.vault.store.put(key, msgspec.json.encode(entry))
    return entry


def entries(home: Home, tenant_name: str) -> list[dict[str, Any]]:
    """Oldest first."""
    home.vault.documents(tenant_name)  # checks the name
    store = home.vault.store.child(f"audit/{tenant_name}")
    keys = (entry.key for entry in store.entries() if entry.key.endswith(".json"))
    contents = overlapped(store, store.get, keys)
    return [msgspec.json.decode(content) for content in contents if content]


def _user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return str(os.getuid())
