"""Complete a rule with what else held-out scores can teach: the promise of precision, and the labels' dependence."""

from dataclasses import replace

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.training.rules.acceptance import fit_promise
from jmllc.training.rules.dependence import fit_dependence
from jmllc.training.rules.thresholds import Rule


def with_policy(rule: Rule, scores: Array, targets: Targets, group_of: Array) -> Rule:
    taught = rule.decisions(scores).logits, targets, group_of
    return replace(rule, policy=replace(rule.policy, promise=fit_promise(*taught), dependence=fit_dependence(*taught)))
