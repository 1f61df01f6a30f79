"""A CAN log's chunks, made to decode alone."""

from collections.abc import Iterator

from odolake_dbc.context import resumed, unfinished
from odolake_dbc.logs import CanLog
from odolake_wire.frames import Frames


def with_context(log: CanLog) -> Iterator[Frames]:
    context = Frames.of()
    for chunk in log.chunks():
        frames = resumed(context, chunk)
        yield frames
        context = unfinished(frames)
