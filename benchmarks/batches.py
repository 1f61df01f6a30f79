"""A recording as the agent would send it."""

import numpy as np

from odolake_wire.batch import BATCH_SPAN_US, Batch
from odolake_wire.codec import pack


def windows(frames):
    """Frames in order of time, cut every 5 s."""
    window = (frames.time_us - frames.time_us[0]) // BATCH_SPAN_US
    edges = [0, *(np.flatnonzero(np.diff(window)) + 1).tolist(), len(frames)]
    return [frames.take(part) for part in map(slice, edges, edges[1:])]


def packed(frames):
    return [pack(Batch(window)) for window in windows(frames)]
