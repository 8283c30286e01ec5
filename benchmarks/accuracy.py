"""Self-tuned jmllc against five tuned peers, on the paper's 20 sets and enron.

The peers' scores are cached, so an interrupted run resumes. Times are always taken live.
"""

import argparse
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import CACHE, PAPER_SETS, Split, heading, row, timed
from benchmarks.peers import PEERS, UNTUNED_LIGHTGBM, boosted_trees, peer_scores
from jmllc.commands import TrainOptions
from jmllc.core.targets import Targets
from jmllc.resources import processors
from jmllc.training.calibration import fit_thresholds
from jmllc.training.pipeline import train

MEASURES = ["average_precision", "ranking_loss", "hamming_loss", "micro_f1", "brier"]
FLIPPED_SHARE = 0.02


def peer_measures(name: str, split: Split) -> dict[str, Any]:
    """With jmllc's own calibration and thresholds, fitted to the peer's out-of-fold scores."""
    held_out, scores = peer_scores(name, *split.arrays, CACHE)
    varying = split.Y.any(axis=0) & ~split.Y.all(axis=0)
    rules = [fit_thresholds(held_out, split.train.sample.targets, goal, varying) for goal in ("hamming", "micro-f1")]
    for_hamming, for_f1 = (split.measures(rule.calibration.logits(scores), scores > rule.shift) for rule in rules)
    return for_hamming | {"micro_f1": for_f1["micro_f1"]}


def our_measures(split: Split) -> dict[str, Any]:
    for_hamming, seconds = timed(train, split.train, TrainOptions(optimize="hamming"))
    for_f1 = split.measures_of(train(split.train, TrainOptions(), recipe=for_hamming.recipe).predictor)
    extras = {"seconds": seconds, "card": for_hamming.model().card["estimate"]["measures"]["average_precision"]}
    return split.measures_of(for_hamming.predictor) | {"micro_f1": for_f1["micro_f1"]} | extras


def report_suspects() -> None:
    dataset = Split("scene").train
    flipped = np.random.default_rng(0).random(dataset.sample.Y.shape) < FLIPPED_SHARE
    noisy = replace(dataset, sample=replace(dataset.sample, targets=Targets.of(dataset.sample.Y ^ flipped)))
    suspects = train(noisy, TrainOptions()).suspects
    hits = [flipped[one["row"] - 1, dataset.label_names.index(one["label"])] for one in suspects]
    heading(f"top suspects, of scene with {flipped.sum()} cells flipped", "were flipped")
    for top in (25, 50, 100, int(flipped.sum())):
        row(top, sum(hits[:top]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--untimed", action="store_true", help="leave out the LightGBM fits that times are compared with"
    )
    parser.add_argument("--no-peers", action="store_true", help="leave out the tuned peers, which take an hour")
    arguments, results = parser.parse_args(), {}
    peers = [] if arguments.no_peers else list(PEERS)
    heading("average precision", "jmllc", "its card", *peers, "jmllc, s", "LightGBM, s")
    for name in [*PAPER_SETS, "enron"]:
        split = Split(name)
        ours = results[name, "jmllc"] = our_measures(split)
        results |= {(name, peer): peer_measures(peer, split) for peer in peers}
        X, Y, new = split.arrays
        ours["peer_seconds"] = (
            np.nan
            if arguments.untimed
            else timed(boosted_trees, X, Y, new[:1], threads=processors(), **UNTUNED_LIGHTGBM)[1]
        )
        figures = [results[name, method]["average_precision"] for method in ("jmllc", *peers)]
        first, *others = (f"**{value:.4f}**" if value == max(figures) else value for value in figures)
        row(name, first, ours["card"], *others, f"{ours['seconds']:.1f}", f"{ours['peer_seconds']:.1f}")
    table = pd.DataFrame(results).T
    precision, ours = table["average_precision"].unstack(), table.xs("jmllc", level=1)
    heading("mean over the sets", *MEASURES, "sets with the best average precision")
    for method in ("jmllc", *peers):
        means = table.xs(method, level=1)[MEASURES].mean()
        row(method, *(f"{mean:.5f}" for mean in means), int((precision.idxmax(axis=1) == method).sum()))
    seconds, theirs, error = ours["seconds"].sum(), ours["peer_seconds"].sum(), ours["card"] - ours["average_precision"]
    print(f"\nTraining took {seconds:.0f} s, {seconds / theirs:.2f} of untuned LightGBM's {theirs:.0f} s.")
    print(f"The card's average precision misses the test's by {error.abs().mean():.4f} (bias {error.mean():+.4f}).")
    report_suspects()


if __name__ == "__main__":
    main()
