"""Decide whether a model should replace the current one, and replace it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from jmllc.core.measures import LOWER_IS_BETTER
from jmllc.data.files.source import Source, name_of
from jmllc.errors import StoreError, listed
from jmllc.model.compatibility import breaking_changes, declared_changes
from jmllc.model.model import Model
from jmllc.model.recipe import Goal
from jmllc.store.versions import Store
from jmllc.workflow.judging.compare import compare
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Comparison

GOAL_MEASURES: dict[Goal, str] = {"micro-f1": "micro_f1", "macro-f1": "macro_f1", "hamming": "hamming_loss"}


def change_current(store: Store, change: Callable[[], str]) -> tuple[str, list[str]]:
    """Promote or roll back. Returns the current version, and a warning if that breaks clients."""
    with store.writing():
        before, after = store.current(), change()
        with suppress(StoreError):  # a version that cannot be read had no clients
            if before:
                old, new = store.load(before), store.load(after)
                breaks = "; ".join(breaking_changes(old, new))
                found = breaks and f"{after} BREAKS THE CLIENTS of {before}: {breaks}.", declared_changes(old, new)
                return after, list(filter(None, found))
    return after, []


@dataclass(frozen=True)
class GateResult:
    """The gate's answer to whether a model should replace the current one."""

    passed: bool
    reason: str
    comparison: dict[str, Any] | None = None


def _explained(comparison: dict[str, Any], measure: str, passed: bool, data: Source) -> str:
    old, new, found = comparison["old_version"], comparison["new_version"], comparison["measures"][measure]
    reason = (
        f"its {measure} on {name_of(data)} is {found['new']:.4f}, which {'beats' if passed else 'does not beat'} "
        f"{found['old']:.4f} of {old}. The difference is {found['difference']:+.4f}, with a 95% interval from "
        f"{found['interval'][0]:+.4f} to {found['interval'][1]:+.4f}"
    )
    if found["verdict"] == "unclear" and found["difference"]:
        reason += ", so it may be chance"
    if added := comparison["added_labels"]:
        shared = comparison["on_shared_labels"][measure]
        reason += (
            f". Both are judged on all of {new}'s labels, so {old} misses every tag of {listed(added)}. On {old}'s own "
            f"labels, {new} has {shared['new']:.4f} and {old} has {shared['old']:.4f}"
        )
    doubts = "".join(f"{text} " for text in comparison["warnings"] if text.startswith(f"{old}: "))
    return f"{reason}. {doubts}`jmllc compare {old} {new} {name_of(data)}` shows more"


def gate(new: Model, current: Model, data: Source, goal: Goal) -> GateResult:
    if changes := breaking_changes(current, new):
        return GateResult(False, f"it would break the clients of {current.version} ({'; '.join(changes)})")
    comparison, measure = compare(current, new, data, Comparison(), Listener()), GOAL_MEASURES[goal]
    difference = comparison["measures"][measure]["difference"]
    passed = difference < 0 if measure in LOWER_IS_BETTER else difference > 0
    reason = _explained(comparison, measure, passed, data)
    if declared := declared_changes(current, new):  # a change of names is worth having without any gain
        passed = comparison["measures"][measure]["verdict"] != "worse"
        reason = f"its labels change on purpose, and it is {'not ' * passed}clearly worse: {reason}. {declared[:-1]}"
    return GateResult(passed, reason, comparison)
