"""Decide whether a model should replace the current one, and replace it."""

from collections.abc import Callable
from contextlib import suppress

from jmllc.data.options import ReadOptions
from jmllc.data.source import Source, name_of
from jmllc.errors import StoreError
from jmllc.model.compatibility import breaking_changes
from jmllc.model.model import Model
from jmllc.model.recipe import Goal
from jmllc.store.versions import Store
from jmllc.workflow.evaluate import measured

GOAL_MEASURES: dict[Goal, str] = {"micro-f1": "micro_f1", "macro-f1": "macro_f1", "hamming": "hamming_loss"}


def change_current(store: Store, change: Callable[[], str]) -> tuple[str, list[str]]:
    """Promote or roll back. Returns the current version, and a warning if that breaks clients."""
    with store.writing():
        before, after = store.current(), change()
        with suppress(StoreError):  # a version that cannot be read had no clients
            if before and (changes := breaking_changes(store.load(before), store.load(after))):
                return after, [f"{after} BREAKS THE CLIENTS of {before}: {'; '.join(changes)}."]
    return after, []


def objection(new: Model, current: Model, data: Source, options: ReadOptions, goal: Goal) -> str | None:
    """Why `new` should not replace `current`, if there is a reason. They compete on the labels that both have."""
    if changes := breaking_changes(current, new):
        return f"it would break the clients of {current.version} ({'; '.join(changes)})"
    measure = GOAL_MEASURES[goal]
    ours, theirs = (measured(model, data, options, judged=current.label_names)[measure] for model in (new, current))
    if ours < theirs if goal == "hamming" else ours > theirs:
        return None
    return f"its {measure} on {name_of(data)} is {ours:.4f}, which does not beat {theirs:.4f} of {current.version}"
