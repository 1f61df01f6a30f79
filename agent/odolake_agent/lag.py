"""Puts a device's own timestamps on the boot clock, keeping their spacing."""

_LONGEST_DELAY_US = 2_000_000  # a greater one means that the device's clock was set back
_DRIFT = 5000  # clocks may part by one in this many


class Lag:
    """Of all readings, the one that arrived with the least delay tells the difference best."""

    def __init__(self) -> None:
        self._least_us: float | None = None
        self._arrived_us = 0

    def boot_us(self, device_us: int, arrived_us: int) -> int:
        lag_us, least_us = arrived_us - device_us, self._least_us
        if least_us is None or lag_us - least_us > _LONGEST_DELAY_US:
            least_us = lag_us
        self._least_us = min(lag_us, least_us + (arrived_us - self._arrived_us) / _DRIFT)
        self._arrived_us = arrived_us
        return device_us + round(self._least_us)
