"""Two models on the same labelled rows: paired differences, and what changed by label and by row."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain
from typing import IO, Any, Literal, TypedDict

import numpy as np

from jmllc import __version__
from jmllc.commands import Comparison, Listener
from jmllc.core.arrays import Array
from jmllc.core.measures import LOWER_IS_BETTER, METHOD, Tally, interval, value
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.data.files import Source, digest_of, name_of
from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from jmllc.errors import FLAGS, InputError, listed
from jmllc.judge.disagreement import is_untagged, on_file
from jmllc.judge.evaluate import (
    LAST,
    Line,
    Measurement,
    RowNames,
    csv_line,
    overlap_warnings,
    report_file,
    small_batches,
)
from jmllc.judge.tallies import AcceptanceTally
from jmllc.model.catalogue import Catalogue
from jmllc.model.decisions import Choice
from jmllc.model.predictor import Model, breaking_changes, declared_changes
from jmllc.model.records import Layout

CHANGE_COLUMNS = ("change", "added", "removed", "old_labels", "new_labels", "true_labels")
MOST_EXAMPLES = 100


class Difference(TypedDict):
    """One measure of both models, with the 95% interval of their difference."""

    old: float | None
    new: float | None
    difference: float | None  # new less old
    interval: list[float] | None
    verdict: Literal["better", "worse", "unclear"]  # unclear where the interval holds 0


def _difference(old: Array, new: Array, lower_is_better: bool = False) -> Difference:
    """Compare two models' values of a measure, from paired resamples of the same rows."""
    bounds = interval(new - old)
    verdict: Literal["better", "worse", "unclear"] = "unclear"
    if bounds and (bounds[0] > 1e-12 or bounds[1] < -1e-12):
        verdict = "better" if (bounds[0] > 0) != lower_is_better else "worse"
    return Difference(old=value(old), new=value(new), difference=value(new - old), interval=bounds, verdict=verdict)


def _differences(old: Tally | AcceptanceTally, new: Tally | AcceptanceTally) -> dict[str, Difference]:
    before, after = old.samples(), new.samples()
    return {name: _difference(before[name], after[name], name in LOWER_IS_BETTER) for name in before}


def _paired(old: Iterator[Batch], new: Iterator[Batch]) -> Iterator[tuple[Batch, Batch]]:
    """Yield pairs of batches with the same rows. Each model reads the file its own way, and may leave rows out."""
    one, other = next(old, None), next(new, None)
    while one and other:
        _, here, there = np.intersect1d(one.positions, other.positions, return_indices=True)
        if len(here):
            yield one[here], other[there]
        done = min(one.positions[-1], other.positions[-1])
        one, other = one[one.positions > done] or next(old, None), other[other.positions > done] or next(new, None)


def _own_places(model: Model, catalogue: Catalogue | None, other: Model) -> dict[str, list[int]]:
    """Map each name by which the models are compared to the places of the labels of `model` that it stands for.

    A parent that only the `other` model has is given with any of its children.
    """
    own = defaultdict(list)
    for at, name in enumerate(model.label_names):
        for label in catalogue.current(name) if catalogue else [name]:
            own[label].append(at)
    lacking = set(other.label_names) - set(own)
    for at, name in enumerate(model.label_names):
        for parent in filter(lacking.__contains__, catalogue.meaning(name) if catalogue else ()):
            own[parent].append(at)
    return dict(own)


def _common_catalogue(old: Model, new: Model) -> Catalogue | None:
    """Return the catalogue that changed the other model's labels, so that renaming is no change of quality."""
    for one, other in ((new, old), (old, new)):
        derived = set(one.catalogue.applied(other.label_names)) - set(other.label_names)
        if one.catalogue.changed(other.label_names) or derived.intersection(one.label_names):
            return one.catalogue.without_splits(other.label_names)
    return None


class _Side(Measurement):
    """One of the two models. It is judged on the labels of both, and never gives one that it lacks."""

    def __init__(
        self, model: Model, own: dict[str, list[int]], choice: Choice, names: list[str], shared: list[int]
    ) -> None:
        model.check(choice)
        super().__init__(model, choice, len(names))
        self.model = model
        self.labels = len(names)
        place_of = {name: at for at, name in enumerate(names)}
        self.places = [place_of[name] for name in own]  # of its own labels among all
        self.runs = list(own.values())  # for each of those, the model's labels that it stands for
        self.shared = shared  # the places of the labels that both have, if those are not all
        self.shared_tally = Tally(len(shared), resampled=True)

    def widened(self, cells: Array, fill: float = False) -> Array:
        wide = np.full((len(cells), self.labels), fill)
        starts = list(accumulate(map(len, self.runs[:-1]), initial=0))
        # Merged labels take the highest.
        wide[:, self.places] = np.maximum.reduceat(cells[:, list(chain(*self.runs))], starts, axis=1)
        return wide

    def judge(self, batch: Batch, truth: Targets) -> Array:
        """Count the model's decisions on a batch, and return which labels it lists."""
        decisions = self.decide(batch.rows)
        self.add(decisions, truth)
        chosen = self.widened(decisions.listed)
        if self.shared:
            logits = self.widened(decisions.logits, LAST)
            self.shared_tally.add(truth.of_labels(self.shared), chosen[:, self.shared], logits[:, self.shared])
        return chosen


def _truth(sides: list[_Side], batches: tuple[Batch, Batch]) -> Targets:
    """Return the true labels as the new model reads the file, and as the old one does for labels that only it has."""
    positive, known = np.zeros((2, len(batches[0]), sides[0].labels), bool)
    for side, batch in zip(sides, batches, strict=True):
        positive[:, side.places], known[:, side.places] = batch.targets.positive, batch.targets.known
    return Targets(positive, known)


class _Changes:
    """The rows whose tags changed. A row is better if it now has fewer wrong answers."""

    def __init__(self, rows: RowNames, file: IO[bytes] | None) -> None:
        self._rows, self._file = rows, file
        self.counts = {"better": 0, "worse": 0, "neither": 0}
        self.examples: list[Line] = []
        if file:
            file.write(csv_line(rows.header))

    def add(self, batch: Batch, truth: Targets, old: Array, new: Array) -> None:
        before, after = (((chosen != truth.positive) & truth.known).sum(axis=1) for chosen in (old, new))
        sets = new & ~old, old & ~new, old, new, truth.positive
        for at in np.flatnonzero((old != new).any(axis=1)).tolist():
            change = "neither"
            if after[at] != before[at]:
                change = "better" if after[at] < before[at] else "worse"
            self.counts[change] += 1
            is_example = len(self.examples) < MOST_EXAMPLES
            if is_example or self._file:
                line = self._rows.line(batch, at, change, *(cells[at] for cells in sets))
                if is_example:
                    self.examples.append(line)
                if self._file:
                    self._file.write(csv_line(line.values()))


def _by_label(old: Tally, new: Tally, names: list[str]) -> dict[str, list[dict[str, Any]]]:
    """List the labels whose F1 rose and fell: first those where that is clear, and then by the size of the change."""
    before, after = old.f1_samples(), new.f1_samples()
    gains = after[0] - before[0]
    found: list[dict[str, Any]] = [
        {"label": names[at], "positives": int(new.positives[at]), **_difference(before[:, at], after[:, at])}
        for at in np.argsort(-np.abs(gains), kind="stable")
        if gains[at]
    ]
    found.sort(key=lambda label: label["verdict"] == "unclear")
    return {
        "better_labels": [label for label in found if label["difference"] > 0],
        "worse_labels": [label for label in found if label["difference"] < 0],
    }


def _warnings(sides: list[_Side], sources: list[LabelledInput], data: Source, only_unseen: bool) -> list[str]:
    old, new = (side.model for side in sides)
    rows = sides[0].tally.rows
    warnings = [
        f"{side.model.version}: {text}"
        for side in sides
        for text in side.unfamiliar_rows.warnings(side.model, rows) + overlap_warnings(side.trained_on, rows)
    ]
    if neither := [name for name in sources[1].unknown_labels if name in sources[0].unknown_labels]:
        warnings.append(f"Neither model has these labels of {name_of(data)}, which are not counted: {listed(neither)}.")
    if left_out := max(source.census.rows - rows for source in sources):
        also = ", or has learned them" if only_unseen else ""
        warnings.append(f"{left_out:,} rows are left out, since one of the models does not read them{also}.")
    if changes := breaking_changes(old, new):
        warnings.append(f"{new.version} would break the clients of {old.version}: {'; '.join(changes)}.")
    return [*warnings, *filter(None, [declared_changes(old, new)])]


def tagged_or_not(old: Model, new: Model, data: Source, options: Comparison, listener: Listener) -> dict[str, Any]:
    """Compare two models on a labelled file or, if the file has no labels, report where they disagree."""
    return (on_file if is_untagged((old, new), data, options) else compare)(old, new, data, options, listener)


def compare(
    old: Model, new: Model, data: Source, options: Comparison, listener: Listener, only_unseen: bool = False
) -> dict[str, Any]:
    """Judge two models on a labelled file, or with `only_unseen` on those of its rows that neither has learned."""
    choice = options.part(Choice)
    catalogue = _common_catalogue(old, new)
    olds, news = _own_places(old, catalogue, new), _own_places(new, catalogue, old)
    if not olds or not news:
        raise InputError(
            f"{old.version} and {new.version} cannot be compared, since all the labels of one are retired."
        )
    added, removed = [name for name in news if name not in olds], [name for name in olds if name not in news]
    names = [*news, *removed]
    shared = [at for at, name in enumerate(news) if name in olds] if added or removed else []
    models = (old, olds), (new, news)
    before, after = sides = [_Side(model, own, choice, names, shared) for model, own in models]
    # Each model reads the file in its own way, under the common names.
    layouts = (
        Layout(model.schema, replace(model.reading, catalogue=catalogue or model.catalogue), list(own))
        for model, own in models
    )
    sources = [LabelledInput(layout, data, ReadOptions.of(options)) for layout in layouts]
    readings = [small_batches(source) for source in sources]
    with listener.progress() as progress, report_file(options.changes, "changes", data) as file:
        changed = _Changes(RowNames(sources[1], names, CHANGE_COLUMNS), file)
        for batches in _paired(*readings):
            if only_unseen:
                seen = before.predictor.recognises(batches[0].rows) | after.predictor.recognises(batches[1].rows)
                batches = batches[0][~seen], batches[1][~seen]
            if not len(batches[0]):
                continue
            truth = _truth(sides, batches)
            changed.add(batches[1], truth, before.judge(batches[0], truth), after.judge(batches[1], truth))
            progress(f"Comparing: {after.tally.rows:,} rows")
        for reading in readings:  # a file's labels are checked at its end
            deque(reading, maxlen=0)
        if not after.tally.rows:
            unseen = ", and that neither has learned" if only_unseen else ""
            raise InputError(f"{name_of(data)} has no row that both models can be judged on{unseen}.")
    notes = sources[1].notes
    warnings = _warnings(sides, sources, data, only_unseen)
    listener.tell(notes, warnings)
    return {
        "old_version": old.version,
        "new_version": new.version,
        "rows": after.tally.rows,
        "measures": _differences(before.tally, after.tally),
        "interval_method": METHOD,
        "choice": dict(vars(choice)),
        **({"promise": _differences(before.promised, after.promised)} if before.promised and after.promised else {}),
        "added_labels": added,
        "removed_labels": removed,
        "changed_labels": {name: list(new.catalogue.current(name)) for name in new.catalogue.changed(old.label_names)},
        "on_shared_labels": _differences(before.shared_tally, after.shared_tally) if shared else None,
        **_by_label(before.tally, after.tally, names),
        "changed_rows": {"count": sum(changed.counts.values()), **changed.counts, "first": changed.examples},
        "data": name_of(data),
        "data_digest": digest_of([data]),
        "package_version": __version__,
        "notes": FLAGS.sentences(notes),
        "warnings": warnings,
    }
