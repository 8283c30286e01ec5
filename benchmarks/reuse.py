"""The time of `train --reuse-settings` over that of a default `train`, as whole commands."""

import subprocess
import sys
import tempfile

import numpy as np

from benchmarks.common import data_file, everyday_file, heading, row, timed

REPEATS = 3


def main() -> None:
    sets = {
        "yeast": [data_file("yeast", "train")],
        "netflix": [everyday_file("netflix", "train"), "--labels", "labels"],
    }
    heading(f"median of {REPEATS}", "default, s", "`--reuse-settings`, s", "ratio")
    for name, arguments in sets.items():
        with tempfile.TemporaryDirectory() as store:
            command = [sys.executable, "-m", "jmllc", "train", *arguments, "--store", store]
            commands = [command, [*command, "--reuse-settings"]] * REPEATS
            times = [timed(subprocess.run, one, check=True, capture_output=True)[1] for one in commands]
        default, reused = np.median(times[::2]), np.median(times[1::2])
        row(name, f"{default:.1f}", f"{reused:.1f}", f"{reused / default:.2f}")


if __name__ == "__main__":
    main()
