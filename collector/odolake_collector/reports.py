"""Findings in words, for the commands that show them."""

import datetime as dt
from collections.abc import Iterator, Mapping, Sequence

from odolake_dbc.role import ROLE_UNITS, Role
from odolake_dbc.series import Tally
from odolake_wire.batch import EARLIEST_US
from odolake_wire.frames import format_id

_MOST_LISTED = 12


def role_lines(roles: Sequence[Role]) -> Iterator[str]:
    by_role: dict[str, list[str]] = {}
    for role in roles:
        converted = f" (* {role.factor:.6g} = {ROLE_UNITS[role.role]})" if role.factor != 1 else ""
        by_role.setdefault(role.role, []).append(f"{role.message}.{role.signal}{converted}")
    for name, signals in by_role.items():
        yield f"  {name:<16} {', '.join(signals)}"


def suspect_lines(suspects: Mapping[tuple[str, str], str]) -> Iterator[str]:
    grouped: dict[tuple[str, str], list[str]] = {}
    for (message, signal), kind in suspects.items():
        grouped.setdefault((kind, message), []).append(signal)
    for (kind, message), signals in sorted(grouped.items()):
        yield f"  {kind:<16} {message}: {', '.join(signals)}"


def tally_lines(tally: Tally) -> Iterator[str]:
    unknown = {f"{bus} {format_id(can_id)}": n for (bus, can_id), n in tally.unknown.items()}
    if unknown:
        frames = f"{sum(unknown.values()):,} frames of {len(unknown):,}"
        yield f"  {frames} unknown ids: {counted(unknown)}"
    if skipped := +tally.skipped:
        yield f"  left out: {counted(skipped)}"
    if too_wide := +tally.too_wide:
        yield f"  left out, too wide for a double (split them in the DBC): {counted(too_wide)}"


def counted(counts: Mapping[str, int], most: int | None = _MOST_LISTED) -> str:
    ranked = sorted(counts.items(), key=lambda item: -item[1])
    shown = ranked[:most]
    more = f", and {len(ranked) - len(shown):,} more" if len(ranked) > len(shown) else ""
    return ", ".join(f"{name} ({count:,})" for name, count in shown) + more


def moment(time_us: int) -> str:
    return f"{dt.datetime.fromtimestamp(time_us // 1_000_000, dt.UTC):%Y-%m-%d %H:%M:%S}"


def span(first_us: int, last_us: int) -> str:
    """To follow other text; empty if there were no times."""
    if first_us > last_us:
        return ""
    if first_us < EARLIEST_US:
        return f", {(last_us - first_us) / 1e6:,.1f} s"
    return f", {moment(first_us)} to {moment(last_us)} UTC"


def frames_read(tally: Tally) -> str:
    known = tally.frames - tally.unknown.total()
    share = f" ({known / tally.frames:.1%})" if tally.frames else ""
    return f"{tally.frames:,} frames read, {known:,} decoded{share}"
