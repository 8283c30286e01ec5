"""The emotions of SemEval-2025 Task 11 in four languages: words alone, and with the multilingual encoder."""

import tempfile
import warnings
from pathlib import Path

import numpy as np

import jmllc
from benchmarks.common import everyday_file, heading, row, timed

LANGUAGES = ("deu", "chn", "hin", "rus")


def measured(language: str, encoder: str | None) -> tuple[float, float, float]:
    """The test macro-F1, the stored model's megabytes and the seconds of training."""
    train, test = (everyday_file(f"emotions-{language}", part) for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as store:
        model, seconds = timed(jmllc.train, train, labels="labels", optimize="macro-f1", encoder=encoder, store=store)
        return jmllc.evaluate(model, test)["macro_f1"], Path(store, "v1/model.joblib").stat().st_size / 1e6, seconds


def main() -> None:
    warnings.simplefilter("ignore")
    heading("macro-F1", *LANGUAGES, "mean", "largest model, MB", "longest training, s")
    for encoder in (None, "multilingual"):
        scores, sizes, seconds = np.array([measured(language, encoder) for language in LANGUAGES]).T
        figures = (f"{score:.3f}" for score in (*scores, scores.mean()))
        row(encoder or "words", *figures, f"{sizes.max():.0f}", f"{seconds.max():.0f}")


if __name__ == "__main__":
    main()
