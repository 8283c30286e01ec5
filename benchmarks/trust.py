"""The promise, known labels, rules, unfamiliar rows and drift, on the everyday sets' test rows. Nothing is timed."""

import argparse
import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import xlogy

import jmllc
from benchmarks.common import CACHE, data_folder, everyday_file, heading, row
from jmllc.core.measures import ranking_measures
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from jmllc.model.card import predicted_rates
from jmllc.model.predictor import Model
from jmllc.model.scorer import Scores

SETS = "ai4i amazon banking banking-small boardgames cooking infarction netflix reuters steel tox21 water"
READING = {"tox21": {"labels": "NR-*,SR-*", "text": "SMILES", "blank_labels": "unknown"}}
DEPENDENT = ("netflix", "amazon", "reuters", "boardgames", "banking-small")


class Trial:
    """A set's default model, and its test rows."""

    def __init__(self, name: str, stores: Path) -> None:
        self.name, self.store, self.file = name, stores / name, everyday_file(name, "test")
        if not (self.store / "CURRENT").exists():
            jmllc.train(everyday_file(name, "train"), store=self.store, **READING.get(name, {"labels": "labels"}))
        self.model = jmllc.load(self.store)
        self.batch = Batch.joined(list(LabelledInput(self.model, self.file, ReadOptions()).batches()))
        self.scores = self.model.score(self.batch.rows)


def promise(trials: dict[str, Trial]) -> None:
    heading("Set", "Target", "Accepted", "Right", "True tags accepted", "Labels with 20", "Short")
    for trial in trials.values():
        for target in (0.9, 0.95):
            found = jmllc.evaluate(trial.model, trial.file, precision=target, promise="each")["promise"]
            short = [label["falls_short"] for label in found["per_label"] if label["accepted"] >= 20]
            figures = found["accepted"], found["reached"] or "", found["recall"]
            row(trial.name, str(target), *figures, len(short), sum(short))


def ways_of_knowing(truth: Targets) -> list[Targets]:
    """Nothing, half of the labels at random, and that two common labels are false."""
    random = np.random.default_rng(0)
    half = truth.known & (random.random(truth.known.shape) < 0.5)
    races = random.exponential(size=half.shape) / np.maximum(truth.rates, 1e-9)
    two = truth.known & (races <= np.sort(races, axis=1)[:, 1:2])
    lacking = two & ~(two & truth.positive).any(axis=1, keepdims=True)
    return [Targets.of(truth.positive, told) for told in (np.zeros_like(half), half, lacking)]


def miscalibration(trial: Trial, told: Targets) -> float:
    """The gap between expected and actual tags, summed over ten bins of probability, as a share of the actual."""
    hidden = trial.batch.targets.known & ~told.known & (told.checked | ~told.checked.any())[:, None]
    chances, truth = trial.model.decide(trial.scores, known=told).probabilities[hidden], trial.batch.Y[hidden]
    return float(np.abs(np.bincount(np.minimum(chances * 10, 9).astype(int), chances - truth)).sum() / truth.sum())


def known(trials: dict[str, Trial]) -> None:
    """Each true tag of a row is revealed in turn, so that no luck enters the gain."""
    heading("Set", "Rows", "Gain", "On the card", "Miscalibration", "Half known", "Two known to be false")
    gains = {}
    for name, trial in trials.items():
        truth, on_card = trial.batch.targets, trial.model.card["known"]
        rows, labels = np.nonzero(truth.positive & ((truth.positive.sum(axis=1) > 1) & truth.rankable)[:, None])
        revealed = labels[:, None] == np.arange(truth.labels)
        repeated = Scores(trial.scores.values[rows], None)
        rest = Targets.of(truth.positive[rows], truth.known[rows] & ~revealed)
        before, after = (
            ranking_measures(rest, trial.model.decide(repeated, known=told).logits)[:, -1]
            for told in (None, Targets(revealed, revealed))
        )
        gains[name] = float(np.average(after - before, weights=1 / np.bincount(rows)[rows])) if len(rows) else ""
        errors = [miscalibration(trial, told) for told in ways_of_knowing(truth)]
        claimed = on_card["with_known"] - on_card["average_precision"] if on_card else ""
        row(name, len(set(rows.tolist())), gains[name], claimed, *errors)
    if gains.keys() >= set(DEPENDENT):
        print(f"\nThe mean gain on {', '.join(DEPENDENT)}: {np.mean([gains[name] for name in DEPENDENT]):.4f}")


def rule_breakers(model: Model, trial: Trial, parents: dict[str, set[str]], group: set[str]) -> int:
    def lawful(labels: set[str]) -> bool:
        return len(labels & group) == 1 and all(parents[child] & labels for child in labels & parents.keys())

    return sum(not lawful(set(labels)) for labels in model.labels(model.decide(model.score(trial.batch.rows))))


def rules(trials: dict[str, Trial]) -> None:
    heading("Set", "Rules", "Rows that break one", "Subset accuracy", "Micro-F1")
    for name in sorted(trials.keys() & {"amazon", "steel"}):
        trial, parents = trials[name], dict[str, set[str]]()
        hierarchy = data_folder() / "everyday/amazon-hierarchy.csv" if name == "amazon" else None
        for pair in csv.DictReader(hierarchy.read_text().splitlines() if hierarchy else []):
            parents.setdefault(pair["child"], set()).add(pair["parent"])
        roots = [label for label in trial.model.label_names if label not in parents]
        with tempfile.TemporaryDirectory() as folder:
            store = shutil.copytree(trial.store, Path(folder, name))
            options = {"reuse_settings": True, "hierarchy": hierarchy, "exclusive": roots}
            ruled = jmllc.train(everyday_file(name, "train"), store=store, **options)
        found = jmllc.compare(trial.model, ruled, trial.file)["measures"]
        for model, side, given in ((trial.model, "old", "none"), (ruled, "new", "given")):
            broken = rule_breakers(model, trial, parents, set(roots))
            row(name, given, broken, found["subset_accuracy"][side], found["micro_f1"][side])


def drifting(counts: np.ndarray, rows: int, model: Model) -> int:
    """The labels for which the rule in deploy/prometheus/rules.yml would fire."""
    held_rows = model.card["estimate"]["rows"]
    held = np.maximum(np.array(predicted_rates(model.card)) * held_rows, 0.5)
    pooled, ratio = (counts + held) / (rows + held_rows), counts / rows / (held / held_rows)
    deviance = 2 * (xlogy(counts, counts / rows / pooled) + xlogy(held, held / held_rows / pooled))
    return int(np.sum((deviance > 16) & ((ratio < 0.5) | (ratio > 2))))


def monitoring(trials: dict[str, Trial]) -> None:
    heading("Set", "Unfamiliar", "Labels predicted", "False alerts", "A stop is seen in 10,000 rows", "100,000")
    for name, trial in trials.items():
        counts = (trial.scores.values > 0).sum(axis=0)
        noticed = (drifting(0 * counts, rows, trial.model) for rows in (10_000, 100_000))
        share, alerts = trial.scores.unfamiliar_rows / len(trial.batch), drifting(counts, len(trial.batch), trial.model)
        row(name, share, np.count_nonzero(predicted_rates(trial.model.card)), alerts, *noticed)
    if "reuters" in trials:
        model = trials["reuters"].model
        heading("Sent to the reuters model", "Unfamiliar")
        for name, column in (("cooking", "text"), ("netflix", "description"), ("amazon", "text")):
            texts = pd.read_csv(everyday_file(name, "test"))[[column]].set_axis(["text"], axis=1)
            row(name, model.score(model.rows(texts)).unfamiliar_rows / len(texts))


PARTS = {part.__name__: part for part in (promise, known, rules, monitoring)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS.split())
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--stores", type=Path, default=CACHE / "defaults", help="Only the missing sets are trained.")
    arguments = parser.parse_args()
    loaded = {name: Trial(name, arguments.stores) for name in arguments.sets}
    for chosen in arguments.parts:
        PARTS[chosen](loaded)
