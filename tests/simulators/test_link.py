import contextlib
import queue
import random
import signal
import socket
import socketserver
import threading

import pytest

from odolake_sim.link import BadLink, Flaws
from tests.parts import free_port, listening, wait_until

PAYLOAD = random.Random(0).randbytes(300_000)


@pytest.fixture
def server():
    """Takes all that a connection sends, puts it in `received`, and replies with its length."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            content = read_all(self.request)
            server.received.put(content)
            with contextlib.suppress(OSError):
                self.request.sendall(str(len(content)).encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.port = queue.Queue(), server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def read_all(connection):
    content = b""
    with contextlib.suppress(ConnectionError):
        while chunk := connection.recv(65_536):
            content += chunk
    return content


def send(link, content=PAYLOAD):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", link.port)) as client:
        client.sendall(content)
        client.shutdown(socket.SHUT_WR)
        return read_all(client)
    return b""


def test_a_slow_link_changes_no_byte(server):
    with BadLink(server.port, Flaws(delay_s=0.002)) as link:
        assert send(link) == b"300000"
    assert server.received.get() == PAYLOAD
    assert (link.traffic.up_bytes, link.traffic.down_bytes) == (300_000, 6)
    assert not listening(link.port)


def test_a_cut_breaks_connections_and_turns_new_ones_away_until_restored(server):
    with BadLink(server.port) as link, socket.create_connection(("127.0.0.1", link.port)) as client:
        client.sendall(b"abc")
        wait_until(lambda: link.traffic.up_bytes == 3)
        link.cut()
        assert (read_all(client), server.received.get()) == (b"", b"abc")
        assert send(link) == b""
        assert server.received.empty()
        link.restore()
        assert send(link) == b"300000"


def test_a_cut_can_fall_on_a_given_byte(server):
    with BadLink(server.port) as link:
        link.cut_at(1234)
        assert send(link) == b""
        assert server.received.get() == PAYLOAD[:1234]
        assert link.is_cut and link.traffic.cuts == 1 and link.traffic.lost_bytes > 0
        link.restore()
        assert send(link) == b"300000"


def test_the_seed_decides_where_connections_drop(server):
    def passed(seed):
        with BadLink(server.port, Flaws(drop_after_bytes=2_000), seed) as link:
            contents = [(send(link), server.received.get())[1] for _ in range(4)]
        assert link.traffic.drops == 4
        assert all(PAYLOAD.startswith(content) for content in contents)
        return list(map(len, contents))

    assert passed(1) == passed(1) != passed(2)


def test_a_server_that_is_down_closes_the_client():
    with BadLink(free_port()) as link:
        assert send(link, b"abc") == b""


def test_leaving_closes_open_connections(server):
    with BadLink(server.port) as link:
        client = socket.create_connection(("127.0.0.1", link.port))
        client.sendall(b"abc")
        wait_until(lambda: link.traffic.up_bytes == 3)
    with client:
        assert read_all(client) == b""


def test_the_command_is_cut_and_restored_by_a_signal(server, spawn):
    link = spawn("odolake-sim", "link", server.port)
    wait_until(lambda: "leads to" in link.output)
    link.port = int(link.output.split()[0].partition(":")[2])
    for word, reply in (("cut", b""), ("restored", b"300000")):
        link.popen.send_signal(signal.SIGUSR1)
        wait_until(lambda word=word: word in link.output)
        assert send(link) == reply
    assert link.stop() == 0
    assert "up_bytes 300,000" in link.output
