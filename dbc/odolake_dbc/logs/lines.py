"""A text log as blocks of whole lines."""

from codecs import BOM_UTF8
from collections.abc import Iterator

from odolake_dbc.logs.files import open_bytes, share_read
from odolake_dbc.logs.reader import Reading

MAX_LINE_BYTES = 2048  # a frame of 64 bytes takes about 400


def first_lines(head: bytes) -> list[bytes]:
    """The lines that a format is told from, without blank ones."""
    lines = (line.strip() for line in head.removeprefix(BOM_UTF8).splitlines())
    return [line for line in lines if 0 < len(line) < MAX_LINE_BYTES][:200]


def blocks_of(reading: Reading) -> Iterator[bytes]:
    """Each block ends with a line feed. So does the last, unless the file's last line has no end:
    that line then comes alone."""
    with open_bytes(reading.path) as file:
        rest = file.read(len(BOM_UTF8)).removeprefix(BOM_UTF8)
        while block := file.read(reading.block_bytes):
            reading.progress = share_read(file)
            end = block.rfind(b"\n") + 1
            if not end:
                block = block.replace(b"\r", b"\n")
                end = block.rfind(b"\n") + 1
            if end:
                yield b"".join((rest, memoryview(block)[:end]))
                rest = b""
            # What is too long to be a line need not be kept whole.
            rest = (rest + block[end:])[:MAX_LINE_BYTES]
    # A file system pads with zeros what a power loss left unwritten.
    if rest := rest.rstrip(b"\0"):
        yield rest + b"\n" if rest.endswith(b"\r") else rest
