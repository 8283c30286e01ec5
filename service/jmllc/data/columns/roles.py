"""Which columns become features, and of what type."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array
from jmllc.data import tools
from jmllc.data.columns.conversion import codes_of
from jmllc.data.columns.inference import RISING, SetAside, feature_of, guess
from jmllc.data.columns.selection import named_columns
from jmllc.data.formats.headers import UNNAMED
from jmllc.data.formats.table import OWN_NAMES, Chunk, Table
from jmllc.data.options import ReadOptions
from jmllc.errors import CellError, InputError, listed
from jmllc.model.inputs.schema import Feature, FeatureType, Schema, matched_columns
from jmllc.options import spec_of
from jmllc.problems import Doubt, Problem, quoted, use

ROWS_CONSULTED = 5000
FEWEST_TO_TELL_CONSTANT = 30  # rows
WIDEST_WITHOUT_CONSTANTS = 50  # features. Wider rows, such as pixels, are sent as lists, which must keep their length.


def forced_types(table: Table, options: ReadOptions) -> dict[str, FeatureType]:
    forced: dict[FeatureType, list[str]] = {
        "number": named_columns(table, options.numeric, "numeric"),
        "category": named_columns(table, options.categorical, "categorical"),
        "text": named_columns(table, options.text, "text"),
    }
    return {name: kind for kind, names in forced.items() for name in names}


def _former_features(table: Table, previous: Schema | None) -> dict[str, Feature]:
    """By this table's columns."""
    if previous is None:
        return {}
    return {column: previous.places[name][0] for name, column in matched_columns(previous.names, table.names).items()}


def settled_types(table: Table, options: ReadOptions, previous: Schema | None) -> dict[str, FeatureType]:
    """Those that need no guess: the file's, the last model's, and the user's."""
    types: dict[str, FeatureType] = dict.fromkeys(table.matrix_names, "number")
    types |= table.declared
    types |= {column: feature.type for column, feature in _former_features(table, previous).items()}
    return types | forced_types(table, options)


def unusable_columns(chunk: Chunk, names: list[str], typed: Collection[str]) -> dict[str, SetAside]:
    """A first look, at rows without their repeats, so that an id is known for one even where lines share it."""
    chunk = chunk.head(ROWS_CONSULTED)
    names = [name for name in names if name in chunk.columns and not pa.types.is_list(chunk.columns[name].type)]
    ends = list(dict.fromkeys(names[:20] + names[-20:]))
    if not ends:
        return {}
    codes = np.column_stack([codes_of(chunk.column(name)) for name in ends])
    rows = np.sort(np.unique(codes, axis=0, return_index=True)[1])
    chunk, found = chunk.take(rows), {}
    for name in (name for name in ends if name not in typed):
        try:
            if isinstance(kind := guess(chunk, name, rows), SetAside):
                found[name] = kind
        except CellError:
            continue  # it is raised again when the features are chosen
    return found


def likeliest_id(aside: dict[str, SetAside]) -> str | None:
    identifiers = [name for name, kind in aside.items() if kind.identifies_rows]
    return min(identifiers, key=lambda name: (is_index(name), aside[name].reason == RISING), default=None)


def is_index(name: str) -> bool:
    """Whether it is pandas' own, which numbers the rows of each file anew."""
    return name.startswith((UNNAMED, "__"))


def tool_doubts(table: Table, guessed: list[str]) -> list[Problem]:
    """A survey's own columns, such as the time that it took, may or may not be known of a new row."""
    tool = next((tool for tool in tools.exporting(table.names) if tool.doubtful_columns), None)
    if not tool or not (names := [name for name in guessed if name in tool.doubtful_columns]):
        return []
    cure = use("if new rows will not have them", ignore=spec_of(names))
    return [Doubt(f"Took {tool.name}'s own columns for features: {listed(names, 20)}.", cure)]


def _is_constant(sample: Chunk, name: str) -> bool:
    column = sample.column(name)
    return len(column) >= FEWEST_TO_TELL_CONSTANT and len(column.unique()) == 1


def chosen_schema(
    table: Table,
    sample: Chunk,
    positions: Array,
    types: dict[str, FeatureType],
    id_column: str | None,
    excluded: Collection[str],
    known_aside: dict[str, SetAside],
    previous: Schema | None,
) -> tuple[Schema, list[Problem]]:
    """The schema, and why each column that the user did not mention is not in it."""
    features, aside, before = [], {}, _former_features(table, previous)
    names = [name for name in table.names if name not in excluded]
    if shared := [name for name in names if name in table.shared]:
        raise table.error(f"duplicate column names: {listed(shared)}.", OWN_NAMES, use(ignore=spec_of(shared)))
    for name in names:
        kind = known_aside.get(name) or types.get(name) or guess(sample, name, positions)
        if isinstance(kind, SetAside):
            aside[name] = kind
        else:
            features.append(feature_of(sample, name, kind, before.get(name)))
    guessed = [one.name for one in features if one.name not in types and len(features) <= WIDEST_WITHOUT_CONSTANTS]
    if len(constant := [name for name in guessed if _is_constant(sample, name)]) < len(features):
        aside |= dict.fromkeys(constant, SetAside("it is the same in every row"))
        features = [one for one in features if one.name not in aside]
    # Once a feature has been taken from an object, its other parts are the user's choice.
    opened = {table.paths.get(feature.name) for feature in features}
    notes = [
        replace(kind, parts=tuple(part for part in kind.parts if part[1] not in table.paths)).note(name)
        for name, kind in aside.items()
        if name not in opened and (kind.identifies_rows or not name.startswith(UNNAMED))
    ]
    if not features:
        raise InputError("no column is left to be a feature.", place=table.place(), notes=[*notes, *table.notes])
    id_column = id_column or likeliest_id(aside)
    used = {id_column, *(feature.name for feature in features)}
    return Schema(features, False, id_column, [name for name in table.names if name not in used]), notes


def set_notes(schema: Schema, typed: Collection[str]) -> list[Problem]:
    cures = use("to keep each cell whole", categorical=None), use("to read its words", text=None)
    return [
        Problem(f"Took {quoted(feature.name)} for sets of categories, joined by {feature.separator!r}.", *cures)
        for feature in schema.textual
        if feature.type == "set" and feature.separator and feature.name not in typed
    ]
