"""A DBC as a command's `--dbc [BUS=]FILE` names it."""

from dataclasses import dataclass
from pathlib import Path

from odolake_dbc.layout import BusDatabase, Database
from odolake_dbc.load import parse_dbc, read_dbc


@dataclass(frozen=True)
class DbcFile:
    bus: str | None
    path: Path
    content: bytes
    database: Database

    @classmethod
    def read(cls, option: str, folder: Path = Path(), allow_empty: bool = False) -> "DbcFile":
        bus, separator, name = option.partition("=")
        plain = not separator or "/" in bus or (folder / option).exists()
        path = folder / Path(option if plain else name).expanduser()
        content = read_dbc(path)
        return cls(
            None if plain else bus, path, content, parse_dbc(content, str(path), allow_empty)
        )

    @property
    def for_bus(self) -> BusDatabase:
        return BusDatabase(self.bus, self.database)
