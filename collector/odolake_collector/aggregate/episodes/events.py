"""Rules that turn any signal into events, and the file that states them."""

from collections.abc import Iterator, Sequence
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
import numpy as np

from odolake_collector.aggregate.days import SECOND_US, Day
from odolake_collector.aggregate.episodes.spells import Spell, spells_of
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import SILENCE_US, Stream, blend
from odolake_collector.aggregate.summary.config import matches, spellings
from odolake_dbc.role import ROLE_UNITS
from odolake_wire.settings import Settings

EVENT = "event"
_ROLES = [role for role in ROLE_UNITS if role not in ("latitude", "longitude")]


class Rule(Settings, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    signal: str  # MESSAGE.SIGNAL, or a role
    above: float | None = None
    below: float | None = None
    clear: float | None = None  # the event lasts until the value is back here
    for_s: Annotated[float, msgspec.Meta(ge=0, le=900)] = 0

    def __post_init__(self) -> None:
        if (self.above is None) == (self.below is None):
            raise ValueError("give either `above` or `below`")
        if "." not in self.signal and self.signal not in _ROLES:
            raise ValueError(f"give `signal` as MESSAGE.SIGNAL, or one of: {', '.join(_ROLES)}")
        if not np.isfinite(self.limits).all():
            raise ValueError("give limits that are finite numbers")
        if self.limits[1] > self.limits[0]:
            side = "below `above`" if self.below is None else "above `below`"
            raise ValueError(f"`clear` lies inside the range that starts the event; put it {side}")

    @property
    def sign(self) -> int:
        return 1 if self.below is None else -1

    @property
    def limits(self) -> tuple[float, float]:
        """Where the event starts and where it ends, times `sign`."""
        limit = self.above if self.below is None else self.below
        assert limit is not None
        return limit * self.sign, (limit if self.clear is None else self.clear) * self.sign

    @property
    def wanted(self) -> list[tuple[str, str]]:
        message, dot, signal = self.signal.partition(".")
        return [(name, signal) for name in spellings(message)] if dot else []


class Rules(Settings, frozen=True):
    rule: Annotated[tuple[Rule, ...], msgspec.Meta(max_length=1000)] = ()
    webhook: str | None = None

    def __post_init__(self) -> None:
        names = [rule.name for rule in self.rule]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two rules are named {twice[0]!r}; rename one")
        url = urlsplit(self.webhook or "http://unset")
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
            raise ValueError("`webhook`: give an http:// or https:// URL")


def event_spells(rules: Sequence[Rule], motion: Motion, day: Day) -> Iterator[Spell]:
    """Samples between the two limits decide nothing, so they are left out: that is hysteresis."""
    for rule in rules:
        stream = _watched(rule, motion)
        value, (limit, clear) = stream.value * rule.sign, rule.limits
        beyond = value > limit
        if rule.for_s and stream:
            times = stream.time_us
            began = np.r_[True, ~beyond[:-1] | (stream.steps_us > SILENCE_US)]
            beyond &= times - np.maximum.accumulate(times * began) >= rule.for_s * SECOND_US
        deciding = stream.take(beyond | (value <= clear)).between(day.start_us, day.end_us)
        on = np.flatnonzero(deciding.value * rule.sign > limit)
        for spell in spells_of(EVENT, rule.name, deciding.time_us, {rule.name: on}):
            if spell.name:
                values = deciding.between(spell.first_time, spell.last_time + 1).value
                spell.peak = float(values.max() if rule.sign > 0 else values.min())
                spell.detail = "above" if rule.sign > 0 else "below"
            yield spell


def _watched(rule: Rule, motion: Motion) -> Stream:
    message, dot, signal = rule.signal.partition(".")
    if not dot:
        return motion.speed if rule.signal == "speed" else motion.signal(rule.signal)
    keys = sorted(key for key in motion.streams if key[2] == signal and matches(message, *key[:2]))
    return blend(motion.streams[key] for key in keys)
