"""Which columns of a file for the queue hold tags, and how to read the rest before there is a model."""

import re
from dataclasses import replace
from functools import partial

import numpy as np

from jmllc.data.columns.conversion import string_column
from jmllc.data.columns.selection import label_columns, label_file, present_columns
from jmllc.data.files.source import Source
from jmllc.data.formats.opening import open_table, open_tables
from jmllc.data.formats.table import Chunk, Purpose, Table, first_chunk
from jmllc.data.labels.likely import lacks_header, likely_labels, missing_header
from jmllc.data.options import ReadOptions
from jmllc.data.own_files import TAG_HEADER
from jmllc.data.reading.later import own_label_columns
from jmllc.data.reading.pool import guessed_input
from jmllc.data.reading.training import named_paths
from jmllc.errors import listed
from jmllc.model.blocks.words import word_count
from jmllc.model.inputs.layout import Expecting, Layout
from jmllc.model.inputs.lists import names_in
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import Schema, header_key
from jmllc.model.results import LABEL_JOINER
from jmllc.options import spec_of
from jmllc.problems import Doubt, Message, use

ROWS_TO_GUESS = 30
_ID_HEADER = re.compile(r"(.*\W)?id")
_EXPORTED_LABELS = LabelLayout(["labels"], lists=True, separator=LABEL_JOINER)


def tag_columns_of(table: Table, options: ReadOptions, expecting: Expecting | None) -> list[str]:
    if options.labels:
        return [] if label_file(table, options.labels) else label_columns(table, options.labels)
    if table.download:
        return table.own_labels
    features = (
        expecting.schema.places if expecting else names_in(",".join(filter(None, [options.text, options.categorical])))
    )
    named = [name for name in table.names if TAG_HEADER.fullmatch(header_key(name)) and name not in features]
    found = (own_label_columns(expecting, table) if expecting else table.own_labels) or named[:1]
    others = present_columns(table, ",".join(filter(None, [options.ignore, options.id, options.numeric])))
    return [name for name in found if name not in others]


def _for_few_rows(schema: Schema, chunk: Chunk, options: ReadOptions) -> ReadOptions:
    """A few ids or sentences look like categories, and all later rows would be read so."""
    told = names_in(",".join(filter(None, [options.text, options.numeric, options.categorical])))
    guessed = [feature for feature in schema.features if feature.name not in told]
    ids = [one.name for one in guessed if _ID_HEADER.fullmatch(header_key(one.name)) and len(schema.features) > 1]
    categories = (one.name for one in guessed if one.type == "category")
    texts = [name for name in categories if np.mean(list(map(word_count, string_column(chunk, name)))) > 2]
    text = ",".join(filter(None, [options.text, spec_of(texts)])) or None
    return replace(options, id=options.id or spec_of(ids[:1]) or None, text=text)


def guessed_layout(source: Source, options: ReadOptions) -> tuple[Layout, list[Message]]:
    """Of the first rows of a loop that has no model."""
    opened = partial(open_table, dialect=options.dialect, purpose=Purpose(paths=named_paths(options)))
    tables = open_tables(source, opened)
    table, chunk = tables[0], first_chunk(tables)
    tags = tag_columns_of(table, options, None)
    if not tags and lacks_header(table, chunk):
        raise missing_header(table, chunk)
    others = [*tags, *table.added]
    shared = [name for name in table.names if name in table.shared and name not in others]
    others += shared
    guessed, reading = guessed_input(source, options, others)
    schema = guessed.reader.schema
    if len(chunk) < ROWS_TO_GUESS:
        schema = guessed_input(source, _for_few_rows(schema, chunk, options), others)[0].reader.schema
    likely = [] if tags or options.labels else likely_labels(table, chunk)
    notes: list[Message] = [
        Doubt("No column was taken for tags.", use("if that has them", labels=spec))
        for spec in likely[:1]
        if all(schema.places[name][0].type != "text" for name in names_in(spec) if name in schema.places)
    ]
    if set(shared).difference(present_columns(table, options.ignore)):
        notes.append(Doubt(f"Columns that share a name are not read: {listed(shared)}.", "to use one, rename it"))
    schema = replace(schema, passed_over=list(dict.fromkeys([*schema.passed_over, *_EXPORTED_LABELS.columns])))
    labels = LabelLayout(tags, lists=True) if len(tags) == 1 else LabelLayout(tags) if tags else _EXPORTED_LABELS
    return Layout(schema, replace(reading, labels=labels)), notes
