"""Labels that nobody has checked: skipped as unknown, against read as no."""

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.metrics import roc_auc_score

import jmllc
from benchmarks.common import everyday_file, heading, measures, row, timed
from benchmarks.everyday import labelled_frame
from jmllc.model.predictor import Model

HALF_HIDDEN = ["steel", "water", "infarction", "banking", "cooking"]
BLANKS = ("unknown", "no")


def tox21() -> None:
    heading("tox21, blanks as", "predicted positives over true ones", "mean area under the ROC curve", "seconds")
    test = pd.read_csv(everyday_file("tox21", "test"))
    for blanks in BLANKS:
        options = {"labels": "NR-*,SR-*", "text": "SMILES", "blank_labels": blanks}
        model, seconds = timed(jmllc.train, everyday_file("tox21", "train"), **options)
        chances, truth = model.predict_proba(test), test[model.label_names].to_numpy()
        known = ~np.isnan(truth)
        areas = [roc_auc_score(y[rows], p[rows]) for y, p, rows in zip(truth.T, chances.T, known.T, strict=True)]
        row(blanks, chances[known].sum() / truth[known].sum(), float(np.mean(areas)), f"{seconds:.0f}")


def _trained(rows: pd.DataFrame, Y: np.ndarray, blanks: str) -> tuple[Model, float]:
    return timed(jmllc.train, rows.join(pd.DataFrame(Y).add_prefix("tag ")), labels="tag *", blank_labels=blanks)


def half_hidden(name: str) -> list[float]:
    tags = pd.read_csv(everyday_file(name, "train"))["labels"].dropna().str.split(";").explode()
    (rows, Y), (new, truth) = (labelled_frame(name, part, sorted(set(tags))) for part in ("train", "test"))
    hidden = np.where(np.random.default_rng(0).random(Y.shape) < 0.5, np.nan, Y)
    runs = [_trained(rows, hidden, blanks) for blanks in BLANKS] + [_trained(rows, Y.astype(int), "no")]
    found = [measures(truth, logit(model.predict_proba(new)), model.predict(new) > 0) for model, _ in runs]
    figures = [one[measure] for measure in ("average_precision", "brier") for one in found]
    row(name, *figures, f"{runs[0][1] / runs[2][1]:.1f}")
    return figures


def main() -> None:
    tox21()
    columns = [f"{measure}, {way}" for measure in ("average precision", "Brier") for way in (*BLANKS, "none hidden")]
    heading("half of the cells hidden", *columns, "time over none hidden")
    row("mean", *np.mean([half_hidden(name) for name in HALF_HIDDEN], axis=0).tolist(), "")


if __name__ == "__main__":
    main()
