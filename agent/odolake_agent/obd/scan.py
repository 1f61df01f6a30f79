"""One look at a vehicle: who it is, its codes, its readiness and its live values."""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from odolake_agent.obd.client import Client
from odolake_agent.obd.clock import Clock, now_s
from odolake_agent.obd.exchange import Link, Reply, Service, Trouble, frames_of
from odolake_agent.obd.live import LiveReader
from odolake_agent.obd.schedule import Schedule
from odolake_agent.obd.vetting import pids_in
from odolake_dbc.decoder import Decoder
from odolake_dbc.obd.codes import codes_of, describe
from odolake_dbc.obd.table import pids
from odolake_dbc.series import Series
from odolake_wire.errors import OdolakeError
from odolake_wire.frames import format_id
from odolake_wire.names import OBD_BUS

_KINDS = {
    "stored": Service.STORED_CODES,
    "pending": Service.PENDING_CODES,
    "permanent": Service.PERMANENT_CODES,
}
_CONNECT_TRIES = 2
_MEASURE_S = 1.0
_CODES_EVERY_S = 10.0
_READINESS = "OBD_01"
_INCOMPLETE = "MonitorIncomplete"


@dataclass(frozen=True)
class Code:
    code: str
    kind: str
    ecu: str
    description: str


@dataclass(frozen=True)
class Value:
    pid: str
    ecu: str
    signal: str
    value: float
    unit: str


@dataclass(frozen=True)
class SelfTest:
    monitor: str
    ecu: str
    complete: bool


@dataclass(frozen=True)
class FreezeFrame:
    code: str
    ecu: str
    values: list[Value]


@dataclass(frozen=True)
class Scan:
    adapter: str
    protocol: str
    voltage_v: float | None
    vin: str | None
    ecus: list[str]
    codes: list[Code]
    codes_unread: list[str]  # the kinds that no ECU answered for: unknown, not absent
    freeze_frames: list[FreezeFrame]
    readiness: list[SelfTest]
    values: list[Value]
    pids_per_second: float
    pids_per_request: int


def scans(link: Link, clock: Clock) -> Iterator[Scan]:
    """A new look about every second, for as long as the caller asks and the vehicle answers."""
    troubles: Counter[str] = Counter()
    client = Client(link, lambda trouble: troubles.update([trouble]))
    if not any(client.connect() for _ in range(_CONNECT_TRIES)):
        raise OdolakeError(_why_not_connected(link, troubles))
    vin = client.read_vin()
    client.discover()
    live = LiveReader(client)
    live.probe()
    while True:
        frozen = _freeze_frames(list(itertools.chain(*client.read_freeze_frame())))
        read = {kind: client.read_codes(service) for kind, service in _KINDS.items()}
        codes_s = now_s(clock)
        while now_s(clock) - codes_s < _CODES_EVERY_S:
            replies, rate = _read_live(client, live, clock)
            if not replies and not client.connect():
                raise OdolakeError("the vehicle has stopped answering; switch the ignition on")
            series = _decode(replies)
            yield Scan(
                adapter=link.adapter,
                protocol=link.protocol_name,
                voltage_v=link.voltage_v(),
                vin=vin,
                ecus=[format_id(ecu) for ecu in sorted(client.ecus)],
                codes=_codes(read),
                codes_unread=[kind for kind, answers in read.items() if not answers],
                freeze_frames=frozen,
                readiness=_readiness(series),
                values=[_value(int(each.message[4:], 16), each) for each in series],
                pids_per_second=round(rate, 1),
                pids_per_request=live.batch_size,
            )


def _why_not_connected(link: Link, troubles: Counter[str]) -> str:
    if troubles[Trouble.REFUSED]:
        return f"the vehicle answers {link.adapter}, but refuses OBD-II's service 01 as unsupported"
    volts = link.voltage_v()
    supply = "" if volts is None else f", which measures {volts} V"
    return f"no vehicle answers on {link.adapter}{supply}; switch the ignition on and try again"


def _read_live(client: Client, live: LiveReader, clock: Clock) -> tuple[list[Reply], float]:
    """Every PID once at least, and how many PIDs a second that came to."""
    began_s, unread = now_s(clock), set(client.live_pids())
    schedule: Schedule[int] = Schedule()
    schedule.update(((pid, 0) for pid in sorted(unread)), began_s)
    replies: list[Reply] = []
    total = 0
    while unread or (replies and now_s(clock) - began_s < _MEASURE_S):
        clock.pause(schedule.wait_s(now_s(clock)))
        wanted = schedule.take(now_s(clock), live.batch_size, live.can_share)
        unread.difference_update(wanted)
        new = live.read(wanted)
        total += len({pid for reply in new for pid, _ in pids_in(reply.payload)})
        replies += new
    return replies, total and total / (now_s(clock) - began_s)


def _decode(replies: list[Reply]) -> list[Series]:
    series = Decoder([]).decode(frames_of(replies, OBD_BUS)).series
    return sorted(series, key=lambda each: (each.message, each.source))


def _ecu_of(series: Series) -> str:
    return series.source.rpartition("/")[2]


def _value(pid: int, series: Series) -> Value:
    unit = next(each.unit for each in pids()[pid].message.signals if each.name == series.signal)
    # Twelve digits keep all that was measured, and drop the noise of binary fractions.
    value = float(f"{series.value[-1]:.12g}")
    return Value(f"{pid:02X}", _ecu_of(series), series.signal, value, unit)


def _codes(read: dict[str, list[Reply]]) -> list[Code]:
    return [
        Code(code, kind, format_id(reply.ecu), describe(code))
        for kind, replies in read.items()
        for reply in replies
        for code in codes_of(reply.payload) or ()
    ]


def _readiness(series: list[Series]) -> list[SelfTest]:
    return [
        SelfTest(each.signal.removesuffix(_INCOMPLETE), _ecu_of(each), not each.value[-1])
        for each in series
        if each.message == _READINESS and each.signal.endswith(_INCOMPLETE)
    ]


def _freeze_frames(replies: list[Reply]) -> list[FreezeFrame]:
    frames: dict[int, FreezeFrame] = {}
    for reply in replies:  # an ECU's first names the code, and each other holds one PID
        series = _decode([reply])
        if reply.ecu in frames:
            frames[reply.ecu].values.extend(_value(reply.payload[1], each) for each in series)
        elif series:
            frames[reply.ecu] = FreezeFrame(series[0].signal, format_id(reply.ecu), [])
    return list(frames.values())
