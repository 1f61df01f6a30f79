"""TLS for a machine whose clock may be years behind, as a gateway's is until it hears the time.

To such a clock the broker's certificate is "not yet valid", and the true time comes through the
broker. So a certificate's start alone goes unchecked. Chain, purpose, host name and end do not.
"""

import ssl
import time
from typing import Any

_NO_CHECK_TIME = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME, which Python does not name
_NOT_BEFORE_S = 1_767_225_600  # 2026: whatever the clock says, it is no earlier than this


class _Socket(ssl.SSLSocket):
    def do_handshake(self, block: bool = False) -> None:
        super().do_handshake(block)
        now_s = max(time.time(), _NOT_BEFORE_S)
        connection: Any = self._sslobj  # type: ignore[attr-defined]  # public from Python 3.13 on
        for certificate in connection.get_verified_chain():
            end = certificate.get_info()["notAfter"]
            if ssl.cert_time_to_seconds(end) < now_s:
                self.close()
                raise ssl.SSLCertVerificationError(
                    1, f"the broker's certificate expired on {end}, or this clock is ahead"
                )


def client_context(
    ca_file: str | None, cert_file: str | None, key_file: str | None
) -> ssl.SSLContext:
    """With no `ca_file`, the system's authorities are trusted."""
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags |= _NO_CHECK_TIME
    context.sslsocket_class = _Socket
    if cert_file:
        context.load_cert_chain(cert_file, key_file)
    elif key_file:
        raise ValueError("a key is given without its certificate")
    return context
