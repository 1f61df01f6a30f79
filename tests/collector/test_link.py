import queue
import random

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from odolake_collector.ingest.link import Link
from odolake_collector.ingest.packets import Packets, publish_packet
from odolake_wire.broker import Broker
from tests.parts import wait_until

SIZES = [0, 1, 120, 127, 128, 16_370, 16_384, 128_000]
PING_REPLY, RETAINED = b"\xd0\x00", b"\x31\x04\x00\x01tx"


@pytest.mark.parametrize("step", [1, 7, 10**6])
def test_messages_are_taken_out_of_a_stream_however_it_is_cut(step):
    sent = [("a/ü", random.Random(size).randbytes(size)) for size in SIZES[:-1]]
    stream = PING_REPLY.join(publish_packet(*message) for message in sent) + RETAINED + b"\x30\x80"
    packets = Packets()
    reads = (stream[at : at + step] for at in range(0, len(stream), step))
    assert [message for read in reads for message in packets.feed(read)] == sent
    assert packets.others == PING_REPLY * (len(sent) - 1) + RETAINED


def test_a_flood_goes_both_ways_between_the_link_and_plain_paho(mosquitto, tmp_path):
    link = Link(Broker(url=f"mqtt://127.0.0.1:{mosquitto.port}"), tmp_path, range(64))
    link.start(lambda topic, payload: link.publish(topic.replace("/up/", "/down/"), payload))
    client, echoes = Client(CallbackAPIVersion.VERSION2), queue.Queue()
    client.on_message = lambda _c, _d, message: echoes.put(message.payload)
    client.connect("127.0.0.1", mosquitto.port)
    client.subscribe("odolake/down/#")
    client.loop_start()
    try:
        wait_until(lambda: not link.down)
        sent = [random.Random(n).randbytes(size) for n, size in enumerate(SIZES + [300] * 800)]
        for payload in sent:
            client.publish("odolake/up/1/acme.van", payload)
        assert [echoes.get(timeout=60) for _ in sent] == sent
    finally:
        client.disconnect()
        client.loop_stop()
        link.stop()
