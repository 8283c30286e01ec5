"""Say when a sentence encoder is likely to help."""

import numpy as np

from jmllc.data.dataset import Dataset
from jmllc.model.blocks.words import word_count
from jmllc.problems import Problem, use
from jmllc.training.options import TrainOptions

USUAL_ENCODER = "all-MiniLM-L6-v2"
MOST_ROWS = 20_000  # with more, the words alone have caught up
LEAST_WORDS = 4


def _is_prose(texts: list[str]) -> bool:
    """Not codes, names or formulas, of which an encoder knows little."""
    words = [word_count(" ".join(w for w in text.split() if w.isalpha() or not w.isascii())) for text in texts if text]
    return bool(words) and bool(np.median(words) >= LEAST_WORDS)


def encoder_advice(dataset: Dataset, options: TrainOptions) -> list[Problem]:
    columns = [dataset.visible_rows.strings[:500, at].tolist() for at in dataset.schema.text_columns]
    if options.encoder or not options.tuned or dataset.size > MOST_ROWS or not any(map(_is_prose, columns)):
        return []
    cause = (
        f"With {dataset.size:,} rows of text, a pretrained sentence encoder is likely to help. It needs "
        "`pip install '.[embeddings]'`, and downloads 90 MB once."
    )
    return [Problem(cause, use("for English", encoder=USUAL_ENCODER))]
