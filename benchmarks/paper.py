"""Both losses with the paper's settings on its 20 data sets, beside its own tables and a reference solver's."""

import sys

import numpy as np
import pandas as pd

from benchmarks.common import PAPER_SETS, Split, data_folder, heading, row
from jmllc.commands import TrainOptions
from jmllc.training.pipeline import train

MEASURES = ["hamming_loss", "one_error", "coverage", "ranking_loss", "average_precision"]
PAPER_NAMES = {"squared": "jmllc-ls", "logistic": "jmllc-lr"}
DIFFERENT = 0.05  # a cell this far from the paper's, relatively, is marked


def beside(ours: float, theirs: float) -> str:
    if np.isnan(theirs):
        return f"{ours:.4f}"
    cell = f"{ours:.4f} ({theirs:.4f})"
    return f"**{cell}**" if abs(ours / theirs - 1) > DIFFERENT else cell


def main() -> None:
    published, reference = (
        pd.read_csv(data_folder() / f"{n}.csv", index_col=[0, 1]) for n in ("published", "measured")
    )
    missed = []
    for loss, paper_name in PAPER_NAMES.items():
        heading(f"{loss} loss: ours (the paper's)", *MEASURES, "objective over the reference's")
        paper, yahoo = published.xs(paper_name, level=1).reindex([*PAPER_SETS, "yahoo-mean"]), []
        for name in PAPER_SETS:
            split, scale = Split(name), "minmax" if name == "emotions" else "none"  # the paper's own preparation
            model = train(split.train, TrainOptions(preset="paper", loss=loss, scale=scale, exact=True)).model()
            ours = split.measures_of(model)
            ratio = model.card["objective"] / reference.loc[(name, f"paper-preset-{loss}"), "objective"]
            # The reference let rounding errors couple constant labels, which moves its minimum a little either way.
            slack = 1e-4 if split.Y.any(axis=0).all() else 5e-4
            missed += [(name, loss)] * bool(abs(ratio - 1) > slack if loss == "squared" else ratio > 1.001)
            yahoo += [ours] * name.startswith("yahoo")
            row(name, *(beside(ours[measure], paper.loc[name, measure]) for measure in MEASURES), f"{ratio:.5f}")
        means = pd.DataFrame(yahoo).mean()
        row("yahoo-mean", *(beside(means[measure], paper.loc["yahoo-mean", measure]) for measure in MEASURES), "")
    if missed:
        sys.exit(f"The objective misses the reference on {missed}.")


if __name__ == "__main__":
    main()
