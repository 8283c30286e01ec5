"""Judge a model on a labelled file, and decide whether it should replace another."""

from pathlib import Path
from typing import Any

import numpy as np

from jmllc import __version__
from jmllc.core.arrays import slices
from jmllc.core.measures import ZERO_RULE, Tally
from jmllc.data.dataset import Dataset
from jmllc.data.later_data import LabelledInput
from jmllc.data.options import ReadOptions
from jmllc.data.source import digest_of
from jmllc.errors import listed
from jmllc.model.compatibility import breaking_changes
from jmllc.model.model import Model
from jmllc.model.predictor import ROWS_AT_A_TIME
from jmllc.model.scorer import unfamiliarity_warnings
from jmllc.training.held_out.split import content_keys
from jmllc.training.options import Goal, Progress, silent

GOAL_MEASURES: dict[Goal, str] = {"micro-f1": "micro_f1", "macro-f1": "macro_f1", "hamming": "hamming_loss"}


def evaluate(
    model: Model, path: Path, options: ReadOptions, progress: Progress = silent, judged: list[str] | None = None
) -> dict[str, Any]:
    """The decisions that the service would make, for all labels or those `judged`, ranked by calibrated logit."""
    source, names = LabelledInput(model, path, options), judged or model.label_names
    tally, columns = Tally(len(names)), [model.label_names.index(name) for name in names]
    unfamiliar = 0
    for batch in source.batches():
        rows, Y = batch.rows, batch.Y
        for part in slices(len(rows), ROWS_AT_A_TIME):
            scored = model.score(rows[part])
            scores, unfamiliar = scored.values, unfamiliar + scored.unfamiliar_rows
            tally.add(Y[part, columns], scores[:, columns] > 0, model.calibration.logits(scores)[:, columns])
            progress(f"Evaluating: {tally.rows:,} rows")
    warnings = unfamiliarity_warnings(unfamiliar, tally.rows)
    if unknown := source.unknown_labels:
        warnings.append(f"The model lacks these labels of {path}, which are not counted: {listed(list(unknown))}.")
    return {
        **tally.measures(),
        "rows": tally.rows,
        "ranked_rows": tally.ranked_rows,
        "per_label": tally.per_label(names),
        "zero_rule": ZERO_RULE,
        "unknown_labels": unknown,
        "model_version": model.version,
        "settings": model.card["settings"],
        "data": path.absolute().name,
        "data_digest": digest_of([path]),
        "package_version": __version__,
        "notes": source.notes,
        "warnings": warnings,
    }


def rows_shared(dataset: Dataset, path: Path, options: ReadOptions) -> int:
    """How many rows of the file have the features of some training row."""
    keys = np.concatenate([content_keys(batch.rows) for batch in LabelledInput(dataset, path, options).batches()])
    shared = np.zeros(len(keys), bool)
    for batch in dataset.batches():
        shared |= np.isin(keys, content_keys(batch.rows))
    return int(shared.sum())


def objection(new: Model, current: Model, path: Path, options: ReadOptions, goal: Goal) -> str | None:
    """Why `new` should not replace `current`, if there is a reason. They compete on the labels that both have."""
    if changes := breaking_changes(current, new):
        return f"it would break the clients of {current.version} ({'; '.join(changes)})"
    measure = GOAL_MEASURES[goal]
    ours, theirs = (evaluate(model, path, options, judged=current.label_names)[measure] for model in (new, current))
    if ours < theirs if goal == "hamming" else ours > theirs:
        return None
    return f"its {measure} on {path} is {ours:.4f}, which does not beat {theirs:.4f} of {current.version}"
