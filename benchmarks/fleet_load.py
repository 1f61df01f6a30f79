"""One collector under 10,000 vehicles that each send every 5 s, through an outage and out of it.

The load generator, Mosquitto and the collector share this machine. The vehicles share one plain
connection, so this measures the collector, and not what TLS connections cost a broker.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import cpu_s, memory_mb, verdict
from odolake_collector.home import Config, Home
from odolake_collector.query import query
from odolake_sim.fleet.air import Weather
from odolake_sim.fleet.batches import SECONDS_A_BATCH, VALUES_A_BATCH
from odolake_sim.fleet.enrol import enrol, stored
from odolake_sim.fleet.run import Fleet
from odolake_wire.broker import Broker
from tests.parts import BIN, Process, free_port, mosquitto_process, wait_until

TENANT = "load"
MOST_MB = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=10_000)
    parser.add_argument("--steady", type=int, default=60, help="seconds before the outage")
    parser.add_argument("--outage", type=int, default=30, help="its length in seconds")
    parser.add_argument("--after", type=int, default=90, help="seconds of driving after it")
    parser.add_argument("--no-upkeep", action="store_true", help="do not aggregate meanwhile")
    given = parser.parse_args()
    back_s = given.steady + given.outage
    with tempfile.TemporaryDirectory() as scratch:
        folder, port, readings = Path(scratch), free_port(), []
        home = Home(folder / "home", Config(broker=Broker(url=f"mqtt://127.0.0.1:{port}")))
        home.save()
        devices = enrol(home, TENANT, given.vehicles)
        broker = mosquitto_process(folder, port)
        with (folder / "mosquitto.conf").open("a") as conf:
            conf.write("max_queued_messages 50000\n")  # as `odolake broker init` writes
        command = [BIN / "odolake", "collect", *["--no-upkeep"] * given.no_upkeep]
        collector = Process(command, folder / "log", env={"ODOLAKE_HOME": str(home.folder)})
        broker.start()
        pid = collector.start().popen.pid
        try:
            wait_until(lambda: "collecting from" in collector.output, "the collector")
            weather = Weather(0.001, 0.001, 0.2, given.steady, given.outage)
            fleet = Fleet(home, TENANT, devices, weather)
            end = fleet.run(back_s + given.after, lambda now: readings.append((now, cpu_s(pid))))
            peak_mb = memory_mb(pid)
            helpers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            upkeep_mb = sum(map(memory_mb, helpers))
        finally:
            collector.kill()
            broker.kill()
        values = end.made * VALUES_A_BATCH
        assert stored(home, TENANT, fleet.start_us) == (values, values), "lost or doubled"
        aggregated = query(home, TENANT, "SELECT count(DISTINCT vehicle) FROM daily").read_all()

    # Once every vehicle has begun and its first batch has had time to return.
    steady = [
        (now, cpu) for now, cpu in readings if 2 * SECONDS_A_BATCH < now.time_s < given.steady
    ]
    half, backlogs = len(steady) // 2, [now.backlog for now, _ in steady]
    early, late = statistics.mean(backlogs[:half]), statistics.mean(backlogs[half:])
    (first, first_cpu_s), (last, last_cpu_s) = steady[0], steady[-1]
    cores = (last_cpu_s - first_cpu_s) / (last.time_s - first.time_s)
    per_s = given.vehicles / SECONDS_A_BATCH
    holds = late <= early + per_s / 2 and late < given.vehicles
    print(
        f"{given.vehicles:,} vehicles, {per_s:,.0f} batches/s on {cores:.2f} cores: unacknowledged"
        f" {early:,.0f} and then {late:,.0f}; no growing backlog {verdict(holds)}"
    )
    after = [now for now, _ in readings if now.time_s > back_s]
    caught_up_s = next(now.time_s for now in after if now.backlog <= given.vehicles) - back_s
    print(
        f"all back at once after {given.outage} s: from {max(now.backlog for now in after):,}"
        f" batches to one a vehicle in {caught_up_s:.0f} s;"
        f" recovery while they drive on {verdict(caught_up_s < given.after)}"
    )
    print(f"peak memory {peak_mb:.0f} MB; under {MOST_MB} MB {verdict(peak_mb < MOST_MB)}")
    print(f"the upkeep process: {upkeep_mb:.0f} MB; {aggregated[0][0]} vehicles are in `daily`")
    print(f"{values:,} values stored once each; {end.sent / end.made:.2f} messages a batch")


if __name__ == "__main__":
    main()
