"""The configuration of `odolake broker init`, under a real Mosquitto."""

import datetime as dt
import socket
import ssl
import threading

import pytest
from cryptography import x509

from odolake_collector.broker import certificates
from odolake_collector.home import Home
from odolake_collector.vault.backup import back_up, restore
from odolake_wire import tls
from odolake_wire.broker import Broker
from odolake_wire.topics import Address, down_topic, up_topic
from tests.collector.harness import Fleet, candump, count_frames
from tests.field.brokers import Client, OwnBroker
from tests.parts import MOSQUITTO, wait_until

ONE, TWO = Address("acme", "van-one"), Address("acme", "van-two")


@pytest.fixture
def own(tmp_path):
    if not MOSQUITTO:
        pytest.skip("mosquitto is not installed")
    with OwnBroker(Fleet.at(tmp_path, devices=("van-one", "van-two")), tmp_path) as broker:
        yield broker


def test_a_vehicle_reaches_the_lake_with_nothing_but_its_folder(own, spawn, tmp_path):
    home = {"ODOLAKE_HOME": str(own.fleet.home.folder)}
    collector = spawn("odolake", "collect", "--no-upkeep", "--connections", 3, env=home)
    wait_until(lambda: collector.output.count("collecting from mqtts") == 3)
    log = candump(tmp_path / "drive.log", count_frames(range(50)))
    config = own.gateway("van-one") / "agent.toml"
    agent = spawn("odolake-agent", "run", "--config", config, "--replay", log)
    assert agent.wait() == 0, agent.output
    assert own.fleet.values() == list(range(50))
    assert collector.stop() == 0
    assert "van-one" not in own.process.output + collector.output


def test_a_device_has_its_own_topics_and_no_others(own):
    with own.collector() as collector, own.device("van-one") as one, own.device("van-two") as two:
        for client in (collector, one, two):
            client.subscribe("#", "odolake/up/+/+", down_topic(ONE), down_topic(TWO))
        one.publish(up_topic(TWO, 3), b"as another")
        one.publish(down_topic(TWO), b"as the collector")
        one.publish(up_topic(ONE, 3), b"own")
        two.publish(up_topic(TWO, 3), b"of two")
        collector.publish(down_topic(TWO), b"for two")
        collector.publish(down_topic(ONE), b"for one")
        # Each publish was confirmed, so whatever got through came before these.
        assert one.heard_until(b"for one") == {b"for one"}
        assert two.heard_until(b"for two") == {b"for two"}
        assert collector.heard_until(b"of two") == {b"own", b"of two"}


def test_a_device_cannot_take_over_the_connection_of_another(own):
    with own.collector() as collector, own.device("van-two") as two:
        two.subscribe(down_topic(TWO))
        with own.device("van-one", client_id=str(TWO)):
            collector.publish(down_topic(TWO), b"still there")
            assert two.heard_until(b"still there")


def test_only_our_certificates_open_each_port(own, tmp_path):
    folder = own.gateway("van-one")
    stranger = certificates.new_client(str(ONE), certificates.new_authority("another"))
    (folder / "stranger.pem").write_bytes(stranger.pem)
    for url, cert_file in (
        (own.vehicle_url, None),
        (own.vehicle_url, "stranger.pem"),
        (own.collector_url, "device.pem"),
    ):
        broker = Broker(url=url, ca_file="broker-ca.pem", cert_file=cert_file)
        with pytest.raises(OSError), Client(broker, folder):
            pass


def test_a_revoked_certificate_stays_out_when_its_device_comes_back(own, tmp_path):
    old = own.gateway("van-one")
    own.fleet.run("device", "revoke", "acme", "van-one")
    own.fleet.run("device", "rotate", "acme", "van-one", "--out", tmp_path / "new")
    assert "1 certificates are revoked" in own.restart()
    with pytest.raises(OSError), own.client_of(old):
        pass
    with own.client_of(tmp_path / "new"), own.device("van-two"):
        pass


def test_certificates_outlast_the_vehicle_and_are_private(own):
    path = own.gateway("van-one") / "device.pem"
    first = path.read_bytes()
    for each in (path, path.with_name("broker-ca.pem"), own.folder / "server.pem"):
        certificate = x509.load_pem_x509_certificate(each.read_bytes())
        assert certificate.not_valid_before_utc.year == 1970
        assert certificate.not_valid_after_utc.year == 9999
        assert not each.stat().st_mode & 0o077
    own.gateway("van-one")
    assert path.read_bytes() == first
    issuer_key = Home.open(own.fleet.home.folder).authority.issuer.key.encode()
    assert not any(issuer_key in f.read_bytes() for f in [*own.folder.iterdir(), path])


def test_a_restored_vault_has_the_same_authority(own, tmp_path):
    home, restored = Home.open(own.fleet.home.folder), Home.open(tmp_path / "restored")
    restore(restored.vault, back_up(home.vault, "a long passphrase"), "a long passphrase")
    with Client(restored.broker, restored.folder):
        assert restored.authority == home.authority


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mqtts://example.org"], "without scheme or port"),
        (["example.org", "--port", 8884], "a port each"),
        (["example.org", "--bind", "all"], "give an address"),
    ],
)
def test_mistakes_are_named(tmp_path, arguments, message):
    fleet = Fleet.at(tmp_path, devices=())
    assert message in fleet.run("broker", "init", *arguments, "--out", tmp_path / "b", fails=True)
    assert Home.open(fleet.home.folder).authority is None


def shake_hands(folder, server, issuer, host="localhost"):
    (folder / "server.pem").write_bytes(server.pem)
    (folder / "ca.pem").write_text(issuer.certificate)
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(folder / "server.pem")
    near, far = socket.socketpair()
    with serving.wrap_socket(far, server_side=True, do_handshake_on_connect=False) as served:
        thread = threading.Thread(target=_try, args=(served.do_handshake,))
        thread.start()
        try:
            context = tls.client_context(str(folder / "ca.pem"), None, None)
            context.wrap_socket(near, server_hostname=host).close()
        finally:
            thread.join()


def _try(action):
    try:
        action()
    except OSError:
        return


@pytest.fixture
def dated(monkeypatch):
    """Makes what is issued next valid for these years, as a public authority's would be."""

    def years(start, end):
        monkeypatch.setattr(certificates, "_START", dt.datetime(start, 1, 1, tzinfo=dt.UTC))
        monkeypatch.setattr(certificates, "_END", dt.datetime(end, 1, 1, tzinfo=dt.UTC))

    return years


def test_a_clock_years_behind_still_verifies_the_server(tmp_path, dated):
    dated(2090, 2091)  # so that this machine's clock is decades behind
    issuer, other = certificates.new_authority("ours"), certificates.new_authority("other")
    server = certificates.new_server(["localhost"], issuer)
    shake_hands(tmp_path, server, issuer)
    for wrong, why in (
        (certificates.new_server(["localhost"], other), "issuer"),
        (certificates.new_server(["elsewhere.example"], issuer), "Hostname mismatch"),
        (certificates.new_client("localhost", issuer), "purpose"),
    ):
        with pytest.raises(ssl.SSLCertVerificationError, match=why):
            shake_hands(tmp_path, wrong, issuer)


@pytest.mark.parametrize("expired", ["server", "issuer"])
def test_an_expired_certificate_is_refused_even_in_1970(tmp_path, dated, monkeypatch, expired):
    dated(2019, 2020 if expired == "issuer" else 2090)
    issuer = certificates.new_authority("ours")
    dated(2019, 2020 if expired == "server" else 2090)
    server = certificates.new_server(["localhost"], issuer)
    monkeypatch.setattr(tls.time, "time", lambda: 0.0)
    with pytest.raises(ssl.SSLCertVerificationError, match=r"expired on .* 2020"):
        shake_hands(tmp_path, server, issuer)
