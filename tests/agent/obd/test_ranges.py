"""An ECU that announces wider ranges than the standard's, as those of turbocharged engines do."""

import numpy as np
import pytest

from odolake_dbc.decoder import Decoder
from odolake_sim.obd import encoding
from odolake_sim.obd.ecu import Ecu
from odolake_sim.obd.elm import Elm327
from odolake_sim.obd.elm_bus import VehicleBus
from odolake_sim.obd.simulated_time import record
from odolake_wire.frames import Frame, Frames


def values(frames, origin=None):
    return {each.signal: each.value.tolist() for each in Decoder([]).decode(frames, origin).series}


def test_a_range_holds_for_its_own_batch_and_ecu():
    replies = [(0x7E8, "06414F0400204D"), (0x7E8, "03410B7F"), (0x7E8, "06413440009000")]
    replies += [(0x7E8, "03410B7E")]
    frames = Frames.of(
        Frame(n * 10_000, "obd", i, bytes.fromhex(d)) for n, (i, d) in enumerate(replies)
    )
    found = values(frames, np.array([0, 0, 0, 1], np.int32))
    assert found["IntakeManifoldPressure"] == pytest.approx([127 * 770 / 255, 126])
    assert found["OxygenSensor1LambdaByCurrent"] == pytest.approx([0x4000 * 4 / 65535])
    assert found["OxygenSensor1Current"] == pytest.approx([0x1000 * 32 / 32768])


def test_the_agent_reads_the_range_with_each_value_that_it_changes(monkeypatch):
    monkeypatch.setitem(encoding.ENCODERS, 0x4F, lambda state: bytes([0, 0, 0, 51]))
    monkeypatch.setitem(encoding.ENCODERS, 0x0B, lambda state: bytes([100]))
    ecu = Ecu(pids=frozenset({0x0B, 0x0C, 0x0D, 0x4F}))
    frames = record(Elm327(VehicleBus([ecu])), 20).frames
    step = np.cumsum(np.diff(frames.time_us, prepend=0) > 150_000).astype(np.int32)
    pressures = values(frames, step)["IntakeManifoldPressure"]
    assert len(pressures) > 10 and set(pressures) == {200}
