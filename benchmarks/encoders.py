"""What a sentence encoder adds to TF-IDF on everyday texts."""

import jmllc
from benchmarks.common import everyday_file, heading, row

ENCODERS = {"TF-IDF": None, "with the encoder": "all-MiniLM-L6-v2"}
SETS = ["banking-small", "banking", "cooking", "reuters"]


def main() -> None:
    heading("set", *(f"{measure}, {run}" for measure in ("micro-F1", "average precision") for run in ENCODERS))
    for name in SETS:
        data = {"data": everyday_file(name, "train"), "test": everyday_file(name, "test"), "labels": "labels"}
        tests = [jmllc.train(**data, encoder=encoder).card["test"] for encoder in ENCODERS.values()]
        row(name, *(test[measure] for measure in ("micro_f1", "average_precision") for test in tests))


if __name__ == "__main__":
    main()
