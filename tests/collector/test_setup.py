import subprocess
import sys

import pytest

from odolake_collector.home import Home
from odolake_collector.storage import open_store
from odolake_wire.agent_config import AgentConfig
from odolake_wire.settings import load_settings
from tests.collector.harness import DBC, Fleet, counting, read_table


def test_tenant_add_says_what_the_policy_keeps(fleet):
    said = fleet.run("tenant", "add", "new", "--timezone", "America/Lima")
    assert "resolution 8" in said and "exact positions, for 30 days" in said
    assert "archive keeps:  nothing" in fleet.run("tenant", "add", "blind", "--location", "none")
    assert "new\tcoarse\tAmerica/Lima" in fleet.run("tenant", "list")


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory):
    return Fleet.at(tmp_path_factory.mktemp("mistakes"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tenant", "add", "../up"], "cannot name a tenant"),
        (["tenant", "add", "acme", "--location", "exact"], "odolake tenant set"),
        (["tenant", "add", "new", "--timezone", "Mars/Base"], "Mars/Base"),
        (["tenant", "add", "new", "--lake", "lake/acme/new"], "overlaps the lake of tenant acme"),
        (["tenant", "add", "new", "--lake", "."], "lies inside the lake"),
        (["device", "add", "nobody", "van"], "odolake tenant add nobody"),
        (["device", "add", "acme", "a/b"], "cannot name a device"),
        (["device", "add", "acme", "van", "--dbc", "absent.dbc"], "No such file"),
        (
            ["device", "add", "acme", "van-one", "--role", "speed=Motion.Sped"],
            "Motion.VehicleSpeed",
        ),
        (["device", "add", "acme", "van-one", "--role", "pace=A.B"], "ROLE is one of speed"),
        (["device", "add", "acme", "van-one", "--role", "speed=Place.Latitude"], "true unit"),
        (["device", "add", "acme", "van-one", "--role", "latitude=Place.Latitude"], "together"),
        (["init", "--broker", "mqtt://broker.example:1883"], "needs TLS"),
        (["init", "--lake", "gs://bucket"], "s3://BUCKET"),
        (["init", "--vault", "/elsewhere"], "moves no data"),
        (["init", "--archive", "/elsewhere"], "copy the archive"),
        (["export", "acme", "--table", "trips", "--device", ""], "--device is empty"),
        (["export", "acme", "--table", "trips", "--vehicle="], "--vehicle is empty"),
        (["export", "acme", "--table", "track", "-o", "/dev/null/a.geojson"], "writes no .geojson"),
        (["collect", "--replica", "3/2"], "2/3"),
    ],
)
def test_a_mistake_gets_one_message_with_the_remedy(unchanging, arguments, message):
    assert message in unchanging.run(*arguments, fails=True)


def test_a_bad_config_names_the_file_the_key_and_the_remedy(fleet):
    (fleet.home.folder / "odolake.toml").write_text('[broker]\nurll = "mqtt://127.0.0.1"\n')
    said = fleet.run("tenant", "list", fails=True)
    assert "odolake.toml: unknown key `broker.urll`; did you mean `url`?" in said


def test_device_add_writes_what_the_vehicle_needs(fleet, tmp_path):
    out = tmp_path / "van"
    add = "device", "add", "acme", "van", "--out", out
    said = fleet.run(*add, "--dbc", f"can0={fleet.dbc_path}", "--can", "can0", "--gnss", "auto")
    assert "Motion.VehicleSpeed" in said and "Body: VIN_1" in said
    assert "no vehicle can reach it" in said
    config, device = load_settings(out / "agent.toml", AgentConfig), fleet.device("van")
    assert (config.key, config.shard, config.can[0].channel) == (
        device.keys[1],
        device.shard,
        "can0",
    )
    assert (out / "agent.toml").stat().st_mode & 0o077 == 0
    assert (fleet.home.folder / "vault").stat().st_mode & 0o077 == 0

    fleet.run("init", "--broker", "mqtts://broker.example")
    assert "no vehicle can reach it" not in fleet.run(*add)
    again = load_settings(out / "agent.toml", AgentConfig)
    assert (again.key, again.can, again.broker.port) == (config.key, config.can, 8883)
    assert fleet.device("van") == device
    assert "belongs to acme.van" in fleet.run(
        "device", "add", "acme", "car", "--out", out, fails=True
    )


def test_under_none_the_agent_is_told_what_holds_a_position(tmp_path):
    fleet = Fleet.at(tmp_path, location="none")
    fleet.run("device", "add", "acme", "van-one", "--out", tmp_path / "van")
    config = load_settings(tmp_path / "van" / "agent.toml", AgentConfig)
    assert (config.location, config.withheld_ids) == ("none", (258,))
    assert {65267, 65256} <= set(config.withheld_pgns)


def test_the_catalog_has_units_roles_and_value_names_but_nothing_withheld(fleet):
    catalog = {(row["message"], row["signal"]): row for row in fleet.rows("catalog")}
    assert catalog["Motion", "VehicleSpeed"]["role"] == "speed"
    assert catalog["OBD_0C", "EngineSpeed"]["unit"] == "rpm"
    assert dict(catalog["Body", "Door"]["value_names"]) == {0: "shut", 1: "open"}
    assert ("Body", "VIN_1") not in catalog


def test_a_dbc_that_changes_a_scale_is_reported(fleet, tmp_path):
    (original := tmp_path / "original.dbc").write_text(DBC)
    fleet.dbc_path.write_text(DBC.replace('(0.01,0) [0|0] "km/h"', '(0.02,0) [0|0] "mph"'))
    said = fleet.run("device", "add", "acme", "van-one", "--dbc", fleet.dbc_path)
    assert "Motion.VehicleSpeed: raw * 0.01 + 0 km/h becomes raw * 0.02 + 0 mph" in said
    assert [r["unit"] for r in fleet.rows("catalog") if r["message"] == "Motion"] == ["mph"]
    assert "becomes" in fleet.run(
        "import", "acme", "van-one", "absent", "--dbc", original, fails=True
    )


def test_a_tenant_can_have_a_bucket_of_its_own(fleet, bucket):
    fleet.run("tenant", "add", "apart", "--lake", bucket)
    apart = Fleet(Home.open(fleet.home.folder), "apart")
    apart.add("van-one")
    apart.collect(apart.sealed(counting(0)))
    assert len(read_table(open_store(f"{bucket}/signals"))) == 5
    assert not (fleet.home.folder / "lake" / "apart").exists()


def test_storage_that_cannot_be_reached_is_one_message(tmp_path):
    fleet = Fleet(Home.open(tmp_path))
    fleet.run("init", "--vault", "s3://closed/vault")  # the tests' endpoint is a closed port
    assert "s3://closed/vault" in fleet.run("tenant", "add", "acme", fails=True)


def test_without_the_extra_a_command_says_what_to_install(tmp_path):
    script = (
        "import sys; sys.modules['pyarrow'] = None; from odolake_collector.cli import run; run()"
    )
    command = [sys.executable, "-c", script, "tenant", "add", "acme"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert "pip install '.[collector]'" in result.stderr and "Traceback" not in result.stderr


def test_a_place_with_the_users_own_files_is_refused(fleet, bucket):
    open_store(bucket).put("trips/mine.csv", b"mine")
    assert "trips holds data" in fleet.run("tenant", "add", "new", "--lake", bucket, fails=True)
    assert "holds other data" in fleet.run("provision", "new", "--bucket", bucket, fails=True)


def test_a_dbc_replaces_only_that_of_its_own_bus(fleet, tmp_path):
    for name, bus in (("a", "can1"), ("b", "can2"), ("c", "can1")):
        (tmp_path / f"{name}.dbc").write_text(DBC + f'CM_ "{name}";')
        said = fleet.run(
            "device", "add", "acme", "van-one", "--dbc", f"{bus}={tmp_path}/{name}.dbc"
        )
    assert "DBCs: test.dbc, can2=b.dbc, can1=c.dbc" in said


def test_a_shorter_retention_is_asked_about(fleet):
    assert "for good" in fleet.run("tenant", "set", "acme", "--keep", "30", input="n\n", fails=True)
    assert fleet.tenant.keep_days == {}


def test_the_archive_is_never_inside_the_lake(tmp_path):
    fleet = Fleet(Home.open(tmp_path))
    said = fleet.run("init", "--lake", "s3://fleet", "--archive", "s3://fleet", fails=True)
    assert "the archive (s3://fleet) lies inside the lake" in said
