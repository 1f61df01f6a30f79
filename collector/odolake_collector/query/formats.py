"""Arrow batches as CSV or JSON, a chunk of bytes at a time: for a file, a pipe or a response."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import pyarrow as pa

# pyarrow.compute is these and their docstrings, and making those is a tenth of a short command.
from pyarrow import _compute as kernels

# What a spreadsheet takes for the start of a formula. An apostrophe before it makes it text.
_FORMULA = "^([\t\r]|\\s*[-=+@\uff1d\uff0b\uff0d\uff20])"
_JSON = msgspec.json.Encoder(decimal_format="number")  # writes NaN and infinity as null


def csv_chunks(reader: Any) -> Iterator[bytes]:
    """A header, then the rows of a RecordBatchReader. Text is quoted, and null is empty."""
    import pyarrow.csv

    names = [re.sub(_FORMULA, r"'\1", name) for name in reader.schema.names]
    yield (",".join(map(_header_field, names)) + "\n").encode()
    for batch in reader:
        sink = pa.BufferOutputStream()
        rows = pa.RecordBatch.from_arrays(list(map(_csv_column, batch.columns)), names)
        pyarrow.csv.write_csv(rows, sink, pyarrow.csv.WriteOptions(include_header=False))
        yield sink.getvalue().to_pybytes()


def json_chunks(reader: Any) -> Iterator[bytes]:
    """The rows of a RecordBatchReader as one array of objects."""
    keys = _distinct(reader.schema.names)
    fields = {f"column{index}": key for index, key in enumerate(keys)}
    try:  # several times faster to make and to encode than a dict
        row: Any = msgspec.defstruct("Row", list(fields), rename=fields, gc=False)
    except ValueError:  # a key holds a quote or a control character

        def row(*cells: Any) -> dict[str, Any]:
            return dict(zip(keys, cells, strict=True))

    opening = b"["
    for batch in reader:
        if batch.num_rows:
            lines = _JSON.encode_lines(map(row, *map(plain_values, batch.columns)))
            yield opening + lines[:-1].replace(b"\n", b",\n")
            opening = b",\n"
    yield b"[]\n" if opening == b"[" else b"]\n"


def plain_values(column: Any) -> list[Any]:
    """Values that JSON can hold, with times and intervals in ISO 8601."""
    if pa.types.is_timestamp(column.type):
        column = _iso_times(column)
    elif pa.types.is_date(column.type):
        column = _text(_finite(column, _text(column)))
    values: list[Any] = column.to_pylist()
    if pa.types.is_nested(column.type) or pa.types.is_interval(column.type):
        return list(map(_plain, values))
    return values


def json_text(value: Any) -> str:
    """A plain value as text: without quotes if JSON has it as a string."""
    encoded = _JSON.encode(value)
    return msgspec.json.decode(encoded, type=str) if encoded[:1] == b'"' else encoded.decode()


def is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _csv_column(column: Any) -> Any:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if is_number(kind) or pa.types.is_boolean(kind):
        return column
    if pa.types.is_date(kind):
        return _finite(column, _text(column))
    if pa.types.is_timestamp(kind):
        return _iso_times(column)
    if kind not in (pa.string(), pa.large_string()):
        texts = [None if value is None else json_text(value) for value in plain_values(column)]
        column = pa.array(texts, pa.string())
    # Names repeat, so looking at the distinct ones is far cheaper than rewriting them all.
    formulas = _call(
        "match_substring_regex", _call("unique", column), kernels.MatchSubstringOptions(_FORMULA)
    )
    if not formulas.true_count:
        return column
    return _call(
        "replace_substring_regex",
        column,
        kernels.ReplaceSubstringOptions(_FORMULA, r"'\1", max_replacements=1),
    )


def _header_field(name: str) -> str:
    return name if re.fullmatch(r"\w+", name) else '"' + name.replace('"', '""') + '"'


def _iso_times(column: Any) -> Any:
    """Without Python's datetime, which pyarrow makes slowly and by way of pandas."""
    text = _text(column.view(pa.timestamp(column.type.unit)))
    with_t = kernels.ReplaceSubstringOptions(" ", "T", max_replacements=1)
    text = _call("replace_substring", _finite(text, text), with_t)
    if column.type.tz:
        text = _call("binary_replace_slice", text, kernels.ReplaceSliceOptions(99, 99, "Z"))
    return text


def _text(column: Any) -> Any:
    return _call("cast", column, kernels.CastOptions(pa.string()))


def _finite(column: Any, text: Any) -> Any:
    """Null in place of SQL's infinite dates and times, which pyarrow shows as `<out of range>`."""
    beyond = _call("starts_with", text, kernels.MatchSubstringOptions("<"))
    if not beyond.true_count:
        return column
    return kernels.call_function("if_else", [beyond, pa.nulls(len(column), column.type), column])


def _call(kernel: str, column: Any, options: Any = None) -> Any:
    return kernels.call_function(kernel, [column], options)


def _plain(value: Any) -> Any:
    if isinstance(value, pa.MonthDayNano):
        return _iso_interval(*value)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value


def _iso_interval(months: int, days: int, nanoseconds: int) -> str:
    sign = "-" if nanoseconds < 0 else ""
    seconds, fraction = divmod(abs(nanoseconds), 10**9)
    clock = (seconds // 3600, "H"), (seconds // 60 % 60, "M")
    rest = f"{seconds % 60}.{fraction:09}".rstrip("0").rstrip(".")
    date = "".join(f"{count}{unit}" for count, unit in ((months, "M"), (days, "D")) if count)
    time = "".join(f"{sign}{count}{unit}" for count, unit in clock if count)
    if rest != "0" or not (date or time):
        time += f"{sign}{rest}S"
    return f"P{date}T{time}" if time else f"P{date}"


def _distinct(names: list[str]) -> list[str]:
    """An object cannot hold a key twice, so the second `time` becomes `time_2`."""
    keys: list[str] = []
    for name in names:
        key, count = name, 1
        while key in keys or (count > 1 and key in names):
            count += 1
            key = f"{name}_{count}"
        keys.append(key)
    return keys
