"""A bad link: a TCP proxy on loopback that is slow, drops connections, and can be cut."""

import asyncio
import contextlib
import random
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

HOST = "127.0.0.1"


@dataclass(frozen=True)
class Flaws:
    delay_s: float = 0  # each chunk waits up to this long, and holds up those behind it
    drop_after_bytes: int | None = None  # a connection breaks after about this many, on average


@dataclass
class Traffic:
    connections: int = 0
    up_bytes: int = 0  # passed on towards the server
    down_bytes: int = 0
    lost_bytes: int = 0  # taken from one side, and never given to the other
    drops: int = 0
    cuts: int = 0
    turned_away: int = 0  # connections, while it was cut


@dataclass
class _Connection:
    left_bytes: float  # until it drops
    ends: list[asyncio.StreamWriter]

    def abort(self) -> None:
        for end in self.ends:
            end.transport.abort()


class BadLink:
    """Listens at `port` and forwards to `target_port`, in a thread, inside a `with` block.

    The seed decides at which byte the nth connection breaks, and the delays in each direction.
    """

    def __init__(
        self, target_port: int, flaws: Flaws | None = None, seed: int = 0, port: int = 0
    ) -> None:
        self.traffic = Traffic()
        self.is_cut = False
        self._target_port, self._flaws, self._seed = target_port, flaws or Flaws(), seed
        self._listener = socket.create_server((HOST, port))
        self.port: int = self._listener.getsockname()[1]
        self._open: dict[int, _Connection] = {}
        self._cut_at_bytes = float("inf")
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join()

    def cut(self) -> None:
        """Breaks every connection, and turns new ones away until `restore`."""
        self._call(self._cut)

    def cut_at(self, up_bytes: int) -> None:
        """Cuts once this many bytes have gone up in all: in mid-message, as likely as not."""
        self._call(lambda: setattr(self, "_cut_at_bytes", up_bytes))

    def restore(self) -> None:
        self._call(lambda: setattr(self, "is_cut", False))

    def _call(self, action: Callable[[], None]) -> None:
        async def in_loop() -> None:
            action()

        asyncio.run_coroutine_threadsafe(in_loop(), self._loop).result()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    async def _serve(self) -> None:
        server = await asyncio.start_server(self._connect, sock=self._listener)
        await self._stopping.wait()
        server.close()
        self._break_all()

    def _cut(self) -> None:
        self.traffic.cuts += 1
        self._cut_at_bytes = float("inf")
        self._break_all()

    def _break_all(self) -> None:
        self.is_cut = True
        for connection in self._open.values():
            connection.abort()

    async def _connect(self, near: asyncio.StreamReader, to_near: asyncio.StreamWriter) -> None:
        if self.is_cut:
            self.traffic.turned_away += 1
            to_near.transport.abort()
            return
        number = self.traffic.connections = self.traffic.connections + 1
        mean = self._flaws.drop_after_bytes
        life = random.Random(f"{self._seed} {number}").expovariate(1 / mean) if mean else 1e30
        connection = self._open[number] = _Connection(life, [to_near])
        try:
            with contextlib.suppress(OSError, asyncio.CancelledError):
                far, to_far = await asyncio.open_connection(HOST, self._target_port)
                connection.ends.append(to_far)
                await asyncio.gather(
                    self._pump(number, near, to_far, up=True),
                    self._pump(number, far, to_near, up=False),
                )
        finally:
            del self._open[number]
            for end in connection.ends:
                end.close()

    async def _pump(
        self, number: int, source: asyncio.StreamReader, sink: asyncio.StreamWriter, up: bool
    ) -> None:
        connection, traffic = self._open[number], self.traffic
        delays = random.Random(f"{self._seed} {number} {up}")
        while chunk := await source.read(65_536):
            if self._flaws.delay_s:
                await asyncio.sleep(delays.uniform(0, self._flaws.delay_s))
            until_cut = self._cut_at_bytes - traffic.up_bytes if up else len(chunk)
            room = 0 if sink.is_closing() else min(connection.left_bytes, until_cut, len(chunk))
            passed = chunk[: max(int(room), 0)]
            connection.left_bytes -= len(passed)
            traffic.up_bytes += len(passed) * up
            traffic.down_bytes += len(passed) * (not up)
            traffic.lost_bytes += len(chunk) - len(passed)
            if sink.is_closing():
                break
            sink.write(passed)
            if until_cut < len(chunk) and len(passed) >= until_cut:
                self._cut()
            elif len(passed) < len(chunk):
                traffic.drops += 1
                connection.abort()
            await sink.drain()
        if not sink.is_closing():
            sink.write_eof()
