"""The public data sets, and what the benchmarks share."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from jmllc.core.arrays import as_dense, sigmoid
from jmllc.core.measures import Tally
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from jmllc.data.training_data import open_data, read_dataset
from jmllc.model.predictor import Predictor

ROOT = Path(__file__).parent.parent
CACHE = Path(__file__).parent / ".cache"
YAHOO = "arts business computers education entertainment health recreation reference science social society"
PAPER_SETS = [
    *("emotions", "scene", "yeast", "medical", "human", "plant", "image", "slashdot", "langlog"),
    *(f"yahoo-{topic}" for topic in YAHOO.split()),
]


def data_folder() -> Path:
    return Path(os.environ.get("JMLLC_DATA_DIR") or sys.exit("Set JMLLC_DATA_DIR to the folder of public data."))


def data_file(name: str, part: str) -> Path:
    if name.startswith("yahoo-"):
        return data_folder() / "yahoo" / f"{name.removeprefix('yahoo-')}.mat"
    return min((data_folder() / name).glob(f"{name}-{part}.[ac]*"))


def everyday_file(name: str, part: str) -> Path:
    return data_folder() / "everyday" / f"{name}-{part}.csv.gz"


def measures(truth: np.ndarray, logits: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
    brier = float(np.mean((sigmoid(logits) - truth) ** 2))
    return Tally(truth.shape[1]).add(Targets.of(truth), decisions, logits).measures() | {"brier": brier}


class Split:
    """A set's training and test rows."""

    def __init__(self, name: str, labels: str | None = None) -> None:
        self.train: Dataset = read_dataset(
            open_data([data_file(name, "train")], options := ReadOptions(labels=labels)), options
        ).loaded()
        test = Batch.joined(list(LabelledInput(self.train, data_file(name, "test"), ReadOptions()).batches()))
        self.test, self.truth, self.Y = test.rows, test.Y, self.train.sample.Y

    @property
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return as_dense(self.train.sample.rows.numbers), self.Y, as_dense(self.test.numbers)

    def measures(self, logits: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
        return measures(self.truth, logits, decisions)

    def measures_of(self, model: Predictor) -> dict[str, Any]:
        scores = model.score(self.test).values
        return self.measures(model.calibration.logits(scores), scores > 0)


def checkout_environment() -> dict[str, str]:
    """In which Python imports this checkout's jmllc, and keeps it compiled as an installed package is."""
    return os.environ | {"PYTHONPATH": str(ROOT.resolve() / "service"), "PYTHONDONTWRITEBYTECODE": ""}


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return work(*arguments, **keywords), time.perf_counter() - started


def row(*cells: Any) -> None:
    """A line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |", flush=True
    )


def heading(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
