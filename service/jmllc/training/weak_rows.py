"""Read weak labels from files and a database, and match them to the training rows as corrections are matched."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jmllc.core.arrays import Array, lowest, scrambled
from jmllc.core.targets import Targets
from jmllc.data.columns import label_file, present_columns
from jmllc.data.data_checks import RareLabels, UnknownRows
from jmllc.data.dataset import Batch, Dataset
from jmllc.data.files import Source
from jmllc.data.read_options import ReadOptions
from jmllc.data.table import Table
from jmllc.data.training_data import OpenData, open_data, read_dataset
from jmllc.errors import InputError, Message, UnnamedLabelsError, WarningNote, listed, use
from jmllc.feedback.corrections import Correction, Labels
from jmllc.feedback.for_training import Stored
from jmllc.feedback.stored_rows import corrections_of
from jmllc.model.cells import likeness
from jmllc.model.schema import MOST_LABELS, Schema, content_keys
from jmllc.options import joined_specs, spec_of
from jmllc.training.corrected import ROWS_TO_BE_MEANT, Overlay, blank_rows, by_catalogue, merged

MOST_WEAK_ROWS = 200_000  # of one file
MOST_DISAGREEING = 0.1  # of the rows
MOST_POOLED_ROWS = 20_000  # checked and weak rows together. Any further weak rows are not learned from.


# The files.


def weak_columns(table: Table, options: ReadOptions) -> list[str]:
    """Return the columns of a file of checked rows that hold weak labels. Its own labels never do."""
    own = present_columns(table, options.labels) if options.labels else table.own_labels
    return [name for name in present_columns(table, options.weak_labels) if name not in own]


def ignoring(options: ReadOptions, columns: list[str]) -> ReadOptions:
    """Return the options with these columns left out, so that one kind of label is no feature for the other."""
    return replace(options, ignore=joined_specs(options.ignore, spec_of(columns)))


def features_decide(batch: Batch) -> bool:
    """Return whether rows with equal features nearly always have the same labels, as an LLM's answers do."""
    _, firsts, places = np.unique(content_keys(batch.rows), return_index=True, return_inverse=True)
    return bool((batch.Y[firsts[places]] != batch.Y).any(axis=1).sum() <= MOST_DISAGREEING * len(batch))


def _weak_file(source: Source, options: ReadOptions, former: Schema | None) -> Dataset:
    opened = open_data([source], replace(options, ignore=None))
    [table] = opened.firsts
    specs = options.weak_labels, options.labels
    labels = next((spec for spec in specs if present_columns(table, spec)), None)
    labels = options.weak_labels if label_file(table, options.weak_labels) else labels
    others = set(present_columns(table, options.labels)).difference(present_columns(table, labels))
    options = replace(ignoring(options, sorted(others)), labels=labels, min_label_count=0, unlabelled=None)
    try:
        dataset = read_dataset(opened, options, former=former)
    except UnnamedLabelsError as error:
        hints = (use(hint.text, weak_labels=hint.options.get("labels")) for hint in error.problem.hints)
        raise table.error("say which columns hold its weak labels.", *hints) from None
    if dataset.size > MOST_WEAK_ROWS:
        raise table.error(f"a file of weak labels may have at most {MOST_WEAK_ROWS:,} rows.", "take a sample of it")
    dataset = dataset.loaded()
    if dataset.sample.ids is None and not features_decide(dataset.sample):
        cause = "many rows have equal features but other weak labels, so their features cannot match them."
        raise table.error(cause, use("with a column that names each row, in every file", id=None))
    return dataset


def weak_files(
    sources: Sequence[Source], checked: OpenData | None, options: ReadOptions, former: Schema | None
) -> list[Dataset]:
    """Read each weak file, and the weak columns of each checked file that has any, with the `former` types."""
    found = [_weak_file(source, options, former) for source in sources]
    for source, table in zip(checked.sources, checked.firsts, strict=True) if checked else ():
        if columns := weak_columns(table, options):
            found.append(
                _weak_file(source, replace(options, weak_labels=spec_of(columns), blank_labels="unknown"), former)
            )
    return found


def lacking_features(files: list[Dataset], schema: Schema) -> InputError | None:
    """Return an error if a weak file lacks some of these features, which would make its rows seem to be others."""
    for file in files:
        own = set(map(likeness, file.schema.names))
        if not schema.sparse and (absent := [name for name in schema.names if likeness(name) not in own]):
            cause = f"{file.origin['name']} lacks columns that the other rows have: {listed(absent)}."
            return InputError(cause, "add them", use(ignore=None))
    return None


def all_weak_labels(files: list[Dataset], stored: Stored, dataset: Dataset) -> Stored:
    """Return the weak labels of the files and then of the database, under the names that the checked rows use."""
    everywhere = {name for file in files for name in file.label_names}
    everywhere.update(name for one in stored.weak for name in one.checked.known)
    found = list[Correction]()
    for file in files:
        own = set(map(likeness, file.label_names))
        unasked = [name for name in dataset.catalogue.applied(everywhere) if likeness(name) not in own]
        said = corrections_of(file, file.sample, None)
        found += (replace(one, checked=replace(one.checked, unasked=unasked)) for one in said)
    kept = (one for one in [*found, *stored.weak] if not stored.forgotten.has(one.row))
    numbered = [replace(one, number=number) for number, one in enumerate(kept, 1)]
    weak = by_catalogue(Stored(numbered, Labels(dict.fromkeys(everywhere, 1), [])), dataset.catalogue)
    return merged(weak, [*dataset.catalogue.live, *stored.labels.since, *dataset.label_names])


def with_weak_labels(dataset: Dataset, weak: Stored, checked: Stored) -> tuple[Dataset, list[str]]:
    """Return the dataset with the weak rows' labels that it lacks, and their names. A checked list denies them."""
    counts = Counter(name for one in weak.corrections for name, true in one.checked.known.items() if true)
    catalogue = dataset.catalogue
    chosen = {name for one in checked.corrections for name, true in one.checked.known.items() if true}
    theirs = {*dataset.label_names, *catalogue.applied(chosen)}
    if not dataset.in_memory or (theirs and theirs.isdisjoint(counts) and not catalogue.live.keys() & counts.keys()):
        return dataset, []
    new = [
        name
        for name, count in counts.most_common()
        if name not in dataset.label_names and name not in dataset.dropped_labels
        if count >= ROWS_TO_BE_MEANT or name in catalogue.live or not theirs
    ]
    new = sorted(new[: max(0, MOST_LABELS - len(theirs))])
    is_whole = dataset.sample.targets.known.all(axis=1) & bool(dataset.label_names and dataset.reading.labels.lists)
    dataset = dataset.with_labels(new)
    targets = Targets(dataset.sample.Y, dataset.sample.targets.known | np.reshape(is_whole, (-1, 1)))
    return replace(dataset, sample=replace(dataset.sample, targets=targets)), new


# The rows.


@dataclass(frozen=True)
class WeakRows:
    """A job's weak labels, matched to its checked rows."""

    overlay: Overlay
    checked: Dataset
    others: Batch  # the rows that nobody has checked, with their weak labels as their targets
    files: list[str]
    new_labels: list[str]

    @classmethod
    def of(cls, dataset: Dataset, weak: Stored, files: list[Dataset], new_labels: list[str]) -> "WeakRows":
        """Match weak labels to a dataset's checked rows, by id or else by content."""
        dataset = dataset.where(lambda batch: batch.targets.checked) if dataset.size else dataset
        overlay = Overlay.over(dataset, weak)
        dataset = replace(dataset, file_starts=[*dataset.file_starts, dataset.size])
        blank = blank_rows(dataset, overlay, overlay.histories_in(dataset.batches()))
        others = overlay.applied(dataset.label_names, [], blank)
        warnings: list[Message] = [
            WarningNote(f"{file.origin['name']}: " + one.cause, *one.hints)
            for file in files
            for one in (*file.notes, *file.warnings)
            if isinstance(one, WarningNote) and not isinstance(one, UnknownRows)
        ]
        if strange := sorted(weak.labels.since.keys() - dataset.label_names):
            cause = f"These weak labels are not labels of the model, and were passed over: {listed(strange)}."
            warnings.append(WarningNote(cause, use("to add or rename them", catalogue=None)))
        if unfit := len(weak.corrections) - len(overlay.corrections):
            warnings.append(WarningNote(f"Left out {unfit:,} weak rows that do not fit the features of this data."))
        notes = [one for one in dataset.notes if not (files and isinstance(one, UnknownRows))]
        dataset = replace(dataset, notes=notes, warnings=[*dataset.warnings, *warnings])
        names = [file.origin["name"] for file in files]
        return cls(overlay, dataset, others[others.targets.checked], names, new_labels)

    def labels_of(self, batch: Batch) -> Targets:
        """Return the weak labels of any rows."""
        nothing = Targets.unknown(*batch.Y.shape)
        return self.overlay.applied(self.checked.label_names, [], replace(batch, targets=nothing)).targets

    @property
    def learnable(self) -> Array:
        """The indices of the unchecked rows that there is room to learn from."""
        room = MOST_POOLED_ROWS - self.checked.size if self.checked.in_memory else 0
        return lowest(scrambled(self.others.positions, 0), room) if room > 0 else np.zeros(0, int)

    def pooled(self) -> Dataset:
        """Return the checked rows and then the learnable ones, as if their weak labels were true."""
        sample = Batch.joined([self.checked.sample, self.others[self.learnable]])
        warnings = [one for one in self.checked.warnings if not isinstance(one, RareLabels)]
        return replace(self.checked, sample=sample, size=len(sample), parts=[], warnings=warnings)
