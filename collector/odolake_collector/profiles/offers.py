"""A gateway that reports an older profile is offered its own. So no broker need keep one."""

from odolake_collector.vault import Device
from odolake_wire.messages import Delivery, ProfileOffer
from odolake_wire.topics import Address

_AGAIN_S = 4.0  # a backlog of batches asks for one offer, not one each


class Offers:
    def __init__(self) -> None:
        self._offered: dict[Address, tuple[int, float]] = {}  # the version, and when

    def due(
        self, address: Address, device: Device, delivery: Delivery, now_s: float
    ) -> ProfileOffer | None:
        profile, report = device.profile, delivery.report
        if profile is None or report is None or report.profile_seen >= profile.version:
            return None
        version, when_s = self._offered.get(address, (0, 0.0))
        if version == profile.version and now_s - when_s < _AGAIN_S:
            return None
        self._offered[address] = profile.version, now_s
        return ProfileOffer(profile.version, delivery.attempt, profile.content)
