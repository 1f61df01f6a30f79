"""PIDs 4F and 50, by which an ECU widens the range of some values beyond the standard's."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from odolake_dbc.series import Series

# Each PID that announces maxima, and the PIDs that those are for.
SCALED_BY = {0x4F: (0x0B, *range(0x24, 0x2C), *range(0x34, 0x3C), 0x44), 0x50: (0x10,)}

# Each announced maximum, the signals that it is for, and their maximum without it.
_RANGES = {
    "MaximumIntakeManifoldPressure": ("IntakeManifoldPressure", 255.0),
    "MaximumMassAirFlow": ("MassAirFlow", 655.35),
    "MaximumLambda": (r"CommandedLambda|OxygenSensor\dLambdaBy(Voltage|Current)", 65535 / 32768),
    "MaximumOxygenSensorVoltage": (r"OxygenSensor\dWideRangeVoltage", 65535 / 8192),
    "MaximumOxygenSensorCurrent": (r"OxygenSensor\dCurrent", 128.0),
}


def rescaled(series: Sequence[Series]) -> Iterator[Series]:
    """One ECU's series, each value by the maximum that its own batch announces, unless 0."""
    announced = [
        (*_RANGES[each.signal], each)
        for each in series
        if each.message in ("OBD_4F", "OBD_50") and each.value.any()
    ]
    for each in series:
        for pattern, usual, maxima in announced:
            if each.message.startswith("OBD_") and re.fullmatch(pattern, each.signal):
                row = np.minimum(maxima.origin.searchsorted(each.origin), len(maxima) - 1)
                maximum = maxima.value[row] * (maxima.origin[row] == each.origin)
                each = replace(each, value=each.value * np.where(maximum, maximum / usual, 1))
        yield each
