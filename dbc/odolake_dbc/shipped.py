"""The DBC files that come with odolake. Each is parsed when it is first needed."""

from functools import cache
from importlib.resources import files

from odolake_dbc.layout import Database


def obd_database() -> Database:
    """A message for each PID of OBD-II service 01."""
    return _load("obd.dbc")


def fms_database() -> Database:
    """The J1939 messages of the FMS interface of trucks and buses."""
    return _load("fms.dbc")


def shipped_databases() -> tuple[Database, ...]:
    return obd_database(), fms_database()


@cache
def _load(name: str) -> Database:
    from odolake_dbc.repair import understand

    return understand((files("odolake_dbc") / "data" / name).read_text("utf-8"))
