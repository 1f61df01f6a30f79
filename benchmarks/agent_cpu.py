"""CPU for each frame from socket to disk: the agent against python-can with its SqliteWriter.

Each runs in a process of its own and opens the bus through python-can. A loopback UDP socket that
carries can_frame structs stands in for the CAN socket, so that no kernel support is needed.
The frames are a simulated car's, paced at the rate of two saturated buses and of one usual bus.
Bursts are python-can's best case, since it otherwise wakes for every frame.
Then the agent alone: on two sockets with all else that it can do, and over a week offline.
"""

import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import memory_mb, report

CONFIG = """
tenant = "acme"
device = "van"
shard = 0
key_id = 1
key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
broker.url = "mqtt://127.0.0.1:{port}"
[[can]]
channel = "can0"
"""
# The simulated car's fault fires once; all that follows is filtered, and kept for the look back.
PROFILE = """
can = [{every_s = 0.1, on_change = true}]
trigger = [
    {name = "fault", on = "fault", before_s = 60, after_s = 0},
    {name = "fast", signal = "MOTION.VehicleSpeed", above = 300},
]
"""


def receive(who, folder, descriptors):
    """The child. It says when its buses are open, and stops at the end of its input."""
    from odolake_agent.lean import lean_for_life, without_plugins
    from odolake_agent.process import lean_imports

    with lean_imports():
        if who == "agent":
            import odolake_agent.cli  # noqa: F401 - the command's own memory counts too

            lean_for_life()
            without_plugins()
        import can
        from can.interfaces.socketcan import socketcan

        links = [socket.socket(fileno=descriptor) for descriptor in descriptors]
        opened, stop = threading.Semaphore(0), threading.Event()
        socketcan.create_socket = links.pop
        socketcan.bind_socket = lambda *_: opened.release()
        marks = []

        def mark():
            for _ in descriptors:
                opened.acquire()
            print("ready", flush=True)
            sys.stdin.readline()
            marks.append(time.process_time())
            sys.stdin.read()
            stop.set()

        threading.Thread(target=mark).start()
        if who == "agent":
            from odolake_agent.live import run_live, sources_of
            from odolake_wire.agent_config import AgentConfig
            from odolake_wire.settings import load_settings

            config = load_settings(folder / "agent.toml", AgentConfig)
            run_live(config, folder, sources_of(config), stop)
        else:
            with can.Bus("can0", "socketcan") as bus:
                notifier = can.Notifier(bus, [can.SqliteWriter(folder / "peer.db")])
                stop.wait()
                notifier.stop()
    print(json.dumps([time.process_time() - marks[0], memory_mb()]))


def feed(who, folder, datagrams, rate, burst, buses=1):
    """CPU seconds, peak megabytes, and seconds until the buses were open. They share `rate`."""
    with ExitStack() as stack:
        ours, theirs = (
            [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(buses)]
            for _ in range(2)
        )
        for sender, receiver in zip(ours, theirs, strict=True):
            receiver.bind(("127.0.0.1", 0))
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8_000_000)
            sender.connect(receiver.getsockname())
        descriptors = [each.fileno() for each in theirs]
        command = [sys.executable, "-m", __spec__.name, who, folder, *map(str, descriptors)]
        began = time.monotonic()
        child = stack.enter_context(
            subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
            )
        )
        assert child.stdout.readline() == b"ready\n"
        ready_s = time.monotonic() - began
        time.sleep(0.5)
        child.stdin.write(b"go\n")
        child.stdin.flush()
        began = time.monotonic()
        for number, datagram in enumerate(datagrams):
            if number % burst == 0 and (early_s := began + number / rate - time.monotonic()) > 0:
                time.sleep(early_s)
            ours[number % buses].send(datagram)
        time.sleep(0.2)
        return *json.loads(child.communicate()[0]), ready_s


def spooled(folder):
    """The frames of the CAN buses, and the agent's counters."""
    import sqlite3

    from odolake_agent.status import read_status
    from odolake_wire.codec import unpack
    from odolake_wire.frames import CONTEXT, ID_MASK

    path = next(folder.glob("spool.*.db"))
    contents = sqlite3.connect(path).execute("SELECT packed FROM contents ORDER BY id")
    rows = [row for (packed,) in contents for row in unpack(packed).frames.rows()]
    own = [row for row in rows if not row.flags & CONTEXT and row.bus != "obd"]
    return [(row.can_id & ID_MASK, row.data) for row in own], read_status(path)["counters"]


def traffic(rate, seconds):
    import itertools
    import struct

    from odolake_sim.vehicle import can_frames, simulate

    frames = can_frames(simulate(1, 1_780_000_000_000_000)).frames.take(slice(170_000)).rows()
    rows = itertools.islice(itertools.cycle(frames), round(rate * seconds))
    return [struct.pack("=IB3x8s", row.can_id, len(row.data), row.data) for row in rows]


def write_config(folder, more=""):
    from tests.parts import free_port

    (folder / "agent.toml").write_text(CONFIG.format(port=free_port()) + more)  # no broker there


def against_python_can(rate, burst, seconds):
    import sqlite3

    datagrams = traffic(rate, seconds)
    with tempfile.TemporaryDirectory() as name:
        write_config(folder := Path(name))
        cpu_s, peak_mb, ready_s = feed("agent", folder, datagrams, rate, burst)
        peer_s, _, _ = feed("peer", folder, datagrams, rate, burst)
        ours, _ = spooled(folder)
        query = "SELECT arbitration_id, data FROM messages"
        theirs = sqlite3.connect(folder / "peer.db").execute(query).fetchall()
    assert len(ours) == len(datagrams), f"the agent stored {len(ours)} of {len(datagrams)} frames"
    remaining = iter(ours)
    assert all(row in remaining for row in theirs), "python-can stored other frames"
    report(
        f"socket to disk at {rate:,} frames/s, {burst} at a time",
        cpu_s * 1e6 / len(ours),
        "python-can",
        peer_s * 1e6 / len(theirs),
        "µs CPU a frame",
        target=3,
    )
    print(
        f"  agent: {cpu_s / seconds:.1%} of a core, {peak_mb:.0f} MB at most (target 60),"
        f" ready in {ready_s:.2f} s (target 1);"
        f" python-can lost {len(ours) - len(theirs):,} frames, the agent none"
    )


def two_saturated_buses(seconds, obd, profile):
    import itertools

    from benchmarks.data_use import give_profile
    from odolake_sim.nmea import serve_receiver, timed
    from odolake_sim.obd.serve import serve_tcp
    from odolake_sim.vehicle import DBC_PATH
    from tests.agent.obd.bench import car
    from tests.agent.standin import FIX

    datagrams = traffic(17_000, seconds)
    with (
        tempfile.TemporaryDirectory() as name,
        serve_tcp(car()) as adapter,
        serve_receiver(timed(itertools.repeat(FIX))) as receiver,
    ):
        others = f'[obd]\nport = "{adapter}"\n[gnss]\nport = "{receiver}"\nbaud = 9600\n'
        write_config(folder := Path(name), '[[can]]\nchannel = "can1"\n' + others * obd)
        if profile:
            give_profile(folder / "spool.acme.van.db", PROFILE, DBC_PATH)
        cpu_s, peak_mb, _ = feed("agent", folder, datagrams, 17_000, 1, buses=2)
        ours, counters = spooled(folder)
    assert len(ours) + counters.get("frames_filtered", 0) == len(datagrams), counters
    assert ("triggers_fired" in counters, "samples_seen" in counters) == (profile, obd), counters
    assert not counters.keys() & {"source_errors", "profile_errors"}, counters
    print(
        f"two saturated buses{', OBD-II and GNSS' * obd}{', filtered, with triggers' * profile}:"
        f" {cpu_s / seconds:.1%} of a core (target 10%), {peak_mb:.1f} MB at most (target 60)"
    )


def offline(folder, days):
    """The child: the recorder on a simulated clock, driving four hours a day with no link."""
    from odolake_agent.lean import lean_for_life
    from odolake_agent.process import lean_imports

    with lean_imports():
        lean_for_life()
        from dataclasses import replace

        from odolake_agent.clock import Clock
        from odolake_agent.counters import Counters
        from odolake_agent.recorder import Recorder
        from odolake_agent.spool.spool import Spool
        from odolake_wire.codec import unpack
        from tests.agent.standin import FakeSystem, agent_config

        frames = unpack((folder / "frames").read_bytes()).frames
        frames = replace(frames, time_us=frames.time_us - frames.time_us[0])
        system, counters = FakeSystem(), Counters()
        system.synchronize()
        spool = Spool(folder / "spool.db", 4_000_000, counters)  # full within the first day
        recorder, daily_mb = Recorder(agent_config(), Clock(system), spool, counters), []
        for _ in range(days):
            for _ in range(4 * 720):
                recorder.capture.add_frames(frames.shifted(system.now_us))
                system.now_us += 5_000_000
                recorder.step()
            for _ in range(20 * 60):
                system.now_us += 60_000_000
                recorder.step()
            daily_mb.append(memory_mb(kind="VmRSS"))
        print(json.dumps([daily_mb, counters.totals()]))


def week_offline(days):
    from benchmarks import batches
    from odolake_sim.vehicle import can_frames, simulate

    frames = can_frames(simulate(1, 1_780_000_000_000_000)).frames.take(slice(20_000))
    # In memory if it can be, since a week is 20,000 synced commits.
    with tempfile.TemporaryDirectory(dir="/dev/shm" if Path("/dev/shm").is_dir() else None) as name:
        Path(name, "frames").write_bytes(max(batches.packed(frames), key=len))
        command = [sys.executable, "-m", __spec__.name, "offline", name, str(days)]
        daily_mb, totals = json.loads(subprocess.check_output(command))
    print(
        f"{days} simulated days offline, recorder and spool alone,"
        f" {totals['frames_seen']:,} frames of which {totals.get('frames_evicted', 0):,} evicted:"
        f" {', '.join(f'{mb:.1f}' for mb in daily_mb)} MB after each day"
    )


def main(seconds=10, days=7) -> None:
    for rate, burst in ((17_000, 1), (17_000, 200), (2_000, 1)):
        against_python_can(rate, burst, seconds)
    for obd, profile in ((False, False), (True, False), (True, True)):
        two_saturated_buses(seconds, obd, profile)
    week_offline(days)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        main()
    elif sys.argv[1] == "offline":
        offline(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        receive(sys.argv[1], Path(sys.argv[2]), list(map(int, sys.argv[3:])))
