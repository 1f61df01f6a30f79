"""Settings of odolake.toml that the environment may give instead, as it does in a container."""

import copy
import os
from collections.abc import Iterator
from typing import Any

Document = dict[str, Any]

_BROKER_KEYS = ("url", "username", "password", "ca_file", "cert_file", "key_file")
# The table of odolake.toml, if any, and the key in it.
VARIABLES: dict[str, tuple[str | None, str]] = {
    **{f"ODOLAKE_{key.upper()}": (None, key) for key in ("lake", "vault", "archive")},
    **{f"ODOLAKE_BROKER_{key.upper()}": ("broker", key) for key in _BROKER_KEYS},
}


def in_use() -> list[str]:
    """An empty variable is one that is not set, which is what compose makes of a missing one."""
    return [name for name in VARIABLES if os.environ.get(name)]


def laid_over(saved: Document) -> Document:
    document = copy.deepcopy(saved)
    for table, key, value in _given():
        _table(document, table)[key] = value
    return document


def taken_from(document: Document, saved: Document) -> Document:
    """Undoes `laid_over`, so that no secret of the environment is written to a file."""
    document = copy.deepcopy(document)
    for table, key, value in _given():
        ours, earlier = _table(document, table), _table(saved, table)
        if ours.get(key) == value:
            del ours[key]
            ours |= {key: earlier[key]} if key in earlier else {}
        if table and not ours:
            del document[table]
    return document


def disregard() -> None:
    """For a program that makes a home of its own, and must not reach the user's real one."""
    for name in in_use():
        del os.environ[name]


def _given() -> Iterator[tuple[str | None, str, str]]:
    return ((*VARIABLES[name], os.environ[name]) for name in in_use())


def _table(document: Document, name: str | None) -> Document:
    return document.setdefault(name, {}) if name else document
