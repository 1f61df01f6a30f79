"""Bytes on the wire, seal included, against gzipped candump over the same 5 s windows."""

import gzip
import os
import tempfile
from pathlib import Path

from benchmarks import batches, recordings
from benchmarks.measure import report
from odolake_wire.codec import unpack
from odolake_wire.messages import Delivery
from odolake_wire.seal import Kind, seal
from odolake_wire.topics import Address


def main() -> None:
    for recording in (recordings.SPARSE, recordings.DENSE):
        frames = recording.once()
        ours = theirs = 0
        pairs = zip(batches.windows(frames), batches.packed(frames), strict=True)
        for sequence, (window, packed) in enumerate(pairs):
            assert unpack(packed).frames.rows() == window.rows()
            delivery = Delivery(
                os.urandom(16), sequence, packed, recordings.START_US, attempt=2**31
            )
            ours += len(seal(Address("acme", "van"), 1, bytes(32), Kind.BATCH, delivery.encode()))
            with tempfile.TemporaryDirectory() as folder:
                text = recordings.write_candump(Path(folder) / "window.log", [window]).read_bytes()
            theirs += len(gzip.compress(text, compresslevel=6))
        work = f"bytes on the wire, {recording.name}, not repeated"
        report(work, ours / len(frames), "gzipped candump", theirs / len(frames), "B a frame", 3)


if __name__ == "__main__":
    main()
