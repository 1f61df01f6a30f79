import uuid

import boto3
import pytest
from cfnlint.api import lint

from odolake_collector.home import Home
from odolake_collector.lake.specs import TABLES
from tests.collector.harness import Fleet, counting


def test_cfn_lint_passes_the_template(fleet):
    text = fleet.run("provision", "big-fleet", "--bucket", "big-fleet-lake", "--template")
    assert lint(text) == []
    assert lint(text.replace("AES256", "ROT13")) != []


def test_provisioning_twice_against_moto(fleet, bucket):
    name = f"t{uuid.uuid4().hex[:8]}"
    assert f"--lake s3://{name}" in fleet.run("provision", name, "--bucket", name)
    fleet.run("tenant", "add", name, "--lake", f"s3://{name}")
    said = fleet.run("provision", name)

    s3 = boto3.client("s3")
    assert all(s3.get_public_access_block(Bucket=name)["PublicAccessBlockConfiguration"].values())
    assert "AES256" in str(s3.get_bucket_encryption(Bucket=name))
    rules = {r["ID"]: r for r in s3.get_bucket_lifecycle_configuration(Bucket=name)["Rules"]}
    assert rules["exports"]["Expiration"] == {"Days": 7}
    [reader] = [line.split()[1] for line in said.splitlines() if line.endswith("-reader")]
    policy = boto3.client("iam").get_policy_version(PolicyArn=reader, VersionId="v1")
    statements = policy["PolicyVersion"]["Document"]["Statement"]
    assert all(a.split(":")[1].startswith(("Get", "List")) for s in statements for a in s["Action"])
    assert all(name in arn or arn.endswith(":catalog") for s in statements for arn in s["Resource"])
    tables = boto3.client("glue").get_tables(DatabaseName=f"odolake_{name}")["TableList"]
    locations = {table["Name"]: table["StorageDescriptor"]["Location"] for table in tables}
    assert locations == {spec.name: f"s3://{name}/{spec.name}" for spec in TABLES}

    theirs = Fleet(fleet.home, name)
    theirs.add("van-one")
    theirs.collect(theirs.sealed(counting(0)))
    assert theirs.values() == [0, 1, 2, 3, 4]


def test_the_vault_is_never_where_a_reader_can_read(tmp_path, bucket):
    fleet = Fleet(Home.open(tmp_path))
    fleet.run("init", "--vault", f"{bucket}/vault")
    assert "inside the lake" in fleet.run("provision", "acme", "--bucket", bucket, fails=True)
    assert "inside the lake" in fleet.run("init", "--lake", bucket, fails=True)


def test_init_makes_missing_buckets_private_and_leaves_others_alone(tmp_path, bucket):
    fleet, new = Fleet(Home.open(tmp_path)), f"{bucket}-vault"
    assert "--make-buckets" in fleet.run("init", "--lake", f"{bucket}/lake", "--vault", new)
    said = fleet.run("init", "--make-buckets")
    assert [line for line in said.splitlines() if "Made" in line] == [f"Made {new}"]
    s3 = boto3.client("s3")
    block = s3.get_public_access_block(Bucket=new.removeprefix("s3://"))
    assert all(block["PublicAccessBlockConfiguration"].values())
    with pytest.raises(s3.exceptions.ClientError, match="NoSuchPublicAccessBlock"):
        s3.get_public_access_block(Bucket=bucket.removeprefix("s3://"))
    fleet.run("tenant", "add", "acme")


def test_no_tenant_takes_over_the_glue_database_of_another(fleet):
    fleet.run("tenant", "add", "big-fleet")
    said = fleet.run("provision", "big_fleet", "--bucket", "other-lake", "--template", fails=True)
    assert "tenant big-fleet has the Glue database odolake_big_fleet" in said
