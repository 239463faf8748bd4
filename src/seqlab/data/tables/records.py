"""Typed data as named columns: objects in memory, JSON and Parquet."""

import datetime
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from seqlab.data.text import read_text, too_large
from seqlab.errors import SeqlabError

Columns = dict[str, list[Any]]
MAX_KEYS = 16_384  # a spreadsheet's columns


class ListCell(str):
    """A cell that held a list. As text, it has an item on each line."""

    items: list[str]

    def __new__(cls, items: list[str]) -> "ListCell":
        cell = super().__new__(cls, "\n".join(items).strip())
        cell.items = items
        return cell

    def strip(self, chars: str | None = None, /) -> str:
        return self


def as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\0", "")
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return as_text(value.tolist())
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    if isinstance(value, list | tuple | set | frozenset):
        items = [as_text(item) for item in value]
        return ListCell(items if isinstance(value, Sequence) else sorted(items))
    if isinstance(value, bool | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if isinstance(value, bytes) else str(value)


def flattened(record: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """With what is inside a record named by dots, as in `translation.de`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def texts_of(values: Iterable[Any], name: str) -> list[str]:
    """A column's cells, trimmed."""
    cells = [as_text(value).strip() for value in values]
    try:
        "".join(cells).encode()
    except UnicodeError:  # half of a surrogate pair
        raise SeqlabError(f"{name} has characters that are not valid Unicode text.") from None
    return cells


def columns_of(data: Any, name: str) -> Columns:
    """Those of a frame, a data set, a dict, or a list of values, rows or records."""
    columns: Columns = {}
    for key, values in _nested_columns(data, name).items():
        first = next((value for value in values if value is not None), None)
        if isinstance(first, Mapping):
            columns |= _of_records([{key: value or {}} for value in values], name)
        else:
            columns[str(key)] = values
    if len(lengths := {len(values) for values in columns.values()}) > 1:
        raise SeqlabError(f"The columns of {name} differ in length: {sorted(lengths)}.")
    return columns


def _nested_columns(data: Any, name: str) -> Mapping[Any, list[Any]]:
    if hasattr(data, "features") and hasattr(data, "to_dict"):  # a Hugging Face `Dataset`
        return {key: _named(column, data.features[key]) for key, column in data.to_dict().items()}
    if hasattr(data, "iloc"):
        frame = data.to_frame("1" if data.name is None else data.name) if data.ndim == 1 else data
        if not frame.columns.is_unique:
            raise SeqlabError(f"{name} has two columns of the same name.")
        return {key: _values(column) for key, column in frame.items()}
    if isinstance(data, Mapping):
        if any(hasattr(part, "features") for part in data.values()):
            raise SeqlabError(f"{name} holds the splits {', '.join(data)}. Give one of them.")
        if not all(map(_is_sequence, data.values())):
            return _of_records([data], name)
        return {key: _values(column) for key, column in data.items()}
    if not isinstance(data, list | tuple):
        import narwhals

        frame = narwhals.from_native(data, allow_series=True, pass_through=True)
        frame = frame.to_frame() if isinstance(frame, narwhals.Series) else frame
        frame = frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame
        if isinstance(frame, narwhals.DataFrame):
            return {key or "1": values for key, values in frame.to_dict(as_series=False).items()}
    return _of_rows(_values(data), name)


def _of_rows(rows: list[Any], name: str) -> Columns:
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if rows and all(isinstance(row, Mapping) for row in rows):
        return _of_records(rows, name)
    if not (rows and all(map(_is_sequence, rows))):
        if any(isinstance(row, Mapping) or _is_sequence(row) for row in rows):
            raise SeqlabError(f"{name} mixes single values, rows and records. Give one kind.")
        return {"1": rows}
    rows = [*map(_values, rows)]
    are_columns = len(rows) == 2 and len(rows[0]) == len(rows[1]) > 4  # as in (texts, labels)
    columns = rows if are_columns else zip_longest(*rows)
    return {str(number): list(values) for number, values in enumerate(columns, 1)}


def _of_records(records: Iterable[Mapping[Any, Any]], name: str) -> Columns:
    flat = [flattened(record) for record in records]
    keys = dict.fromkeys(key for record in flat for key in record)
    if len(keys) > MAX_KEYS:
        raise too_many_keys(name)
    return {key: [record.get(key) for record in flat] for key in keys}


def too_many_keys(place: str) -> SeqlabError:
    return SeqlabError(
        f"{place} has over {MAX_KEYS:,} different keys. "
        "Each key is a column, so the records must share them."
    )


def _is_sequence(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _values(column: Any) -> list[Any]:
    if hasattr(column, "notna"):  # pandas has several marks of a missing value
        column = column.astype(object).where(column.notna(), None)
    return column.tolist() if hasattr(column, "tolist") else list(column)


def _named(values: list[Any], feature: Any) -> list[Any]:
    """A `ClassLabel`'s numbers as its names. A negative one means that there is no label."""
    if (inner := getattr(feature, "feature", None)) is not None:
        return [value and _named(value, inner) for value in values]
    if not (names := getattr(feature, "names", None)):
        return values
    return [None if value is None or value < 0 else names[value] for value in values]


def read_json(path: Path, encoding: str | None) -> Columns | None:
    """None if the file is JSON Lines."""
    try:
        data = json.loads(read_text(path, encoding))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return None
        raise SeqlabError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
    if not isinstance(data, list | dict):
        raise SeqlabError(f"{path} holds one JSON value, and not a list of records.")
    return columns_of(_unwrapped(data, path) if isinstance(data, dict) else data, str(path))


def _unwrapped(data: dict[str, Any], path: Path) -> Any:
    """The table in an object, in any of the shapes that pandas and web services write."""
    if {"columns", "data"} <= data.keys():
        return [dict(zip(data["columns"], row, strict=False)) for row in data["data"]]
    values = [*data.values()]
    if values and all(isinstance(value, dict) for value in values):
        is_by_column = all(key.isdecimal() for key in values[0])
        rows = dict.fromkeys(key for column in values for key in column)
        return {n: [c.get(r) for r in rows] for n, c in data.items()} if is_by_column else values
    lists = [key for key, v in data.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(lists) > 1:
        raise SeqlabError(f"{path} holds several lists: {', '.join(lists)}. Save each on its own.")
    return data[lists[0]] if lists else data


def read_parquet(path: Path, limit: int | None) -> Iterable[Columns]:
    """A part at a time."""
    import pyarrow
    from pyarrow.parquet import ParquetFile

    size = 0
    try:
        with ParquetFile(path) as file:
            for batch in file.iter_batches(5000):
                if limit and (size := size + batch.nbytes) > limit:
                    raise too_large(f"{path}, once unpacked,", limit)
                table = pyarrow.Table.from_batches([batch])
                while any(map(pyarrow.types.is_struct, table.schema.types)):
                    table = table.flatten()
                yield table.to_pydict()
    except (pyarrow.ArrowException, OSError) as error:
        raise SeqlabError(f"Cannot read {path} as a Parquet file: {error}") from None
