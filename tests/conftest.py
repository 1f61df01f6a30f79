import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from odolake_collector import environment
from tests import parts

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")
environment.disregard()
os.environ.update(parts.AWS_ENVIRONMENT)


@pytest.fixture(scope="session")
def recordings():
    if not parts.RECORDINGS.is_dir():
        pytest.skip("the public recordings are not here; see docs/testing.md")
    return parts.RECORDINGS


@pytest.fixture
def spawn(tmp_path):
    """spawn("odolake", "collect") starts a program of this environment, killed after the test."""
    started = []

    def start(program, *arguments, port=None, env=None):
        log = tmp_path / f"{program}-{len(started)}.log"
        started.append(parts.Process([parts.BIN / program, *arguments], log, port, env))
        return started[-1].start()

    yield start
    for process in started:
        process.kill()


@pytest.fixture
def mosquitto(tmp_path):
    """A running broker, at `.port`."""
    if not parts.MOSQUITTO:
        pytest.skip("mosquitto is not installed")
    broker = parts.mosquitto_process(tmp_path, parts.free_port()).start()
    yield broker
    broker.kill()


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    server = parts.moto_process(tmp_path_factory.mktemp("moto"), parts.free_port()).start()
    yield server
    server.kill()


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """The s3:// URL of a new, empty bucket, with the environment pointing at its server."""
    import boto3

    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3_server.port}")
    name = f"test-{uuid.uuid4().hex[:12]}"
    boto3.client("s3").create_bucket(Bucket=name)
    return f"s3://{name}"


@pytest.fixture(params=["folder", "s3"])
def storage_url(request, tmp_path):
    """Runs a test on a folder and on an S3 server."""
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "storage")
