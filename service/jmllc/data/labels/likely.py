"""Which columns probably hold the labels, for a user who has not said."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jmllc.data import tools
from jmllc.data.columns.conversion import string_column
from jmllc.data.columns.selection import present_columns
from jmllc.data.formats.nested import inner_values
from jmllc.data.formats.table import Chunk, Table
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.flags import is_label_column
from jmllc.data.labels.layouts import label_reader
from jmllc.data.options import ReadOptions
from jmllc.data.own_files import is_suggestion
from jmllc.errors import InputError, UnnamedLabelsError, listed
from jmllc.model.blocks.words import word_count
from jmllc.model.inputs import cells
from jmllc.options import spec_of
from jmllc.problems import use

LABEL_WORDS = re.compile(
    r"label|(?<![a-z])tag|tags?\b|categor|class|topic|genre|target|fault|emotion|theme|subjects|uris|intent|annotations|\bcats\b",
    re.IGNORECASE,
)
SENTENCE_ENDS = tuple(".?!。？！")
ROWS_CONSULTED, COLUMNS_CONSULTED, MOST_OFFERED = 2000, 200, 4


def _likelihood(table: Table, chunk: Chunk, columns: list[str]) -> float:
    """Labels are a few short names that recur, on nearly every row, and often several to a row."""
    try:
        reader = label_reader(table, chunk, columns, ReadOptions())
        said = reader.read(chunk, LabelCensus())
    except InputError:
        return 0
    if not len(said.rows):
        return 0
    counts = Counter(said.labels.tolist())
    recurring = sum(count for count in counts.values() if count >= min(5, len(chunk) / 4)) / len(said.rows)
    wordy = sum(word_count(said.names[at]) > 6 for at in counts) / len(counts)
    numbers = sum(count for at, count in counts.items() if reader.lists and said.names[at][-1].isdigit()) / len(
        said.rows
    )
    several = sum(count > 1 for count in Counter(said.rows.tolist()).values()) / len(chunk)
    named = bool(LABEL_WORDS.search(columns[0].replace("_", " ")))
    if not named and np.mean([cell.endswith(SENTENCE_ENDS) for cell in string_column(chunk, columns[0])]) > 0.3:
        return 0
    words = np.average([word_count(said.names[at]) for at in counts], weights=list(counts.values()))
    if words >= 2.5 and recurring < 0.7:  # Sentences have commas too, and their greetings recur.
        return 0
    if not named and numbers > 0.25 and not str(chunk.column(columns[0])[0]).startswith("["):
        return 0
    return float((named + 2 * several) * (0.1 * named + recurring) * (1 - wordy) * (0.5 + said.tagged.mean() / 2))


def _families(table: Table, names: list[str]) -> dict[str, list[str]]:
    """By their glob, the columns that start alike, as tag1 and tag2 or `Topic (choice=a)` do."""
    starts = [stem[0] for name in names if (stem := re.match(r"[^\W\d_]+(?:[\W_]+|(?=\d)|$)", name))]
    # pandas renames a repeated header to Labels, Labels.1, Labels.2.
    stems = Counter(stem[:-1] if stem.endswith(".") and stem[:-1] in names else stem for stem in starts)
    found = {
        f"{stem}*": present_columns(table, f"{stem}*") for stem, count in stems.items() if count > 1 and "[" not in stem
    }
    return {glob: columns for glob, columns in found.items() if len(columns) > 1 and set(columns) <= set(names)}


def likely_labels(table: Table, chunk: Chunk) -> list[str]:
    """Values for `labels`, the likeliest first."""
    chunk, own = chunk.head(ROWS_CONSULTED), tools.own_columns(table.names)
    if answers := [name for name, tool in own.items() if tool.answers_ending and name.endswith(tool.answers_ending)]:
        return [spec_of([name]) for name in answers]  # and never a model's suggestions beside them
    flags = [name for name in table.names[-2000:] if is_label_column(chunk, name)]
    others = [name for name in chunk.columns if name not in flags and not is_suggestion(name)][-COLUMNS_CONSULTED:]
    scores = {glob: _likelihood(table, chunk, columns) for glob, columns in _families(table, others).items()}
    scores = {glob: score for glob, score in scores.items() if score > 0.5}
    grouped = {name for glob in scores for name in present_columns(table, glob)}
    scores |= {spec_of([name]): _likelihood(table, chunk, [name]) for name in others if name not in grouped}
    if flags:
        at_end = len(flags) > 8 and flags == table.names[-len(flags) :] and len(flags) < len(table.names)
        families = list(_families(table, flags)) if len(flags) > 8 else []
        specs = [f"last:{len(flags)}"] if at_end and len(families) != 1 else families or [spec_of(flags[-30:])]
        scores |= dict.fromkeys(specs, 0.9 if len(flags) > 1 else 0.15)
    best = max(scores.values(), default=0)
    return sorted((spec for spec in scores if scores[spec] > max(0.05, best / 4)), key=lambda spec: -scores[spec])


def header_is_data(table: Table, chunk: Chunk, columns: Sequence[str]) -> bool:
    """Whether the header of one of these columns could be one of its cells."""
    if table.dialect.no_header or table.dialect.header_row or table.dialect.format not in ("csv", "tsv", "xlsx"):
        return False
    for name in columns[:20]:
        texts = [cells.string(value) for value in chunk.column(name).unique()[:ROWS_CONSULTED].to_pylist()]
        pieces = {piece.strip() for text in texts for piece in re.split("[;|,]", text)}
        ticked = len(texts) <= 2 and not name.isdigit()  # a form repeats the header where the box was ticked
        if not ticked and pieces.issuperset(piece.strip() for piece in re.split("[;|,]", name)):
            return True
    return False


def lacks_header(table: Table, chunk: Chunk) -> bool:
    return header_is_data(table, chunk, table.names[-1:] + table.names[:1])


def missing_header(table: Table, chunk: Chunk) -> InputError:
    end = "last" if header_is_data(table, chunk, table.names[-1:]) else "first"
    cure = use("(with the number of label columns) if it is", no_header=True, labels=f"{end}:1")
    return table.error("the first row looks like data.", cure)


def unnamed_labels(table: Table, chunk: Chunk) -> InputError:
    """The error for a file that does not say which columns are labels, with those that are likely."""
    if lacks_header(table, chunk):
        return missing_header(table, chunk)
    inner = (path for name in list(chunk.columns)[:COLUMNS_CONSULTED] for path in inner_values(chunk.head(20), name))
    named = [path for path in inner if LABEL_WORDS.search(path.rpartition(".")[2])]
    others = (spec for spec in likely_labels(table, chunk) if not any(path.startswith(f"{spec}.") for path in named))
    likely = [*others, *named][:MOST_OFFERED]
    hint = "" if likely else f" The columns are {listed(table.names, 20)}."
    cures = (use(labels=spec) for spec in likely or ["COLUMN"])
    return UnnamedLabelsError(
        f"say which columns hold the labels.{hint}", *cures, place=table.place(), notes=table.notes
    )
