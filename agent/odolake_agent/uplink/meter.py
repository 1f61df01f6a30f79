"""What a connection costs, by the kernel's own count, and whether it costs anything."""

import fcntl
import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

# Of struct tcp_info: bytes received, segments out and in, and bytes sent with those sent again.
_TCP_INFO = struct.Struct("=128xQII56xQ")
_HEADER_BYTES = {socket.AF_INET: 52, socket.AF_INET6: 72}  # IP, and TCP with timestamps
_SIOCGIFADDR = 0x8915


def traffic(link: socket.socket) -> tuple[int, int]:
    """Bytes sent and received so far, with TLS, TCP and IP, as a carrier counts them."""
    info = link.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
    received, packets_out, packets_in, sent = _TCP_INFO.unpack(info.ljust(_TCP_INFO.size, b"\0"))
    header = _HEADER_BYTES[link.family]
    return sent + header * packets_out, received + header * packets_in


def unmetered(link: socket.socket, interfaces: Collection[str]) -> bool:
    """Raises ConnectionError if a new connection would go over such an interface and this does
    not, or the reverse: one outlives the route that it was opened on."""
    if not interfaces:
        return False
    free = {address for name in interfaces for address in _addresses(name)}
    with socket.socket(link.family, socket.SOCK_DGRAM) as probe:
        probe.connect(link.getpeername())  # it asks for the route, and sends nothing
        ours, new = (_source(each) in free for each in (link, probe))
    if ours != new:
        raise ConnectionError(f"the route is now {'unmetered' if new else 'metered'}")
    return ours


def _source(link: socket.socket) -> bytes:
    return socket.inet_pton(link.family, link.getsockname()[0].partition("%")[0])


def _addresses(interface: str) -> Iterator[bytes]:
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as asking:
        yield fcntl.ioctl(asking, _SIOCGIFADDR, interface.encode().ljust(40, b"\0"))[20:24]
    with suppress(OSError):
        for line in Path("/proc/net/if_inet6").read_text().splitlines():
            if line.split()[-1] == interface:
                yield bytes.fromhex(line.split()[0])
