"""Times and zones as users type them, and local time to UTC."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from odolake_wire.batch import EARLIEST_US, LATEST_US
from odolake_wire.errors import OdolakeError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def possible(time_us: Any) -> Any:
    """Whether a time, or each of an array, can be that of a drive. An earlier one is a count from
    power-on or a clock that was never set; a later one is damage, or a count in another unit."""
    return (time_us >= EARLIEST_US) & (time_us < LATEST_US)


def zone_of(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise OdolakeError(
            f"{name!r} is not a time zone. Give a name such as Europe/Berlin, America/Chicago "
            "or UTC."
        ) from error


def parse_time(text: str, zone: str | None = None) -> int:
    """ISO 8601 to UTC microseconds. `zone` applies if the text has no offset of its own."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError as error:
        raise OdolakeError(
            f"{text!r} is not an ISO 8601 time. Write it as 2024-05-17T14:30:00Z."
        ) from error
    if moment.tzinfo:
        return microseconds(moment)
    if zone is None:
        raise OdolakeError(
            f"The time {text!r} has no zone. End it with Z or an offset such as +02:00, "
            "or give --timezone."
        )
    first, second = utc_readings(microseconds(moment), zone_of(zone))
    if first != second:
        raise OdolakeError(
            f"The clocks of {zone} changed at {text!r}, so it is not one moment. "
            "End it with an offset such as +02:00."
        )
    return first


def microseconds(moment: datetime) -> int:
    """Since 1970. A time with no zone counts as if it were UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // _MICROSECOND


def utc_readings(local_us: int, zone: ZoneInfo) -> tuple[int, int]:
    """What a clock on the wall can mean in UTC. The two differ while the clocks change."""
    wall = (_EPOCH + local_us * _MICROSECOND).replace(tzinfo=zone)
    return microseconds(wall), microseconds(wall.replace(fold=1))


def format_time(time_us: int) -> str:
    return f"{_EPOCH + time_us * _MICROSECOND:%Y-%m-%d %H:%M:%S}"
