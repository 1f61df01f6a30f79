"""Fixes from gpsd or from a serial receiver. They also set the clock and tell of motion."""

import threading
from contextlib import closing

from odolake_agent.clock import PLAUSIBLE_US
from odolake_agent.lag import Lag
from odolake_agent.sources import Sink
from odolake_agent.sources.receiver import Receiver, find_receiver
from odolake_dbc.nmea import Fix, NmeaReader
from odolake_wire.agent_config import Gnss
from odolake_wire.errors import OdolakeError
from odolake_wire.names import GNSS, GNSS_SOURCE, SPEED
from odolake_wire.obd_config import Obd
from odolake_wire.samples import Name, Sample, Samples

MOVING_KMH = 8.0  # a parked receiver's noise stays below it
_MOVING_FIXES = 2  # in a row, since one reflection can give any speed
_EPOCH_OVER_US = 1_500_000
_SILENT_US = 30_000_000


class GnssSource:
    name = GNSS_SOURCE

    def __init__(self, settings: Gnss, obd: Obd | None = None) -> None:
        self._settings, self._obd_port = settings, obd.port if obd else None

    def run(self, sink: Sink, stop: threading.Event) -> None:
        if receiver := find_receiver(self._settings, self._obd_port, stop):
            with closing(receiver):
                read_receiver(receiver, sink, stop)


def read_receiver(receiver: Receiver, sink: Sink, stop: threading.Event) -> None:
    reader, fixes = NmeaReader(PLAUSIBLE_US), FixTaker(sink)
    heard_us = sink.now_us()
    try:
        while not stop.is_set():
            data, now_us = receiver.read(), sink.now_us()
            sentences, bad = reader.sentences, reader.bad_checksums
            fixes.take(reader.feed(data, now_us))
            if reader.bad_checksums > bad:
                sink.count("gnss_bad_checksums", reader.bad_checksums - bad)
            if reader.sentences > sentences:
                heard_us = now_us
            elif now_us - heard_us > _SILENT_US:
                raise OdolakeError("the receiver has fallen silent; check its cable")
            elif now_us - heard_us > _EPOCH_OVER_US:
                fixes.take(reader.finish())
    finally:
        fixes.take(reader.finish())


class FixTaker:
    def __init__(self, sink: Sink) -> None:
        self._sink, self._lag = sink, Lag()
        self._last_us = 0
        self._moving = 0

    def take(self, fixes: list[Fix]) -> None:
        for fix in fixes:
            time_us = fix.arrived_us
            if fix.utc_us is not None:
                time_us = self._lag.boot_us(fix.utc_us, fix.arrived_us)
                self._sink.offer_time(fix.utc_us, time_us)
            # Values of one fix are told from those of the next by their time alone.
            self._last_us = time_us = max(time_us, self._last_us + 1)
            self._moving = self._moving + 1 if fix.values.get(SPEED, 0) >= MOVING_KMH else 0
            if self._moving >= _MOVING_FIXES:
                self._sink.note_motion()
            self._sink.add_samples(
                Samples.of(
                    Sample(time_us, Name(GNSS_SOURCE, GNSS, signal), value)
                    for signal, value in fix.values.items()
                )
            )
