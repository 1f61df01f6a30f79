"""What to ask for next. No I/O: the time goes in."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

from odolake_wire.obd_config import Obd

ENGINE_SPEED, VEHICLE_SPEED, RUN_TIME = 0x0C, 0x0D, 0x1F
VITAL_PIDS = (VEHICLE_SPEED, ENGINE_SPEED, RUN_TIME)  # they tell whether the vehicle is on
VITAL_EVERY_S = 5.0

_USUAL_S = 5.0
_PERIODS_S = {
    **dict.fromkeys((ENGINE_SPEED, VEHICLE_SPEED), 0.25),
    # Load, pressure, air flow, pedals, fuel rates, torque and hybrid battery power.
    **dict.fromkeys((0x04, 0x0B, 0x10, 0x11, 0x49, 0x5A, 0x5E, 0x61, 0x62, 0x66, 0x9A, 0x9D), 1.0),
    # Readiness, totals since codes were cleared, and facts about the engine.
    **dict.fromkeys((0x01, 0x41, 0x21, 0x30, 0x31, 0x4D, 0x4E), 60.0),
    **dict.fromkeys((0x13, 0x1C, 0x1D, 0x4F, 0x50, 0x51, 0x5F, 0x63, 0x64), 600.0),
}
_SHORTEST_S = 0.001
_FIRST_S = 1.0
_LEAST_SCALE_S = 0.25
_EARLY = 0.25  # of its period, by which a PID may go early to ride along with one that is due

K = TypeVar("K", bound=Hashable)


def pid_periods_s(supported: Iterable[int], settings: Obd) -> dict[int, float]:
    chosen = {int(pid, 16): period_s for pid, period_s in settings.every_s.items()}
    periods = {}
    for pid in supported:
        period_s = chosen.get(pid, _PERIODS_S.get(pid, _USUAL_S))
        if settings.pids and pid not in settings.pids and pid not in chosen:
            period_s = math.inf
        if pid in VITAL_PIDS:
            period_s = min(period_s, VITAL_EVERY_S)
        if period_s < math.inf:
            periods[pid] = period_s
    return periods


class Schedule(Generic[K]):
    """On a link too slow for all of it, every period is stretched by the same factor."""

    def __init__(self) -> None:
        self._periods_s: dict[K, float] = {}
        self._due_s: dict[K, float] = {}
        self._taken: set[K] = set()

    def update(self, periods_s: Iterable[tuple[K, float]], due_s: float) -> None:
        """What is new is first due at `due_s`."""
        for key, period_s in periods_s:
            self._periods_s[key] = max(period_s, _SHORTEST_S)
            self._due_s.setdefault(key, due_s)

    def remove(self, keys: Iterable[K]) -> None:
        for key in keys:
            self._due_s.pop(key, None)

    def wait_s(self, now_s: float) -> float:
        return min(self._due_s.values(), default=math.inf) - now_s

    def take(self, now_s: float, room: int, can_share: Callable[[K], bool]) -> list[K]:
        """The one that is most overdue, and up to `room` in all that can share its request."""
        late = {key: (now_s - due_s) / self._scale_s(key) for key, due_s in self._due_s.items()}
        first, *others = sorted(late, key=late.__getitem__, reverse=True)
        taken = [first]
        for key in others if can_share(first) else ():
            if len(taken) < room and late[key] >= -_EARLY and can_share(key):
                taken.append(key)
        for key in taken:
            self._due_s[key] = max(self._due_s[key], now_s) + self._periods_s[key]
        self._taken.update(taken)
        return taken

    def _scale_s(self, key: K) -> float:
        """A first reading is urgent, however rare the later ones are. What is asked for faster
        than any link can answer is always late, and must not starve the rest for that."""
        period_s = max(self._periods_s[key], _LEAST_SCALE_S)
        return min(period_s, math.inf if key in self._taken else _FIRST_S)
