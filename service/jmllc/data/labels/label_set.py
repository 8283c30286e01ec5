"""Which labels a model gets, and what to say about them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from jmllc.data.columns.lookalikes import lookalike_warning
from jmllc.data.formats.table import Table
from jmllc.data.labels.census import OTHER_COLUMNS, LabelCensus
from jmllc.data.labels.doubts import combination_warning, name_warnings, slip_warning
from jmllc.data.options import ReadOptions
from jmllc.errors import InputError, NoTagsError, having, listed
from jmllc.model.catalogue import changes
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import MOST_LABELS
from jmllc.model.inputs.spelling import likeness
from jmllc.model.results import NONE
from jmllc.problems import Cure, Doubt, Message, Problem, use

FEW_POSITIVES = 5
DROP_RARE = use("to drop the rare labels", min_label_count=None)


@dataclass(frozen=True)
class LabelSet:
    names: list[str]
    dropped: list[str]
    notes: list[Message]
    warnings: list[Message]


def too_many_labels(count: int, cure: Cure | str = DROP_RARE, doubts: Sequence[Doubt] = ()) -> InputError:
    """A doubt about the labels is the likelier cause, and dropping the rare ones would hide it."""
    cause = f"there are {count:,} labels, and the limit is {MOST_LABELS:,}."
    return InputError(cause, notes=doubts) if doubts else InputError(cause, cure)


def row_notes(census: LabelCensus, options: ReadOptions) -> list[Message]:
    notes: list[Message] = []
    if census.unchecked and options.blank_labels == "drop":
        notes.append(f"Left out {census.unchecked:,} rows with a blank label.")
    elif census.unchecked:
        notes.append(Doubt(f"Left out {census.unchecked:,} rows in which no label is known."))
    if census.unanswered:
        cause = f"Left out {census.unanswered:,} rows that nobody has checked."
        notes.append(
            Problem(cause, f"for a row that has no labels, write {NONE} in its cell, or 0 in a label's column")
        )
    if census.unlabelled and options.unlabelled == "drop":
        notes.append(f"Left out {census.unlabelled:,} rows with no labels.")
    elif census.unlabelled:
        cure = use("if nobody has tagged them yet", unlabelled="drop")
        notes.append(Problem(f"{having(census.unlabelled, 'row')} no labels.", cure))
    return notes


def _merged(positives: dict[str, int], preferred: Collection[str]) -> dict[str, int]:
    """Each under the spelling that the last model had, or else its commonest."""
    spellings: dict[str, str] = {}
    for name in sorted(positives, key=lambda name: (-positives[name], name)):
        spellings.setdefault(likeness(name), name)
    spellings |= {likeness(name): name for name in preferred}
    merged = Counter[str]()
    for name, count in positives.items():
        merged[spellings[likeness(name)]] += count
    return merged


def label_set(
    table: Table, layout: LabelLayout, census: LabelCensus, options: ReadOptions, earlier: Collection[str]
) -> LabelSet:
    """The names in lists come first, sorted, and then the label columns in their own order."""
    by_number, ids = table.dialect.format == "libsvm", {name: at for at, name in enumerate(layout.numbered)}
    in_lists = sorted(set(census.positives) - set(census.flagged), key=lambda n: (ids.get(n, 0), by_number * len(n), n))
    positives, notes = {name: census.positives[name] for name in (*in_lists, *census.flagged)}, list[Message]()
    catalogue, levels = options.catalogue, options.catalogue.levels
    # What the catalogue lists, or says is a path, is one label on purpose.
    plain = [
        name for name in in_lists if name not in ids and name not in catalogue.live and not (levels and levels in name)
    ]
    combinations = combination_warning({name: positives[name] for name in plain}, layout.separator)
    notes += [f"By the catalogue, {changes(catalogue, sorted(census.changed))}."] if census.changed else []
    if options.merge_labels and len(merged := _merged(positives, earlier)) < len(positives):
        notes.append(f"Merged into labels that are spelt alike: {listed([n for n in positives if n not in merged])}.")
    positives = merged if options.merge_labels else positives
    least = options.min_label_count
    if dropped := [name for name, count in positives.items() if count < least]:
        notes.append(f"Dropped {len(dropped):,} labels with under {least} positive rows: {listed(dropped)}.")
    names = [name for name, count in positives.items() if count >= least]
    if not any(positives[name] for name in names):
        cure = use("with a lower number", min_label_count=None) if least else OTHER_COLUMNS
        kind, cause = (
            InputError if any(census.positives.values()) or census.changed else NoTagsError,
            f"no row has any label left in {listed(layout.columns)}.",
        )
        raise kind(cause, cure, place=table.place(), notes=table.notes)
    if len(names) > MOST_LABELS:
        raise too_many_labels(len(names), doubts=combinations)
    warnings = lookalike_warning("labels", names, use("to merge them", merge_labels=True))
    warnings += name_warnings([name for name in names if name not in census.flagged]) + combinations
    warnings += slip_warning({name: positives[name] for name in names if name not in census.flagged}, catalogue.live)
    if rare := [name for name in names if positives[name] < FEW_POSITIVES]:
        cause = f"{having(len(rare), 'label')} under {FEW_POSITIVES} positive rows, too few to learn: {listed(rare)}."
        warnings.append(
            Problem(cause)
            if combinations or len(rare) == len(names)
            else Problem(cause, use("to drop them", min_label_count=FEW_POSITIVES))
        )
    return LabelSet(names, dropped, notes, warnings)
