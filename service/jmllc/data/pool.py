"""A file of rows that nobody has tagged, from which rows are chosen or a first model is made."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, is_sparse, scrambled
from jmllc.core.targets import Targets
from jmllc.data.column_types import chosen_schema, forced_types, known_types, without_arrival_time
from jmllc.data.columns import label_columns, named_column, named_columns
from jmllc.data.data_checks import too_many_labels
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.files import Source, digest_of, name_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.kept_columns import KeptInput, Untagged
from jmllc.data.label_layouts import label_reader
from jmllc.data.later_data import ModelInput, saved_options
from jmllc.data.read_options import ReadOptions
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Purpose, first_chunk
from jmllc.data.training_data import named_paths
from jmllc.errors import InputError, NoTagsError, UnnamedLabelsError, use
from jmllc.model.card import Origin
from jmllc.model.catalogue import Catalogue, describing
from jmllc.model.cells import likeness, names_in
from jmllc.model.reading import LabelLayout, Reading
from jmllc.model.records import Layout
from jmllc.model.schema import MOST_LABELS, content_keys

MOST_UNTAGGED_ROWS = 3000  # they only give the vocabulary, and what is usual
FEWEST_UNTAGGED_ROWS, UNTAGGED_CHARACTERS = 200, 2**20


# A file of untagged rows, of any length, from which a few are wanted.


def guessed_input(source: Source, options: ReadOptions, label_columns: list[str]) -> tuple[ModelInput, Reading]:
    """Open a file that no model describes, and type its columns as training would."""
    tables = open_tables(
        source, partial(open_table, dialect=options.dialect, purpose=Purpose(paths=named_paths(options)))
    )
    table, chunk = tables[0], first_chunk(tables)
    ignored = named_columns(table, options.ignore, "ignore")
    id_column = named_column(table, options.id, "id") or table.own_id
    group, time = named_column(table, options.group, "group"), named_column(table, options.time, "time")
    excluded = {*label_columns, *table.own_labels, *table.added, *ignored, *filter(None, [id_column, group, time])}
    types = known_types(table, options, None)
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


def draw(
    pool: KeptInput, size: int, seed: int, is_tagged: Callable[[Array, list[Any] | None], Array] | None = None
) -> Draw:
    """Draw up to `size` distinct rows of a pool in one pass. `is_tagged` marks rows to skip by their keys and ids."""
    hashes = np.zeros(0, np.uint64)
    places = np.zeros(0, int)
    start = rows = skipped = 0
    for lines in pool:
        if len(lines.rows):
            keys = content_keys(lines.rows, loose=True)
            tagged = is_tagged(keys, lines.ids) if is_tagged else np.zeros(len(keys), bool)
            rows += len(keys)
            skipped += int(tagged.sum())
            usable = ~tagged & ~lines.rows.blank
            # Duplicates have one hash, and the first of them stands for all.
            hashes, firsts = np.unique(np.append(hashes, scrambled(keys[usable], seed)), return_index=True)
            hashes = hashes[:size]
            places = np.append(places, start + np.flatnonzero(lines.filled)[usable])[firsts[:size]]
        start += len(lines)
    return Draw(np.sort(places), rows, skipped)


# Rows that nobody has tagged, with a catalogue's labels, for a model that starts from the names alone.


def _has_tags(error: NoTagsError, source: ModelInput, catalogue: Catalogue) -> bool:
    """Return whether a column that the error offers has the catalogue's labels, so that `labels` was only forgotten."""
    table, chunk = source.tables[0], first_chunk(source.tables)
    names = set(map(likeness, catalogue.live))
    for spec in (hint.options.get("labels") for hint in error.problem.hints):
        with suppress(InputError):
            if spec and (columns := label_columns(table, spec)):
                said = label_reader(table, chunk, columns, ReadOptions(catalogue=catalogue)).read(chunk, LabelCensus())
                if any(likeness(said.names[at]) in names for at in np.unique(said.labels)):
                    return True
    return False


def by_names(catalogue: Catalogue) -> Catalogue:
    """Give every label a description, if only an empty one, so that each is suggested before any row has it."""
    described = catalogue.updated(describing({name: one.description or "" for name, one in catalogue.live.items()}))
    return replace(described, is_kept=True)


def read_untagged(data: Sequence[Source], options: ReadOptions, seed: int, error: NoTagsError) -> Dataset:
    """Return a sample of untagged rows with the catalogue's labels, all unknown. Without any, raise `error`."""
    catalogue = options.catalogue
    if not catalogue.live or not (catalogue.is_kept or catalogue.descriptions) or len(data) > 1:
        raise error
    if len(catalogue.live) > MOST_LABELS:
        raise too_many_labels(len(catalogue.live), "list fewer")
    source, reading = guessed_input(
        data[0], options, [] if isinstance(error, UnnamedLabelsError) else names_in(options.labels)
    )
    if _has_tags(error, source, catalogue):
        raise error
    schema, table = source.reader.schema, source.tables[0]
    pool = KeptInput(source)
    if not schema.text_columns:
        raise table.error(
            "no row is tagged, and the labels' names can only be matched with a text.",
            use("to name its column", text=None),
        )
    places = draw(pool, MOST_UNTAGGED_ROWS, seed).places
    if len(places) < 2:
        raise table.error(f"training needs at least 2 different rows, but there are {len(places)}.")
    lines = Untagged.joined(list(pool.at(places)))
    ids = np.array(lines.ids, object) if lines.ids else None
    layout = LabelLayout([options.labels], lists=True) if options.labels in table.names else LabelLayout()
    return Dataset(
        schema=schema,
        label_names=list(catalogue.live),
        sample=Batch(lines.rows, Targets.unknown(len(places), len(catalogue.live)), places, ids),
        size=len(places),
        reading=replace(reading, labels=layout, catalogue=by_names(catalogue)),
        file_starts=[0, int(places[-1]) + 1],
        origin=Origin(name=name_of(data[0]), digest=digest_of(data)),
        notes=source.notes,
    )


def with_few_characters(dataset: Dataset) -> Dataset:
    """Return as few of some untagged rows as will give a vocabulary, which is fewer if their texts are long."""
    characters = max(1, sum(map(len, dataset.sample.rows.strings.flat)))
    sample = dataset.sample.sampled(max(FEWEST_UNTAGGED_ROWS, dataset.size * UNTAGGED_CHARACTERS // characters), 0)
    return replace(dataset, sample=sample, size=len(sample), parts=[])
