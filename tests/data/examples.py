"""One small table, a writer for each format, and short ways to read files back."""

import csv
import gzip
import io
import json
from dataclasses import fields
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from jmllc.core.arrays import as_dense
from jmllc.data.later_data import remembered_reading
from jmllc.data.read_options import ReadOptions
from jmllc.data.training_data import open_data, read_dataset
from jmllc.model.reading import Dialect

FORMATS = ["csv", "tsv", "xlsx", "parquet", "jsonl", "json", "arff"]
TAGS = ["hip hop", "jazz", "rock"]


def tickets(rows=40):
    """Every kind of feature, with a gap in `amount`, and the list column `tags`."""
    random = np.random.default_rng(0)
    return [
        {
            "ticket": f"T{100 + 3 * row}",
            "city": ["Köln", "New York", "Paris, TX"][row % 3],
            "code": ["007", "012", "100"][random.integers(3)],
            "amount": None if row == 3 else round(float(random.random()) * 9000, 2),
            "count": int(random.integers(-5, 3_000_000)),
            "due": f"2025-{1 + row % 12:02}-{1 + row % 28:02}",
            "vip": bool(random.integers(2)),
            "tags": [tag for tag in TAGS if random.random() < 0.5],
        }
        for row in range(rows)
    ]


def delimited(records, delimiter=","):
    text = io.StringIO()
    rows = ([";".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in records)
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([records[0], *rows])
    return text.getvalue()


def _arff(records):
    kinds = {"amount": "numeric", "count": "integer", "due": "date yyyy-MM-dd", "vip": "{False,True}"}
    header = [f"@attribute {name} {kinds.get(name, 'string')}" for name in records[0]]
    rows = (
        ",".join("?" if cell is None else repr(";".join(cell) if isinstance(cell, list) else cell) for cell in row)
        for row in map(dict.values, records)
    )
    return "\n".join(["@relation tickets", *header, "@data", *rows])


def encoded(records, format):
    if format in ("csv", "tsv"):
        return delimited(records, "," if format == "csv" else "\t").encode()
    if format == "arff":
        return _arff(records).encode()
    if format in ("json", "jsonl"):
        return (json.dumps(records, indent=1) if format == "json" else "\n".join(map(json.dumps, records))).encode()
    frame, file = pd.DataFrame(records), io.BytesIO()
    if "due" in frame:
        frame["due"] = pd.to_datetime(frame["due"])
    if format == "parquet":
        frame.to_parquet(file, row_group_size=70)
    else:
        frame.map(lambda cell: ";".join(cell) if isinstance(cell, list) else cell).to_excel(file, index=False)
    return file.getvalue()


def read(path, labels=None, *, seed=0, previous=None, **options):
    dialect = Dialect(**{field.name: options.pop(field.name) for field in fields(Dialect) if field.name in options})
    reading = ReadOptions(dialect=dialect, labels=labels, **options)
    opened = open_data(path if isinstance(path, list) else [path], reading, previous)
    if opened.previous:
        reading = reading.or_else(remembered_reading(reading, previous, opened.firsts))
    return read_dataset(opened, reading, seed)


def saved(path, content):
    """Text, bytes or records at `path`, in the format and packing that its name says."""
    if isinstance(content, list):
        content = encoded(content, path.name.removesuffix(".gz").rpartition(".")[2])
    content = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)
    return path


def types(dataset):
    return {feature.name: feature.type for feature in dataset.schema.features}


def values(dataset, name):
    """A feature's values, with None for a missing number."""
    (feature, at), rows = dataset.schema.places[name], dataset.loaded().sample.rows
    if feature in dataset.schema.textual:
        return rows.strings[:, at].tolist()
    return [None if np.isnan(value) else value for value in as_dense(rows.numbers)[:, at].tolist()]


def label_sets(dataset):
    return [[dataset.label_names[at] for at in np.flatnonzero(row)] for row in dataset.loaded().sample.Y]


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def assert_holds(dataset, records):
    """The dataset is exactly these `tickets`."""
    kinds = ["category", "category", "number", "number", "date", "boolean"]
    assert types(dataset) == dict(zip(["city", "code", "amount", "count", "due", "vip"], kinds, strict=True))
    for name in dataset.schema.names:
        assert values(dataset, name) == [moment(row[name]) if name == "due" else row[name] for row in records]
    assert dataset.loaded().sample.ids.tolist() == [row["ticket"] for row in records]
    assert label_sets(dataset) == [row["tags"] for row in records]
