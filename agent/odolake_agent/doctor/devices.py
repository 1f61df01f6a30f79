"""Adapters, buses and the GNSS receiver, opened as the agent opens them."""

import threading
import time
from contextlib import closing

from odolake_agent.capture import Capture
from odolake_agent.clock import PLAUSIBLE_US, Clock
from odolake_agent.counters import Counters
from odolake_agent.doctor.finding import Finding, Result, failure
from odolake_agent.interfaces import Interface, polled_channel
from odolake_agent.obd.client import Client
from odolake_agent.obd.clock import RealClock
from odolake_agent.obd.ports import open_link
from odolake_agent.sources.can_bus import CanSource
from odolake_agent.sources.obd import free_ports
from odolake_agent.sources.receiver import find_receiver
from odolake_dbc.nmea import NmeaReader
from odolake_wire.agent_config import AgentConfig, CanBus
from odolake_wire.errors import OdolakeError
from odolake_wire.names import LATITUDE

PLUG_IN = "check that it is plugged in, that no other program has it open, and its port"
IGNITION = "switch the ignition on, and push the plug home"
SKY = "give the antenna a view of the sky; a first fix can take some minutes"
_ENOUGH_FRAMES = 20


def check_socketcan(
    config: AgentConfig, channel: str, interface: Interface | None, wait_s: float
) -> list[Finding]:
    """Any number of programs can listen to one of these, so it is the same beside the agent."""

    def failed(check: str, found: str, remedy: str) -> list[Finding]:
        return [Finding(check, Result.FAIL, f"{channel} {found}", remedy)]

    polled = channel == polled_channel(config)
    if interface is None:
        remedy = "plug the adapter in; a HAT needs its dtoverlay in /boot/firmware/config.txt"
        if channel.startswith("vcan"):
            remedy = f"`ip link add {channel} up type vcan`"
        return failed("adapter", "does not exist", remedy)
    if not interface.up:
        return failed("adapter", "is down", "run `odolake-agent install`, which brings it up")
    if interface.bus_off:
        return failed(
            "bus", "is bus-off", "check the wiring, and `odolake-agent install --bitrate`"
        )
    if polled and interface.listen_only:
        remedy = "run `odolake-agent install` again, which lets it transmit"
        return failed("adapter", "is listen-only, so it cannot poll OBD-II", remedy)
    rate = f" at {interface.bitrate} bit/s" if interface.bitrate else ""
    findings = [Finding("adapter", Result.OK, f"{channel} is up{rate}")]
    for bus in config.can:
        if bus.channel == channel:
            findings.append(_listen(config, bus, wait_s, interface.listen_only))
    return findings


def check_can(config: AgentConfig, bus: CanBus, wait_s: float) -> list[Finding]:
    heard = _listen(config, bus, wait_s, listen_only=False)
    opened = Finding("adapter", Result.OK, f"{bus.interface} on {bus.channel}")
    return [heard] if heard.check == "adapter" else [opened, heard]


def _listen(config: AgentConfig, bus: CanBus, wait_s: float, listen_only: bool) -> Finding:
    counters, stop = Counters(), threading.Event()

    def stop_in_time() -> None:
        deadline_s = time.monotonic() + wait_s
        while not stop.wait(0.05) and time.monotonic() < deadline_s:
            if counters.peek().get("frames_seen", 0) >= _ENOUGH_FRAMES:
                break
        stop.set()

    threading.Thread(target=stop_in_time, daemon=True).start()
    try:
        CanSource(bus).run(Capture(config, Clock(), counters), stop)
    except Exception as error:  # a driver may raise anything
        return failure("adapter", str(error), PLUG_IN)
    finally:
        stop.set()
    counts = counters.peek()
    frames, errors = counts.get("frames_seen", 0), counts.get("can_error_frames", 0)
    return bus_finding(bus.source, frames, errors, listen_only)


def bus_finding(name: str, frames: int, errors: int, listen_only: bool) -> Finding:
    remedy = "check the bit rate (most cars use 500000, many trucks 250000), CAN-H and CAN-L"
    if errors > frames:
        return Finding("bus", Result.FAIL, f"{name} gives mostly error frames", remedy)
    if frames:
        return Finding("bus", Result.OK, f"{name} carries frames")
    if listen_only:
        remedy += "; with only one other node on the bus, install with --acknowledge"
    return Finding("bus", Result.WARN, f"{name} is silent", f"switch the ignition on; {remedy}")


def check_obd(config: AgentConfig, clock: Clock) -> list[Finding]:
    """Sends the vehicle one question, unless the adapter is only to monitor."""
    if not config.obd:
        return []
    settings, channel = config.obd, polled_channel(config)
    pause = RealClock(clock.now_us, threading.Event())
    try:
        with closing(open_link(settings, pause, None, lambda: free_ports(config))) as link:
            findings = [] if channel else [Finding("adapter", Result.OK, link.adapter)]
            if settings.mode == "monitor":
                return findings
            client = Client(link, lambda _: None)
            if client.connect() or client.connect():
                found = f"the vehicle answers OBD-II on {link.protocol_name}"
                return [*findings, Finding("bus", Result.OK, found)]
            return [*findings, Finding("bus", Result.WARN, "no ECU answers OBD-II", IGNITION)]
    except (OSError, OdolakeError) as error:
        return [] if channel else [obd_failure(str(error))]  # an interface has its own check


def obd_failure(message: str) -> Finding:
    return failure("adapter", message.replace(". Check ", "; check "), PLUG_IN)


def check_gnss(config: AgentConfig, clock: Clock, wait_s: float) -> list[Finding]:
    if not config.gnss:
        return []
    reader, capture = NmeaReader(PLAUSIBLE_US), Capture(config, clock, Counters())
    try:
        receiver = find_receiver(
            config.gnss, config.obd.port if config.obd else None, threading.Event()
        )
        assert receiver  # as nothing stops the search
        with closing(receiver):
            deadline_s = time.monotonic() + wait_s
            while time.monotonic() < deadline_s:
                for fix in reader.feed(receiver.read(), clock.now_us()):
                    if LATITUDE in fix.values:
                        if fix.utc_us is not None:
                            capture.offer_time(fix.utc_us, fix.arrived_us)
                        return [Finding("gnss", Result.OK, "the receiver has a fix")]
    except (OSError, OdolakeError) as error:
        return [failure("gnss", str(error), PLUG_IN)]
    if reader.sentences:
        return [Finding("gnss", Result.WARN, "the receiver has no fix", SKY)]
    remedy = "check its cable, and remove `gnss.baud` so that the rate is found"
    return [Finding("gnss", Result.FAIL, f"{config.gnss.port} sends no NMEA", remedy)]
