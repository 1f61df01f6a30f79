"""The simulated truck and the FMS DBC, each a check on the other."""

import can
import pytest
from click.testing import CliRunner

from odolake_dbc.decoder import Decoder
from odolake_sim.cli import main
from odolake_sim.truck import MAX_FAULTS, TruckState, truck_frames
from odolake_wire.frames import EXTENDED, Frame, Frames
from tests.dbc.decoding import by_signal, values

FAULTS = ((100, 1), (520_200, 31))


def test_the_truck_decodes_to_its_state_and_keeps_its_vin_to_itself():
    state = TruckState(82.5, 1250, 123_456.785, 31.05, 40, 91, -33.5, 151.25, 270, 12, FAULTS)
    frames = truck_frames(state, 0, 10_000_000)
    found = values(Decoder([]).decode(frames))
    expected = {
        "00 EEC1.EngineSpeed": [1250] * 500,
        "00 CCVS1.WheelBasedVehicleSpeed": [82.5] * 100,
        "00 LFE1.FuelRate": [31.05] * 100,
        "00 ET1.CoolantTemperature": [91] * 10,
        "17 VDHR.TotalVehicleDistance": [123_456.785] * 10,
        "17 DD1.FuelLevel": [40] * 10,
        "1C VP1.Latitude": [-33.5] * 10,
        "1C VP1.Longitude": [151.25] * 10,
        "1C VDS.Heading": [270] * 10,
        "1C VDS.Altitude": [12] * 10,
        "00 J1939_DM1.Count": [2] * 10,
        "00 J1939_DM1.SPN100_FMI1": [1] * 10,
        "00 J1939_DM1.SPN520200_FMI31": [1] * 10,
        "00 DM1.AmberWarningLamp": [1] * 10,
        **{f"00 DM1.{lamp}Lamp": [0] * 10 for lamp in ("Protect", "RedStop", "Malfunction")},
    }
    assert found == {f"can0/{name}": pytest.approx(each) for name, each in expected.items()}
    packets = frames.take(frames.can_id == EXTENDED | 0x1CEBFF17)
    assert packets.data[:, 1:].tobytes().startswith(f"{state.vin}*".encode())


def test_what_the_truck_does_not_know_gives_no_sample():
    found = by_signal(Decoder([]).decode(truck_frames(TruckState(speed_kmh=300), 0, 1_000_000)))
    assert not {"Latitude", "Heading", "WheelBasedVehicleSpeed"} & set(found)
    assert found["Count"] == [0]


def test_spans_that_meet_give_one_stream():
    state = TruckState(faults=tuple((spn + 1, 2) for spn in range(MAX_FAULTS)))
    whole = truck_frames(state, 0, 1_000_000)
    parts = [truck_frames(state, *span) for span in ((0, 60_000), (60_000, 1_000_000))]
    assert Frames.concat(parts).rows() == whole.rows()
    assert by_signal(Decoder([]).decode(whole))["Count"] == [MAX_FAULTS]


def test_the_command_plays_it_on_a_bus():
    arguments = "truck --interface virtual --channel lorry --seconds 0.2 --speed 60"
    with can.Bus("lorry", "virtual") as bus:
        result = CliRunner().invoke(main, f"{arguments} --fault 100:1 --fault 110:0")
        heard = list(iter(lambda: bus.recv(0), None))
    assert result.exit_code == 0, result.output
    assert all(message.is_extended_id for message in heard)
    rows = (Frame(0, "can0", each.arbitration_id | EXTENDED, bytes(each.data)) for each in heard)
    found = by_signal(Decoder([]).decode(Frames.of(rows)))
    assert (found["WheelBasedVehicleSpeed"], found["SPN110_FMI0"]) == ([60, 60], [1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--interface virtual --fault oil", "SPN:FMI"),
        ("--interface virtual --fault 100:32", "FMI of 0 to 31"),
        ("--interface nonsense", "--interface"),
    ],
)
def test_bad_options_name_the_remedy(arguments, words):
    result = CliRunner().invoke(main, f"truck --seconds 0 {arguments}")
    assert result.exit_code != 0
    assert words in result.output
