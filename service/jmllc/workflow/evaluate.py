"""Judge a model on a labelled file."""

from typing import Any

import numpy as np

from jmllc import __version__
from jmllc.core.arrays import slices
from jmllc.core.measures import ZERO_RULE, Tally
from jmllc.data.dataset import Dataset
from jmllc.data.later_data import LabelledInput
from jmllc.data.options import ReadOptions
from jmllc.data.source import Source, digest_of, name_of
from jmllc.errors import listed
from jmllc.model.model import Model
from jmllc.model.predictor import ROWS_AT_A_TIME, Predictor
from jmllc.model.scorer import unfamiliarity_warnings
from jmllc.training.held_out.row_keys import content_keys
from jmllc.training.options import Progress, silent


def evaluate(model: Model, data: Source, options: ReadOptions, progress: Progress = silent) -> dict[str, Any]:
    return measured(model, data, options, progress) | {
        "model_version": model.version,
        "settings": model.card["settings"],
    }


def measured(
    model: Predictor, data: Source, options: ReadOptions, progress: Progress = silent, judged: list[str] | None = None
) -> dict[str, Any]:
    """The decisions that the service would make, for all labels or those `judged`, ranked by calibrated logit."""
    source, names = LabelledInput(model, data, options), judged or model.label_names
    tally, columns = Tally(len(names)), [model.label_names.index(name) for name in names]
    unfamiliar = 0
    for batch in source.batches():
        for part in slices(len(batch), ROWS_AT_A_TIME):
            decisions = model.decide(model.score(batch.rows[part]))
            unfamiliar += decisions.scores.unfamiliar_rows
            tally.add(
                batch.targets[part].of_labels(columns), decisions.listed[:, columns], decisions.logits[:, columns]
            )
            progress(f"Evaluating: {tally.rows:,} rows")
    warnings = unfamiliarity_warnings(unfamiliar, tally.rows)
    if unknown := source.unknown_labels:
        warnings.append(
            f"The model lacks these labels of {name_of(data)}, which are not counted: {listed(list(unknown))}."
        )
    return {
        **tally.measures(),
        "rows": tally.rows,
        "ranked_rows": tally.ranked_rows,
        "per_label": tally.per_label(names),
        "zero_rule": ZERO_RULE,
        "unknown_labels": unknown,
        "data": name_of(data),
        "data_digest": digest_of([data]),
        "package_version": __version__,
        "notes": source.notes,
        "warnings": warnings,
    }


def rows_shared(dataset: Dataset, data: Source, options: ReadOptions) -> int:
    """How many rows of the file have the features of some training row."""
    keys = np.concatenate([content_keys(batch.rows) for batch in LabelledInput(dataset, data, options).batches()])
    shared = np.zeros(len(keys), bool)
    for batch in dataset.batches():
        shared |= np.isin(keys, content_keys(batch.rows))
    return int(shared.sum())
