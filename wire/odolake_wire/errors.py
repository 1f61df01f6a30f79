"""The two kinds of failure: one that the user can mend, and one that a peer caused."""

from enum import StrEnum


class OdolakeError(Exception):
    """A failure whose message names the cause and, where there is one, the remedy."""


class Reason(StrEnum):
    """Why a message was not taken."""

    TOPIC = "bad_topic"
    UNKNOWN_DEVICE = "unknown_device"
    REVOKED = "revoked_device"
    UNKNOWN_KEY = "unknown_key"
    BROKEN_SEAL = "broken_seal"
    UNKNOWN_VERSION = "unknown_version"
    TOO_LARGE = "too_large"
    MALFORMED = "malformed"
    IMPOSSIBLE_TIME = "impossible_time"


class RefusedError(OdolakeError):
    """A peer sent bytes that cannot be taken."""

    def __init__(self, reason: Reason, detail: str = "") -> None:
        super().__init__(f"{reason}: {detail}" if detail else str(reason))
        self.reason = reason
