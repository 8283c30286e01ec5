"""Microseconds a row to encode and score on one thread: this checkout against an earlier one, each with its own models.

The two take turns on the same test rows, so that both meet the same load on the machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from sklearn.metrics import label_ranking_average_precision_score

from benchmarks.common import CACHE, ROOT, environment_of, heading, row
from benchmarks.tuned import add_arguments, everyday_rows, tuned_store

SETS = "ai4i", "boardgames", "netflix"
ROUNDS = 11
BATCH, SINGLE_ROWS = 256, 32


class Worker:
    def __init__(self, stack: ExitStack, source: Path, store: Path, rows: Path) -> None:
        command = [sys.executable, "-P", ROOT / "benchmarks/scoring_worker.py", store, rows]
        environment = environment_of(source) | {"OPENBLAS_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
        self.model = json.loads(self.process.stdout.readline())

    def microseconds(self, start: int, count: int, size: int) -> list[float]:
        """For each row: to encode and score it, and before that to check its cells."""
        print(json.dumps([start, start + count, size]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def average_precision(self, labels: list[list[str]]) -> float:
        Y = np.array([[name in given for name in self.model["labels"]] for given in labels])
        tagged = Y.any(axis=1)
        return float(label_ranking_average_precision_score(Y[tagged], np.array(self.model["p"])[tagged]))


def compare(name: str, sides: list[tuple[Path, Path]]) -> None:
    records, labels = everyday_rows(name, "test")
    with ExitStack() as stack:
        rows = Path(stack.enter_context(tempfile.TemporaryDirectory()), "rows.json")
        rows.write_text(json.dumps(records))
        workers = [Worker(stack, source, tuned_store(name, stores, source), rows) for source, stores in sides]
        rounds = [
            [
                [worker.microseconds(at * BATCH, *sizes) for worker in workers]
                for sizes in ((SINGLE_ROWS, 1), (BATCH, BATCH))
            ]
            for at in range(ROUNDS)
        ]
    one, batch = np.median(rounds, axis=0)
    for side, (title, worker) in enumerate(zip((f"{name}, earlier", name), workers, strict=True)):
        times = [
            text for part in (one, batch) for text in (f"{part[side, 0]:,.1f}", f"{part[0, 0] / part[side, 0]:.1f}")
        ]
        checking = f"{one[side, 1]:.1f}, {batch[side, 1]:.1f}"
        row(
            title,
            worker.model["kernel"],
            f"{worker.model['support']:,}",
            *times,
            checking,
            worker.average_precision(labels),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, help="a checkout, as `git worktree add FOLDER COMMIT` makes")
    parser.add_argument("--earlier-stores", type=Path, default=CACHE / "earlier", help="as --stores, for that checkout")
    add_arguments(parser)
    arguments = parser.parse_args()
    times = "one row, µs", "times as fast", f"in batches of {BATCH}, µs", "times as fast"
    heading("default model", "kernel", "support rows", *times, "checking cells, µs: one, batch", "average precision")
    for name in SETS:
        compare(name, [(arguments.earlier.resolve(), arguments.earlier_stores), (ROOT, arguments.stores)])


if __name__ == "__main__":
    main()
