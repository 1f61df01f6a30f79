"""Runs all the checks, side by side where they use different devices."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from odolake_agent.clock import Clock
from odolake_agent.doctor import devices, link, reported, system
from odolake_agent.doctor.finding import Finding, Result
from odolake_agent.interfaces import read_interface, socketcan_channels
from odolake_agent.spool.place import SERVICE_FOLDER, in_use, spool_path
from odolake_wire.agent_config import AgentConfig

CHECKS = ("agent", "adapter", "bus", "gnss", "clock", "disk", "broker", "key")


def examine(
    config: AgentConfig, folder: Path, wait_s: float, clock: Clock | None = None
) -> list[Finding]:
    """`wait_s` is how long a bus, a receiver and the collector each get to show life."""
    path, clock = spool_path(config, folder), clock or Clock()
    running = in_use(path)
    findings = [_agent(running, folder), system.check_disk(path, config.spool.max_mb)]
    sockets = socketcan_channels(config)
    with ThreadPoolExecutor(len(config.can) + 4) as pool:
        jobs = [
            pool.submit(devices.check_socketcan, config, channel, read_interface(channel), wait_s)
            for channel in sockets
        ]
        if running:
            findings += reported.check_reports(config, path, wait_s)
        else:
            jobs += [
                pool.submit(devices.check_can, config, bus, wait_s)
                for bus in config.can
                if bus.interface != "socketcan"
            ]
            jobs.append(pool.submit(link.check_link, config, folder, clock, wait_s))
            # One after the other, since under `auto` both try the same ports.
            findings += devices.check_obd(config, clock)
            findings += devices.check_gnss(config, clock, wait_s)
        findings += [finding for job in jobs for finding in job.result()]
    if not running:
        clock.check_ntp()
        trusted = clock.trusted
        findings.append(system.check_clock(trusted.witness.name.lower() if trusted else None))
    if not (config.can or config.obd or config.gnss):
        remedy = "add [[can]], [obd] or [gnss] to agent.toml"
        findings.append(Finding("adapter", Result.FAIL, "there is nothing to read", remedy))
    for check in set(CHECKS) - {finding.check for finding in findings}:
        findings.append(Finding(check, Result.SKIP, "not checked"))
    return sorted(findings, key=lambda finding: CHECKS.index(finding.check))


def _agent(running: bool, folder: Path) -> Finding:
    if running:
        return Finding("agent", Result.OK, "running")
    if folder.resolve() != SERVICE_FOLDER:
        return Finding("agent", Result.SKIP, "not running on this folder")
    remedy = "`systemctl start odolake-agent`; `journalctl -u odolake-agent` says why it stopped"
    return Finding("agent", Result.FAIL, "the service is not running", remedy)
