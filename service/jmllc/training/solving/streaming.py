"""One pass over rows that need not fit in memory. The same functions run here and on a cluster's workers."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices
from jmllc.core.bases import Moments
from jmllc.core.correlations import PairSums
from jmllc.data.dataset import Batch, Dataset, Part
from jmllc.data.files.source import Map
from jmllc.errors import InputError
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.inputs.identity import content_keys
from jmllc.problems import use
from jmllc.training.held_out.split import Split
from jmllc.training.options import Progress
from jmllc.training.solving.decomposition import FeatureMap, summed
from jmllc.training.solving.planning import CHUNK_ROWS, WITHOUT_UNKNOWN


@dataclass(frozen=True)
class Pass:
    """What a worker needs in order to sum its part."""

    encoder: Encoder
    features: FeatureMap
    unfitted: Array  # the labels that no row has, and that may be unknown
    split: Split
    held_share: float
    most_kept: int  # of the held-out rows, for scoring


@dataclass
class Sums:
    """Those of parts add up to those of the whole."""

    fitted: Moments | None
    held: Moments | None
    held_rows: list[Batch]
    labels: PairSums | None
    keys: list[Array] = field(default_factory=list)

    def keep(self, batches: list[Batch], work: Pass) -> None:
        self.held_rows += batches
        if sum(map(len, self.held_rows)) > work.most_kept:
            self.held_rows = [Batch.joined(self.held_rows).sampled(work.most_kept, work.split.seed)]


def sum_part(part: Part, work: Pass) -> Sums:
    encoder, features = work.encoder, work.features
    sums = Sums(None, None, [], None)
    waiting: list[Batch] = []  # held-out rows, until there are enough for an efficient product

    def flush() -> None:
        held = Batch.joined(waiting)
        sums.held = summed([sums.held, features.moments((encoder.encode(held.rows), np.where(held.Y, 1.0, -1.0)))])
        sums.keep([held], work)
        waiting.clear()

    def fitted_chunks() -> Iterator[tuple[Matrix, Array]]:
        for batch in (whole[rows] for whole in part() for rows in slices(len(whole), CHUNK_ROWS)):
            if not batch.targets.known[:, ~work.unfitted].all():
                raise InputError("unknown labels cannot be streamed.", use(solver="krylov"), *WITHOUT_UNKNOWN)
            marks = work.split.held_out(batch, work.held_share)
            sums.labels = summed([sums.labels, PairSums.of_labels(batch.targets)])
            sums.keys.append(content_keys(batch.rows, loose=True))
            if marks.any():
                waiting.append(batch[marks])
            if sum(map(len, waiting)) >= CHUNK_ROWS // 2:
                flush()
            if len(fitted := batch[~marks]):
                yield encoder.encode(fitted.rows), np.where(fitted.Y, 1.0, -1.0)

    sums.fitted = features.total(fitted_chunks())
    if waiting:
        flush()
    return sums


def sum_dataset(dataset: Dataset, work: Pass, map: Map, progress: Progress) -> Sums:
    parts = dataset.parts or [dataset.batches]
    total = Sums(None, None, [], None)
    progress(f"Summing {dataset.size:,} rows")
    for done, sums in enumerate(map(partial(sum_part, work=work), parts), 1):
        total.fitted, total.held = summed([total.fitted, sums.fitted]), summed([total.held, sums.held])
        total.labels = summed([total.labels, sums.labels])
        total.keys += sums.keys
        total.keep(sums.held_rows, work)
        progress(f"Summing {dataset.size:,} rows: part {done:,} of {len(parts):,} done")
    return total
