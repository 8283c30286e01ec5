"""What a sentence encoder adds to TF-IDF on everyday texts, and what its cache saves."""

import os
import tempfile

import jmllc
from benchmarks.common import everyday_file, heading, row, timed

ENCODER = "all-MiniLM-L6-v2"
SETS = ["banking-small", "banking", "cooking", "reuters"]


def main() -> None:
    runs = "TF-IDF", "with the encoder"
    figures = [f"{measure}, {run}" for measure in ("micro-F1", "average precision") for run in runs]
    heading("set", *figures, *(f"seconds, {run}" for run in (*runs, "again")))
    for name in SETS:
        data = {"data": everyday_file(name, "train"), "test": everyday_file(name, "test"), "labels": "labels"}
        with tempfile.TemporaryDirectory() as os.environ["JMLLC_CACHE"]:
            trained = [timed(jmllc.train, **data, encoder=encoder) for encoder in (None, ENCODER, ENCODER)]
        tests = [model.card["test"] for model, _ in trained[:2]]
        figures = [test[measure] for measure in ("micro_f1", "average_precision") for test in tests]
        row(name, *figures, *(f"{seconds:.0f}" for _, seconds in trained))


if __name__ == "__main__":
    main()
