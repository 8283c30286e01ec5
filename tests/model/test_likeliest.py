"""The search for a lawful set, against a trial of every set."""

from itertools import product

import numpy as np
import pytest

from jmllc.core.targets import Targets
from jmllc.model.constraints import Constraints
from jmllc.model.decisions import TARGETS, TERMS, Calibration, Choice, Decisions, Dependence, Postprocessing, Promise
from jmllc.model.scorer import Scores

LABELS = 8
EVERY_SET = np.array(list(product([False, True], repeat=LABELS)))


def random_rules(random):
    children = [label for label in range(2, LABELS) if random.random() < 0.5]
    parents = [sorted(set(random.integers(0, child, 2).tolist())) for child in children]
    groups = [random.choice(LABELS, random.integers(2, 4), replace=False).tolist() for _ in range(random.integers(4))]
    return Constraints(LABELS, children, parents, groups, [bool(random.random() < 0.5) for _ in groups])


def obeys(sets, rules, whole=True):
    good = np.ones(len(sets), bool)
    for child, parents in zip(rules.children, rules.parents, strict=True):
        good &= ~sets[:, child] | sets[:, parents].any(axis=1)
    for group, exactly_one in zip(rules.groups, rules.exactly_one, strict=True):
        good &= np.isin(sets[:, group].sum(axis=1), [1] if exactly_one and whole else [0, 1])
    return good


def decided(scores, rules, choice, known=None):
    nothing, cuts = np.zeros((LABELS, LABELS)), np.tile(np.linspace(2, 0, LABELS), (len(TARGETS), 1))
    postprocessing = Postprocessing(
        Promise(cuts, True), Dependence(nothing, nothing, nothing, nothing[0], np.zeros(TERMS)), rules
    )
    return Decisions(
        Scores(scores, None), Calibration(np.ones(LABELS), np.zeros(LABELS)), choice, postprocessing, known
    )


@pytest.mark.parametrize(("fewest", "most"), [(None, None), (None, 2), (3, None), (2, 3)])
def test_the_listed_set_is_the_best_that_is_lawful(fewest, most, random):
    tried = 0
    for _ in range(60):
        rules, scores, sizes = random_rules(random), random.normal(0, 2, (10, LABELS)), EVERY_SET.sum(axis=1)
        allowed = EVERY_SET[obeys(EVERY_SET, rules) & (sizes >= (fewest or 0)) & (sizes <= (most or LABELS))]
        if len(allowed):
            tried += 1
            decisions = decided(scores, rules, Choice(top_k=most, min_labels=fewest, precision=0.9))
            assert decisions.listed.tolist() == allowed[(scores @ allowed.T).argmax(axis=1)].tolist()
            assert obeys(decisions.accepted, rules, whole=False).all()
            assert not (decisions.accepted & ~decisions.listed).any()
            assert (decisions.vector == np.sign(scores)).all()
    assert tried > 30


def test_known_labels_narrow_the_lawful_sets(random):
    for _ in range(60):
        rules, scores = random_rules(random), random.normal(0, 2, (10, LABELS))
        if len(allowed := EVERY_SET[obeys(EVERY_SET, rules)]):
            known = Targets.of(random.choice(allowed, 10), random.random(scores.shape) < 0.3)
            agrees = ((allowed == known.positive[:, None]) | ~known.known[:, None]).all(axis=2)
            best = allowed[np.where(agrees, scores @ allowed.T, -np.inf).argmax(axis=1)]
            assert decided(scores, rules, Choice(), known).listed.tolist() == best.tolist()


def test_the_rules_outrank_counts_that_they_cannot_meet():
    rules = Constraints(LABELS, [], [], [[0, 1, 2, 3], [4, 5, 6, 7]], [True, True])
    scores = np.arange(LABELS, dtype=float)[None]
    for choice in (Choice(top_k=1), Choice(min_labels=5)):
        assert np.flatnonzero(decided(scores, rules, choice).listed).tolist() == [3, 7]
