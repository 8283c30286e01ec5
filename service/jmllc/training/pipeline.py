"""Turn a dataset into a model: search, fit, set the thresholds, and build the card."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np

from jmllc.commands import FOUND, Progress, TrainOptions, silent
from jmllc.core.arrays import Array, lowest, scrambled, sigmoid
from jmllc.data.data_checks import Leak
from jmllc.data.dataset import Dataset
from jmllc.data.files import Map
from jmllc.errors import FLAGS, InputError, Message, option
from jmllc.judge.tallies import PromiseCheck
from jmllc.model.card import Card, PromiseRow, Recipe
from jmllc.model.predictor import HeldOutRows, Model, Predictor
from jmllc.model.schema import Rows, content_keys
from jmllc.training.assembly import predictor_of
from jmllc.training.calibration import calibrated_error
from jmllc.training.combining import weak_parts
from jmllc.training.cuts import design_effect
from jmllc.training.fitting import Fit, fit_recipe, slimmed, with_unmeasured
from jmllc.training.report import Predictions, card_of, held_out_evidence, suspects, warnings_of
from jmllc.training.search import names_recipe, search
from jmllc.training.setup import Setup
from jmllc.training.teacher import taught_fit
from jmllc.training.text_features import Sentences
from jmllc.training.weak_rows import WeakRows

KEPT_ROWS, KEPT_CELLS = 5000, 2**19  # of the held-out rows that a model keeps
FEWEST_TO_CHOOSE = 10  # checked rows that have a tag, by which to tell whether weak labels help


@dataclass(frozen=True)
class Trained:
    """The result of training: a predictor, how it was made, and what the held-out rows showed."""

    predictor: Predictor
    recipe: Recipe
    card: Card
    warnings: list[Message]
    suspects: list[dict[str, Any]]
    held_rows: Rows
    predictions: Predictions  # for those rows
    weak_logits: Sequence[Array]  # likewise, by each combiner
    groups: Array  # likewise, a number that copies and the rows of a group share

    def model(
        self, test: dict[str, Any] | None = None, fingerprint: str | None = None, warnings: Sequence[Message] = ()
    ) -> Model:
        """Return the finished model, with the job's test figures, fingerprint and further warnings on its card."""
        parts = {field.name: getattr(self.predictor, field.name) for field in fields(Predictor)}
        card = self.card.copy()
        warnings = [*self.warnings, *warnings]
        copied = sorted({warning.feature for warning in warnings if isinstance(warning, Leak)})
        card.update({"test": test, "fingerprint": fingerprint, "copied_features": copied})
        card.update({"warnings": FLAGS.sentences(warnings), "problems": list(map(FLAGS.plain, warnings))})
        return Model(**parts, card=card, recipe=self.recipe, held_out=self._held_out())

    def _held_out(self) -> HeldOutRows | None:
        """Return the sample of held-out rows that the model keeps, or None if it learned from no tagged row."""
        targets = self.predictions.targets
        if self.predictor.trained_keys is None:
            return None
        checked = np.flatnonzero(targets.checked)
        kept = checked[lowest(scrambled(checked, 0), min(KEPT_ROWS, KEPT_CELLS // targets.labels))]
        keys = content_keys(self.held_rows[kept], loose=True)
        order = np.argsort(keys, kind="stable")
        kept = kept[order]
        kinds = [self.predictions.logits, *self.weak_logits]
        logits = np.clip([one[kept] for one in kinds], -30, 30).astype(np.float16)
        signs = targets[kept].signs.astype(np.int8)
        errors = ((signs > 0) - sigmoid(kinds[0][kept])) * (signs != 0)
        effects = np.array([design_effect(own, self.groups[kept]) for own in errors.T])
        return HeldOutRows(keys[order], logits[0], signs, logits[1:] if self.weak_logits else None, effects)


def train(
    dataset: Dataset,
    options: TrainOptions,
    progress: Progress = silent,
    cluster: Map | None = None,
    recipe: Recipe | None = None,
    sentences: Sentences | None = None,
    weak: WeakRows | None = None,
) -> Trained:
    """Fit a model to a dataset, and evaluate it on held-out rows.

    With a `recipe` there is no search. `sentences` is the encoder that the options name, and `cluster` maps over the
    dataset's parts on other machines. With `weak` labels, a fit that learns from them competes with one that does not.
    """
    started = time.monotonic()
    setup_of = partial(Setup.of, options=options, progress=progress, cluster=cluster, sentences=sentences)
    fits = []
    if weak and len(weak.learnable) and options.loss == "squared" and not cluster:
        fits.append(_fitted(setup_of(weak.pooled(), checked=dataset), recipe, weak))
    if not fits and not dataset.size:
        raise InputError("weak labels alone cannot be learned with " + option("dask") + " or the logistic loss.")
    if not fits or (dataset.sample.Y.any(axis=1).sum() >= FEWEST_TO_CHOOSE and dataset.sample.targets.varying.any()):
        fits.append(_fitted(setup_of(dataset), recipe))
    fit = min(fits, key=_error) if len(fits) > 1 else fits[0]
    del fits
    progress("Calibrating")
    fit = with_unmeasured(slimmed(fit))
    predictor = predictor_of(fit)
    predictions, trust = held_out_evidence(fit)
    kept, weak_report, weak_logits = weak_parts(weak, fit) if weak else (None, None, [])
    card = card_of(fit, predictions, trust, started)
    if weak_report:
        card["weak"] = weak_report
    recipe = replace(fit.recipe, exclusive=None if options.exclusive_groups == FOUND else options.exclusive_groups)
    predictor = replace(predictor, weak=kept)
    held = fit.held_out.batch
    warnings, groups = warnings_of(fit, card), fit.setup.split.keys(held)
    return Trained(predictor, recipe, card, warnings, suspects(fit), held.rows, predictions, weak_logits, groups)


def _error(fit: Fit) -> float:
    return calibrated_error(fit.held_out.scores, fit.held_out.batch.targets)


def _fitted(setup: Setup, recipe: Recipe | None, weak: WeakRows | None = None) -> Fit:
    report = None
    if setup.unmeasured.all():
        recipe = names_recipe(setup)
    elif recipe is None:
        recipe, report = search(setup)
    setup = setup.for_recipe(recipe)
    return replace(taught_fit(setup, recipe, weak) if weak else fit_recipe(setup, recipe), search=report)


def _accepting_nothing(line: PromiseRow) -> PromiseRow:
    nothing = line.copy()
    nothing.update({"accepted": 0, "recall": 0.0, "reached": None, "unreviewed": 0.0, "unreviewed_right": None})
    nothing["not_precise_enough"] = [*line["not_precise_enough"], *(one["label"] for one in line["accepted_labels"])]
    nothing["accepted_labels"] = []
    return nothing


def without_contradicted(trained: Trained, check: PromiseCheck) -> Trained:
    """Return the model with its promise withdrawn from the lowest target that the test rows contradict.

    Higher targets are withdrawn too, since they rest on the same held-out rows.
    """
    predictor = trained.predictor
    promise = predictor.postprocessing.promise
    failed = check.lowest_contradicted()
    if not failed or not promise:
        return trained
    card = deepcopy(trained.card)
    with_own = card["weak"]["with_own"] if "weak" in card else None
    for report in [card["promise"], *([with_own["promise"]] if with_own else [])]:
        report["withdrawn_from"] = failed
        for scope, target in failed.items():
            lines = report["overall"] if scope == "overall" else report["targets"]
            lines[:] = [_accepting_nothing(line) if line["precision"] >= target else line for line in lines]
    if weak := predictor.weak:
        weak = replace(weak, combiners=[replace(one, promise=one.promise.withdrawn(failed)) for one in weak.combiners])
    postprocessing = replace(predictor.postprocessing, promise=promise.withdrawn(failed))
    return replace(trained, predictor=replace(predictor, postprocessing=postprocessing, weak=weak), card=card)
