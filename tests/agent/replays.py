"""Small recordings, and replays of them."""

import threading

from odolake_agent.replay import Recording, replay
from odolake_wire.frames import Frame, Frames
from tests.agent.standin import START_US, agent_config

STREAM = b"r" * 16


def rows_of(batches):
    return [
        Frame(START_US + n * 10**6, "can0", n % 9, bytes([n % 256])) for n in range(5 * batches)
    ]


def run(folder, port, rows, stop=None, patience_s=60, **more):
    recording = Recording("drive.log", STREAM, [Frames.of(rows)])
    config = agent_config(port, **more)
    return replay(config, folder, [recording], stop or threading.Event(), patience_s)
