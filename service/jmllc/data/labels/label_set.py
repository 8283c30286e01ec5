"""Which labels a model gets, and what to say about them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from jmllc.data.columns.lookalikes import likeness, lookalike_warning
from jmllc.data.formats.table import Table
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.doubts import combination_warning, name_warnings
from jmllc.data.options import ReadOptions
from jmllc.errors import InputError, listed
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import MOST_LABELS

FEW_POSITIVES = 5


@dataclass(frozen=True)
class LabelSet:
    names: list[str]
    dropped: list[str]
    notes: list[str]
    warnings: list[str]


def too_many_labels(count: int, cure: str = "Use --min-label-count.") -> InputError:
    return InputError(f"there are {count:,} labels, and the limit is {MOST_LABELS:,}. {cure}")


def row_notes(census: LabelCensus, options: ReadOptions) -> list[str]:
    reason = "with a blank label" if options.blank_labels == "drop" else "in which no label is known"
    notes = [f"Left out {census.unchecked:,} rows {reason}."] if census.unchecked else []
    if census.unlabelled and options.unlabelled == "drop":
        notes.append(f"Left out {census.unlabelled:,} rows with no labels.")
    elif census.unlabelled:
        notes.append(
            f"{census.unlabelled:,} rows have no labels. If nobody has tagged them yet, use --unlabelled drop."
        )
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
    positives, notes = {name: census.positives[name] for name in (*in_lists, *census.flagged)}, []
    combinations = combination_warning(
        {name: positives[name] for name in in_lists if name not in ids}, layout.separator
    )
    if options.merge_labels and len(merged := _merged(positives, earlier)) < len(positives):
        notes.append(f"Merged into labels that are spelt alike: {listed([n for n in positives if n not in merged])}.")
    positives = merged if options.merge_labels else positives
    least = options.min_label_count
    if dropped := [name for name, count in positives.items() if count < least]:
        notes.append(f"Dropped {len(dropped):,} labels with under {least} positive rows: {listed(dropped)}.")
    names = [name for name, count in positives.items() if count >= least]
    if not any(positives[name] for name in names):
        raise table.error(
            f"no row has any label left in {listed(layout.columns)}. Check --labels and --min-label-count."
        )
    if len(names) > MOST_LABELS:
        raise too_many_labels(len(names), *combinations)
    warnings = lookalike_warning("labels", names, " --merge-labels merges them.")
    warnings += name_warnings([name for name in names if name not in census.flagged]) + combinations
    if rare := [name for name in names if positives[name] < FEW_POSITIVES]:
        cure = "" if combinations else " --min-label-count drops such labels."  # which would hide the real fault
        warnings.append(
            f"{len(rare):,} labels have under {FEW_POSITIVES} positive rows, too few to learn: {listed(rare)}.{cure}"
        )
    return LabelSet(names, dropped, notes, warnings)
