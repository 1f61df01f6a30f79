"""Dates and times written as text, taken apart a column at a time."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from odolake_collector.importers.exports.numbers import flags
from odolake_collector.importers.exports.shapes import Shapes

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = 60 * MINUTE_US
DAY_US = 24 * HOUR_US

# Phones write months in their own language.
_MONTH_WORDS = [
    "jan january januar janv jän ene gen sty янв oca led tammik",
    "feb february februar febr févr fév fev lut фев февр şub úno helmik",
    "mar march mär märz mrz mars mrt мар марта bře maalisk",
    "apr april avr abr kwi апр nis dub huhtik",
    "may mai mag mei maj мая май kvě toukok",
    "jun june juni juin giu cze июн июня haz čvn kesäk",
    "jul july juli juil lug lip июл июля tem čvc heinäk",
    "aug august août aoû ago sie авг ağu srp elok",
    "sep sept september set wrz сен сент eyl zář syysk",
    "oct october okt oktober ott out paź окт eki říj lokak",
    "nov november lis ноя нояб kas marrask",
    "dec december dez dezember déc dic des gru дек ara pro jouluk",
]
_MONTHS = {word: month for month, words in enumerate(_MONTH_WORDS, 1) for word in words.split()}

_FRACTION = r"(?:[.,:](?P<fraction>\d+))?"
_HALF = r"(?: ?(?P<half>[ap])\.?m\.?)?"
_CLOCK = rf"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d){_FRACTION})?{_HALF}"
_PACKED = rf"(?P<hour>\d\d)[-.]?(?P<minute>\d\d)[-.]?(?P<second>\d\d){_FRACTION}"
_ZONE = r" ?(?P<zone>(?:gmt|utc)?[+-]\d\d?(?::?\d\d)?|[a-z]{1,5})?"
_THEN = r"(?:,? +|[t_])"
_YEAR, _DAY, _WORD = r"(?P<year>\d{4})", r"(?P<day>\d\d?)", r"(?P<word>\pL+)\.?"
_MONTH = r"(?P<month>\d\d?)"
_WEEKDAY = r"(?:\pL+\.?,? )?"
_EITHER = r"(?P<first>\d\d?){0}(?P<next>\d\d?){0}(?P<year>{1})"
_PATTERNS = [
    f"^{pattern}$"
    for pattern in (
        rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}{_THEN}{_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]{_WORD}[-/ ]{_YEAR}{_THEN}{_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}{_WORD} +{_DAY} {_CLOCK}{_ZONE} {_YEAR}",  # Java's, as Torque writes it
        rf"{_WEEKDAY}{_WORD} {_DAY},? {_YEAR}{_THEN}{_CLOCK}{_ZONE}",
        _EITHER.format("/", r"\d{4}|\d\d") + f"{_THEN}{_CLOCK}{_ZONE}",
        _EITHER.format("-", r"\d{4}") + f"{_THEN}{_CLOCK}{_ZONE}",
        rf"{_DAY}\. ?{_MONTH}\. ?(?P<year>\d{{4}}|\d\d){_THEN}{_CLOCK}{_ZONE}",
        rf"{_DAY}-{_MONTH}[月월]-{_YEAR} {_CLOCK}",
        rf"{_YEAR}[-/]{_WORD}[-/]{_DAY}{_THEN}{_CLOCK}{_ZONE}",
        rf"(?P<year>20\d\d)-?(?P<month>\d\d)-?(?P<day>\d\d)[t_ ]?{_PACKED}{_ZONE}",
    )
]
_TIME_OF_DAY = rf"^(?P<hour>\d\d?):(?P<minute>\d\d):(?P<second>\d\d){_FRACTION}{_HALF}$"
_ANY = re.compile("|".join(re.sub(r"\?P<\w+>", "?:", p) for p in _PATTERNS).replace(r"\pL", r"\w"))
_ODD_SPACE = r"  |[^ \PZ]"
_MOST_DIGITS = 6  # as of microseconds
_FIELDS = ("year", "month", "day", "hour", "minute", "second", "fraction", "first", "next")


@dataclass(frozen=True)
class Stamps:
    wall_us: NDArray[np.int64]  # what the clock showed, counted as if it were UTC
    valid: NDArray[np.bool_]
    zone: Any  # for each row, the zone as written, or ""
    to_the_minute: bool = False  # no row states its seconds


def is_stamp(text: str) -> bool:
    return bool(_ANY.match(" ".join(text.lower().split())))


def is_time_of_day(text: str) -> bool:
    return bool(re.match(_TIME_OF_DAY, text.strip().lower()))


def read_stamps(text: Any, day_first: Callable[[str], bool]) -> Stamps:
    """`day_first` is asked, with an example, if some date could be read either way."""
    fields, valid, zone = _take_apart(text, _PATTERNS)
    first, following = fields["first"], fields["next"]
    either = first > 0
    doubtful = either & (first != following)
    if doubtful.any() and day_first(text[int(doubtful.argmax())].as_py()):
        first, following = following, first
    month = np.where(either, first, fields["month"])
    day = np.where(either, following, fields["day"])
    months = ((fields["year"] - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid &= (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    wall_us = days.astype(np.int64) * DAY_US + _of_day_us(fields)
    return Stamps(wall_us, valid, zone, to_the_minute=bool((fields["second"][valid] < 0).all()))


def read_times_of_day(text: Any) -> Stamps:
    fields, valid, zone = _take_apart(text, [_TIME_OF_DAY])
    return Stamps(_of_day_us(fields), valid, zone)


def shown_order(text: Any) -> bool | None:
    """Whether the day comes first, if a number above 12 shows it."""
    fields, _, _ = _take_apart(text, _PATTERNS)
    first, following = (fields["first"] > 12).any(), (fields["next"] > 12).any()
    return bool(first) if first or following else None


def _of_day_us(fields: dict[str, NDArray[np.int64]]) -> NDArray[np.int64]:
    seconds = fields["hour"] * 3600 + fields["minute"] * 60 + np.maximum(fields["second"], 0)
    return np.asarray(seconds * SECOND_US + np.maximum(fields["fraction"], 0))


def _take_apart(
    text: Any, patterns: list[str]
) -> tuple[dict[str, NDArray[np.int64]], NDArray[np.bool_], Any]:
    """Each field as a number, -1 where it is absent. A row takes the first pattern that fits."""
    shapes = Shapes(pc.utf8_lower(text))
    if shapes.match(_ODD_SPACE).any():
        shapes = Shapes(pc.utf8_lower(pc.replace_substring_regex(text, r"\pZ+", " ")))
    fields = {name: np.full(len(text), -1, np.int64) for name in _FIELDS}
    valid = np.zeros(len(text), np.bool_)
    zone = pa.repeat("", len(text))
    for pattern in patterns:
        if valid.all():
            break
        fits = shapes.match(pattern) & ~valid
        if not fits.any():
            continue
        valid |= fits
        parts = shapes.groups(pattern, fits)
        for name in parts.keys() & fields.keys():
            number, digits = parts[name].number(_MOST_DIGITS)
            if name == "fraction":
                number *= (10 ** np.arange(_MOST_DIGITS, -1, -1)).take(digits)
            elif name == "year":
                number = np.where(digits == 2, 1970 + (number - 70) % 100, number)
            fields[name][fits] = np.where(digits, number, -1)
        if "word" in parts:
            index = pc.fill_null(pc.index_in(parts["word"].text(), pa.array(_MONTHS.keys())), -1)
            fields["month"][fits] = np.array([*_MONTHS.values(), -1])[np.asarray(index)]
        if "half" in parts and parts["half"].length.any():
            hour, half = fields["hour"][fits], parts["half"].text()
            on_dial = hour % 12 + 12 * flags(pc.equal(half, "p"))
            fields["hour"][fits] = np.where(flags(pc.equal(half, "")) | (hour > 12), hour, on_dial)
        if "zone" in parts:
            written = parts["zone"].text()
            zone = written if fits.all() else pc.replace_with_mask(zone, pa.array(fits), written)
    valid &= (fields["hour"] < 24) & (fields["minute"] < 60) & (fields["second"] <= 60)
    return fields, valid, zone
