"""The agent's life with a vehicle: poll while it is on, and send nothing while it is parked."""

import logging
from collections.abc import Callable
from typing import NoReturn

from odolake_agent.obd.client import Client
from odolake_agent.obd.clock import Clock, now_s
from odolake_agent.obd.drive import Drive
from odolake_agent.obd.exchange import Link, Reply, Request, Service
from odolake_agent.obd.parking import Cue, Cues, Vitals
from odolake_agent.obd.schedule import VEHICLE_SPEED, VITAL_PIDS
from odolake_agent.sources import Sink
from odolake_wire.obd_config import Obd

# A probe lasts this long, so that ECUs can boot; or longer, while they answer but show no life.
# After drive.STILL_S, that still ends within a minute of the vehicle going off.
PROBE_S = 6.0
ANSWERED_PROBE_S = 14.0
_LISTEN_S = 1.5
_MOVING_S = 3.0

log = logging.getLogger(__name__)


class Poller:
    """Outlives its link, so that an adapter that comes and goes all night buys few probes."""

    _clock: Clock

    def __init__(self, settings: Callable[[], Obd], sink: Sink, bus: str | None) -> None:
        self._settings, self._sink, self._bus = settings, sink, bus
        self._cues = Cues()
        self._needs_cue = False
        self._parked: bool | None = None

    def run(self, link: Link, clock: Clock) -> NoReturn:
        """Until the clock stops or the link fails."""
        self._clock = clock
        client = Client(link, self._sink.count)
        if self._needs_cue:
            self._cues.note(Cue.ADAPTER, now_s(self._clock))
        after_drive = False
        while True:
            if self._needs_cue:
                self._await_cue(link)
            self._needs_cue = True
            if self._probe(client, after_drive):
                self._needs_cue = False
                self._set_parked(False)
                Drive(client, self._settings, self._sink, self._clock, self._bus).run(
                    lambda: self._moving(client)
                )
                self._cues = Cues()
            else:
                self._set_parked(True)
            after_drive = not self._needs_cue

    def _probe(self, client: Client, after_drive: bool) -> bool:
        """Whether to start polling. What a probe reads is not kept: the VIN is not yet known."""
        link, clock, vitals = client.link, self._clock, Vitals()
        self._sink.count("obd_probes")
        self._cues.note_voltage(link.voltage_v(), now_s(clock), expected=True)
        began_s, listened, connected = now_s(clock), False, False
        while True:
            connected = connected or client.connect()
            replies = self._read_vitals(client)
            answered = bool(replies) or connected
            # Unable to tell, or just started by somebody: better half a minute of data than none.
            blind = not client.supported.keys() & VITAL_PIDS
            trusted = self._parked is None or (blind and not after_drive)
            if answered and (trusted or vitals.show_life(replies) or self._moving(client)):
                return True
            if not (connected := connected and bool(replies)):
                link.rest()
            if listened and now_s(clock) - began_s >= (ANSWERED_PROBE_S if answered else PROBE_S):
                link.rest()
                return False
            # The probe itself wakes the bus, so that traffic must not count as the next cue.
            self._watch(link, expected=True)
            listened = True

    def _read_vitals(self, client: Client) -> list[Reply]:
        if client.ecus:
            wanted = [pid for pid in VITAL_PIDS if pid in client.supported]
            requests = [Request(Service.LIVE, bytes([pid])) for pid in wanted]
        else:  # many EVs answer nothing but their maker's requests
            requests = [Request.of_maker(each) for each in self._settings().requests[:1]]
        return [reply for request in requests for reply in client.ask(request).replies]

    def _await_cue(self, link: Link) -> None:
        clock, every_s = self._clock, self._settings().probe_every_s
        began_s = now_s(clock)
        while not (cue := self._cues.take(now_s(clock))):
            if every_s and now_s(clock) - began_s >= every_s:
                return
            self._watch(link, expected=False)
            self._cues.note_voltage(link.voltage_v(), now_s(clock))
        log.info("OBD-II: probing the vehicle after %s", cue)

    def _watch(self, link: Link, expected: bool) -> None:
        self._cues.note_traffic(link.listen(_LISTEN_S), now_s(self._clock), expected)
        self._cues.note_activity(self._sink.last_activity_us(), now_s(self._clock), expected)
        self._cues.note_motion(self._sink.last_motion_us(), now_s(self._clock), expected)

    def _moving(self, client: Client) -> bool:
        """By GNSS, for a vehicle that does not tell its own speed."""
        if VEHICLE_SPEED in client.supported:
            return False
        last_us = self._sink.last_motion_us()
        return last_us is not None and now_s(self._clock) - last_us / 1e6 < _MOVING_S

    def _set_parked(self, parked: bool) -> None:
        if parked != self._parked:
            self._parked = parked
            self._sink.set_parked(parked)
            log.info("OBD-II: %s", "the vehicle is off; keeping silent" if parked else "polling")
