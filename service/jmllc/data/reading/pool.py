"""A file of untagged rows, of any length, from which a few are wanted."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, is_sparse
from jmllc.core.hashing import scrambled
from jmllc.data.columns.arrival import without_arrival_time
from jmllc.data.columns.roles import chosen_schema, forced_types, settled_types
from jmllc.data.columns.selection import named_column, named_columns
from jmllc.data.files.source import Source
from jmllc.data.formats.opening import open_table, open_tables
from jmllc.data.formats.table import Chunk, Purpose, first_chunk, sections_of
from jmllc.data.options import ReadOptions
from jmllc.data.reading.later import ModelInput
from jmllc.data.reading.remembered import saved_options
from jmllc.data.reading.training import named_paths
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.layout import Layout
from jmllc.model.inputs.reading import Reading
from jmllc.model.inputs.schema import Rows


def guessed_input(source: Source, options: ReadOptions, label_columns: list[str]) -> tuple[ModelInput, Reading]:
    """For a file that no model describes: its columns are typed as training would type them."""
    tables = open_tables(
        source, partial(open_table, dialect=options.dialect, purpose=Purpose(paths=named_paths(options)))
    )
    table, chunk = tables[0], first_chunk(tables)
    excluded = {*label_columns, *table.own_labels, *table.added}
    excluded.update(named_columns(table, options.ignore, "ignore"))
    id_column = named_column(table, options.id, "id") or table.own_id
    group, time = (named_column(table, getattr(options, name), name) for name in ("group", "time"))
    excluded.update(filter(None, [id_column, group, time]))
    types = settled_types(table, options, None)
    schema, _ = chosen_schema(table, chunk, np.arange(len(chunk)), types, id_column, excluded, {}, None)
    schema = replace(schema, sparse=chunk.matrix is not None and is_sparse(chunk.matrix))
    if options.time is None:
        usable = set(table.names).difference(excluded, forced_types(table, options))
        schema, time, _ = without_arrival_time(schema, chunk, sorted(usable), ())
    reading = Reading(table.dialect, options=saved_options(options), group_column=group, time_column=time)
    return ModelInput.of(Layout(schema, reading), tables), reading


@dataclass(frozen=True)
class Draw:
    """A uniform sample of the distinct rows that are still to be tagged. A place counts the lines of the whole pool."""

    places: Array  # in order
    rows: int  # in the pool
    skipped: int  # of those, as already tagged


@dataclass(frozen=True)
class Pool:
    """Each method reads the file again, and holds one chunk of it at a time."""

    source: ModelInput

    def _chunks(self) -> Iterator[tuple[Chunk, int, Array]]:
        """Each chunk, the place of its first line, and which of its lines hold data."""
        start = 0
        for section in sections_of(self.source.tables):
            for chunk in section.table.chunks(section.start):
                yield chunk, start, np.flatnonzero(~section.table.fillers(chunk))
                start += len(chunk)

    def draw(self, size: int, seed: int, is_tagged: Callable[[Array, list[Any] | None], Array]) -> Draw:
        """`is_tagged` is given some rows' loose keys and ids."""
        hashes, places, rows, skipped = np.zeros(0, np.uint64), np.zeros(0, int), 0, 0
        for chunk, start, filled in self._chunks():
            if len(filled):
                data = chunk.take(filled)
                typed = self.source.reader.read(data)
                keys = content_keys(typed, loose=True)
                tagged = is_tagged(keys, self.source.ids(data))
                rows, skipped, open = rows + len(keys), skipped + int(tagged.sum()), ~tagged & ~typed.blank
                # Duplicates have one hash, and the first of them stands for all.
                hashes, firsts = np.unique(np.append(hashes, scrambled(keys[open], seed)), return_index=True)
                hashes, places = hashes[:size], np.append(places, start + filled[open])[firsts[:size]]
        return Draw(np.sort(places), rows, skipped)

    def _at(self, places: Array) -> Iterator[tuple[Chunk, Array]]:
        for chunk, start, _ in self._chunks():
            if len(lines := places[(start <= places) & (places < start + len(chunk))] - start):
                yield chunk, lines
            if start + len(chunk) > places[-1]:
                return

    def rows(self, places: Array) -> Iterator[Rows]:
        """`places` are in order, here and below."""
        return (self.source.reader.read(chunk.take(lines)) for chunk, lines in self._at(places))

    def cells(self, places: Array, names: list[str]) -> list[list[Any]]:
        """As the file has them."""
        found: list[list[Any]] = []
        for chunk, lines in self._at(places):
            columns = [[column[at] for at in lines] for name in names for column in chunk.as_written(name)]
            found += map(list, zip(*columns, strict=True))
        return found
