"""What the search and the fit share: the rows, the options, the split and the fitted encoders."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from jmllc.core.arrays import Array, size_in_bytes
from jmllc.core.kernels import KernelName
from jmllc.data.dataset import Dataset
from jmllc.data.files.source import Map
from jmllc.model.blocks.encoder import Encoder
from jmllc.model.recipe import Recipe
from jmllc.training.encoding.embeddings import Sentences, chosen_groups
from jmllc.training.encoding.feature_set import FeatureSet
from jmllc.training.encoding.texts import WITHOUT_PIECES, encoded_texts, has_room_for_pieces
from jmllc.training.held_out.split import Split, needs_refits
from jmllc.training.options import Progress, TrainOptions, silent
from jmllc.training.rules.constraints import TrainingConstraints
from jmllc.training.solving.planning import Plan, Shape, choose_plan

TERM_WEIGHT_ROWS = 10_000  # enough that a fifth of them can be held out for evaluation
RESERVED_SHARE = 0.2
PROBE_BYTES = 2**23


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    options: TrainOptions
    split: Split
    features: FeatureSet
    constraints: TrainingConstraints
    deadline: float  # for searching, by `time.monotonic`
    progress: Progress
    cluster: Map | None  # maps over the dataset's parts on other machines
    sentences: Sentences | None = None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        options: TrainOptions,
        progress: Progress = silent,
        cluster: Map | None = None,
        sentences: Sentences | None = None,
    ) -> Self:
        constraints = TrainingConstraints.of(dataset, options)
        progress("Fitting the encoders")
        sample, split, weighting_targets = dataset.sample, Split.of(dataset, options.seed, cluster or map), None
        has_terms = bool(dataset.schema.text_columns)
        if options.tuned and has_terms and len(sample) >= TERM_WEIGHT_ROWS:
            reserved = split.held_out(sample, RESERVED_SHARE)
            if abs(reserved.mean() - RESERVED_SHARE) < 0.1:  # a few large groups can make it lopsided
                split, weighting_targets = (
                    replace(split, reserved_share=RESERVED_SHARE),
                    sample.targets.hiding(reserved),
                )
        if not (with_pieces := has_room_for_pieces(dataset, options)):
            dataset = replace(dataset, warnings=[*dataset.warnings, WITHOUT_PIECES])
        texts = encoded_texts(dataset, options, sentences, weighting_targets, with_pieces)
        features = FeatureSet(dataset.schema, sample.rows, texts)
        deadline = time.monotonic() + (np.inf if options.time_budget is None else options.time_budget)
        return cls(dataset, options, split, features, constraints, deadline, progress, cluster, sentences)

    def for_recipe(self, recipe: Recipe) -> Self:
        """With only the groups of features that it uses."""
        if not self.sentences:
            return self
        texts = chosen_groups(self.features.texts, recipe.encoding.emphasis, self.sentences)
        return replace(self, features=FeatureSet(self.dataset.schema, self.dataset.sample.rows, texts))

    @cached_property
    def masked(self) -> bool:
        """Whether the fit must skip some cells. A label that no row has needs no fit."""
        targets = self.dataset.sample.targets
        return not targets.known[:, targets.positive.any(axis=0)].all()

    @cached_property
    def unmeasured(self) -> Array:
        """The labels that have a description, and no row."""
        described = self.dataset.catalogue.descriptions
        unmeasured = np.array([name in described for name in self.dataset.label_names])
        for batch in chain([self.dataset.sample], self.dataset.batches()):
            unmeasured &= ~batch.Y.any(axis=0)
            if not unmeasured.any():
                break
        return unmeasured

    @cached_property
    def _needs_refits(self) -> bool:
        return needs_refits(self.options.loss, self.split.groups(self.dataset.sample))

    @property
    def probed_rows(self) -> int:
        """The most encoded rows that are worth copying to measure something on them."""
        return 1 + PROBE_BYTES // self.features.row_bytes

    def _row_bytes(self, encoder: Encoder) -> float:
        X = self.features.encoded(encoder, np.arange(min(len(self.dataset.sample), 1000, self.probed_rows)))
        return size_in_bytes(X) / int(X.shape[0])

    def plan(self, encoder: Encoder, kernel: KernelName) -> Plan:
        dataset, row_bytes = self.dataset, 8 * encoder.width if kernel == "laplacian" else self._row_bytes(encoder)
        counts = dataset.size, len(dataset.label_names), encoder.width, row_bytes, len(dataset.sample)
        return choose_plan(
            Shape(*counts, on_cluster=bool(self.cluster), masked=self.masked), kernel, self.options, self._needs_refits
        )
