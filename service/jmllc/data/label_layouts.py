"""Tell from a table's first rows which columns hold the labels, and how they are laid out."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from jmllc.data import tools
from jmllc.data.columns import present_columns, string_column
from jmllc.data.files import File, is_file
from jmllc.data.label_cells import CROSSES, USUAL_VALUES, LabelValues, bracketed, flag_object
from jmllc.data.label_readers import (
    NAME_SEPARATORS,
    PARENTHESISED,
    SHAREPOINT,
    DownloadColumns,
    FlagColumns,
    FlagObjects,
    FlagVector,
    LabelReader,
    NameColumn,
    OpinionColumn,
    Separators,
    answer,
    holds_flags,
    is_label_column,
    options_with_commas,
    vector_of,
)
from jmllc.data.read_options import ReadOptions, is_suggestion
from jmllc.data.statements import LabelCensus
from jmllc.data.table import Chunk, Table, inner_values
from jmllc.errors import InputError, UnnamedLabelsError, listed, option, quoted, use
from jmllc.model import cells
from jmllc.model.cells import attempt
from jmllc.model.reading import LabelLayout
from jmllc.model.schema import header_key, matched_columns
from jmllc.model.words import word_count
from jmllc.options import spec_of

CELLS_CONSULTED = 2000
_SPELT_SEPARATORS = {r"\t": "\t", "tab": "\t", r"\n": "\n", "space": " "}
_PLAIN_FLAGS = ("0", "1", "-1", "yes", "no", "true", "false")
_ANSWER_HEADERS = ("answer", "verdict", "value", "label value", "applies", "accepted", "present", "relevant")

LABEL_WORDS = re.compile(
    r"label|(?<![a-z])tag|tags?\b|categor|class|topic|genre|target|fault|emotion|theme|subjects|uris|intent|annotations|\bcats\b",
    re.IGNORECASE,
)
SENTENCE_ENDS = tuple(".?!。？！")
COLUMNS_CONSULTED = 200
MOST_OFFERED = 4  # likely label columns, in an error's hints


# Infer the layout of the label columns.


def given_names(spec: str | None) -> list[str]:
    """Return the names that `label_names` gives, as a file with one on each line or as a line of CSV."""
    if not spec:
        return []
    if is_file(spec):
        with File.at(Path(spec)).text(None) as text:
            names = [name for name in map(cells.string, text) if name]
        if not names:
            raise InputError(f"{spec} is empty. Give it a label's name on each line.")
    else:
        names = [cells.string(name) for row in csv.reader(spec.splitlines(), skipinitialspace=True) for name in row]
    if "" in names or len(set(names)) < len(names):
        raise InputError(option("label_names") + " must not repeat a name, or leave one empty.")
    return names


def _texts(chunk: Chunk, name: str, values: LabelValues = USUAL_VALUES) -> list[str]:
    """Return a column's first distinct cells as text, without those that are blank or mean unknown."""
    texts = dict.fromkeys(map(cells.string, chunk.column(name).unique()[:CELLS_CONSULTED].to_pylist()))
    return [text for text in texts if text and not values.is_unknown(text)]


def _first_cells(chunk: Chunk, name: str) -> list[str]:
    return list(map(cells.string, chunk.column(name)[:CELLS_CONSULTED].to_pylist()))


def _mostly_flags(chunk: Chunk, name: str, values: LabelValues) -> bool:
    """Return whether nearly all of a column's cells are flags. A stray cell is then an error, and not a label."""
    if holds_flags(chunk, name, values):
        return True
    texts = list(filter(None, _first_cells(chunk, name)))
    return sum(text.casefold() in _PLAIN_FLAGS or values.is_unknown(text) for text in texts) > 0.9 * len(texts)


def _vector_width(texts: list[str], values: LabelValues) -> int:
    """Return the length of these vectors of flags, or 0 if they are something else.

    If [0, 1] were a list of ids, it would stand beside [0] or [1].
    """
    texts = [text for text in texts[:200] if not cells.is_missing(text) and text != "[]"]
    vectors = [found for text in texts if (found := vector_of(text, values))]
    repeating = sum(len(set(found)) < len(found) for found in vectors)
    if not vectors or (len(vectors) < len(texts) and repeating <= len(texts) / 2):
        return 0
    if all(text.isdigit() and text[0] == "1" for text in texts):  # the ids 10, 11 and 100
        return 0
    return Counter(map(len, vectors)).most_common(1)[0][0]


def _ticked_options(chunk: Chunk, columns: list[str], values: LabelValues) -> dict[str, str]:
    """Map each column to the one text that a form writes where its box is ticked. Other layouts give nothing."""
    options = {}
    for name in columns:
        texts = _texts(chunk, name, values)
        words = [text for text in texts if attempt(values.flag, text) is None]
        words = words or [
            text for text in texts if len(texts) == 1 and len(text) > 1 and text.casefold() in name.casefold()
        ]
        if len(words) > 1 or (words and any(attempt(values.flag, text) == 1 for text in texts if text not in words)):
            return {}
        options[name] = next(iter(words), "")
    return options if any(options.values()) and len(columns) > 1 else {}


def _hold_answers(chunk: Chunk, columns: list[str]) -> bool:
    """Return whether the columns repeat each other within rows, as answers such as `Agree` do and names do not."""
    rows = zip(*(_first_cells(chunk, name) for name in columns), strict=True)
    filled = [[text for text in row if not cells.is_missing(text)] for row in rows]
    return sum(len(set(row)) < len(row) for row in filled) > max(1, sum(len(row) > 1 for row in filled)) / 4


def _hold_codes(chunk: Chunk, columns: list[str]) -> bool:
    """Return whether the numbers in these columns are label codes, which fill a row's columns one after another.

    Ratings and counts repeat within a row. Ranks do not, but then every row has them all. Measurements do not either,
    but they seldom recur.
    """
    texts = [_first_cells(chunk, name) for name in columns]
    rows = list(zip(*sorted(texts, key=lambda column: sum(map(cells.is_missing, column))), strict=True))
    rows_of_codes = [[text for text in row if not cells.is_missing(text)] for row in rows]
    scattered = sum(list(row[: len(codes)]) != codes for row, codes in zip(rows, rows_of_codes, strict=True))
    if scattered > sum(map(bool, rows_of_codes)) / 20 or any(len(set(row)) < len(row) for row in rows_of_codes):
        return False
    counts = Counter(code for row in rows_of_codes for code in row)
    several = sum(len(row) > 1 for row in rows_of_codes)
    has_gaps = any(0 < len(row) < len(columns) for row in rows_of_codes)
    has_evidence = several >= 5 if has_gaps else several >= 20 and len(counts) > len(columns)
    are_amounts = any(code.startswith(("0.", "-")) for code in counts) or (not has_gaps and "0" in counts)
    return has_evidence and not are_amounts and len(counts) <= counts.total() / 2


def _name_columns(chunk: Chunk, columns: list[str], values: LabelValues, ids_are_named: bool) -> list[str]:
    """Return which of several label columns hold names. Numbers could be ratings, so they must look like codes."""
    found = [name for name in columns if name in chunk.columns and not _mostly_flags(chunk, name, values)]
    if not ids_are_named and not (found and _hold_codes(chunk, [n for n in columns if n in chunk.columns])):
        found = [n for n in found if any(attempt(cells.number, text) is None for text in _texts(chunk, n, values))]
    if not found or _hold_answers(chunk, found):
        return []
    stems = {_stem(name) for name in found}
    return [name for name in columns if name in found or _stem(name) in stems or not _texts(chunk, name)]


def _stem(header: str) -> str:
    return re.sub(r"[\W\d_]+$", "", header.casefold())


def _hashes_separate(texts: list[str]) -> bool:
    """Return whether `#` joins labels, as in doccano. The pieces must recur, since `C#` and `issue#7` are names."""
    joined = [text.split("#") for text in texts if re.search(r"\S#\S", text)]
    counts = Counter(piece for text in texts for piece in set(text.split("#")))
    recurring = sum(all(counts[piece] > 1 for piece in pieces) and all(pieces) for pieces in joined)
    return recurring > len(joined) / 2 and not any(mark in text for text in texts for mark in NAME_SEPARATORS[:2])


def _unusual_separator(texts: list[str]) -> str | None:
    joined = [text for text in texts if ";" in text]
    if joined and all(text.count(";") == text.count(SHAREPOINT) and text[0] != "#" for text in joined):
        return SHAREPOINT
    return "#" if _hashes_separate(texts) else None


def _parenthesised(texts: list[str]) -> bool:
    """Return whether the cells are lists in parentheses. Some must hold several names, since `(none)` may be one."""
    return all(map(PARENTHESISED.fullmatch, texts)) and any(re.search(r"[,;|]|\)\s*\(", text) for text in texts)


def _all_ids(texts: list[str]) -> bool:
    with suppress(ValueError):
        return all(re.fullmatch(r"[-\d.\s,;|]*", " ".join(bracketed(text) or [text.strip("[]")])) for text in texts)
    return False


def _answer_column(chunk: Chunk, columns: list[str], one_line_each: bool) -> str | None:
    """Return the column that says whether each line's label applies, or None."""
    for name in chunk.columns:
        if name not in columns and header_key(name) in _ANSWER_HEADERS and (texts := _texts(chunk, name)):
            spelt_out = header_key(name) in tools.ANSWER_COLUMNS and all(t.casefold() in tools.ANSWERS for t in texts)
            if spelt_out or (one_line_each and all(attempt(answer, text) is not None for text in texts)):
                return name
    return None


def label_reader(
    table: Table,
    chunk: Chunk,
    columns: list[str],
    options: ReadOptions,
    trained: LabelLayout | None = None,
    label_names: Sequence[str] = (),
    earlier_labels: Sequence[str] = (),
) -> LabelReader:
    """Return the reader of these columns. A later file has its model's `trained` layout, as far as it has the columns.

    `label_names` are the model's, or those of earlier files, and say how a label column's header is spelt.
    `earlier_labels` are those of the model that is being replaced.
    """
    others = [name for name in columns if name not in table.download.values()]
    known = {*label_names, *earlier_labels, *options.catalogue.names}
    reader = _reader_of_columns(table, chunk, others, options, trained, label_names, known)
    reader = replace(reader, catalogue=options.catalogue, is_to_fill_in=bool(table.added and columns))
    if not table.download or not columns:
        return reader
    flags = [name for name in others if name not in reader.layout.list_columns]
    layout = replace(reader.layout, columns=[*others, table.download["labels"]], lists=True, flags=flags)
    return replace(reader, layout=layout, download=DownloadColumns(table.download, known))


def _reader_of_columns(
    table: Table,
    chunk: Chunk,
    columns: list[str],
    options: ReadOptions,
    trained: LabelLayout | None,
    label_names: Sequence[str],
    known: set[str],
) -> LabelReader:
    """Infer the layout of label columns that are not the queue's own, and return their reader.

    `known` is every name that a label is known to have.
    """
    before = trained or LabelLayout()
    catalogue = options.catalogue
    values = LabelValues.of(options).with_marks_of(chunk, columns, before.crosses)
    separator = "," if table.dialect.format == "libsvm" else options.label_separator
    separator = separator and _SPELT_SEPARATORS.get(separator, separator)
    crosses = before.crosses or not CROSSES.isdisjoint(values.no)
    layout = LabelLayout(
        columns, separator=separator, blank=options.blank_labels, unknown=options.unknown_label, crosses=crosses
    )
    if len(columns) == 1 and (opinions := OpinionColumn.of(table, chunk, columns[0], catalogue)):
        return LabelReader(replace(layout, lists=True), [opinions])

    # Tell the columns that list names from those that hold one label's flags.
    given = given_names(options.label_names)
    described = next((table.class_names[name] for name in columns if name in table.class_names), [])
    list_columns = list(matched_columns(before.list_columns, columns).values())
    ticked = {} if list_columns else _ticked_options(chunk, [n for n in columns if n in chunk.columns], values)
    ticked |= {column: before.ticked[name] for name, column in matched_columns(before.ticked, columns).items()}
    if len(columns) > 1 and not ticked:
        found = _name_columns(chunk, columns, values, bool(given or separator or described))
        list_columns = [name for name in columns if name in list_columns or name in found]
    elif len(columns) == 1 and not ticked:
        named = separator or len(given) > 1 or len(described) > 2 or table.dialect.format == "fasttext"
        named = named or (bool(table.added) and not is_label_column(chunk, columns[0]))  # it may hold only `none`
        is_label = matched_columns(label_names, columns) or (not named and _mostly_flags(chunk, columns[0], values))
        list_columns = list_columns or ([] if is_label else columns)
    labels = {name: name for name in columns if name not in list_columns}
    labels |= {column: name for name, column in matched_columns(label_names, labels).items()}
    if given and not list_columns:
        raise table.error(
            option("label_names") + " is for a vector of flags, integer ids or lists, and not for label columns."
        )
    flags = [FlagColumns(labels, values, ticked)] if labels else []
    if not list_columns:
        return LabelReader(replace(layout, ticked=ticked), [], flags)

    # A column that seems to list names may hold vectors or objects of flags instead.
    layout = replace(layout, lists=True, flags=list(labels))
    texts = list(dict.fromkeys(text for name in list_columns for text in _texts(chunk, name, values)))
    may_be_vector = len(list_columns) == 1 and table.dialect.format != "libsvm" and (before.vector or not before.lists)
    if may_be_vector and (width := _vector_width(texts, values)):
        names = given or described or before.vector or [str(at) for at in range(width)]
        if len(names) != width:
            problem = f"{quoted(list_columns[0])} has {width} flags a row, but there are {len(names)} label names."
            raise table.error(problem, use("with one for each flag", label_names=None))
        vector = FlagVector(list_columns[0], names, values)
        return LabelReader(replace(layout, vector=names), [], [vector, *flags])
    one_by_one = layout.has_unknowns or values.cut is not None
    if len(list_columns) == 1 and texts and one_by_one and all(_is_flag_object(text, values) for text in texts):
        return LabelReader(layout, [], [FlagObjects(list_columns[0], values), *flags])

    layout = replace(
        layout,
        separator=separator or before.separator or (None if catalogue.levels == "#" else _unusual_separator(texts)),
        parenthesised=before.parenthesised or _parenthesised(texts),
        numbered=(given or described or before.numbered or before.vector) if _all_ids(texts) else [],
        verdict=_answer_column(chunk, columns, options.repeated in ("merge", "vote")) if len(columns) == 1 else None,
    )
    # A separator that the user names is final; otherwise a model's own labels help to find the file's.
    whole = set(given)
    if not separator:
        whole.update(label_names if trained else options_with_commas(texts), catalogue.names)
    if table.added:  # A sheet is filled in with its model's labels, of which one may be called `none`.
        whole.update(filter(cells.is_missing, known) if separator else known)
    marks = Separators.of(texts, is_given=bool(separator), levels=catalogue.levels)
    spread = len(list_columns) > 1 and len(set(map(_stem, list_columns))) == 1 and not separator
    only_guessed = bool(trained) and not separator
    are_lines = table.dialect.format == "documents"
    lists = [
        NameColumn(name, layout, values, marks, whole, spread, only_guessed, are_lines, bool(table.added))
        for name in list_columns
    ]
    has_brackets = any(text.startswith("[") for text in texts)
    asks = bool(layout.verdict) and tools.LIST_COLUMNS.isdisjoint(columns) and not has_brackets
    return LabelReader(layout, lists, flags, asks)


def _is_flag_object(text: str, values: LabelValues) -> bool:
    found = flag_object(text)
    return found is not None and all(attempt(values.flag, value) is not None for value in found.values())


# Suggest label columns to a user who has not named any.


def _likelihood(table: Table, chunk: Chunk, columns: list[str]) -> float:
    """Score how likely these columns are to hold the labels, from 0 upwards.

    Labels are a few short names that recur, on nearly every row, and often several to a row.
    """
    try:
        reader = label_reader(table, chunk, columns, ReadOptions())
        said = reader.read(chunk, LabelCensus())
    except InputError:
        return 0
    if not len(said.rows):
        return 0
    labels, counts = np.unique(said.labels, return_counts=True)
    names = [said.names[at] for at in labels]
    words = np.array(list(map(word_count, names)))
    recurring = np.average(counts >= min(5, len(chunk) / 4), weights=counts)
    numbers = np.average([name[-1].isdigit() for name in names], weights=counts) if reader.lists else 0
    several = np.mean(said.tag_counts > 1)
    named = bool(LABEL_WORDS.search(columns[0].replace("_", " ")))
    if not named and np.mean([cell.endswith(SENTENCE_ENDS) for cell in string_column(chunk, columns[0])]) > 0.3:
        return 0
    # Sentences have commas too, and their greetings recur.
    if np.average(words, weights=counts) >= 2.5 and recurring < 0.7:
        return 0
    if not named and numbers > 0.25 and not str(chunk.column(columns[0])[0]).startswith("["):
        return 0
    tagged = np.mean(said.tag_counts > 0)
    return float((named + 2 * several) * (0.1 * named + recurring) * np.mean(words <= 6) * (0.5 + tagged / 2))


def _families(table: Table, names: list[str]) -> dict[str, list[str]]:
    """Group the columns that start alike, such as tag1 and tag2 or `Topic (choice=a)`, by a glob for each group."""
    starts = [stem[0] for name in names if (stem := re.match(r"[^\W\d_]+(?:[\W_]+|(?=\d)|$)", name))]
    # pandas renames a repeated header to Labels, Labels.1, Labels.2.
    stems = Counter(stem[:-1] if stem.endswith(".") and stem[:-1] in names else stem for stem in starts)
    found = {
        f"{stem}*": present_columns(table, f"{stem}*") for stem, count in stems.items() if count > 1 and "[" not in stem
    }
    return {glob: columns for glob, columns in found.items() if len(columns) > 1 and set(columns) <= set(names)}


def likely_labels(table: Table, chunk: Chunk) -> list[str]:
    """Return plausible values for the `labels` option, the likeliest first."""
    chunk = chunk.head(CELLS_CONSULTED)
    own = tools.own_columns(table.names)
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
        specs = families or [spec_of(flags[-30:])]
        if at_end and len(families) != 1:
            specs = [f"last:{len(flags)}"]
        scores |= dict.fromkeys(specs, 0.9 if len(flags) > 1 else 0.15)
    best = max(scores.values(), default=0)
    return sorted((spec for spec in scores if scores[spec] > max(0.05, best / 4)), key=lambda spec: -scores[spec])


def header_is_data(table: Table, chunk: Chunk, columns: Sequence[str]) -> bool:
    """Return whether the header of one of these columns could be one of its cells."""
    if table.dialect.no_header or table.dialect.header_row or table.dialect.format not in ("csv", "tsv", "xlsx"):
        return False
    for name in columns[:20]:
        texts = [cells.string(value) for value in chunk.column(name).unique()[:CELLS_CONSULTED].to_pylist()]
        pieces = {piece.strip() for text in texts for piece in re.split("[;|,]", text)}
        ticked = len(texts) <= 2 and not name.isdigit()  # a form repeats the header where the box was ticked
        if not ticked and pieces.issuperset(piece.strip() for piece in re.split("[;|,]", name)):
            return True
    return False


def lacks_header(table: Table, chunk: Chunk) -> bool:
    """Return whether the header of the first or the last column looks like data."""
    return header_is_data(table, chunk, table.names[-1:] + table.names[:1])


def missing_header(table: Table, chunk: Chunk) -> InputError:
    """Return the error for a file whose first row looks like data, with a hint at how to read it."""
    end = "last" if header_is_data(table, chunk, table.names[-1:]) else "first"
    hint = use("(with the number of label columns) if it is", no_header=True, labels=f"{end}:1")
    return table.error("the first row looks like data.", hint)


def unnamed_labels(table: Table, chunk: Chunk) -> InputError:
    """Return the error for a file that does not say which columns are labels, with hints at the likely ones."""
    if lacks_header(table, chunk):
        return missing_header(table, chunk)
    inner = (path for name in list(chunk.columns)[:COLUMNS_CONSULTED] for path in inner_values(chunk.head(20), name))
    named = [path for path in inner if LABEL_WORDS.search(path.rpartition(".")[2])]
    others = (spec for spec in likely_labels(table, chunk) if not any(path.startswith(f"{spec}.") for path in named))
    likely = [*others, *named][:MOST_OFFERED]
    hint = "" if likely else f" The columns are {listed(table.names, 20)}."
    hints = (use(labels=spec) for spec in likely or ["COLUMN"])
    return UnnamedLabelsError(
        f"say which columns hold the labels.{hint}", *hints, place=table.place(), notes=table.notes
    )
