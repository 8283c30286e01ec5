"""The gate that every automatic promotion passes through, and the promotion itself."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from jmllc.commands import Comparison, Listener
from jmllc.core.measures import LOWER_IS_BETTER, Tally, interval
from jmllc.data import sample
from jmllc.data.files import Source, name_of
from jmllc.errors import FLAGS, InputError, StoreError, listed
from jmllc.feedback.for_training import Stored
from jmllc.judge.compare import compare
from jmllc.model.card import Goal, is_provisional, is_unmeasured
from jmllc.model.predictor import Model, breaking_changes, declared_changes
from jmllc.model.schema import content_keys
from jmllc.options import joined_specs, spec_of
from jmllc.store.versions import Store, read_database
from jmllc.training.decomposition import LEAVE_ONE_OUT
from jmllc.training.pipeline import Trained

GOAL_MEASURES: dict[Goal, str] = {"micro-f1": "micro_f1", "macro-f1": "macro_f1", "hamming": "hamming_loss"}
LEAST_KEPT = 0.9  # of an earlier model's rows
FEWEST_COMPARED_ROWS = 50  # on which a model can be clearly worse
LEAST_LOSS = 0.01  # of micro-F1, likewise
# Unknown cells, as of a new label, bring folds in place of leave-one-out. Those fits have a fifth fewer rows, so an
# equally good model gets a lower micro-F1. This much is allowed for that.
FOLDS_LOSS = 0.04


@dataclass(frozen=True)
class GateResult:
    """The gate's answer to whether a model should replace the current one."""

    passed: bool
    reason: str
    comparison: dict[str, Any] | None = None  # on the test rows, if the gate came to that


@dataclass(frozen=True)
class Published:
    """A trained model, and what became of it."""

    model: Model
    promoted: bool = False
    gate: GateResult | None = None
    warnings: Sequence[str] = ()  # about the model that it replaces; the model's own are on its card

    @property
    def is_only_not_better(self) -> bool:
        """Whether all that stood against it were the test rows, on which the user asked for a comparison."""
        return bool(self.declined and self.gate and self.gate.comparison)

    @property
    def declined(self) -> str | None:
        """Why the gate did not promote it, or None if it had no objection or was overruled."""
        return self.gate.reason if self.gate and not self.gate.passed else None


def change_current(store: Store, change: Callable[[], str]) -> tuple[str, list[str]]:
    """Promote or roll back. Return the version that is now current, and warnings if that breaks clients."""
    with store.writing():
        before, after = store.current(), change()
        with suppress(StoreError):  # a version that cannot be read had no clients
            if before:
                old, new = store.load(before), store.load(after)
                breaks = "; ".join(breaking_changes(old, new))
                found = breaks and f"{after} BREAKS THE CLIENTS of {before}: {breaks}.", declared_changes(old, new)
                return after, list(filter(None, found))
    return after, []


def _clearly_worse(trained: Trained, earlier: Model) -> str | None:
    """Judge both on the earlier model's rows, held out. The new figure's whole 95% interval must lie below the old."""
    new, estimate = trained.predictor, earlier.card["estimate"]
    before = estimate.get("all_periods_micro_f1", estimate["measures"]["micro_f1"])
    if is_unmeasured(earlier.card) or before is None or earlier.trained_keys is None:
        return None
    if new.reading.time_column != earlier.reading.time_column:  # Holding out periods is a harder test.
        return None
    names = [new.catalogue.current(name) for name in earlier.label_names]
    if any(len(now) != 1 for now in names) or new.was_trained_on(earlier.trained_keys).mean() < LEAST_KEPT:
        return None
    rows = earlier.was_trained_on(content_keys(trained.held_rows, loose=True))
    labels = sorted({new.label_places[name] for [name] in names if name in new.label_places})
    if rows.sum() < FEWEST_COMPARED_ROWS or not labels:
        return None
    said = trained.predictions[rows]
    tally = Tally(len(labels), resampled=True)
    samples = tally.add(said.targets.of_labels(labels), said.positive[:, labels], said.logits[:, labels]).samples()
    now, bounds = samples["micro_f1"][0], interval(samples["micro_f1"])
    # A stored card has only words for its method, and they start with the method's name.
    was_left_out, is_left_out = (
        one["method"].startswith(LEAVE_ONE_OUT) for one in (estimate, trained.card["estimate"])
    )
    allowance = FOLDS_LOSS if was_left_out and not is_left_out else 0
    if not bounds or bounds[1] >= before - allowance or now > before - LEAST_LOSS:
        return None
    return (
        f"on {rows.sum():,} rows that were checked before, its held-out micro-F1 is {now:.3f} (95% interval "
        f"{bounds[0]:.3f} to {bounds[1]:.3f}), and that of {earlier.version} was {before:.3f}"
    )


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
    warnings = "".join(f"{text} " for text in comparison["warnings"] if text.startswith(f"{old}: "))
    return f"{reason}. {warnings}`jmllc compare {old} {new} {name_of(data)}` shows more"


def _on_test_rows(new: Model, current: Model, data: Source, goal: Goal) -> GateResult:
    try:
        comparison = compare(current, new, data, Comparison(), Listener(), only_unseen=True)
    except InputError as error:
        cause = FLAGS.sentence(error.problem).rstrip(".")
        return GateResult(False, f"it cannot be compared with {current.version}: {cause}")
    measure = GOAL_MEASURES[goal]
    difference = comparison["measures"][measure]["difference"]
    passed = difference < 0 if measure in LOWER_IS_BETTER else difference > 0
    reason = _explained(comparison, measure, passed, data)
    if declared := declared_changes(current, new):  # a change of names is worth having without any gain
        passed = comparison["measures"][measure]["verdict"] != "worse"
        verdict = "not clearly worse" if passed else "clearly worse"
        reason = f"its labels change on purpose, and it is {verdict}: {reason}. {declared[:-1]}"
    return GateResult(passed, reason, comparison)


def _copied_labels(new: Model, current: Model | None) -> str | None:
    """Object to a model that rests on a feature which gives the labels away.

    A person has accepted any that the current model rests on. A sole feature, or a word's count, is what the labels
    came from.
    """
    accepted = current.card.get("copied_features", []) if current else []
    copied = [name for name in new.card.get("copied_features", []) if name not in accepted]
    if not copied or len(new.schema.features) == 1 or new.schema.sparse:
        return None
    ignored = joined_specs(new.reading.options.get("ignore"), spec_of(copied))
    return (
        f"it rests on {listed(copied)}, which gives the labels away ({FLAGS.spelt('ignore', ignored)} leaves that out)"
    )


def _lost_rows(new: Model, current: Model, stored: Stored) -> str | None:
    if is_unmeasured(current.card):
        return None
    if current.trained_keys is None or current.schema.kinds != new.schema.kinds:
        rows = current.card["data"]["rows"]
        lost = rows - new.card["data"]["rows"]
    else:
        rows = len(current.trained_keys)
        lost = int((~new.was_trained_on(current.trained_keys)).sum())
    lost -= stored.rows_withdrawn(current)
    if lost <= (1 - LEAST_KEPT) * rows + 1e-9:
        return None
    source = current.card["data"]["name"]
    return f"it would lose {lost:,} of the {rows:,} rows that {current.version} learned from {source}"


def _dropped_database(store: Store, new: Model) -> str | None:
    """Object if the job starts over and leaves behind a database with corrections that may not be learned yet."""
    job, own = store.job(new.version), read_database(store.root)
    if not (job and job.database == "" and own.identity):
        return None
    with suppress(InputError):  # One that has gone cannot be left behind.
        if (stored := Stored.at(own.address)).corrections or stored.weak or stored.forgotten.rows:
            return f"it would leave the store's database behind ({FLAGS.spelt('feedback', own.address)} keeps it)"
    return None


@dataclass(frozen=True, kw_only=True)
class Gate:
    """What one job asks of a model before it becomes the store's current one."""

    stored: Stored = field(default_factory=Stored)  # the corrections that the job has read
    may_forget: bool = False  # whether the user has chosen to go on without earlier corrections
    keeps_rows: bool = False  # whether the model must have nearly all of the current one's rows
    trained: Trained | None = None  # with this, it must not be clearly worse than the current model or the `anchor`
    anchor: Model | None = None  # an earlier model, so that many small losses add up to a clear one
    test: Source | None = None  # the rows on which it must beat the current model
    goal: Goal = "micro-f1"
    force: bool = False

    def _objections(self, new: Model, current: Model) -> Iterator[str | None]:
        if not is_provisional(current.card) and (changes := breaking_changes(current, new)):
            yield f"it would break the clients of {current.version} ({'; '.join(changes)})"
        if not self.may_forget and (lost := self.stored.corrections_lost(current)):
            cause = "the database is another one, or an older copy" if self.stored.identity else "it has no database"
            yield f"it would forget {lost:,} corrections that {current.version} learned, since {cause}"
        if self.keeps_rows:
            yield _lost_rows(new, current, self.stored)
        if self.trained:
            worse = (_clearly_worse(self.trained, earlier) for earlier in (current, self.anchor) if earlier)
            yield next(filter(None, worse), None)

    def _result(self, store: Store, new: Model) -> GateResult | None:
        current = None
        reasons = []
        try:
            current = store.load() if store.current() else None
        except StoreError as error:
            cause = FLAGS.sentence(error.problem).rstrip(".")
            reasons.append(f"it cannot be checked against {store.current()}, which cannot be read ({cause})")
        if current and current.card["data"]["name"] == sample.NAME and new.card["data"]["name"] != sample.NAME:
            current = None
        reasons += filter(None, [_copied_labels(new, current), *(self._objections(new, current) if current else ())])
        if not self.may_forget and (dropped := _dropped_database(store, new)):
            reasons.append(dropped)
        if reasons:
            return GateResult(False, ", and ".join(reasons))
        return _on_test_rows(new, current, self.test, self.goal) if current and self.test is not None else None

    def promote(self, store: Store, model: Model) -> Published:
        """Make a stored model the current one, unless there is a reason against it and the gate is not forced."""
        with store.writing():  # so that the model that is checked against is the one that is replaced
            result = self._result(store, model)
            if result and not result.passed:
                if not self.force:
                    return Published(model, gate=result)
                result = replace(result, passed=True, reason=f"it was forced, although {result.reason}")
            _, warnings = change_current(store, lambda: store.promote(model.version))
        return Published(model, promoted=True, gate=result, warnings=warnings)
