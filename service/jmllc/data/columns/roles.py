"""Which columns become features, and of what type."""

from jmllc.core.arrays import Array, is_sparse
from jmllc.data.columns.inference import SetAside, guess
from jmllc.data.columns.selection import named_column, named_columns
from jmllc.data.formats.headers import UNNAMED
from jmllc.data.options import ReadOptions
from jmllc.data.table import Chunk, Table
from jmllc.errors import quoted
from jmllc.model.inputs.schema import Feature, FeatureType, Schema, matched_columns


def chosen_schema(
    table: Table, sample: Chunk, positions: Array, options: ReadOptions, previous: Schema | None, reserved: list[str]
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each column that the user did not mention is not in it."""
    types: dict[str, FeatureType] = dict.fromkeys(table.matrix_names, "number")
    types |= table.declared
    id_column = named_column(table, options.id, "--id")
    if previous:
        kept = matched_columns(previous.names, table.names)
        types |= {column: previous.places[name][0].type for name, column in kept.items()}
    forced: dict[FeatureType, list[str]] = {
        "number": named_columns(table, options.numeric, "--numeric"),
        "category": named_columns(table, options.categorical, "--categorical"),
        "text": named_columns(table, options.text, "--text"),
    }
    types |= {name: kind for kind, names in forced.items() for name in names}
    if previous and previous.id_column and not id_column:
        former = matched_columns([previous.id_column], table.names).get(previous.id_column)
        id_column = None if former in reserved or any(former in names for names in forced.values()) else former
    excluded = {*reserved, *named_columns(table, options.ignore, "--ignore"), id_column}
    features, aside, identifiers = [], {}, []
    for name in (name for name in table.names if name not in excluded):
        if name in table.shared:
            raise table.error(f"duplicate column names: {quoted(name)}. Give each its own name, or --ignore them.")
        kind = types.get(name) or guess(sample, name, positions)
        if not isinstance(kind, SetAside):
            features.append(Feature(name, kind))
        elif kind.identifies_rows:
            identifiers.append(name)
            aside[name] = f"an identifier ({kind.reason}); --numeric, --categorical or --text makes it a feature"
        elif not name.startswith(UNNAMED):
            aside[name] = kind.reason
    if not features:
        reasons = "".join(f" {quoted(name)} was set aside: {reason}." for name, reason in aside.items())
        raise table.error(f"no column is left to be a feature.{reasons}")
    id_column = id_column or min(identifiers, key=lambda name: name.startswith((UNNAMED, "__")), default=None)
    used = {id_column, *(feature.name for feature in features)}
    sparse = sample.matrix is not None and is_sparse(sample.matrix)
    return Schema(features, sparse, id_column, [name for name in table.names if name not in used]), aside
