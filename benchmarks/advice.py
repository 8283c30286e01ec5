"""Replay the tagging loop, and count how often /progress advises stopping too soon.

An argument says how many runs each set gets.
"""

import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

import jmllc
from benchmarks.common import everyday_file, heading, row
from jmllc.commands import Listener, Pace, Training
from jmllc.loop.progress import advice, lower_target
from jmllc.loop.trainer import Trainer
from tests.feedback.clients import local_client, ok, send, take, upload

SETS = {
    "chosen on": (
        *("banking", "cooking", "reuters", "casa", "netflix", "water", "steel", "boardgames"),
        *("emotions-deu", "emotions-hin", "emotions-rus"),
    ),
    "confirmed on": ("emotions-chn", "infarction", "ai4i", "netflix-dated", "amazon"),
}
TARGETS = (0.8, 0.9, 0.95)
WORTH_HAVING = 0.1  # a gain in the share of the true tags that are applied
STEPS_TO_DOUBLE = 4
CHECKED = [20, 50, *(round(100 * 2 ** (step / STEPS_TO_DOUBLE)) for step in range(14))]
POOL, JUDGED_ROWS = 1500, 500
COLUMNS = ("runs", "advised to stop", "too soon", "lower targets suggested", "that helped")


@dataclass
class Moment:
    """The stored history after a round, and the share of the test rows' tags that is rightly applied, by target."""

    history: list[dict]
    applied: dict[float, float]


def read(name: str, part: str, rows: int, seed: int) -> tuple[pd.DataFrame, list[set[str]]]:
    table = pd.read_csv(everyday_file(name, part), keep_default_na=False, dtype=str)
    table = table.sample(min(rows, len(table)), random_state=seed, ignore_index=True)
    return table.drop(columns="labels"), [set(filter(None, cell.split(";"))) for cell in table["labels"]]


def applied(model: Any, rows: pd.DataFrame, truth: list[set[str]], target: float) -> float:
    accepted = model.tag(rows, precision=target)["accepted"]
    return sum(len(true.intersection(said)) for said, true in zip(accepted, truth, strict=True)) / sum(map(len, truth))


def replay(name: str, seed: int) -> dict[int, Moment]:
    """Answer the rows that the queue hands out with the set's own labels, and train after each batch."""
    (pool, tags), test = read(name, "train", POOL, seed), read(name, "test", JUDGED_ROWS, 0)
    moments, done = {}, 0
    with tempfile.TemporaryDirectory() as folder:
        store, database = Path(folder, "store"), f"{folder}/feedback.db"
        store.mkdir()
        trainer = Trainer([], Training(feedback=database), store, Pace(), Listener())
        with local_client(store, database, may_lack_model=True, max_rows=POOL) as client, trainer.opened():
            ok(upload(client, pool.to_csv(index_label="id"), "?id=id"))
            ok(client.put("/catalogue", json={"catalogue": [{"label": tag} for tag in sorted(set().union(*tags))]}))
            trainer.step()
            for checked in (count for count in CHECKED if count < len(pool) - 100):
                instances = [one["instance"] for one in take(client, checked - done)]
                send(client, instances, labels=[sorted(tags[int(one["id"])]) for one in instances])
                trainer.step()
                done = checked
                if checked >= 100 and trainer.store.current():
                    model = jmllc.load(store)
                    with trainer.database.snapshot() as snapshot:
                        history = snapshot.note("history", [])
                    moments[checked] = Moment(history, {target: applied(model, *test, target) for target in TARGETS})
    return moments


def outcomes(moments: dict[int, Moment], target: float) -> Counter[str]:
    """Judge a run's advice at each moment by the model of twice as many rows, and its lower targets at once."""
    all_moments = list(moments.values())
    gains = [
        later.applied[target] - now.applied[target]
        for now, later in zip(all_moments, all_moments[STEPS_TO_DOUBLE:], strict=False)
        if advice(now.history, target) in ("levelled", "stuck")
    ]
    gains_by_lowering = [
        now.applied[lower["precision"]] - now.applied[target]
        for now in all_moments
        if (lower := lower_target(now.history, target))
    ]
    return Counter(
        {
            "runs": 1,
            "advised to stop": int(bool(gains)),
            "too soon": int(any(gain >= WORTH_HAVING for gain in gains)),
            "lower targets suggested": len(gains_by_lowering),
            "that helped": sum(gain >= WORTH_HAVING for gain in gains_by_lowering),
        }
    )


def report(title: str, runs: list[dict[int, Moment]]) -> None:
    for target in TARGETS:
        counts = [outcomes(run, target) for run in runs]
        row(title, f"{target}", *(sum(one[name] for one in counts) for name in COLUMNS))


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # about the test rows' empty columns
    runs = int(sys.argv[1]) if sys.argv[1:] else 1
    heading("sets", "target", *COLUMNS)
    for title, names in SETS.items():
        report(title, [replay(name, seed) for name in names for seed in range(runs)])
