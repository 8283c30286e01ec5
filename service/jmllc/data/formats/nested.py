"""Columns inside a column of objects, in any format. One exists once an option or a model names its dotted path."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from jmllc.core.arrays import Array
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.values import literal, typed_column
from jmllc.model.blocks.words import word_count
from jmllc.model.inputs.paths import paths_in, value_at

ROWS_CONSULTED, MOST_OFFERED = 2000, 3


def _objects(chunk: Chunk, column: str) -> list[Any]:
    texts = chunk.column(column).to_pylist()
    return [literal(text.strip()) if isinstance(text, str) and text.lstrip()[:1] == "{" else None for text in texts]


def inner_values(chunk: Chunk, column: str) -> dict[str, list[Any]]:
    """For each path into the column's first objects, the values that it has."""
    found = defaultdict(list)
    for record in _objects(chunk.head(ROWS_CONSULTED), column):
        for path, value in paths_in(record):
            found[f"{column}.{path}"].append(value)
    return found


def likely_parts(chunk: Chunk, column: str) -> list[tuple[str, str]]:
    """The parts that could be features, the longest texts first, each with the option that would make it one."""
    parts = []
    for path, values in inner_values(chunk, column).items():
        if len(different := {value for value in values if isinstance(value, str | int | float)}) > 1:
            words = sum(word_count(value) for value in different if isinstance(value, str)) / len(different)
            parts.append((words, "text" if words >= 2 else "categorical" if words else "numeric", path))
    return [(option, path) for _, option, path in sorted(parts, reverse=True)[:MOST_OFFERED]]


def _value(record: Any, path: str) -> Any:
    with suppress(KeyError):
        return value_at(record, path)
    return None


class Nested(Table):
    """Another table, with a column for each of the `paths` after the one that holds it."""

    def __init__(self, table: Table, paths: dict[str, str]) -> None:
        vars(self).update(vars(table), unit=table.unit, paths=paths, written=table.headers)
        self.table = table
        self.names = [name for own in table.names for name in (own, *(path for path in paths if paths[path] == own))]

    def survey(self) -> None:
        """The other table has done it."""

    def sections(self) -> list[int]:
        return self.table.sections()

    def fillers(self, chunk: Chunk) -> Array:
        return self.table.fillers(chunk)

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        for chunk in self.table.chunks(start):
            objects = {column: _objects(chunk, column) for column in set(self.paths.values())}
            inner = {
                path: typed_column([_value(record, path[len(column) + 1 :]) for record in objects[column]])
                for path, column in self.paths.items()
            }
            yield replace(chunk, columns=chunk.columns | inner)


def with_paths(table: Table) -> Table:
    """With a column for each path or glob of its purpose that leads into its objects."""
    own, paths = set(table.names), {}
    wanted = [path for path in table.purpose.paths if "." in path and path not in own]
    holders = {path[:at] for path in wanted for at, mark in enumerate(path) if mark == "." and path[:at] in own}
    if holders and (chunk := next(table.chunks(), None)):
        for column in sorted(holders):
            for path, values in inner_values(chunk, column).items():
                is_leaf = not any(isinstance(value, dict) for value in values)
                if path not in own and (path in wanted or (is_leaf and any(fnmatchcase(path, one) for one in wanted))):
                    paths[path] = column
    return Nested(table, paths) if paths else table
