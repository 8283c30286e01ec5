"""Check a model's promise on test rows, and withdraw it at the targets that they contradict."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.model.card import PromiseRow
from jmllc.model.decisions import Decisions
from jmllc.model.promise import SCOPES, TARGETS, Scope
from jmllc.training.pipeline import Trained

SIGNIFICANCE = 0.01  # It is strict because every target is tested, and a false alarm stops all automatic tagging.


def is_contradicted(right: Array | int, accepted: Array | int, target: Array | float) -> Array:
    """Return whether so few of the accepted tags were right that chance does not explain it."""
    return np.asarray(bdtr(right, accepted, target) < SIGNIFICANCE)


def _accepting_nothing(line: PromiseRow) -> PromiseRow:
    nothing = line.copy()
    nothing.update({"accepted": 0, "recall": 0.0, "reached": None, "unreviewed": 0.0, "unreviewed_right": None})
    nothing["not_precise_enough"] = [*line["not_precise_enough"], *(one["label"] for one in line["accepted_labels"])]
    nothing["accepted_labels"] = []
    return nothing


class PromiseCheck:
    """How many tags are accepted, and how many of those are right, for each scope and target."""

    def __init__(self) -> None:
        self._accepted, self._right = np.zeros((2, len(SCOPES), len(TARGETS)), int)

    def add(self, decisions: Decisions, targets: Targets) -> None:
        """Count some more test rows."""
        for place, scope in enumerate(SCOPES):
            for step, target in enumerate(TARGETS.tolist()):
                accepted = decisions.at_precision(target, scope).accepted & targets.known
                if not accepted.any():  # No higher target accepts any either.
                    break
                self._accepted[place, step] += np.count_nonzero(accepted)
                self._right[place, step] += np.count_nonzero(accepted & targets.positive)

    def lowest_contradicted(self) -> dict[Scope, float]:
        """Return the lowest target that fails, for each scope that has one."""
        failed = zip(SCOPES, is_contradicted(self._right, self._accepted, TARGETS), strict=True)
        return {scope: round(float(TARGETS[steps.argmax()]), 3) for scope, steps in failed if steps.any()}

    def applied(self, trained: Trained) -> Trained:
        """Return the model with no promise from those targets up, since a higher one rests on the same evidence."""
        predictor, lowest = trained.predictor, self.lowest_contradicted()
        if not lowest or not (promise := predictor.postprocessing.promise):
            return trained
        card = deepcopy(trained.card)
        report = card["promise"]
        report["withdrawn_from"] = lowest
        for scope, target in lowest.items():
            lines = report["overall"] if scope == "overall" else report["targets"]
            lines[:] = [_accepting_nothing(line) if line["precision"] >= target else line for line in lines]
        postprocessing = replace(predictor.postprocessing, promise=promise.withdrawn(lowest))
        return replace(trained, predictor=replace(predictor, postprocessing=postprocessing), card=card)
