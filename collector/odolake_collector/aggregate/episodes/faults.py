"""Trouble codes: their spells in a day, and what an episode's row says of them."""

import json
from collections.abc import Iterator
from typing import Any

from odolake_collector.aggregate.days import MINUTE_US, Day
from odolake_collector.aggregate.episodes.spells import Spell, spells_of
from odolake_collector.aggregate.reading.motion import Motion
from odolake_collector.aggregate.reading.streams import EMPTY, Streams
from odolake_collector.geo import nearest
from odolake_wire import names

FAULT = "fault"
_STATUS = {  # gravest first
    names.DTC_PERMANENT: "permanent",
    names.DTC_STORED: "stored",
    names.DTC_J1939: "active",
    names.DTC_PENDING: "pending",
}
WANTED = [(message, None) for message in (*_STATUS, names.FREEZE_FRAME)]
_NEAR_US = 10 * MINUTE_US  # an odometer reading or a freeze frame this near belongs to the code
_FRAME_US = MINUTE_US  # reading one freeze frame takes several requests


def fault_spells(motion: Motion, day: Day) -> Iterator[Spell]:
    """Each list of each ECU is a scope: only a successful read of that list clears its codes."""
    streams = motion.streams
    for source, message, signal in sorted(streams):
        if message not in _STATUS or signal != names.DTC_COUNT:
            continue
        reads_us = streams[source, message, signal].between(day.start_us, day.end_us).time_us
        on = {}
        for key, code in streams.items():
            if key[:2] == (source, message) and key[2] != signal:
                rows, same = nearest(code.time_us, reads_us, 0)
                on[key[2]] = rows[same]
        for spell in spells_of(FAULT, f"{_STATUS[message]} {source}", reads_us, on):
            if spell.name:
                spell.odometer_km = motion.odometer.near(spell.first_time, _NEAR_US)
                spell.detail = _freeze_frame(streams, source, spell)
            yield spell


def fault_columns(episode: list[Spell]) -> dict[str, Any]:
    from odolake_dbc.obd.codes import describe

    code, statuses = episode[0].name or "", list(_STATUS.values())
    scopes = (spell.scope.split(" ", 1) for spell in episode)
    status, source = min(scopes, key=lambda scope: statuses.index(scope[0]))
    return {
        "code": code,
        "description": describe(code),
        "status": status,
        "source": source,
        "odometer_km": episode[0].odometer_km,
        "freeze_frame": next((spell.detail for spell in episode if spell.detail), None),
    }


def _freeze_frame(streams: Streams, source: str, spell: Spell) -> str | None:
    """The first frame that the ECU gave for this code, as a JSON object."""
    frame = {key[2]: s for key, s in streams.items() if key[:2] == (source, names.FREEZE_FRAME)}
    named = frame.get(spell.name or "", EMPTY)
    if not (named := named.between(spell.first_time - _FRAME_US, spell.last_time + _NEAR_US)):
        return None
    values = {
        signal: value
        for signal, stream in sorted(frame.items())
        if signal != spell.name and (value := stream.near(named.time_us[0], _FRAME_US)) is not None
    }
    return json.dumps(values)
