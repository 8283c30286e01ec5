"""Large fits and large files, each beside its peer. Name some of the parts to run only those."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from benchmarks.common import Split, data_file, heading, row, timed
from benchmarks.peers import UNTUNED_LIGHTGBM, boosted_trees
from jmllc import JMLLC, load
from jmllc.commands import TrainOptions
from jmllc.core.arrays import size_in_bytes
from jmllc.data.read_options import ReadOptions
from jmllc.data.training_data import open_data, read_dataset
from jmllc.resources import processors
from jmllc.training.pipeline import train

PAPER_RIDGE = 0.51
LANDMARKS = 2000


def best_of(times: int, work, *arguments):
    return min((timed(work, *arguments) for _ in range(times)), key=lambda run: run[1])


def exact() -> None:
    X, Y, new = Split("tmc2007-500").arrays
    X, Y = X[:10_000], np.where(Y[:10_000], 1, -1)
    ours, seconds = best_of(3, JMLLC().fit, X, Y)
    _, theirs = best_of(3, KernelRidge(alpha=PAPER_RIDGE, kernel="rbf", gamma=0.5 / ours.sigma_**2).fit, X, Y)
    eigen, krylov = (JMLLC(solver=name).fit(X[:5000], Y[:5000]).decision_function(new) for name in ("eigen", "krylov"))
    heading("10,000 rows of tmc2007-500", "jmllc, s", "KernelRidge, s", "ratio", "largest gap to eigen (5,000 rows)")
    row(
        ours.solver_,
        f"{seconds:.1f}",
        f"{theirs:.1f}",
        f"{seconds / theirs:.2f}",
        f"{np.abs(eigen - krylov).max():.0e}",
    )


def landmarks() -> None:
    split = Split("tmc2007-500")
    X, Y, new = split.arrays
    Y = np.where(Y, 1, -1)
    ours, seconds = best_of(2, JMLLC(landmarks=LANDMARKS).fit, X, Y)
    features = Nystroem(gamma=0.5 / ours.sigma_**2, n_components=LANDMARKS, random_state=0)
    peer, theirs = best_of(2, make_pipeline(features, Ridge(PAPER_RIDGE)).fit, X, Y)
    heading("2,000 landmarks, all of tmc2007-500", "seconds", "ratio", "average precision")
    for name, taken, scores in [
        ("jmllc", seconds, ours.decision_function(new)),
        ("Nystroem + Ridge", theirs, peer.predict(new)),
    ]:
        row(name, f"{taken:.1f}", f"{taken / theirs:.2f}", split.measures(scores, scores > 0)["average_precision"])


def trade() -> None:
    split = Split("yeast")
    heading("landmarks on yeast", "average precision", "support and coefficients, kB", "µs a row, in batches")
    for count in (50, 200, 500, None):
        model = train(split.train, TrainOptions(landmarks=count, kernel="rbf")).model()
        size = size_in_bytes(model.scorer.support) + model.scorer.coef.nbytes
        microseconds = 1e6 * best_of(5, model.score, split.test)[1] / len(split.test)
        row(
            count or "exact (1,500)", split.measures_of(model)["average_precision"], size // 1000, f"{microseconds:.1f}"
        )


def generated(rows: int, features: int, labels: int):
    """Tables of at most 100,000 rows, whose labels depend smoothly on the features."""
    random = np.random.default_rng(0)
    inner, outer = random.standard_normal((features, 8)) / features**0.5, random.standard_normal((8, labels))
    for start in range(0, rows, 100_000):
        X = random.standard_normal((min(100_000, rows - start), features))
        Y = np.sin(X @ inner) @ outer + random.standard_normal((len(X), labels)) > 1.5
        names = [f"x{at}" for at in range(features)] + [f"y{at}" for at in range(labels)]
        yield pa.table([*X.round(5).T, *Y.astype(np.int8).T], names)


# A child's peak memory starts from its parent's, so a small process stands between.
MEASURED = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def command(*arguments) -> tuple[float, float]:
    """The seconds and peak bytes of a `jmllc` process."""
    words = [sys.executable, "-c", MEASURED, sys.executable, "-m", "jmllc", *map(str, arguments)]
    output, seconds = timed(subprocess.check_output, words, stderr=subprocess.DEVNULL)
    return seconds, json.loads(output)


def million() -> None:
    square = np.random.default_rng(0).random((4000, 4000))
    rate = 2 * 4000**3 / best_of(3, np.matmul, square, square.copy())[1]
    heading(
        "rows × 100 features × 20 labels, from Parquet",
        "seconds",
        "peak memory, GB",
        f"share of {rate / 1e9:.0f} GFLOP/s",
    )
    with tempfile.TemporaryDirectory() as folder:
        for rows in (100_000, 1_000_000):
            path = Path(folder, f"{rows}.parquet")
            pq.write_table(pa.concat_tables(generated(rows, 100, 20)), path)
            options = "--labels", "y*", "--preset", "paper", "--landmarks", LANDMARKS, "--store", Path(folder, "store")
            seconds, peak = command("train", path, *options)
            operations = rows * LANDMARKS * (LANDMARKS + 2 * 100 + 2 * 20)  # the symmetric product counts once
            row(f"{rows:,}", f"{seconds:.1f}", f"{peak / 1e9:.2f}", f"{operations / seconds / rate:.0%}")


def reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.csv")
        pyarrow.csv.write_csv(pa.concat_tables(generated(1_000_000, 47, 3)), path)
        dataset = read_dataset(open_data([path], options := ReadOptions(labels="y*")), options)
        readers = {
            "`pandas.read_csv`": lambda: pd.read_csv(path),
            "jmllc: one pass, to checked rows in memory": dataset.loaded,
            "jmllc: training's survey and digest, then that pass": lambda: read_dataset(
                open_data([path], options), options
            ).loaded(),
        }
        seconds = np.min([[timed(reader)[1] for reader in readers.values()] for _ in range(4)], axis=0)
    heading("1,000,000 × 50 numbers of CSV", "seconds", "ratio")
    for name, taken in zip(readers, seconds, strict=True):
        row(name, f"{taken:.1f}", f"{taken / seconds[0]:.2f}")


def defaults() -> None:
    heading("default `jmllc train`", "solver", "seconds", "LightGBM, s", "average precision", "LightGBM's")
    for name in os.environ.get("JMLLC_SETS", "bibtex tmc2007-500 delicious").split():
        split = Split(name)
        with tempfile.TemporaryDirectory() as store:
            seconds, _ = command("train", data_file(name, "train"), "--store", store)
            model = load(store)
            ours = split.measures_of(model)["average_precision"]
        scores, theirs = timed(boosted_trees, *split.arrays, threads=processors(), **UNTUNED_LIGHTGBM)
        precision = split.measures(scores, scores > 0)["average_precision"]
        row(name, model.card["settings"]["solver"], f"{seconds:.0f}", f"{theirs:.0f}", ours, precision)


PARTS = {part.__name__: part for part in (exact, landmarks, trade, million, reading, defaults)}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
