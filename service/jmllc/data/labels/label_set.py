"""Which labels a model gets: how the file lays them out, which are kept, and what to say about them."""

from jmllc.data.labels.reader import LabelCensus, holds_flags
from jmllc.data.lookalikes import lookalike_warning
from jmllc.data.options import ReadOptions
from jmllc.data.table import Chunk, Table
from jmllc.errors import InputError, listed
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.inputs.schema import MOST_LABELS

FEW_POSITIVES = 5


def label_layout(
    table: Table, chunk: Chunk, columns: list[str], options: ReadOptions, before: LabelLayout
) -> LabelLayout:
    """The layout of `columns`, by the options or else as it was `before`."""
    separator = "," if table.dialect.format == "libsvm" else options.label_separator or before.separator
    lists = len(columns) == 1 and (separator is not None or not _one_label(chunk, columns[0]))
    return LabelLayout(
        columns, lists, separator, options.blank_labels or before.blank, options.unlabelled or before.unlabelled
    )


def _one_label(chunk: Chunk, name: str) -> bool:
    """Whether the column holds flags. A stray cell among them is then an error, and not a third label."""
    texts = (cells.string(value).casefold() for value in chunk.column(name).to_pylist())
    plain_flags = sum(text in ("0", "1", "-1", "yes", "no", "true", "false") for text in texts)
    return plain_flags > 0.9 * len(chunk) or holds_flags(chunk, name)


def too_many_labels(count: int) -> InputError:
    return InputError(f"there are {count:,} labels, and the limit is {MOST_LABELS:,}. Use --min-label-count.")


def row_notes(census: LabelCensus, layout: LabelLayout) -> list[str]:
    notes = [f"Left out {census.blank_rows:,} rows with a blank label."] if census.blank_rows else []
    if census.unlabelled and layout.unlabelled == "drop":
        notes.append(f"Left out {census.unlabelled:,} rows with no labels.")
    elif census.unlabelled:
        notes.append(
            f"{census.unlabelled:,} rows have no labels. If nobody has tagged them yet, use --unlabelled drop."
        )
    return notes


def _list_warnings(names: list[str]) -> list[str]:
    """Such names are legal, but more often a sign that the cells mean something else."""
    warnings, known = [], set(names)
    if placeholders := [name for name in names if cells.is_missing(name)]:
        warnings.append(f"Took {listed(placeholders)} for labels. If such cells mean no label, empty them.")
    joined = [name for name in names if " " in name and known.issuperset(name.split())]
    if len(joined) >= len(names) / 4:
        warnings.append(f"Took {listed(joined, 3)} for single labels. If spaces separate, pass --label-separator ' '.")
    return warnings


def kept_labels(
    table: Table, layout: LabelLayout, census: LabelCensus, least: int, notes: list[str], warnings: list[str]
) -> list[str]:
    positives, names = census.positives, layout.columns
    if layout.lists:
        by_number = table.dialect.format == "libsvm"
        names = sorted((name for name in positives if positives[name]), key=lambda n: (by_number * len(n), n))
    if dropped := [name for name in names if positives[name] < least]:
        notes.append(f"Dropped {len(dropped):,} labels with under {least} positive rows: {listed(dropped)}.")
        names = [name for name in names if positives[name] >= least]
    if not any(positives[name] for name in names):
        raise table.error(
            f"no row has any label left in {listed(layout.columns)}. Check --labels and --min-label-count."
        )
    if len(names) > MOST_LABELS:
        raise too_many_labels(len(names))
    warnings += lookalike_warning("labels", names)
    if layout.lists:
        warnings += _list_warnings(names)
    if rare := [name for name in names if positives[name] < FEW_POSITIVES]:
        warnings.append(
            f"{len(rare):,} labels have under {FEW_POSITIVES} positive rows, too few to learn: {listed(rare)}. "
            "--min-label-count drops such labels."
        )
    return names
