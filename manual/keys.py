"""A configuration file's keys as Markdown tables, from the model that loads it.

A key's meaning is its line in meanings.toml or, without one, the comment beside its field.
"""

import inspect
import json
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path

import msgspec.inspect as types

MEANINGS: dict[str, dict[str, str]] = tomllib.loads(
    Path(__file__).with_name("meanings.toml").read_text()
)
_PLAIN = {
    types.StrType: "text",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.BytesType: "base64",
    types.StructType: "table",
}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def table(model: type) -> str:
    rows = (
        f"| `{path}` | {_type(field.type)} | {_default(field)} | {_meaning(owner, field)} |"
        for path, owner, field in fields(model)
    )
    return "\n".join(["| key | type | default | meaning |", "|---|---|---|---|", *rows])


def fields(model: type, prefix: str = "") -> Iterator[tuple[str, type, types.Field]]:
    """Each key's path, its model and its field; those of inner tables follow their table's."""
    info = types.type_info(model)
    assert isinstance(info, types.StructType)
    for field in info.fields:
        yield prefix + field.encode_name, model, field
        inner, mark = _given(field.type)[0], "."
        if isinstance(inner, types.VarTupleType):
            inner, mark = inner.item_type, "[]."
        if isinstance(inner, types.StructType):
            yield from fields(inner.cls, prefix + field.encode_name + mark)


def _meaning(model: type, field: types.Field) -> str:
    owner = next(each for each in model.__mro__ if field.name in inspect.get_annotations(each))
    if written := MEANINGS.get(owner.__name__, {}).get(field.encode_name):
        return written
    if comment := re.search(rf"^    {field.name}: .*  # (.+)", inspect.getsource(owner), re.M):
        return comment[1]
    raise LookupError(
        f"{owner.__name__}.{field.name} has no meaning; give it a comment at the end of its line,"
        " or a line in manual/meanings.toml"
    )


def _given(info: types.Type) -> list[types.Type]:
    """The types that a file can give: None is a key that is left out."""
    choices = info.types if isinstance(info, types.UnionType) else (info,)
    return [each for each in choices if not isinstance(each, types.NoneType)]


def _type(info: types.Type) -> str:
    if isinstance(info, types.UnionType):
        return " or ".join(map(_type, _given(info)))
    if isinstance(info, types.LiteralType):
        return ", ".join(f"`{value}`" for value in info.values)
    if isinstance(info, types.VarTupleType):
        most = f" (up to {info.max_length:,})" if info.max_length else ""
        return f"list{most}: {_type(info.item_type)}"
    if isinstance(info, types.DictType):
        return f"table: {_type(info.value_type)}"
    limits = {name: limit for name in _BOUNDS if (limit := getattr(info, name, None)) is not None}
    if limits.keys() == {"ge", "le"}:
        bounds = [f"{limits['ge']:,.10g} to {limits['le']:,.10g}"]
    else:
        bounds = [f"{_BOUNDS[name]} {limit:,.10g}" for name, limit in limits.items()]
    return ", ".join([_PLAIN[type(info)], *bounds])


def _default(field: types.Field) -> str:
    if field.required:
        return "required"
    plain = isinstance(field.default, str | int | float) and field.default != ""
    return f"`{json.dumps(field.default)}`" if plain else ""
