"""One pass over rows that need not fit in memory. The same functions run here and on a cluster's workers."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices
from jmllc.core.bases import Moments
from jmllc.data.dataset import Batch, Dataset, Part, scrambled
from jmllc.data.source import Map
from jmllc.model.blocks.encoder import Encoder
from jmllc.training.held_out.split import group_keys
from jmllc.training.options import Progress
from jmllc.training.solving.decomposition import FeatureMap, summed
from jmllc.training.solving.planning import CHUNK_ROWS


@dataclass(frozen=True)
class HoldOut:
    """The rows whose group's key hashes low: wherever they are in the file, duplicates fall on the same side."""

    share: float
    most: int  # of those that are kept for scoring
    natural_repeats: bool
    seed: int

    def marks(self, batch: Batch) -> Array:
        if not self.share:
            return np.zeros(len(batch), bool)
        return np.asarray(scrambled(group_keys(batch, self.natural_repeats), self.seed + 1) < self.share * 2.0**64)


@dataclass
class Sums:
    """Those of parts add up to those of the whole."""

    fitted: Moments | None
    held: Moments | None
    held_rows: list[Batch]
    together: Array  # YᵀY of the 0/1 labels

    def keep(self, batches: list[Batch], hold_out: HoldOut) -> None:
        self.held_rows += batches
        if sum(map(len, self.held_rows)) > hold_out.most:
            self.held_rows = [Batch.joined(self.held_rows).sampled(hold_out.most, hold_out.seed)]


def sum_part(part: Part, encoder: Encoder, features: FeatureMap, hold_out: HoldOut, labels: int) -> Sums:
    sums = Sums(None, None, [], np.zeros((labels, labels)))
    waiting: list[Batch] = []  # held-out rows, until there are enough for an efficient product

    def flush() -> None:
        held = Batch.joined(waiting)
        sums.held = summed([sums.held, features.moments((encoder.encode(held.rows), held.signs))])
        sums.keep([held], hold_out)
        waiting.clear()

    def fitted_chunks() -> Iterator[tuple[Matrix, Array]]:
        for batch in (whole[rows] for whole in part() for rows in slices(len(whole), CHUNK_ROWS)):
            marks, Y = hold_out.marks(batch), batch.Y.astype(np.float32)
            sums.together += Y.T @ Y
            if marks.any():
                waiting.append(batch[marks])
            if sum(map(len, waiting)) >= CHUNK_ROWS // 2:
                flush()
            if len(fitted := batch[~marks]):
                yield encoder.encode(fitted.rows), fitted.signs

    sums.fitted = features.total(fitted_chunks())
    if waiting:
        flush()
    return sums


def sum_dataset(
    dataset: Dataset, encoder: Encoder, features: FeatureMap, hold_out: HoldOut, map: Map, progress: Progress
) -> Sums:
    labels, parts = len(dataset.label_names), dataset.parts or [dataset.batches]
    total = Sums(None, None, [], np.zeros((labels, labels)))
    progress(f"Summing {dataset.size:,} rows")
    work = partial(sum_part, encoder=encoder, features=features, hold_out=hold_out, labels=labels)
    for done, sums in enumerate(map(work, parts), 1):
        total.fitted, total.held = summed([total.fitted, sums.fitted]), summed([total.held, sums.held])
        total.together += sums.together
        total.keep(sums.held_rows, hold_out)
        progress(f"Summing {dataset.size:,} rows: part {done:,} of {len(parts):,} done")
    return total
