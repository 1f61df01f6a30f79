"""How either end reaches the MQTT broker."""

import ipaddress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from odolake_wire.errors import OdolakeError
from odolake_wire.settings import Settings

if TYPE_CHECKING:
    from paho.mqtt.client import Client

DEFAULT_URL = "mqtt://127.0.0.1:1883"
KEEPALIVE_S = 60


class Broker(Settings, frozen=True):
    """The `[broker]` table of both programs. Files are relative to the configuration file."""

    url: str = DEFAULT_URL  # any MQTT 3.1.1 broker; off loopback it must be `mqtts://`
    username: str | None = None  # for a broker that asks for a login
    password: str | None = None  # that user's
    ca_file: str | None = None  # the broker's authority, in PEM; without it, the system's
    cert_file: str | None = None  # the client's certificate, in PEM
    key_file: str | None = None  # its key, unless `cert_file` holds that too

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("mqtt", "mqtts") or not parts.hostname or parts.port == 0:
            raise ValueError("write the broker's url as mqtts://HOST:PORT")
        if parts.username is not None:
            raise ValueError("give `username` and `password` as keys of [broker], not in its url")
        if not self.tls and not self.loopback:
            raise ValueError(f"a broker off loopback needs TLS; use mqtts://{parts.hostname}:8883")

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def port(self) -> int:
        return urlsplit(self.url).port or (8883 if self.tls else 1883)

    @property
    def tls(self) -> bool:
        return urlsplit(self.url).scheme == "mqtts"

    @property
    def loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def client(self, client_id: str, folder: Path, kind: "type[Client] | None" = None) -> "Client":
        """A client that is not yet connected. Its session is clean: no broker is a store."""
        from paho.mqtt.client import Client
        from paho.mqtt.enums import CallbackAPIVersion

        from odolake_wire.tls import client_context

        client = (kind or Client)(CallbackAPIVersion.VERSION2, client_id, clean_session=True)
        if self.username is not None:
            client.username_pw_set(self.username, self.password)
        if self.tls:
            names = (self.ca_file, self.cert_file, self.key_file)
            ca, cert, key = (str(folder / name) if name else None for name in names)
            try:
                client.tls_set_context(client_context(ca, cert, key))
            except (OSError, ValueError) as error:
                raise OdolakeError(
                    f"cannot load the broker's TLS files ({error}); check `ca_file`, `cert_file`"
                    f" and `key_file` of [broker], which are relative to {folder}"
                ) from error
        return client
