"""Each example file in the manual is loaded as the product loads it, and each query is run."""

import json
import re
import tomllib

import msgspec
import pytest
from cfnlint.api import lint

from odolake_collector.aggregate.episodes.events import Rules
from odolake_collector.aggregate.episodes.places import parse_places
from odolake_collector.aggregate.summary.config import SummaryConfig
from odolake_collector.fleet.bulk import read_rows
from odolake_collector.home import Config
from odolake_collector.query import query
from odolake_collector.rights.request import Request
from odolake_wire.agent_config import AgentConfig
from odolake_wire.errors import OdolakeError
from odolake_wire.profile import Profile
from odolake_wire.settings import convert_settings, load_settings
from tests.collector.harness import DBC, Fleet, counting
from tests.parts import ROOT
from tests.system.pages import PAGES, blocks

IDENTITY = {"tenant": "acme", "device": "van", "shard": 0, "key_id": 1, "key": bytes(32)}


def agent_toml(path):
    """The examples leave out what `device add` writes."""
    path.write_bytes(msgspec.toml.encode(IDENTITY | tomllib.loads(path.read_text())))
    load_settings(path, AgentConfig)


def devices_csv(path):
    for name in re.findall(r"[\w-]+\.dbc", path.read_text()):
        path.with_name(name).write_text(DBC)
    assert read_rows(path)


def iam_policy(path):
    """AWS reads these, and cfn-lint stands in for it."""
    document = json.loads(path.read_text().replace("ARN", "arn:aws:iot:eu-west-1:123456789012"))
    policy = {"Type": "AWS::IAM::ManagedPolicy", "Properties": {"PolicyDocument": document}}
    if "Statement" not in document:
        raise OdolakeError("it is no policy")
    problems = lint(json.dumps({"Resources": {"Policy": policy}}))
    # Its variables are the broker's, and not CloudFormation's.
    assert [problem for problem in problems if problem.rule.id != "E1029"] == []


LOADERS = {
    "odolake.toml": lambda path: load_settings(path, Config),
    "agent.toml": agent_toml,
    "profile.toml": lambda path: load_settings(path, Profile),
    "rules.toml": lambda path: load_settings(path, Rules),
    "aggregations.json": lambda path: convert_settings(
        json.loads(path.read_text()), SummaryConfig, path.name
    ),
    "places.json": lambda path: parse_places(json.loads(path.read_text()), path.name),
    "requests.json": lambda path: [
        Request.parse(json.loads(line), path.name) for line in path.read_text().splitlines()
    ],
    "policy.json": iam_policy,
    "devices.csv": devices_csv,
}
# What a page's blocks may be, so that one file's example cannot pass as another's.
CLAIMS = {
    "aggregation.md": ["rules.toml", "aggregations.json", "places.json"],
    "broker.md": ["odolake.toml"],
    "aws.md": ["policy.json"],
    "collector.md": ["devices.csv"],
    "gateway.md": ["agent.toml"],
    "obd.md": ["agent.toml"],
    "privacy.md": ["requests.json"],
    "profiles.md": ["profile.toml"],
}


def examples(*languages):
    return [
        pytest.param(page, language, text, id=f"{page.stem}-{language}-{number}")
        for page in PAGES
        for language in languages
        for number, text in enumerate(blocks(page, language))
    ]


@pytest.mark.parametrize(
    ("page", "language", "text"), examples("toml", "json", "jsonl", "geojson", "csv", "yaml")
)
def test_an_example_file_loads(page, language, text, tmp_path):
    refusals = {}
    for name in CLAIMS.get(page.name, ()):
        if name.endswith(f".{language}"):
            (tmp_path / name).write_text(text)
            try:
                LOADERS[name](tmp_path / name)
                return
            except (OdolakeError, json.JSONDecodeError) as error:
                refusals[name] = str(error)
    pytest.fail(f"no loader takes this block of {page.name}: {refusals}")


def test_no_example_file_lacks_its_language():
    untagged = (text for page in PAGES for text in blocks(page, ""))
    assert not [text for text in untagged if re.match(r'\s*(\{\s*"|\[+\w+\]+\n|\w+ = )', text)]


def test_deploy_holds_no_example_that_is_passed_over():
    """tests/field/test_container.py reads the compose file."""
    assert not [f for f in (ROOT / "deploy").rglob("*") if f.suffix in (".toml", ".json", ".csv")]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    fleet = Fleet.at(tmp_path_factory.mktemp("examples"))
    fleet.collect(fleet.sealed(counting(0)))
    return fleet.home


def queries():
    commands = r'^odolake sql \S+ "([^"]+)"'
    in_shell = (
        pytest.param(page, "sh", sql, id=f"{page.stem}-sh-{number}")
        for page in PAGES
        for number, sql in enumerate(re.findall(commands, page.read_text(), re.MULTILINE))
    )
    return [*examples("sql"), *in_shell]


@pytest.mark.parametrize(("page", "language", "text"), queries())
def test_an_example_query_runs(page, language, text, lake):
    with query(lake, "acme", text) as reader:
        assert reader.read_all().num_columns
