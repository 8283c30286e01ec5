"""Lay a database's corrections over a dataset, or make a dataset from them alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import TYPE_CHECKING, Self

import numpy as np

from jmllc.core.arrays import Array, scrambled
from jmllc.core.targets import Targets
from jmllc.data.data_checks import likely_slips, lookalike_warning, too_many_labels
from jmllc.data.dataset import FILE_SHIFT, Batch, Dataset, Part
from jmllc.data.files import Source, name_of
from jmllc.data.later_data import LabelledInput
from jmllc.data.pool import MOST_UNTAGGED_ROWS, by_names
from jmllc.data.read_options import ReadOptions
from jmllc.errors import InputError, WarningNote, listed, quoted, use, without_repeats
from jmllc.feedback.corrections import CheckedLabels, Correction, CorrectionIndex, LatestLabels
from jmllc.feedback.for_training import Stored
from jmllc.feedback.stored_rows import Forgotten, readable
from jmllc.model import cells
from jmllc.model.card import Corrections, Origin
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue
from jmllc.model.cells import likeness
from jmllc.model.predictor import Model
from jmllc.model.records import InputSpec, Layout
from jmllc.model.schema import MOST_LABELS, Rows, content_keys, id_key
from jmllc.training.inheritance import NO_FILE
from jmllc.training.rematching import twin_warnings, with_gained_cells, with_own_ids

if TYPE_CHECKING:
    from jmllc.feedback.database import Database

FEW_NEGATIVES = 10
ROWS_TO_BE_MEANT = 3  # before a new label that looks like a slip of the keyboard is learned

FEWEST_ROWS = 2


# Lay corrections over a batch of rows.


class Overlay:
    """Lays corrections over batches of training rows.

    `rows` are the corrections' own rows, typed for the same features.
    """

    def __init__(self, corrections: list[Correction], rows: Rows, since: dict[str, int]) -> None:
        self.corrections, self.rows, self.since = corrections, rows, since
        self.keys = content_keys(rows).tolist()
        pairs = zip(corrections, self.keys, strict=True)
        self.index = CorrectionIndex((key if one.row.id is None else id_key(one.row.id), key) for one, key in pairs)
        # Many rows may have one text, and none of them should cost as much as all its corrections.
        for histories in (self.index.by_content, self.index.without_id):
            histories.update({key: self._in_force(history) for key, history in histories.items()})

    @classmethod
    def over(cls, dataset: Dataset, stored: Stored) -> Self:
        """Return the overlay of those corrections that fit a dataset's features."""
        completed = replace(stored, corrections=with_gained_cells(dataset, stored.corrections))
        corrections, rows = completed.readable(dataset.schema)
        return cls(list(with_own_ids(dataset, corrections, rows)), rows, stored.labels.since)

    def _in_force(self, history: list[int]) -> list[int]:
        """Return a history without the corrections that later ones have wholly replaced."""
        kept = list[int]()
        answered = set[str]()
        for at in reversed(history):
            checked = self.corrections[at].checked
            if checked.whole or not kept or checked.known.keys() - answered:
                kept.append(at)
                answered.update(checked.known)
            if checked.whole and not checked.unasked:
                break
        return kept[::-1]

    def histories(self, batch: Batch) -> Iterator[tuple[int, list[int]]]:
        """Yield the place of each corrected row of a batch, with the places of its corrections in order."""
        for row, (given, key) in enumerate(zip(batch.id_keys, content_keys(batch.rows).tolist(), strict=True)):
            own = self.index.by_id.get(given)
            content = self.keys[own[-1]] if own else key  # A correction may have changed the row's cells.
            if history := self.index.of(given or content, content):
                yield row, history

    def histories_in(self, batches: Iterable[Batch]) -> list[list[int]]:
        """Return for each corrected row of some batches the places of its corrections, in order."""
        return [history for batch in batches for _, history in self.histories(batch)]

    def applied(self, names: list[str], denied: list[int], batch: Batch) -> Batch:
        """Give each corrected row its latest cells and labels.

        The labels at `denied` are false where nobody checked.
        """
        positive, known = batch.Y.copy(), batch.targets.known.copy()
        sources = np.arange(len(batch))
        columns = {name: at for at, name in enumerate(names)}
        first_offered = np.array([self.since.get(name, np.inf) for name in names])
        latest = list[int]()
        for row, history in self.histories(batch):
            labels = LatestLabels.of(self.corrections[at] for at in history)
            answered = first_offered <= labels.whole_at
            for name in labels.last_asked.keys() & columns.keys():
                answered[columns[name]] = first_offered[columns[name]] <= labels.last_asked[name]
            positive[row, answered], known[row, answered] = False, True
            for name in labels.known.keys() & columns.keys():
                positive[row, columns[name]] = bool(labels.known[name])
                known[row, columns[name]] = labels.known[name] is not None
            sources[row] = len(batch) + len(latest)
            latest.append(history[-1])
        known[:, denied] = True
        rows = Rows.joined([batch.rows, self.rows[np.array(latest)]])[sources] if latest else batch.rows
        return replace(batch, rows=rows, targets=Targets(positive, known))


# A dataset with its corrected rows, the rows that only corrections have, and their new labels.


def _edited(stored: Stored, edit: Callable[[CheckedLabels], CheckedLabels]) -> Stored:
    return replace(stored, corrections=[replace(one, checked=edit(one.checked)) for one in stored.corrections])


def by_catalogue(stored: Stored, catalogue: Catalogue) -> Stored:
    """Return the corrections under today's names. The database keeps them as they were sent."""
    return replace(_edited(stored, lambda checked: checked.by(catalogue)), labels=stored.labels.by(catalogue))


def merged(stored: Stored, names: list[str]) -> Stored:
    """Spell each label as the data spells it, or else as its first correction did."""
    spellings = {likeness(name): name for name in names}
    since: dict[str, int] = {}
    for name, number in sorted(stored.labels.since.items(), key=itemgetter(1, 0)):
        since.setdefault(spellings.setdefault(likeness(name), name), number)

    def respelt(checked: CheckedLabels) -> CheckedLabels:
        known = {spellings.get(likeness(name), name): true for name, true in checked.known.items()}
        unasked = [spellings.get(likeness(name), name) for name in checked.unasked]
        return replace(checked, known=known, unasked=unasked)

    return replace(_edited(stored, respelt), labels=replace(stored.labels, since=since))


def _without_slips(stored: Stored, dataset: Dataset) -> tuple[Stored, list[WarningNote]]:
    """Drop rare labels that look like typing errors, of case too, and leave unknown the one that was probably meant."""
    latest = defaultdict[str, LatestLabels](LatestLabels)
    for one in stored.corrections:
        latest[one.row.key].add(one.number, one.checked)
    positives = Counter(name for row in latest.values() for name in row.true)
    positives.update(dict(zip(dataset.label_names, dataset.sample.Y.sum(axis=0).tolist(), strict=True)))
    meant = {*dataset.label_names, *dataset.catalogue.live}
    usual = {likeness(name): name for name, _ in reversed(positives.most_common())}
    found = likely_slips(positives, meant)
    for name in sorted(positives.keys() - meant):
        if positives[other := usual[likeness(name)]] > positives[name]:
            found[name] = other
    if not (slips := {slip: other for slip, other in found.items() if positives[slip] < ROWS_TO_BE_MEANT}):
        return stored, []

    def mended(checked: CheckedLabels) -> CheckedLabels:
        unknown = {slips[name]: None for name, true in checked.known.items() if true and name in slips}
        known = {name: true for name, true in checked.known.items() if name not in slips}
        return replace(checked, known=unknown | known)

    pairs = ", ".join(f"{quoted(slip)} for {quoted(other)}" for slip, other in list(slips.items())[:8])
    cause = f"Some corrections seem to have slips of the keyboard, which are not learned: {pairs}."
    hints = (
        "correct those rows",
        f"if the label is meant, give it to {ROWS_TO_BE_MEANT} rows, or list it in the catalogue",
    )
    return _edited(stored, mended), [WarningNote(cause, *hints)]


def _time(dataset: Dataset, correction: Correction, newest: float) -> float:
    """Return the time of a correction's row. One that does not say is taken to be the newest."""
    cell, dialect = correction.row.others.get(dataset.reading.time_column or ""), dataset.reading.dialect
    if not cells.is_missing(cell):
        with suppress(ValueError):
            return cells.seconds(cell, dialect.date_order)
        with suppress(ValueError):
            return cells.number(cell)
    return newest


def _unmatched(overlay: Overlay, matched: set[int], has_ids: bool) -> list[int]:
    """Return the place of the latest correction of each row that has none of its corrections `matched`."""
    latest = [own[-1] for own in overlay.index.by_id.values() if has_ids and matched.isdisjoint(own)]
    taken = {overlay.keys[at] for at in latest}
    for key, nameless in (overlay.index.without_id if has_ids else overlay.index.by_content).items():
        if nameless and key not in taken and matched.isdisjoint(nameless):
            latest.append(nameless[-1])
    return sorted(latest)


def blank_rows(dataset: Dataset, overlay: Overlay, in_data: list[list[int]]) -> Batch:
    """Return the corrected rows that the data lack, as if they were in one more file, with no label known.

    `in_data` has the histories of the rows that the data have.
    """
    sample = dataset.sample
    picked = _unmatched(overlay, set(chain(*in_data)), sample.ids is not None)
    chosen = [overlay.corrections[at] for at in picked]
    positions = ((len(dataset.file_starts) - 1) << FILE_SHIFT) + np.arange(len(picked))
    batch = Batch(
        overlay.rows[np.array(picked, int)], Targets.unknown(len(picked), len(dataset.label_names)), positions
    )
    if sample.ids is not None:
        batch = replace(batch, ids=np.array([one.row.id for one in chosen], object))
    if sample.groups is not None:
        groups = [cells.string(one.row.others.get(dataset.reading.group_column or "")) for one in chosen]
        batch = replace(batch, groups=np.array(groups, object))
    if sample.times is not None:
        newest = float(max(sample.times, default=0))
        batch = replace(batch, times=np.array([_time(dataset, one, newest) for one in chosen]))
    return batch


def _new_labels(dataset: Dataset, overlay: Overlay, histories: list[list[int]]) -> tuple[list[str], list[str]]:
    """Return the new labels that enough corrected rows have, and those of them that hardly any row is known to lack."""
    latest = [LatestLabels.of(overlay.corrections[at] for at in history) for history in histories]
    rows_with = Counter(name for row in latest for name, true in row.known.items() if true)
    least = max(1, dataset.reading.options.get("min_label_count") or 0)
    new = sorted(name for name in rows_with.keys() - dataset.label_names if rows_with[name] >= least)

    def is_one_sided(name: str) -> bool:
        lacking = (row for row in latest if row.truth(name, overlay.since) is False)
        return len(list(islice(lacking, FEW_NEGATIVES))) < FEW_NEGATIVES

    return new, list(filter(is_one_sided, new))


def _mapped(change: Callable[[Batch], Batch], part: Part) -> Iterator[Batch]:
    return map(change, part())


def _with_rows(dataset: Dataset, apply: Callable[[Batch], Batch], added: Batch, seed: int) -> Dataset:
    sample = apply(dataset.sample)
    parts = [partial(_mapped, apply, part) for part in dataset.parts]
    added = apply(added)
    if not len(added):
        return replace(dataset, sample=sample, parts=list(parts))
    # A sample of large data is the rows whose positions hash lowest. It must also show that some labels are unknown.
    sampled = scrambled(added.positions, seed) <= scrambled(sample.positions, seed).max(initial=0)
    sampled[np.argmin(added.targets.known.all(axis=1))] |= not added.targets.complete
    sample = Batch.joined([sample, added if dataset.in_memory else added[sampled]])
    return replace(dataset, sample=sample, size=dataset.size + len(added), parts=[*parts, partial(iter, [added])])


def _test_warnings(dataset: Dataset, overlay: Overlay, test: Source | None) -> list[str]:
    if test is None:
        return []
    batches = LabelledInput(dataset, test, ReadOptions()).batches()
    rows = (overlay.corrections[history[-1]].row for history in overlay.histories_in(batches))
    found = [row.id or row.key for row in rows]
    told = (
        f"{len(found):,} rows of {name_of(test)} have been corrected into training, which flatters the test: "
        f"{listed(found, 3)}. Take them out of that file."
    )
    return [told] if found else []


def _origin(dataset: Dataset, stored: Stored, counts: Corrections) -> Origin:
    learned: Corrections = {
        **counts,
        "database": stored.identity,
        "last_number": stored.last_number,
        "last_time": stored.last_time,
        "revision": stored.revision,
    }
    is_empty = not stored.last_number and not stored.forgotten.rows
    return dataset.origin if is_empty else {**dataset.origin, "feedback": learned}


def _without_forgotten(dataset: Dataset, forgotten: Forgotten) -> Dataset:
    """Leave out the rows that the database has forgotten, which the user's file may still have."""
    if not forgotten.rows or not dataset.size:
        return dataset
    layout = Layout(dataset.schema, dataset.reading)
    exact = set(dataset.sample.id_keys)

    def stays(batch: Batch) -> Array:
        # A row's corrections may have come without the leading zeros of its id, unless that is another row's.
        bare = [given.lstrip("0") for given in batch.id_keys]
        is_twin = [short.isdigit() and short not in exact for short in bare]
        return np.asarray(~(forgotten.among(layout, batch.rows, batch.ids) | (forgotten.has_ids(bare) & is_twin)))

    kept = dataset.where(stays)
    note = f"Left out {dataset.size - kept.size:,} rows of {dataset.origin['name']} that have been forgotten."
    return replace(kept, notes=[*kept.notes, note]) if kept.size < dataset.size else kept


def corrected(dataset: Dataset, stored: Stored, test: Source | None, seed: int) -> Dataset:
    """Return the dataset with the corrections applied, and with the rows that only they have.

    A label that a correction does not set stays as the data have it, or unknown.
    """
    dataset = _without_forgotten(dataset, stored.forgotten)
    if not stored.corrections:
        origin = _origin(dataset, stored, Corrections(corrections=0, corrected_rows=0, added_rows=0, new_labels=[]))
        return replace(dataset, origin=origin, notes=[*dataset.notes, "The feedback database has no corrections."])
    if dataset.catalogue != NO_CATALOGUE:
        stored = by_catalogue(stored, dataset.catalogue)
    if dataset.reading.options.get("merge_labels"):
        stored = merged(stored, dataset.label_names)
    stored, doubts = _without_slips(stored, dataset)
    overlay = Overlay.over(dataset, stored)
    if not overlay.corrections:
        theirs = listed(list(stored.corrections[-1].row.features))
        raise InputError(
            f"no correction fits the features of this data: they have {theirs}.",
            use("with another database", feedback=None),
            use("to go without", feedback=""),
        )
    in_data = overlay.histories_in(dataset.batches())
    others = overlay.histories_in([blank_rows(dataset, overlay, in_data)])
    new, one_sided = _new_labels(dataset, overlay, in_data + others)
    if len(dataset.label_names) + len(new) > MOST_LABELS:
        raise too_many_labels(len(dataset.label_names) + len(new))

    dataset = dataset.with_labels(new)
    names, layout = dataset.label_names, dataset.reading.labels
    apply = partial(overlay.applied, names, [names.index(name) for name in one_sided])
    added = blank_rows(dataset, overlay, in_data)
    doubts += twin_warnings(dataset.sample, added)
    dataset = _with_rows(dataset, apply, added, seed)
    # A test file that was tagged before a label existed says nothing of it.
    layout = replace(layout, apart=[*layout.apart, *new], partial=not dataset.sample.targets.complete)
    dataset = replace(dataset, reading=replace(dataset.reading, labels=layout))

    counts = Corrections(
        corrections=len(overlay.corrections), corrected_rows=len(in_data), added_rows=len(added), new_labels=new
    )
    note = "Applied {corrections:,} corrections: to {corrected_rows:,} rows, and as {added_rows:,} new ones."
    lookalikes = lookalike_warning("labels", names if new else [], use("to merge them", merge_labels=True))
    warnings = [*doubts, *_test_warnings(dataset, overlay, test), *lookalikes]
    if unfit := len(stored.corrections) - len(overlay.corrections):
        warnings.append(WarningNote(f"Left out {unfit:,} corrections whose rows do not fit the features of this data."))
    if one_sided:
        warnings.append(
            f"Fewer than {FEW_NEGATIVES} rows are known to lack the new labels {listed(one_sided)}, which would then "
            "be given to every row. So the unchecked rows count as lacking them, until more rows are checked."
        )
    return replace(
        dataset,
        origin=_origin(dataset, stored, counts),
        notes=[*dataset.notes, note.format(**counts) + (f" New labels: {listed(new)}." if new else "")],
        warnings=without_repeats([*dataset.warnings, *warnings]),
    )


# The dataset of a job that has no file, and learns from a database alone.


class NotYetError(InputError):
    """There is nothing to learn from so far."""


def _untagged(input_spec: InputSpec, rows: Rows, names: list[str], catalogue: Catalogue) -> Dataset:
    reading = input_spec.reading
    nothing = np.full(len(rows), None)
    batch = Batch(
        rows,
        Targets.unknown(len(rows), len(names)),
        np.arange(len(rows)),
        nothing if input_spec.schema.id_column else None,
        nothing if reading.group_column and not names else None,
        np.zeros(0) if reading.time_column and not names else None,
    )
    return Dataset(
        input_spec.schema,
        names,
        batch,
        len(rows),
        reading=replace(reading, labels=replace(reading.labels, apart=[]), catalogue=catalogue),
        file_starts=[0, len(rows)],
        origin=Origin(name=NO_FILE, digest=""),
    )


def dataset_without_file(
    database: "Database | None",
    stored: Stored,
    catalogue: Catalogue,
    current: Model | None,
    is_tuned: bool,
    weak_files: list[Dataset],
) -> Dataset:
    """Return no rows, since corrections and weak labels bring them all, or before there are any, the queue's rows."""
    input_spec: InputSpec | None = current
    if database:
        from jmllc.feedback import queue

        with database.snapshot() as snapshot:
            input_spec = queue.expected(snapshot, current)
    # The weak files decide the columns, unless the database holds rows that were read another way: as its queue's
    # first rows were, or by the current model.
    has_read_rows = input_spec is not current or stored.last_number
    if weak_files and not (input_spec and has_read_rows):
        input_spec = weak_files[0]
    if not input_spec:
        raise NotYetError("No rows have come yet.")
    schema = input_spec.schema
    can_use_names = is_tuned and schema.text_columns and catalogue.entries
    said = [*stored.corrections, *stored.weak]
    has_tags = any(catalogue.current(name) for one in said for name, true in one.checked.known.items() if true)
    catalogue = by_names(catalogue) if can_use_names else catalogue
    if weak_files or (has_tags and len({one.row.content_key for one in said}) >= FEWEST_ROWS):
        return _untagged(input_spec, readable(schema, [])[1], [], catalogue)
    if database and can_use_names and catalogue.live and not has_tags:
        with database.snapshot() as snapshot:
            waiting = queue.sample(snapshot, MOST_UNTAGGED_ROWS, 0)
        rows = readable(schema, (line.row for line in sorted(waiting, key=lambda line: line.place)))[1]
        if len(rows) >= FEWEST_ROWS:
            return _untagged(input_spec, rows, list(catalogue.live), catalogue)
    raise NotYetError(f"Learning starts once {FEWEST_ROWS} rows are checked, and one has a tag.")
