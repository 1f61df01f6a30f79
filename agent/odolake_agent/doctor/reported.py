"""What a running agent holds, judged by what it writes in its spool over a few batches."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from odolake_agent.doctor import devices, link, system
from odolake_agent.doctor.finding import Finding, Result, failure
from odolake_agent.status import read_status
from odolake_agent.uplink.uplink import CONNECTED
from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError
from odolake_wire.names import GNSS_SOURCE, OBD_BUS

Status = dict[str, Any]
_CLOSER = "A parked agent reports seldom: for a closer look, stop it and run this again"


def check_reports(config: AgentConfig, path: Path, wait_s: float) -> list[Finding]:
    """It ends as soon as all is well."""
    try:
        return _watch(config, path, wait_s)
    except OdolakeError:
        remedy = "mend the disk; if the agent has only just started, run this again"
        return [Finding("agent", Result.FAIL, "its reports cannot be read", remedy)]


def _watch(config: AgentConfig, path: Path, wait_s: float) -> list[Finding]:
    first = status = read_status(path)
    acknowledged, deadline_s = False, time.monotonic() + wait_s
    while True:
        grown = Counter(status["counters"]) - Counter(first["counters"])
        findings = _sources(config, status, grown) + _link(config, status, acknowledged)
        findings.append(system.check_clock(status["clock"]))
        well = all(each.result == Result.OK for each in findings)
        # Beside a CAN source, OBD-II has no count of its own, and only time shows its failure.
        if (well and not (config.can and config.obd)) or time.monotonic() >= deadline_s:
            return findings
        time.sleep(0.1)
        before, status = status, read_status(path)
        acknowledged |= _acknowledged(before, status)


def _acknowledged(before: Status, now: Status) -> bool:
    """Unless it is evicted, a batch leaves the spool only on the collector's sealed word."""
    grown: Counter[str] = Counter(now["counters"]) - Counter(before["counters"])
    left = now["spool"]["batches"] < before["spool"]["batches"]
    return left and not (grown["batches_evicted"] or grown["spool_errors"])


def _link(config: AgentConfig, status: Status, acknowledged: bool) -> list[Finding]:
    state = status["link"] or "connecting"
    if state == CONNECTED or state.startswith("the collector"):
        emptied = status["counters"].get("heartbeats") and not status["spool"]["batches"]
        answered = acknowledged or emptied or status["clock"] == "collector"
        return link.reached(config, answered and state == CONNECTED)
    return link.unreached(config, state.removeprefix(f"no link to {config.broker.url}: "))


def _sources(config: AgentConfig, status: Status, grown: Counter[str]) -> list[Finding]:
    faults = {name: state for name, state in status["sources"].items() if state != "running"}
    findings = []
    for bus in config.can:
        if bus.interface == "socketcan":
            continue
        if bus.source in faults:
            findings.append(failure("adapter", faults[bus.source], devices.PLUG_IN))
        else:
            findings.append(Finding("adapter", Result.OK, f"the agent has {bus.channel} open"))
            if len(config.can) == 1 and not config.obd:  # else the count is not this bus's own
                counts = grown["frames_seen"], grown["can_error_frames"]
                findings.append(devices.bus_finding(bus.source, *counts, listen_only=False))
    if config.obd:
        findings += _obd(faults.get(OBD_BUS), status, grown)
    if GNSS_SOURCE in faults:
        findings.append(failure("gnss", faults[GNSS_SOURCE], devices.PLUG_IN))
    elif config.gnss and grown["samples_seen"]:
        findings.append(Finding("gnss", Result.OK, "the receiver has a fix"))
    elif config.gnss:
        remedy = f"{devices.SKY}. {_CLOSER}" if status["parked"] else devices.SKY
        findings.append(Finding("gnss", Result.WARN, "the agent reports no fix", remedy))
    return findings


def _obd(fault: str | None, status: Status, grown: Counter[str]) -> list[Finding]:
    if fault:
        return [devices.obd_failure(fault)]
    adapter = Finding("adapter", Result.OK, "the agent reports no fault of the OBD-II adapter")
    if grown["frames_seen"] and not status["parked"]:
        return [adapter, Finding("bus", Result.OK, "the agent is reading OBD-II")]
    return [adapter, Finding("bus", Result.WARN, "no ECU answers OBD-II", devices.IGNITION)]
