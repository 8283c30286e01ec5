"""Rows that nobody has tagged, with a catalogue's labels, for a model that starts from the names alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.columns.selection import label_columns
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.files.source import Source, digest_of, name_of
from jmllc.data.formats.table import first_chunk
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.label_set import too_many_labels
from jmllc.data.labels.layouts import label_reader
from jmllc.data.options import ReadOptions
from jmllc.data.reading.later import ModelInput
from jmllc.data.reading.pool import Pool, guessed_input
from jmllc.errors import InputError, NoTagsError, UnnamedLabelsError
from jmllc.model.card import Origin
from jmllc.model.catalogue import Catalogue, describing
from jmllc.model.inputs.lists import names_in
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import MOST_LABELS, Rows
from jmllc.model.inputs.spelling import likeness
from jmllc.problems import use

MOST_ROWS = 3000  # they only give the vocabulary, and what is usual


def _has_tags(error: NoTagsError, source: ModelInput, catalogue: Catalogue) -> bool:
    """Whether a column that was offered as the labels has the catalogue's, so that `labels` was only forgotten."""
    table, chunk, names = source.tables[0], first_chunk(source.tables), set(map(likeness, catalogue.live))
    for spec in (cure.options.get("labels") for cure in error.problem.cures):
        with suppress(InputError):
            if spec and (columns := label_columns(table, spec)):
                said = label_reader(table, chunk, columns, ReadOptions(catalogue=catalogue)).read(chunk, LabelCensus())
                if any(likeness(said.names[at]) in names for at in np.unique(said.labels)):
                    return True
    return False


def by_names(catalogue: Catalogue) -> Catalogue:
    """With a description for every label, if only an empty one, so that each is suggested before any row has it."""
    described = catalogue.updated(describing({name: one.description or "" for name, one in catalogue.live.items()}))
    return replace(described, is_kept=True)


def read_untagged(data: Sequence[Source], options: ReadOptions, seed: int, error: NoTagsError) -> Dataset:
    """Raises `error`, which says that the rows have no tags, unless a catalogue names some."""
    catalogue = options.catalogue
    if not catalogue.live or not (catalogue.is_kept or catalogue.descriptions) or len(data) > 1:
        raise error
    if len(catalogue.live) > MOST_LABELS:
        raise too_many_labels(len(catalogue.live), "list fewer")
    source, reading = guessed_input(
        data[0], options, [] if isinstance(error, UnnamedLabelsError) else names_in(options.labels or "")
    )
    if _has_tags(error, source, catalogue):
        raise error
    schema, table, pool = source.reader.schema, source.tables[0], Pool(source)
    if not schema.text_columns:
        raise table.error(
            "no row is tagged, and the labels' names can only be matched with a text.",
            use("to name its column", text=None),
        )
    places = pool.draw(MOST_ROWS, seed, lambda keys, _: np.zeros(len(keys), bool)).places
    if len(places) < 2:
        raise table.error(f"training needs at least 2 different rows, but there are {len(places)}.")
    ids = np.array([given for [given] in pool.cells(places, [source.id_column])], object) if source.id_column else None
    unknown = np.zeros((len(places), len(catalogue.live)), bool)
    layout = LabelLayout([options.labels], lists=True) if options.labels in table.names else LabelLayout()
    return Dataset(
        schema=schema,
        label_names=list(catalogue.live),
        sample=Batch(Rows.joined(list(pool.rows(places))), Targets(unknown, unknown), places, ids),
        size=len(places),
        reading=replace(reading, labels=layout, catalogue=by_names(catalogue)),
        file_starts=[0, int(places[-1]) + 1],
        origin=Origin(name=name_of(data[0]), digest=digest_of(data)),
        notes=source.notes,
    )
