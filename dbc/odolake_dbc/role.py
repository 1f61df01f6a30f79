"""Which signal means what, in the form that the vault stores and the aggregator reads."""

import msgspec

# Each measuring role, and the unit that `Role.factor` brings its signal to.
ROLE_UNITS = {
    "speed": "km/h",
    "latitude": "deg",
    "longitude": "deg",
    "odometer": "km",
    "engine_speed": "rpm",
    "fuel_rate": "L/h",
    "mass_air_flow": "g/s",
    "state_of_charge": "%",
    "battery_voltage": "V",
    "battery_current": "A",
}
# Roles that only tell the privacy policy what a signal is.
IDENTITY = "identity"  # names the vehicle or a person: never stored
POSITION = "position"  # tells where the vehicle is, as heading and altitude do: only under `exact`
PLAIN = "plain"  # neither, whatever its name suggests
ROLES = (*ROLE_UNITS, IDENTITY, POSITION, PLAIN)


class Role(msgspec.Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """Where several signals have one role they are listed best first. A latitude goes with the
    longitude of the same rank."""

    role: str
    message: str
    signal: str
    bus: str | None = None  # every bus if None
    factor: float = 1.0
    valid: str | None = None  # a signal of the same message that is 0 while this one is void

    def serves(self, source: str) -> bool:
        """A source is a bus, or a bus and a sender: `can0`, `obd/7E8`."""
        return self.bus is None or source == self.bus or source.startswith(f"{self.bus}/")
