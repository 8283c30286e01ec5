"""Do rows from `jmllc next` teach more than random ones? A set's training part is the pool."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, label_ranking_average_precision_score

import jmllc
from benchmarks.common import everyday_file, heading, row
from benchmarks.scale import command

SETS = ("banking", "reuters", "cooking")
ROUND = 50
CHOSEN_SIZES = (50, 100, 150, 200, 250, 300)
RANDOM_SIZES = (*CHOSEN_SIZES, 450, 600, 900)
MEASURES = ("average precision", "per-label average precision")


def read(name: str, part: str) -> pd.DataFrame:
    return pd.read_csv(everyday_file(name, part), keep_default_na=False)


def quality(model, test: pd.DataFrame) -> list[float]:
    """Over all the test part's labels. One that the model has not met has probability 0."""
    truth = test["labels"].str.get_dummies(";")
    found = pd.DataFrame(model.predict_proba(test[["text"]]), columns=model.label_names)
    Y, P = truth.to_numpy(), found.reindex(columns=truth.columns, fill_value=0.0).to_numpy()
    tagged = Y.any(axis=1)
    return [label_ranking_average_precision_score(Y[tagged], P[tagged]), average_precision_score(Y, P)]


def simulate(name: str, seed: int) -> dict[str, list[list[float]]]:
    pool, test = read(name, "train").sample(frac=1, random_state=seed), read(name, "test")
    tagged, chosen = pool[:ROUND], []
    for size in CHOSEN_SIZES:
        model = jmllc.train(tagged, labels="labels")
        chosen.append(quality(model, test))
        if size < CHOSEN_SIZES[-1]:
            tagged = pd.concat([tagged, pool.loc[jmllc.next_rows(model, pool[["text"]], ROUND).index]])
    random = [quality(jmllc.train(pool[:size], labels="labels"), test) for size in RANDOM_SIZES[1:]]
    return {"chosen": chosen, "random": [chosen[0], *random]}


def matching_rows(random: np.ndarray, reached: float) -> str:
    rising = np.maximum.accumulate(random)
    return f"over {RANDOM_SIZES[-1]}" if reached > rising[-1] else f"{np.interp(reached, rising, RANDOM_SIZES):.0f}"


def report(runs: dict[str, list[dict]]) -> None:
    curves = {name: {way: np.array([run[way] for run in own]) for way in own[0]} for name, own in runs.items()}
    curves["mean"] = {way: np.mean([curves[name][way] for name in runs], axis=0) for way in ("chosen", "random")}
    for at, measure in enumerate(MEASURES):
        heading(measure, *map(str, RANDOM_SIZES), "random rows that match 300 chosen")
        for name, ways in curves.items():
            chosen, random = (ways[way][..., at].mean(axis=0) for way in ("chosen", "random"))
            cells = [f"{value:.3f}" for value in chosen] + [""] * (len(random) - len(chosen))
            row(f"{name}, chosen", *cells, matching_rows(random, chosen[-1]))
            row(f"{name}, random", *(f"{value:.3f}" for value in random), "")
        gains = (curves["mean"]["chosen"] - curves["mean"]["random"][:, : len(CHOSEN_SIZES)])[..., at]
        for size, gain in zip(CHOSEN_SIZES[1:], gains.T[1:], strict=True):
            print(f"Mean gain at {size} rows: {gain.mean():+.3f} (seeds: {gain.min():+.3f} to {gain.max():+.3f})")


def large_pools() -> None:
    """The command's peak memory, on CSV files made of pairs of banking's texts."""
    rows, draw = read("banking", "train"), np.random.default_rng(0)
    heading("rows in the pool", "peak memory with a model, MB", "with none, MB")
    with tempfile.TemporaryDirectory() as folder:
        jmllc.train(rows[:300], labels="labels", store=Path(folder, "trained"))
        for size in (100_000, 1_000_000):
            pool, pairs = Path(folder, "pool.csv"), draw.choice(rows["text"].to_numpy(object), (size, 2))
            pd.DataFrame({"text": map(" ".join, pairs)}).to_csv(pool, index=False)
            peaks = [command("next", pool, "--store", Path(folder, store))[1] for store in ("trained", "empty")]
            row(f"{size:,}", *(f"{peak / 1e6:.0f}" for peak in peaks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 2, 3])
    parser.add_argument("--large-pools", action="store_true", help="measure memory instead")
    arguments = parser.parse_args()
    if arguments.large_pools:
        return large_pools()
    runs: dict[str, list[dict]] = {name: [] for name in SETS}
    for seed in arguments.seeds:
        for name in SETS:
            runs[name].append(simulate(name, seed))
            print(name, seed, json.dumps(runs[name][-1]), file=sys.stderr, flush=True)
    report(runs)


if __name__ == "__main__":
    main()
