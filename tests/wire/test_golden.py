"""Bytes of format 1. Vehicles hold such bytes for years, so these are never regenerated."""

import pytest

from odolake_wire.codec import unpack
from odolake_wire.messages import decode
from odolake_wire.seal import Kind, unseal
from tests.wire.examples import ADDRESS, BATCH, FRAMES, KEY, MESSAGES, SAMPLES

PACKED = bytes.fromhex(
    "0128b52ffd604000cd0600528b2b33604fd218184121c4022308b29a22ea9b8481ee28546ae2c5793332ed1f"
    "283d14a3ed485b08d6ceaf21811bf48e238834b9650affff0c9882118e0988f3b9c00b702531c422899a0d24"
    "6115825ffa1529d2cc1d2073b2ef19220bfb078b5b55b8050503f4e6ee7b6ff74bb6d69a0e38cdd5e05d7e5e"
    "dca44c3d659a6e2eda6058c5c5816d2c3e141f0da6e3ba20accce3e94c641aa1083b1a892c042b0ae1203654"
    "5506c2088b72881e9a1bff431120b082c90b07c13160fcc0613093dc3c8d2bb94a8b7b2d3b5c4296c5a3c2ed"
    "a28d39a20d763901"
)
SEALED = bytes.fromhex(
    "01010201c68faf1a85d33302e2474805c908ca40b2058835b9b27859772d571a8d249b81b5ff79"
)
ENCODED = [
    bytes.fromhex("97c410000102030405060708090a0b0c0d0e0fcd012cc4067061636b6564fbc34d0c"),
    bytes.fromhex(
        "919495c410000102030405060708090a0b0c0d0e0fcd012c004da377687995c410000102030405060708090a"
        "0b0c0d0e0fcd012c014da377687995c410000102030405060708090a0b0c0d0e0fcd012c024da377687995c4"
        "10000102030405060708090a0b0c0d0e0fcd012c034da3776879"
    ),
    bytes.fromhex("91c4056e6f6e6365"),
    bytes.fromhex("92c4056e6f6e6365cf000652e68bb34000"),
]


def test_a_packed_batch_still_opens():
    batch = unpack(PACKED)
    assert (batch.frames.rows(), batch.samples.rows()) == (FRAMES, SAMPLES)
    assert (batch.resolution_us, batch.profile_version, batch.vin) == (1, 3, BATCH.vin)


def test_a_seal_still_opens():
    assert unseal(ADDRESS, {258: KEY}, SEALED) == (Kind.BATCH, 258, b"content")


@pytest.mark.parametrize(("encoded", "message"), list(zip(ENCODED, MESSAGES, strict=True)))
def test_each_message_still_opens(encoded, message):
    assert decode(encoded, type(message)) == message
