import msgspec
import pytest

from odolake_wire.codec import MAX_PACKED_BYTES
from odolake_wire.errors import Reason, RefusedError
from odolake_wire.messages import MAX_SEQUENCE, Delivery, TimeRequest, decode
from odolake_wire.seal import MAX_SEALED_BYTES, Kind, seal, unseal
from odolake_wire.topics import Address, parse_up_topic, up_topic
from tests.wire.examples import ADDRESS, KEY, MESSAGES, STREAM

SEALED = seal(ADDRESS, 1, KEY, Kind.BATCH, b"56.1234567")


@pytest.mark.parametrize(
    ("address", "keys", "sealed", "reason"),
    [
        (Address("other", "van-1"), {1: KEY}, SEALED, Reason.BROKEN_SEAL),
        (Address("acme", "van-2"), {1: KEY}, SEALED, Reason.BROKEN_SEAL),
        (ADDRESS, {1: bytes(32)}, SEALED, Reason.BROKEN_SEAL),
        (ADDRESS, {2: KEY}, SEALED, Reason.UNKNOWN_KEY),
        (ADDRESS, {1: KEY}, b"", Reason.BROKEN_SEAL),
        (ADDRESS, {1: KEY}, SEALED[:17], Reason.BROKEN_SEAL),
        (ADDRESS, {1: KEY}, b"\x02" + SEALED[1:], Reason.UNKNOWN_VERSION),
        (ADDRESS, {1: KEY}, b"\x01\x63" + SEALED[2:], Reason.UNKNOWN_VERSION),
        (ADDRESS, {1: KEY}, b"\x01\x02" + SEALED[2:], Reason.BROKEN_SEAL),
        (ADDRESS, {1: KEY}, SEALED.ljust(MAX_SEALED_BYTES + 1), Reason.TOO_LARGE),
    ],
    ids=range(10),
)
def test_bad_seals_are_refused_by_reason(address, keys, sealed, reason):
    with pytest.raises(RefusedError) as refusal:
        unseal(address, keys, sealed)
    assert refusal.value.reason == reason


def test_no_bit_can_be_changed():
    for bit in range(8 * len(SEALED)):
        changed = bytearray(SEALED)
        changed[bit // 8] ^= 1 << bit % 8
        with pytest.raises(RefusedError):
            unseal(ADDRESS, dict.fromkeys((0, 1, 3), KEY), bytes(changed))


def test_each_seal_differs_and_hides_its_content():
    assert seal(ADDRESS, 1, KEY, Kind.BATCH, b"56.1234567") != SEALED
    assert b"56.1" not in SEALED


def test_the_largest_delivery_fits_a_seal():
    delivery = Delivery(STREAM, MAX_SEQUENCE - 1, bytes(MAX_PACKED_BYTES), -(2**62), True, 2**31, 9)
    sealed = seal(ADDRESS, 1, KEY, Kind.BATCH, delivery.encode())
    assert decode(unseal(ADDRESS, {1: KEY}, sealed)[2], Delivery) == delivery


@pytest.mark.parametrize("message", MESSAGES)
def test_a_later_version_may_add_fields(message):
    longer = msgspec.msgpack.encode([*msgspec.msgpack.decode(message.encode()), "new"])
    assert decode(longer, type(message)) == message


@pytest.mark.parametrize(
    "fields",
    [
        {},
        [b"short", 0, b""],
        [STREAM, -1, b""],
        [STREAM, MAX_SEQUENCE, b""],
        [STREAM, 0, b"", 2**63 - 1],
        [STREAM, 0, b"", 0, False, 0, 0, msgspec.Raw(b"\x91" * 100_000 + b"\x90")],
        msgspec.Raw(b"\x93\xc6\xff\xff\xff\xff"),
    ],
    ids=range(7),
)
def test_bad_messages_are_malformed(fields):
    with pytest.raises(RefusedError, match="malformed"):
        decode(msgspec.msgpack.encode(fields), Delivery)


def test_a_nonce_has_a_limit():
    with pytest.raises(RefusedError, match="malformed"):
        decode(TimeRequest(bytes(33)).encode(), TimeRequest)


def test_a_topic_names_its_sender():
    address = Address("acme", "van.1")
    assert parse_up_topic(up_topic(address, 63)) == (address, 63)


@pytest.mark.parametrize("rest", ["1/acme", "1/Acme.van", "x/acme.van", "1/acme.van/2", "1/a.b\n"])
def test_bad_topics_are_refused(rest):
    with pytest.raises(RefusedError, match="bad_topic"):
        parse_up_topic(f"odolake/up/{rest}")
