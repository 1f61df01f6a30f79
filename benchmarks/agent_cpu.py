"""CPU for each frame from socket to disk: the agent against python-can with its SqliteWriter.

Each runs in a process of its own and opens the bus through python-can. A loopback UDP socket that
carries can_frame structs stands in for the CAN socket, so that no kernel support is needed.
The frames are a simulated car's, paced at the rate of two saturated buses and of one usual bus.
Bursts are python-can's best case, since it otherwise wakes for every frame.
"""

import json
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from benchmarks.measure import report

CONFIG = """
tenant = "acme"
device = "van"
shard = 0
key_id = 1
key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
broker.url = "mqtt://127.0.0.1:{port}"
can = [{{channel = "can0"}}]
"""


def receive(who, folder, descriptor):
    """The child. It says when its bus is open, and stops at the end of its input."""
    from odolake_agent.process import lean_for_life, lean_imports

    with lean_imports():
        if who == "agent":
            lean_for_life()
        import can
        from can.interfaces.socketcan import socketcan

        link, opened, stop = socket.socket(fileno=descriptor), threading.Event(), threading.Event()
        socketcan.create_socket = lambda: link
        socketcan.bind_socket = lambda *_: opened.set()
        marks = []

        def mark():
            opened.wait()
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
    status = Path("/proc/self/status").read_text()
    peak_mb = int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    print(json.dumps([time.process_time() - marks[0], peak_mb]))


def feed(who, folder, datagrams, rate, burst):
    """CPU seconds, peak megabytes, and seconds until the bus was open."""
    with socket.socket(type=socket.SOCK_DGRAM) as ours, socket.socket(type=ours.type) as theirs:
        theirs.bind(("127.0.0.1", 0))
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8_000_000)
        ours.connect(theirs.getsockname())
        command = [sys.executable, "-m", __spec__.name, who, folder, str(theirs.fileno())]
        began = time.monotonic()
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        ) as child:
            assert child.stdout.readline() == b"ready\n"
            ready_s = time.monotonic() - began
            time.sleep(0.5)
            child.stdin.write(b"go\n")
            child.stdin.flush()
            began = time.monotonic()
            for number, datagram in enumerate(datagrams):
                if (
                    number % burst == 0
                    and (early_s := began + number / rate - time.monotonic()) > 0
                ):
                    time.sleep(early_s)
                ours.send(datagram)
            time.sleep(0.2)
            return *json.loads(child.communicate()[0]), ready_s


def stored(folder):
    import sqlite3

    from odolake_wire.codec import unpack
    from odolake_wire.frames import CONTEXT, ID_MASK

    spool = sqlite3.connect(next(folder.glob("spool.*.db")))
    batches = [unpack(row[0]) for row in spool.execute("SELECT packed FROM contents ORDER BY id")]
    rows = [row for batch in batches for row in batch.frames.rows() if not row.flags & CONTEXT]
    peer = sqlite3.connect(folder / "peer.db").execute("SELECT arbitration_id, data FROM messages")
    return [(row.can_id & ID_MASK, row.data) for row in rows], peer.fetchall()


def main(seconds=10) -> None:
    import itertools
    import struct

    from odolake_sim.vehicle import can_frames, simulate
    from tests.parts import free_port

    frames = can_frames(simulate(1, 1_780_000_000_000_000)).frames.take(slice(170_000)).rows()
    for rate, burst in ((17_000, 1), (17_000, 200), (2_000, 1)):
        rows = list(itertools.islice(itertools.cycle(frames), round(rate * seconds)))
        datagrams = [struct.pack("=IB3x8s", row.can_id, len(row.data), row.data) for row in rows]
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "agent.toml").write_text(CONFIG.format(port=free_port()))  # no broker there
            cpu_s, peak_mb, ready_s = feed("agent", folder, datagrams, rate, burst)
            peer_s, _, _ = feed("peer", folder, datagrams, rate, burst)
            ours, theirs = stored(folder)
        assert len(ours) == len(rows), f"the agent stored {len(ours)} of {len(rows)} frames"
        remaining = iter(ours)
        assert all(row in remaining for row in theirs), "python-can stored other frames"
        each_us = 1e6 / len(rows)
        work = f"socket to disk at {rate:,} frames/s, {burst} at a time"
        report(
            work,
            cpu_s * each_us,
            "python-can",
            peer_s * 1e6 / len(theirs),
            "µs CPU a frame",
            target=3,
        )
        print(
            f"  agent: {cpu_s / seconds:.1%} of a core, {peak_mb:.0f} MB at most (target 60),"
            f" ready in {ready_s:.2f} s (target 1);"
            f" python-can lost {len(rows) - len(theirs):,} frames, the agent none"
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        receive(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
    else:
        main()
