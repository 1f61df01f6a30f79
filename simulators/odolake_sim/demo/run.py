"""The demo from start to end."""

import signal
import socket
import time
from collections.abc import Callable
from pathlib import Path

from odolake_collector.home import Home
from odolake_collector.lake.signals import SIGNALS
from odolake_sim.demo.fleet import FLEET, TENANTS, Truth, drive_fleet
from odolake_sim.demo.folder import claimed
from odolake_sim.demo.processes import AGENT, BROKER, ODOLAKE, Child, Children
from odolake_sim.demo.report import report
from odolake_sim.demo.setup import gateway_of, set_up
from odolake_sim.link import HOST, BadLink
from odolake_sim.vehicle import write_candump
from odolake_sim.vehicle.life import DAY_US
from odolake_wire.errors import OdolakeError

Say = Callable[[str], None]

_BATCHES_IN_FLIGHT_BYTES = 2_000  # more than the pings and handshakes of the whole fleet


def run_demo(folder: Path, seed: int, say: Say) -> None:
    """Raises OdolakeError unless the lake agrees with the fleet's truth."""
    folder = folder.absolute()
    with claimed(folder):
        broker_port = _free_port()
        with Children(folder) as children:
            children.start("broker", [*BROKER, broker_port], lasting=True)
            children.wait_until(lambda: _listening(broker_port), "the broker")
            with BadLink(broker_port, seed=seed) as link:
                set_up(folder, link.port, broker_port)
                collector = _start_collector(children, "collector")
                truths = _drive(folder, seed, say)
                _deliver(Home.open(folder), children, collector, link, truths, say)
            runs = [children.start(f"aggregate-{t}", [*ODOLAKE, "aggregate", t]) for t in TENANTS]
            children.wait_until(lambda: all(run.done for run in runs), "odolake aggregate")
        if problems := report(Home.open(folder), truths, say):
            raise OdolakeError("the lake and the truth disagree: " + "; ".join(problems))


def _drive(folder: Path, seed: int, say: Say) -> list[Truth]:
    truths = []
    for truth, frames in drive_fleet(seed, time.time_ns() // 1000 // DAY_US * DAY_US):
        write_candump(frames, gateway_of(folder, truth.member) / "drive.log")
        truths.append(truth)
    tenants = " and ".join(f"{name} ({location} positions)" for name, location in TENANTS.items())
    say(f"Simulated {len(FLEET)} vehicles for the tenants {tenants}.")
    return truths


def _deliver(
    home: Home, children: Children, collector: Child, link: BadLink, truths: list[Truth], say: Say
) -> None:
    frames, traffic = sum(truth.frames for truth in truths), link.traffic
    children.wait_until(lambda: "collecting from" in collector.output, "the collector")
    link.cut_at(frames // 2)  # a frame takes a few bytes, so most are still to come
    agents = []
    for member in FLEET:
        gateway = gateway_of(home.folder, member)
        replay = ["run", "--config", gateway / "agent.toml", "--replay", gateway / "drive.log"]
        agents.append(children.start(f"agent-{member.device}", [*AGENT, *replay]))
    say(f"An agent for each is sending its recording, {frames:,} CAN frames in all, over MQTT.")

    def meanwhile(condition: Callable[[], object], what: str) -> None:
        children.wait_until(lambda: condition() or all(agent.done for agent in agents), what)
        if all(agent.done for agent in agents):
            raise OdolakeError(f"the agents finished before {what}, so the demo proves nothing")

    meanwhile(lambda: traffic.turned_away, "the link was cut")
    say(
        f"  Cut the link after {traffic.up_bytes:,} bytes, and mended it once an agent had retried."
    )
    link.restore()
    values = sum(truth.values for truth in truths)
    meanwhile(lambda: _rows(home) > values / 4, "a quarter was stored")
    # What has only just gone up cannot have been acknowledged.
    sent = traffic.up_bytes
    meanwhile(lambda: traffic.up_bytes > sent + _BATCHES_IN_FLIGHT_BYTES, "the collector's death")
    children.end(collector, signal.SIGKILL)
    share = _rows(home) / values
    say(f"  Killed the collector with batches in flight and {share:.0%} of the values stored.")

    collector = _start_collector(children, "collector-again")
    children.wait_until(lambda: all(agent.done for agent in agents), "the agents")
    children.end(collector, signal.SIGTERM)
    say(f"  A new collector took over. All is acknowledged, after {traffic.up_bytes:,} bytes.")


def _start_collector(children: Children, name: str) -> Child:
    return children.start(name, [*ODOLAKE, "collect", "--no-upkeep"], lasting=True)


def _rows(home: Home) -> int:
    snapshots = (home.table(tenant, SIGNALS).find_snapshot() for tenant in home.vault.tenants())
    return sum(file.rows for snapshot in snapshots if snapshot for file in snapshot.files())


def _free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
