"""A serial-line CAN adapter on a loopback port, so that a live agent needs no CAN in the kernel."""

import fcntl
import socket
import struct
import termios
from pathlib import Path

from tests.parts import wait_until


class Adapter:
    def __enter__(self):
        self._server = socket.create_server(("127.0.0.1", 0))
        self._server.settimeout(90)
        self._connections = []
        return self

    def __exit__(self, *_):
        for each in (self._server, *self._connections):
            each.close()

    def plug_into(self, config):
        channel = f"socket://127.0.0.1:{self._server.getsockname()[1]}"
        table = f'\n[[can]]\nname = "can0"\ninterface = "slcan"\nchannel = "{channel}"\n'
        config.write_text(config.read_text() + table)
        return config

    def play(self, numbers):
        """Waits for the next agent to open the bus, and returns once it has read these frames."""
        connection, (_, port) = self._server.accept()
        self._connections.append(connection)
        heard = b""
        while not (b"O\r" in heard or b"L\r" in heard):
            heard += connection.recv(100)
        for number in numbers:
            connection.sendall(f"t1004{number.to_bytes(4, 'little').hex()}\r".encode())
        wait_until(lambda: not _unsent(connection) and not _unread(port))


def _unsent(connection):
    return struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0]


def _unread(port):
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return any(int(s[4].split(":")[1], 16) for s in sockets if s[1].endswith(f":{port:04X}"))
