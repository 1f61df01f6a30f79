"""X.509 for vehicles. No certificate ends, since nobody will be there to renew one."""

import datetime as dt
import ipaddress
from collections.abc import Iterable, Sequence

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from odolake_collector.broker.authority import Identity

LONGEST_NAME = 64  # RFC 5280's bound on a common name
_START = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)  # where a clock with no battery starts
_END = dt.datetime(9999, 12, 31, 23, 59, 59, tzinfo=dt.UTC)  # RFC 5280's way to say "never"
_PEM = serialization.Encoding.PEM


def new_authority(name: str) -> Identity:
    signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    return _issue(name, None, [x509.BasicConstraints(ca=True, path_length=0), signs_only])


def new_client(name: str, issuer: Identity | None, serial: int | None = None) -> Identity:
    """Self-signed if it has no issuer. Its purpose keeps it from posing as the broker."""
    purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return _issue(name, issuer, [x509.BasicConstraints(False, None), purpose], serial)


def new_server(hosts: Sequence[str], issuer: Identity) -> Identity:
    purpose = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH])
    names = x509.SubjectAlternativeName(map(_host_name, dict.fromkeys(hosts)))
    return _issue("odolake broker", issuer, [x509.BasicConstraints(False, None), purpose, names])


def revocation_list(issuer: Identity, serials: Iterable[int]) -> bytes:
    """It never expires either: Mosquitto answers an expired list by locking everyone out."""
    name, key = _signer(issuer)
    revoked = [x509.RevokedCertificateBuilder(serial, _START).build() for serial in serials]
    builder = x509.CertificateRevocationListBuilder(name, _START, _END, [], revoked)
    return builder.sign(key, hashes.SHA256()).public_bytes(_PEM)


def is_issued(pem: bytes, issuer: Identity, serial: int) -> bool:
    try:
        certificate = x509.load_pem_x509_certificate(pem)
    except ValueError:
        return False
    return certificate.serial_number == serial and certificate.issuer == _signer(issuer)[0]


def _issue(
    name: str,
    issuer: Identity | None,
    extensions: Sequence[x509.ExtensionType],
    serial: int | None = None,
) -> Identity:
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    issuer_name, issuer_key = _signer(issuer) if issuer else (subject, key)
    builder = x509.CertificateBuilder(
        issuer_name, subject, key.public_key(), serial or x509.random_serial_number(), _START, _END
    )
    key_ids = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
    )
    for extension in (*extensions, *key_ids):
        critical = isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        builder = builder.add_extension(extension, critical)
    secret = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    certificate = builder.sign(issuer_key, hashes.SHA256()).public_bytes(_PEM)
    return Identity(certificate.decode(), secret.decode())


def _signer(issuer: Identity) -> tuple[x509.Name, ec.EllipticCurvePrivateKey]:
    key = serialization.load_pem_private_key(issuer.key.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return x509.load_pem_x509_certificate(issuer.certificate.encode()).subject, key


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
