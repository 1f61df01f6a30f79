"""The image, built with buildah, between Mosquitto with mutual TLS and an S3 server."""

import json
import os
import shutil
import signal
import ssl
import subprocess
import uuid
from pathlib import Path

import pytest
import yaml

from odolake_collector import environment
from odolake_collector.cli import main
from odolake_collector.home import Config, Home
from tests.collector.harness import DBC, Fleet, candump, count_frames
from tests.field.brokers import mosquitto_on
from tests.parts import AWS_ENVIRONMENT, ROOT, Process, free_port, wait_until

BASE = "localhost/odolake-base:latest"  # made by .ci/container
# Neither needs privileges beyond root's own, so they work inside a container too.
BUILDAH = ["env", "STORAGE_DRIVER=vfs", "buildah"]
ISOLATION = ["--isolation", "chroot", "--network", "host"]
USER = 10001


def buildah(*arguments):
    result = subprocess.run([*BUILDAH, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout.strip()


@pytest.fixture(scope="module")
def image():
    if os.geteuid() or not shutil.which("buildah") or not buildah("images", "-q"):
        pytest.skip("needs root and buildah; run .ci/container")
    name = f"localhost/odolake-test-{uuid.uuid4().hex[:8]}"
    # The build trusts whom this machine trusts, should a proxy stand before the package index.
    trusted = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    buildah(
        *("bud", *ISOLATION, "--format", "docker", "--pull-never", "--tag", name),
        *("--build-arg", f"BASE={BASE}", "--build-arg", "SSL_CERT_FILE=/run/trusted.pem"),
        *("--build-arg", "PIP_CERT=/run/trusted.pem", "-v", f"{trusted}:/run/trusted.pem:ro"),
        *("--ignorefile", ROOT / "deploy/Containerfile.dockerignore"),
        *("--file", ROOT / "deploy/Containerfile", ROOT),
    )
    yield name
    buildah("rmi", "--force", name)


def collector_under(pid):
    """The id of the process that the image's command became."""
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            command = Path(f"/proc/{child}/cmdline").read_text().split("\0")
            if command[0].startswith("/opt/odolake/bin/python"):
                return int(child)
            if found := collector_under(child):
                return found
    return None


@pytest.mark.field
@pytest.mark.timeout(900)
def test_the_image_ingests_through_mutual_tls_into_s3(image, bucket, spawn, tmp_path):
    config = json.loads(buildah("inspect", "--type", "image", image))["Docker"]["config"]
    container, shared = buildah("from", "--pull-never", image), tmp_path / "shared"
    shared.mkdir()
    (shared / "test.dbc").write_text(DBC)
    os.chown(shared, USER, USER)
    places = {"lake": f"{bucket}/lake", "vault": f"{bucket}/vault"}
    settings = {name: os.environ[name] for name in AWS_ENVIRONMENT}
    settings |= {f"ODOLAKE_{name.upper()}": url for name, url in places.items()}
    settings |= {"ODOLAKE_MONITOR": free_port()}
    run = ["run", *ISOLATION, "-v", f"{shared}:/shared"]
    run += [*(f"--env={name}={value}" for name, value in settings.items()), container, "--"]

    def odolake(*arguments):
        return buildah(*run, *config["Entrypoint"], *arguments)

    port = free_port()
    odolake(
        *("broker", "init", "localhost", "--port", port, "--collector-port", free_port()),
        *("--out", "/shared/broker", "--installed-at", shared / "broker"),
    )
    odolake("tenant", "add", "acme")
    odolake("device", "add", "acme", "van-one", "--dbc", "/shared/test.dbc", "--out", "/shared/van")
    health_check = [*BUILDAH, *run, *config["Healthcheck"]["Test"][1:]]
    assert subprocess.run(health_check, capture_output=True).returncode == 1

    broker = mosquitto_on(shared / "broker", port)
    command = [*BUILDAH, *run, *config["Entrypoint"], *config["Cmd"]]
    collector, pid = Process(command, tmp_path / "collector.log").start(), None
    try:
        wait_until(lambda: "collecting from" in collector.output or not collector.running)
        pid = collector_under(collector.popen.pid)
        assert pid, collector.output
        assert Path(f"/proc/{pid}").stat().st_uid == USER
        assert subprocess.run(health_check, capture_output=True).returncode == 0
        log = candump(tmp_path / "drive.log", count_frames(range(200)))
        shutil.copytree(shared / "van", tmp_path / "van")
        agent = spawn(
            "odolake-agent", "run", "--config", tmp_path / "van/agent.toml", "--replay", log
        )
        assert agent.wait() == 0, agent.output + collector.output
        os.kill(pid, signal.SIGTERM)
        assert collector.wait() == 0, collector.output
    finally:
        if pid and collector.running:
            os.kill(pid, signal.SIGKILL)
        collector.kill()
        broker.kill()
    assert Fleet(Home(tmp_path / "reader", Config(**places))).values() == list(range(200))
    lines = [json.loads(line) for line in collector.output.splitlines()]
    assert sum(line.get("values", 0) for line in lines) >= 200


def test_the_compose_file_uses_settings_and_options_that_exist():
    services = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
    known = {*environment.VARIABLES, *(f"ODOLAKE_{p.name.upper()}" for p in options("collect"))}
    used = {name for name in services["collector"]["environment"] if name.startswith("ODOLAKE_")}
    assert {"ODOLAKE_LAKE", "ODOLAKE_VAULT"} <= used <= known
    group, name, *arguments = services["broker-init"]["command"]
    given = main.commands[group].commands[name].make_context(name, arguments).params
    assert given["collector_host"] in services
    assert str(given["installed_at"]) == services["mosquitto"]["volumes"][0]["target"]
    assert services["mosquitto"]["ports"] == [f"${{BROKER_BIND:-127.0.0.1}}:8883:{given['port']}"]


def options(command):
    return main.commands[command].params
