"""Faults in the training data: labels that are probably wrong, and features that copy a label."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, sigmoid, slices
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.rows.checks import Leak
from jmllc.model.blocks.numbers import CELLS_AT_A_TIME
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.problems import Message, quoted
from jmllc.training.encoding.table_blocks import fit_categories, fit_numbers

MOST_SUSPECTS = 1000


def suspects(dataset: Dataset, held: Batch, logits: Array) -> list[dict[str, Any]]:
    """The given labels that held-out probabilities contradict, the most strongly contradicted first."""
    doubt = -held.signs * logits
    rows, labels = np.nonzero(doubt > 0)
    numbers = dataset.row_numbers(held)
    return [
        {
            "row": int(numbers[rows[at]]),
            "id": None if held.ids is None else held.ids[rows[at]],
            "label": dataset.label_names[labels[at]],
            "given": int(held.Y[rows[at], labels[at]]),
            "probability": float(sigmoid(logits[rows[at], labels[at]])),
        }
        for at in np.argsort(-doubt[rows, labels], kind="stable")[:MOST_SUSPECTS]
    ]


def _all_but_equal(X: Matrix, targets: Targets) -> Array:
    """(d, L): whether a column and a label correlate beyond ±0.99, over the rows where the label is known."""
    shares, rates = targets.known / targets.known.sum(axis=0), targets.rates
    covariances = X.T @ (shares * (targets.positive - rates))
    spreads = np.sqrt(np.maximum((X * X).T @ shares - (X.T @ shares) ** 2, 0))
    return np.asarray((spreads > 0) & (np.abs(covariances) > 0.99 * spreads * np.sqrt(rates * (1 - rates))))


def _named_columns(schema: Schema, rows: Rows) -> Iterator[tuple[list[str], Matrix]]:
    """The categories and numbers as columns, a block at a time, with the feature that each column comes from."""
    for block in (fit_categories(schema, rows), fit_categories(schema, rows, "set")):
        pairs = zip(block.columns, block.categories, strict=True)
        if owners := [schema.textual[at].name for at, names in pairs for _ in names]:
            yield owners, (block.encode(rows) > 0).astype(float)
    owners = [f.name for f in schema.numeric] + [f.name for f, _ in schema.vectors for _ in range(f.width or 0)]
    numbers = rows.all_numbers
    for part in slices(len(owners), len(owners) if is_sparse(numbers) else CELLS_AT_A_TIME // len(rows)):
        yield owners[part], fit_numbers(numbers[:, part], "none").encode(Rows.of_numbers(numbers[:, part]))


def copied_labels(dataset: Dataset) -> list[Message]:
    """A warning for each feature that is all but equal to a label, as a leak would be."""
    batch = dataset.sample.sampled(5000, 0)
    usable = np.flatnonzero(np.minimum(batch.Y.sum(axis=0), batch.targets.negative.sum(axis=0)) >= 5)
    found: dict[str, str] = {}
    for names, X in _named_columns(dataset.schema, batch.rows):
        for part in slices(len(usable), 2**21 // len(names)):
            for column, label in np.argwhere(_all_but_equal(X, batch.targets.of_labels(usable[part]))):
                found.setdefault(names[column], dataset.label_names[usable[part][label]])
    return [Leak(name, f"copies the label {quoted(label)}") for name, label in list(found.items())[:10]]
