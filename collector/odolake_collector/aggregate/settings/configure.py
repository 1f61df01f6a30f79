"""Checking the files that users give, and storing those that pass."""

import difflib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from odolake_collector.aggregate.episodes.events import Rules
from odolake_collector.aggregate.episodes.places import COARSE_RADIUS_M, parse_places, too_fine
from odolake_collector.aggregate.reading.reader import Reader
from odolake_collector.aggregate.settings import stored
from odolake_collector.aggregate.summary.config import SummaryConfig, matches, spellings
from odolake_collector.home import Home
from odolake_collector.lake.retry import retrying
from odolake_collector.lake.signals import SIGNALS
from odolake_collector.lake.table import Table
from odolake_collector.vault import Tenant
from odolake_wire.errors import OdolakeError
from odolake_wire.settings import convert_settings, load_settings

_LARGEST_MB = 200


@dataclass(frozen=True)
class _Name:
    path: str  # where the file has it
    message: str
    signal: str | None = None
    essential: bool = True  # whether the file is of no use without it

    def fits(self, source: str, message: str, signal: str) -> bool:
        return self.signal in (None, signal) and matches(self.message, source, message)


def configure(
    home: Home,
    tenant: Tenant,
    summary: Path | None = None,
    rules: Path | None = None,
    places: Path | None = None,
    allow_missing: bool = False,
) -> list[str]:
    """Stores all of the files or, if one is wrong, none. Returns warnings."""
    passed: dict[str, Any] = {}
    warnings: list[str] = []
    if summary:
        config = convert_settings(_read_json(summary), SummaryConfig, str(summary))
        problems = [*_unknown_devices(home, tenant, config)]
        problems += _absent(home, tenant, list(_summary_names(config)))
        warnings += _judged(summary, problems, allow_missing)
        passed[stored.SUMMARY] = config
    if rules:
        passed[stored.RULES] = parsed = load_settings(rules, Rules)
        names = [
            _Name(f"rule[{index}].signal", *rule.signal.split(".", 1))  # type: ignore[arg-type]
            for index, rule in enumerate(parsed.rule)
            if "." in rule.signal
        ]
        warnings += _judged(rules, list(_absent(home, tenant, names)), allow_missing)
    if places:
        passed[stored.PLACES] = parse_places(_read_json(places), str(places))
        if refused := too_fine(passed[stored.PLACES], tenant.location):
            remedy = f"make it at least {2 * COARSE_RADIUS_M} m across, or use the policy `exact`"
            raise OdolakeError(
                f"{places}: {refused[0]!r} is finer than tenant {tenant.name}'s location policy"
                f" `{tenant.location}`, which keeps "
                + (f"only cells; {remedy}" if tenant.location == "coarse" else "no position")
            )
    for name, content in passed.items():
        stored.save(home, tenant.name, name, content)
    return warnings


def _read_json(path: Path) -> Any:
    if path.stat().st_size > _LARGEST_MB << 20:
        raise OdolakeError(f"{path} is larger than the limit of {_LARGEST_MB} MB")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise OdolakeError(f"{path} is not valid JSON: {error}") from error


def _judged(path: Path, problems: Sequence[tuple[str, bool]], allow_missing: bool) -> list[str]:
    if not allow_missing and (fatal := [text for text, is_fatal in problems if is_fatal]):
        listed = "\n".join(f"{path}: {text}" for text in fatal)
        raise OdolakeError(f"{listed}\nIf that is still to come, add --allow-missing.")
    return [f"{path}: {text}" for text, _ in problems]


def _summary_names(config: SummaryConfig) -> Iterator[_Name]:
    for i, cluster in enumerate(config.cluster_details):
        path, details = f"cluster_details[{i}].details", cluster.details
        yield _Name(f"{path}.trip_identifier.message", details.trip_identifier.message)
        for j, each in enumerate(details.aggregations):
            for signal in each.signal:
                yield _Name(f"{path}.aggregations[{j}]", each.message, signal, essential=False)


def _unknown_devices(
    home: Home, tenant: Tenant, config: SummaryConfig
) -> Iterator[tuple[str, bool]]:
    known = [device.name for device in home.vault.devices(tenant.name)]
    for i, cluster in enumerate(config.device_clusters):
        for j, name in enumerate(cluster.devices):
            if name not in known:
                problem = f"tenant {tenant.name} has no device {name!r}{_nearest(name, known)}"
                yield f"`device_clusters[{i}].devices[{j}]`: {problem}", bool(known)


def _absent(home: Home, tenant: Tenant, names: list[_Name]) -> Iterator[tuple[str, bool]]:
    """What is wrong with each name that the lake does not hold, and whether that is fatal."""
    names, seen = retrying(partial(_not_in_lake, home.table(tenant, SIGNALS), names))
    if not names:
        return
    from odolake_collector.protect import withheld

    hidden = withheld(home, tenant)
    for name in names:
        full = f"{name.message}.{name.signal}" if name.signal else name.message
        signals = sorted({key[2] for key in seen if matches(name.message, *key[:2])})
        if any(m in spellings(name.message) and name.signal in (None, s) for m, s in hidden):
            problem = (
                f"the privacy policy (location `{tenant.location}`) withheld {full}; remove it"
                " here, or change the policy or the signal's role and import again"
            )
            yield f"`{name.path}`: {problem}", name.essential
        elif signals:
            yield (
                f"`{name.path}`: no signal {full} in the lake{_nearest(name.signal, signals)}",
                True,
            )
        else:
            messages = {key[1] for key in seen}
            messages |= {f"CAN{key[0]}_{key[1]}" for key in seen if key[0].isdigit()}
            near = _nearest(name.message, sorted(messages))
            yield f"`{name.path}`: no message {name.message} in the lake{near}", bool(seen)


def _not_in_lake(signals: Table, names: list[_Name]) -> tuple[list[_Name], set[tuple[str, ...]]]:
    """With the sources, messages and signals seen. It reads only until all names are found."""
    keys = Reader.of(signals.store, signals.snapshot().files()).distinct(
        "source", "message", "signal"
    )
    seen = set()
    while names and (key := next(keys, None)):
        if key not in seen:
            seen.add(key)
            names = [name for name in names if not name.fits(*key)]
    return names, seen


def _nearest(name: str | None, known: Sequence[str]) -> str:
    near = difflib.get_close_matches(name or "", known, n=3, cutoff=0)
    return f"; the nearest names are {', '.join(near)}" if near else ""
