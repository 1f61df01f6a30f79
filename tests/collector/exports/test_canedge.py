import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odolake_collector.importers.exports import canedge_message
from odolake_wire.errors import OdolakeError
from odolake_wire.samples import Name
from tests.collector.exports.reading import Read, us

START = us("2024-05-17T08:30:00Z")


@pytest.fixture
def parquet(tmp_path):
    path = tmp_path / "DEVICE/CAN2_gnss_speed/2024/05/17/1.parquet"
    path.parent.mkdir(parents=True)
    times = pa.array([START * 1000, None, START * 1000 + 5000], pa.timestamp("ns"))
    pq.write_table(pa.table({"t": times, "Speed": [0.1, 1.0, None], "Gear": [1, 2, 3]}), path)
    return path


def test_values_stay_exactly_as_they_are(parquet):
    result = Read(parquet)
    assert result.samples.rows() == [
        (START, Name("2", "CAN2_gnss_speed", "Speed"), 0.1),
        (START, Name("2", "CAN2_gnss_speed", "Gear"), 1),
        (START + 5, Name("2", "CAN2_gnss_speed", "Gear"), 3),
    ]
    assert result.units == {"Speed": "m/s", "Gear": ""}


def test_a_copy_needs_its_message_and_other_messages_have_no_units(parquet, tmp_path):
    copy = parquet.rename(tmp_path / "copy")
    with pytest.raises(OdolakeError, match="MESSAGE/yyyy"):
        Read(copy)
    assert Read(copy, message="CAN1_Wheels").units == {"Speed": "", "Gear": ""}


def test_a_cut_file_is_named_as_damaged(parquet):
    parquet.write_bytes(parquet.read_bytes()[:-20])
    with pytest.raises(OdolakeError, match="damaged Parquet"):
        Read(parquet)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3://bucket/AB/CAN1_EEC1/2024/05/17/a.parquet", "CAN1_EEC1"),
        ("C:\\lake\\AB\\LIN1_Door\\2024\\05\\17\\a.PARQUET", "LIN1_Door"),
        ("AB/CAN1_EEC1/a.parquet", None),
        ("AB/CAN1_EEC1/2024/05/17/a.csv", None),
    ],
)
def test_message_of_a_path(path, message):
    assert canedge_message(path) == message
