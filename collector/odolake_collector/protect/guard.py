"""Which signals of a device may enter the lake as they are."""

from collections.abc import Sequence

from odolake_collector.meanings import as_databases, built_in_unit, position_pairs
from odolake_collector.vault import NamedSignal
from odolake_dbc.layout import BusDatabase
from odolake_dbc.role import IDENTITY, PLAIN, POSITION, Role
from odolake_dbc.roles.suspects import suspects_in
from odolake_wire.location import Location

_MOST_NAMES = 100_000


class Guard:
    def __init__(
        self,
        location: Location,
        databases: Sequence[BusDatabase],
        roles: Sequence[Role],
        given_roles: Sequence[Role],
    ) -> None:
        self.location = location
        self.pairs = position_pairs(roles)
        self.speeds = [role for role in roles if role.role == "speed"]
        self._coordinates = {(r.message, r.signal) for pair in self.pairs for r in pair}
        self._declared: dict[str, dict[str, str]] = {}
        for role in (*(role for role in roles if role.role == POSITION), *given_roles):
            kind = role.role if role.role in (IDENTITY, POSITION) else PLAIN
            self._declared.setdefault(role.message, {})[role.signal] = kind
        for message, signal in self._coordinates:
            self._declared.setdefault(message, {})[signal] = POSITION
        self._kinds: dict[tuple[str, str], str | None] = {}
        self._learn(databases)

    def kind(self, message: str, signal: str) -> str | None:
        """IDENTITY, POSITION or None. A name that no DBC holds is judged without a layout."""
        if (message, signal) not in self._kinds:
            if len(self._kinds) > _MOST_NAMES:
                return IDENTITY
            unit = built_in_unit(message, signal)
            named = NamedSignal(source="", message=message, signal=signal, unit=unit)
            self._learn(as_databases([named]))
        return self._kinds[message, signal]

    def passes(self, message: str, signal: str) -> bool:
        kind = self.kind(message, signal)
        return kind is None or (kind == POSITION and self.location == "exact")

    def stores(self, message: str, signal: str) -> bool:
        """As it is, or coarsened."""
        coarsened = self.location == "coarse" and (message, signal) in self._coordinates
        return coarsened or self.passes(message, signal)

    def withheld(self) -> dict[tuple[str, str], str]:
        """The known signals that are never stored, each with what it is suspected of."""
        return {name: kind for name, kind in self._kinds.items() if kind and not self.stores(*name)}

    def restricted(self) -> set[tuple[str, str]]:
        """The known signals that are withheld or coarsened."""
        return {name for name in self._kinds if not self.passes(*name)}

    def _learn(self, databases: Sequence[BusDatabase]) -> None:
        for each in databases:
            for message in each.database.messages:
                suspects = suspects_in(message, self._declared.get(message.name, {}))
                for signal in message.signals:
                    # Two DBCs may use one name; the stricter finding holds.
                    name = message.name, signal.name
                    both = self._kinds.get(name), suspects.get(signal.name)
                    self._kinds[name] = IDENTITY if IDENTITY in both else both[0] or both[1]
