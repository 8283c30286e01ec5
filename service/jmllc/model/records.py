"""Convert rows as programs hold them (JSON values and arrays) to typed rows, and back."""

import math
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise, starmap
from numbers import Real
from operator import itemgetter
from typing import Any, Protocol, cast

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, is_sparse, row_of_entries
from jmllc.errors import RowError, suggestion
from jmllc.model import cells
from jmllc.model.cells import DateOrder, date_text, flattened
from jmllc.model.reading import Reading
from jmllc.model.schema import STRING_TYPES, Feature, Rows, Schema

TOO_LARGE = f"must be a finite number no larger than {cells.LARGEST:g}; send null for a missing value"


def from_records(schema: Schema, records: Sequence[Any], date_order: DateOrder | None = None) -> Rows:
    """Convert records to typed rows, or raise RowError for the first that does not fit the schema.

    Each record is an object by feature name, an array in the model's order, or the value of a lone feature.
    """
    if (ordinary := _by_columns(schema, records)) is not None:
        return ordinary
    strings = np.empty((len(records), len(schema.textual)), object)
    vectors = schema.blank_vectors(len(records))
    values, columns = [], []
    ends = [0]
    for row, record in enumerate(records):
        for name, cell in _named(schema, record, row).items():
            if name not in schema.places:
                continue
            feature, column = schema.places[name]
            value = _value(feature, cell, row, date_order)
            if feature.type in STRING_TYPES:
                strings[row, column] = value
            elif isinstance(value, np.ndarray):
                assert vectors is not None
                vectors[row, column : column + len(value)] = value
            elif value:
                values.append(value)
                columns.append(column)
        ends.append(len(values))
    shape = len(records), len(schema.numeric)
    if schema.sparse:
        return Rows(as_sparse((np.array(values, float), np.array(columns, int), ends), shape), strings, vectors)
    numbers = np.zeros(shape)
    numbers[np.repeat(np.arange(len(records)), np.diff(ends)), columns] = values
    return Rows(numbers, strings, vectors)


def all_ordinary(numbers: Array) -> bool:
    """Return whether no number in a non-empty array is missing, or large enough to overflow."""
    return bool(-cells.LARGEST <= numbers.min() <= numbers.max() <= cells.LARGEST)


def _by_columns(schema: Schema, records: Sequence[Any]) -> Rows | None:
    """Convert complete rows of ordinary numbers and strings a column at a time, or return None for any others."""
    width, kinds = len(schema.features), set(map(type, records))
    try:
        if width > 1 and kinds == {dict} and len(set().union(*records) - schema.other_names) == width:
            records = list(map(itemgetter(*schema.names), records))
        elif kinds != {list}:
            return None
        strings = np.empty((len(records), len(schema.textual)), object)
        if not schema.plain_numbers:
            if schema.sparse or any(feature.type != "number" for feature in schema.numeric) or schema.vectors:
                return None
            columns = dict(zip(schema.names, zip(*records, strict=True), strict=True))
            for at, feature in enumerate(schema.textual):
                column = columns[feature.name]
                if not set(map(type, column)) <= {str, type(None)}:
                    return None
                parsed = {cell: feature.string(cell) for cell in set(column)}
                strings[:, at] = list(map(parsed.get, column))
            records = list(zip(*(columns[feature.name] for feature in schema.numeric), strict=True))
        packed = b"".join(starmap(struct.Struct(f"{len(schema.numeric)}d").pack, records))
    except (KeyError, OverflowError, ValueError, struct.error):
        return None
    numbers = np.frombuffer(packed).reshape(len(strings), len(schema.numeric))
    if numbers.size and not all_ordinary(numbers):
        return None
    maybe_boolean = (numbers * numbers == numbers).any(axis=1).nonzero()[0]
    return None if any(bool in set(map(type, records[row])) for row in maybe_boolean) else Rows(numbers, strings)


def enclosed(schema: Schema, record: Any) -> Any:
    """Wrap the bare value of a model's only feature (a text, its words, or a list) as a row. Others are unchanged."""
    if len(schema.features) > 1:
        return record
    [feature] = schema.features
    if isinstance(record, str):
        return [record] if feature.type == "text" else record
    if not isinstance(record, list | tuple | np.ndarray) or len(record) < 2:
        return record
    # Several whole texts in one row are a slip, and not a list of words.
    are_words = feature.separator and all(isinstance(word, str) and " " not in word.strip() for word in record)
    return [record] if are_words or feature.type in ("vector", "set") else record


def _named(schema: Schema, record: Any, row: int) -> Mapping[str, Any]:
    if type(record) is dict and record.keys() == schema.places.keys():
        return record
    record = enclosed(schema, record)
    if isinstance(record, list | tuple | np.ndarray):
        if len(record) != len(schema.features):
            raise _wrong_width(schema, len(record), row)
        return dict(zip(schema.names, record, strict=True))
    if not isinstance(record, Mapping):
        raise RowError("row_type", "a row is an object by feature name, or an array in the model's order", row)
    named = flattened(record, schema.paths)
    for name in named:
        if name not in schema.places and not schema.passes_over(name):
            problem = f"the model has no such feature.{suggestion(str(name), schema.names)}"
            raise RowError("unknown_feature", problem, row, str(name)[:200])
    if schema.sparse and schema.plain_numbers:  # every feature may be left out
        return named
    for feature in schema.features:
        if feature.name not in named and not schema.may_omit(feature):
            raise RowError("missing_feature", "is absent; send null for a missing value", row, feature.name)
    return named


def _wrong_width(schema: Schema, width: int, row: int) -> RowError:
    return RowError("wrong_width", f"has {width} values, but the model takes {len(schema.features)} features", row)


def _value(feature: Feature, cell: Any, row: int, date_order: DateOrder | None) -> float | str | Array:
    if type(cell) in (float, int) and feature.type == "number" and abs(cell) <= cells.LARGEST:
        return float(cell)  # the usual cell, spared the slow tests of abstract types below
    if type(cell) is str and feature.type in STRING_TYPES:
        return feature.string(cell)
    if isinstance(cell, np.generic):
        cell = (cell.astype("datetime64[us]") if isinstance(cell, np.datetime64) else cell).item()
    if isinstance(cell, Decimal) and feature.type == "number":
        cell = float(cell)
    if isinstance(cell, Real) and feature.type == "number" and abs(cast(float, cell)) > cells.LARGEST:
        raise RowError("number_range", TOO_LARGE, row, feature.name)
    try:
        if feature.type in STRING_TYPES:
            return feature.string(cell)
        if feature.width:
            return cells.vector(cell, feature.width)
        if feature.type == "boolean":
            return cells.boolean(cell)
        if feature.type == "date":
            return cells.seconds(cell, date_order)
        if cell is not None and (isinstance(cell, bool) or not isinstance(cell, Real)):
            raise ValueError("must be a number or null")
        return math.nan if cell is None else float(cell)
    except ValueError as error:
        raise RowError("value_type", str(error), row, feature.name) from None


def first_too_large(numbers: Matrix) -> tuple[int, int] | None:
    """Return the row and the column of the first entry that could overflow, or None if there is none."""
    entries = numbers.data if is_sparse(numbers) else numbers
    if not entries.size or all_ordinary(entries):
        return None
    beyond = np.flatnonzero(np.abs(entries) > cells.LARGEST)
    if not len(beyond):  # missing values fail the quick test too
        return None
    if is_sparse(numbers):
        return int(row_of_entries(numbers)[beyond[0]]), int(numbers.indices[beyond[0]])
    return divmod(int(beyond[0]), int(numbers.shape[1]))


def from_matrix(schema: Schema, X: Matrix) -> Rows:
    """Convert a dense or sparse numeric matrix (n, features) to typed rows. NaN is a missing value."""
    if schema.index_range and X.shape[1] == len(range(*schema.index_range)):
        X = as_sparse(X)[:, schema.indices - schema.index_range[0]]
    if X.shape[1] != len(schema.features) and not (len(schema.features) == len(schema.vectors) == 1):
        raise _wrong_width(schema, X.shape[1], 0)
    if not schema.plain_numbers:
        return from_records(schema, (X.toarray() if is_sparse(X) else X).tolist())
    X = (as_sparse(X) if is_sparse(X) else np.asarray(X)).astype(np.float64, copy=False)
    if place := first_too_large(X):
        raise RowError("number_range", TOO_LARGE, place[0], schema.names[place[1]])
    return Rows.of_numbers(X)


def from_anything(schema: Schema, X: Any, date_order: DateOrder | None) -> Rows:
    """Convert a matrix, a list of records, or one dict or text to typed rows."""
    if getattr(X, "ndim", None) == 2 and X.dtype.kind in "biuf":
        return from_matrix(schema, X)
    return from_records(schema, [X] if isinstance(X, Mapping | str) else list(X), date_order)


def _id_of(record: Any, column: str) -> Any:
    if not isinstance(record, Mapping):
        return None
    return (flattened(record, [column]) if "." in column else record).get(column)


def ids_of(schema: Schema, records: Sequence[Any]) -> list[Any] | None:
    """Return each record's id, with None where it has none. Return None if the schema has no id column."""
    if schema.id_column is None:
        return None
    ids = [_id_of(record, schema.id_column) for record in records]
    for row, value in enumerate(ids):
        # JSON parsing has rounded a whole number beyond 64 bits, so its echo would name another row.
        if isinstance(value, list | dict) or (isinstance(value, float) and abs(value) >= 2**63):
            raise RowError("value_type", "an id is a string, or a number of at most 64 bits", row, schema.id_column)
    return ids


# From typed rows back to JSON values.


def _cell(feature: Feature, value: float) -> Any:
    if math.isnan(value):
        return None
    if feature.type == "date":
        return date_text(value)
    return bool(value) if feature.type == "boolean" else value


def as_instances(schema: Schema, rows: Rows) -> list[dict[str, Any]]:
    """Return each typed row as a JSON object by feature name.

    Zeros are left out where they may be, so a wide sparse row costs only its entries.
    """
    blank = {feature.name: _cell(feature, 0.0) for feature in schema.features if not schema.may_omit(feature)}
    numbers = as_sparse(rows.numbers)
    instances = []
    for (start, stop), strings in zip(pairwise(numbers.indptr), rows.strings, strict=True):
        entries = zip(numbers.indices[start:stop].tolist(), numbers.data[start:stop].tolist(), strict=True)
        instances.append(
            blank
            | {schema.numeric[at].name: _cell(schema.numeric[at], value) for at, value in entries}
            | {feature.name: feature.json_cell(text) for feature, text in zip(schema.textual, strings, strict=True)}
        )
    for feature, span in schema.vectors:
        for instance, vector in zip(instances, rows.vector(span.start, feature.width or 0).tolist(), strict=True):
            instance[feature.name] = [_cell(feature, value) for value in vector]
    return instances


# What is needed to read rows: their features, their file's dialect and the labels' names.


class InputSpec(Protocol):
    """Anything that says how to read rows: a model, the dataset that one is about to be trained on, or a `Layout`."""

    @property
    def schema(self) -> Schema:
        """The features that a row has."""

    @property
    def reading(self) -> Reading:
        """How files of these rows are read."""

    @property
    def label_names(self) -> list[str]:
        """The names of the labels, in order."""


@dataclass(frozen=True)
class Layout:
    """An `InputSpec` for rows that no model describes yet."""

    schema: Schema
    reading: Reading
    label_names: list[str] = field(default_factory=list)
