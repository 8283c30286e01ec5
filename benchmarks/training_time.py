"""A default `jmllc train` of yeast, as a whole command, beside that of another checkout, such as an earlier release."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import ROOT, checkout_environment, data_file, heading, row, timed


def seconds(checkout: Path) -> float:
    environment = checkout_environment() | {"PYTHONPATH": str(checkout.resolve() / "service")}
    with tempfile.TemporaryDirectory() as store:
        command = [sys.executable, "-m", "jmllc", "train", data_file("yeast", "train"), "--store", store]
        return timed(subprocess.run, command, env=environment, check=True, capture_output=True)[1]


if __name__ == "__main__":
    runs = [(seconds(ROOT), seconds(Path(sys.argv[1]))) for _ in range(5)]
    ours, theirs = map(statistics.median, zip(*runs, strict=True))
    heading("seconds", "the other checkout's", "ratio")
    row(f"{ours:.1f}", f"{theirs:.1f}", f"{ours / theirs:.2f}")
