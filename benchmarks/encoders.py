"""What a sentence encoder adds to TF-IDF on everyday texts, and what the labels' names give with no tagged row."""

import tempfile
import warnings
from pathlib import Path

import pandas as pd

import jmllc
from benchmarks.common import everyday_file, heading, row

ENCODER = "all-MiniLM-L6-v2"
SETS = ["banking-small", "banking", "cooking", "reuters"]
MEASURES = ["micro_f1", "average_precision"]


def main() -> None:
    warnings.simplefilter("ignore", jmllc.ReadingWarning)
    heading(
        "set", *(f"{measure}, {run}" for measure in MEASURES for run in ("TF-IDF", "with the encoder")), "layers", "MB"
    )
    for name in SETS:
        data = {"data": everyday_file(name, "train"), "test": everyday_file(name, "test"), "labels": "labels"}
        with tempfile.TemporaryDirectory() as store:
            cards = jmllc.train(**data).card, jmllc.train(**data, encoder=ENCODER, store=store).card
            size = Path(store, "v1", "model.joblib").stat().st_size / 1e6
        figures = (card["test"][measure] for measure in MEASURES for card in cards)
        row(name, *figures, cards[1]["settings"]["encoder_layers"] or "all", f"{size:.0f}")
    heading("banking, from the names alone", *MEASURES)
    pool = pd.read_csv(everyday_file("banking", "train"))
    catalogue = {name: {} for name in pool.pop("labels").dropna().str.get_dummies(";")}
    for encoder in (None, ENCODER):
        model = jmllc.train(pool, catalogue=catalogue, encoder=encoder)
        figures = jmllc.evaluate(model, everyday_file("banking", "test"), labels="labels")
        row(encoder or "TF-IDF", *(figures[measure] for measure in MEASURES))


if __name__ == "__main__":
    main()
