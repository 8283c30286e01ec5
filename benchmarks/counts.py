"""Do the intervals of `jmllc.count` hold? Models of random draws count the other rows: whole, by month, and doubled."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binomtest

import jmllc
from benchmarks.common import everyday_file, heading, row
from benchmarks.promise import true_labels
from jmllc.resources import processors

SETS = "banking cooking reuters netflix casa emotions-deu steel"
SIZES, TEST_ROWS, MONTHS, DOUBLED_ROWS = (100, 200), 3000, 6, 400
RARE = 0.02


def judged(model, rows: pd.DataFrame, by: str | None) -> pd.DataFrame:
    """The counts of these rows without their labels, beside the true ones."""
    counts = jmllc.count(model, rows.drop(columns="labels"), by=by)
    truth = true_labels(rows, model.label_names)
    sums = truth.groupby(rows[by] if by else np.zeros(len(rows))).sum()
    counts["true"] = [sums.loc[line.group if by else 0, line.label] for line in counts.itertuples()]
    counts["covered"] = counts["true"].between(counts["low"], counts["high"])
    return counts


def with_peers(model, test: pd.DataFrame, counts: pd.DataFrame) -> pd.DataFrame:
    """Adds the width of the sample's own Wilson interval, and ppi_py's interval from the same probabilities."""
    y, p = (model.held_out.signs > 0).astype(float), expit(model.held_out.logits.astype(float))
    own = [binomtest(int(k), len(y)).proportion_ci(method="wilson") for k in y.sum(axis=0)]
    counts["own width"] = [len(test) * (high - low) for low, high in own]
    try:
        from ppi_py import ppi_mean_ci
    except ImportError:
        return counts.assign(**{"ppi covered": np.nan, "ppi width": np.nan})
    pool = model.predict_proba(test)
    low, high = np.hstack([ppi_mean_ci(*cells, alpha=0.05) for cells in zip(y.T, p.T, pool.T, strict=True)]) * len(test)
    return counts.assign(**{"ppi covered": counts["true"].between(low, high), "ppi width": high - np.maximum(low, 0)})


def doubled(model, test: pd.DataFrame, label: str, seed: int) -> dict:
    """One more month, in which this label is twice as common."""
    has = true_labels(test, model.label_names)[label] > 0
    weights = np.where(has, 2, (1 - 2 * has.mean()) / (1 - has.mean()))
    month = test.sample(DOUBLED_ROWS, replace=True, weights=weights, random_state=seed)
    rows = pd.concat([test.assign(month="usual"), month.assign(month="doubled")], ignore_index=True)
    after, before = judged(model, rows, "month").query("label == @label").itertuples()
    return {
        "covered": after.covered,
        "rise": after.share / before.share,
        "shown": after.low / after.rows > before.share,
    }


def draw(job: tuple[str, int, int]) -> list[pd.DataFrame]:
    name, size, seed = job
    warnings.simplefilter("ignore")
    rows = pd.concat([pd.read_csv(everyday_file(name, part)) for part in ("train", "test")])
    rows = rows.sample(frac=1, random_state=seed).reset_index(drop=True)
    model, test = jmllc.train(rows[:size], labels="labels"), rows[size : size + TEST_ROWS]
    months = test.assign(month=np.random.default_rng(seed).integers(MONTHS, size=len(test)).astype(str))
    rates = true_labels(test, model.label_names)[model.label_names].mean()
    changes = [doubled(model, test, label, seed) for label in rates[rates < 0.4].nlargest(3).index]
    found = with_peers(model, test, judged(model, test, None)), judged(model, months, "month"), pd.DataFrame(changes)
    return [part.assign(set=name, size=size) for part in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS.split())
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(processors()) as workers:
        draws = list(workers.map(draw, product(arguments.sets, SIZES, range(arguments.draws))))
    parts = [pd.concat(some).groupby(["set", "size"]) for some in zip(*draws, strict=True)]
    columns = (
        "covered",
        "rare labels",
        "by month",
        "width",
        "`ppi_py`: covered",
        "width",
        "doubled: covered",
        "rise",
        "shown",
    )
    heading("set", "rows", *columns)
    for (key, whole), (_, months), (_, changes) in zip(*parts, strict=True):
        own = whole["own width"].sum()
        figures = [
            whole["covered"].mean(),
            whole["covered"][whole["true"] < RARE * whole["rows"]].mean(),
            months["covered"].mean(),
            (whole["high"] - whole["low"]).sum() / own,
            whole["ppi covered"].mean(),
            whole["ppi width"].sum(min_count=1) / own,
            changes["covered"].mean(),
            changes["rise"].median(),
            changes["shown"].mean(),
        ]
        row(*key, *("–" if np.isnan(figure) else f"{figure:.2f}" for figure in figures))


if __name__ == "__main__":
    main()
