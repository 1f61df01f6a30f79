"""Reading a program's TOML file, with errors that name the file, the key and the remedy."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from odolake_wire.errors import OdolakeError


class Settings(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
):
    """A table of a configuration file. `__post_init__` may raise ValueError with a remedy."""


S = TypeVar("S")


def load_settings(path: Path, expected: type[S]) -> S:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise OdolakeError(f"{path} is not valid TOML in UTF-8: {error}") from error
    return convert_settings(document, expected, str(path))


def convert_settings(document: Any, expected: type[S], origin: str) -> S:
    """Checks a parsed TOML or JSON document against its type."""
    try:
        return msgspec.convert(document, expected)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise OdolakeError(f"{origin}: {_explain(problem, place.strip('.`'), expected)}") from error


def _explain(problem: str, place: str, expected: type) -> str:
    import difflib

    field = re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem)
    if problem.startswith("Invalid enum value"):
        parent, _, name = place.rpartition(".")
        if choices := getattr(_fields_at(parent, expected).get(name), "values", None):
            problem += f"; use one of: {', '.join(map(str, choices))}"
    if not field:
        return f"`{place}`: {problem}" if place else problem
    key = f"{place}.{field[2]}".lstrip(".")
    if field[1] == "missing required":
        return f"`{key}` is missing; add it"
    known = list(_fields_at(place, expected))
    if near := difflib.get_close_matches(field[2], known, n=1):
        return f"unknown key `{key}`; did you mean `{near[0]}`?"
    return f"unknown key `{key}`; remove it, or use one of: {', '.join(known)}"


def _fields_at(place: str, expected: type) -> dict[str, Any]:
    import msgspec.inspect

    fields = _fields(msgspec.inspect.type_info(expected))
    for step in re.findall(r"[A-Za-z_]\w*", place):
        fields = _fields(fields[step]) if step in fields else {}
    return fields


def _fields(info: Any) -> dict[str, Any]:
    """The fields of a table, seen through any list, mapping or optional around it."""
    if isinstance(info, msgspec.inspect.StructType):
        return {field.encode_name: field.type for field in info.fields}
    inner = [getattr(info, name, None) for name in ("item_type", "value_type")]
    inner += getattr(info, "types", ())
    return {key: value for each in inner if each for key, value in _fields(each).items()}
