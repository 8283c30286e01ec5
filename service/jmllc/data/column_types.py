"""Infer which columns are features, of what type, and which are the rows' id and time."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.data import tools
from jmllc.data.columns import codes_of, list_cells, named_columns, plain_floats, type_hints
from jmllc.data.read_options import ReadOptions
from jmllc.data.table import OWN_NAMES, UNNAMED, Chunk, Table, inner_values
from jmllc.errors import CellError, Hint, InputError, Problem, WarningNote, listed, quoted, use
from jmllc.model import cells
from jmllc.model.cells import attempt
from jmllc.model.schema import Feature, FeatureType, Schema, header_key, matched_columns
from jmllc.model.words import word_count
from jmllc.options import spec_of

NEARLY_ALL = 0.9
VECTORS_CONSULTED = 100
LONG_VECTOR = 8  # fewer whole numbers without brackets may be a telephone's
LARGE_VOCABULARY = 100
MOST_OFFERED = 3  # fields of a column of objects, in a hint
_OBJECTS = re.compile(r"""(\[\s*)*(\{\s*(["'][^"']*["']\s*:|\})|\[\s*[\[("']).*[\]}]|\[\s*\(.*\]""", re.DOTALL)

# A column with this share of numbers or dates is one, and each other cell is an error, not a category.
MOSTLY = 0.6
CELLS_CONSULTED = 2000
BYTES_CONSULTED = 2**20
RISING = "unique whole numbers in order, beyond which later rows would lie"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|no|nr|number))[\W_]*$|[a-z]I[Dd]$|#$|^(?i:id[\W_])"
)
_INDEX_NAME = re.compile(rf"(?i:id|{UNNAMED}0(\.\d)?|__index_level_\d+__)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]* ?([^\W\d]|[°/]){1,5}")
_SHORTENED_VECTOR = re.compile(r"\w*\(?\[[-+\d.e,\s]+ \.\.\.,? [-+\d.e,\s]+\].*", re.DOTALL)
_INTERVAL = re.compile(r"\([^,]+,[^,]+\]|\[[^,]+,[^,]+\)")  # a bin, as pandas' and R's `cut` name it
_VERSION = re.compile(r"\d\.\d+\.\d\d|\d\d\.\d\.\d\d")
_CLOCK = re.compile(r"\d\d?(:\d\d){1,2}( ?[ap]m)?", re.IGNORECASE)

TYPE_OPTIONS: dict[str, FeatureType] = {"numeric": "number", "categorical": "category", "text": "text"}
ROWS_CONSULTED = 5000
FEWEST_TO_TELL_CONSTANT = 30  # rows
WIDEST_WITHOUT_CONSTANTS = 50  # features. Wider rows, such as pixels, are sent as lists, which must keep their length.

_ARRIVAL = re.compile(
    r"\b(cr[eé][aé]|open|receiv|submi|sent\b|post|added|report|arriv|logged|recorded|filed|order|event|ticket|message|"
    r"transaction|measure|incident|request|time ?stamp|erstell|eingang|angelegt|reçu|recib|создан)|作成|受付|创建|"
    r"^(date|time|date ?time|ts|day|when|datum|zeit(punkt|stempel)?|fecha|data|дата|日付|日時|日期|时间)$"
)
_LATER_STEP = re.compile(r"\b(updat|modif|chang|edit|clos|re?solv|complet|geändert)")
_OTHER_MEANING = re.compile(
    r"\b(birth|born|dob|due|expir|deadline|account|user|customer|member|author|geb|naissance|nacim)"
)
_SAYS_TIME = re.compile(r"\b(date|time|day|ts|utc|epoch|at|on|created|dat[ua])")
# From 1990 to 2100: a spreadsheet's days, YYYYMMDD, and seconds or milliseconds since 1970.
NUMBERED_DATES = (32_874, 73_051), (19_900_101, 21_000_101), (6.3e8, 4.1e9), (6.3e11, 4.1e12)
SPREAD_CELLS = 200
FEWEST_STEPS = 10  # between dates, to tell whether they are in order
LEAST_FILLED = 0.9


# Recognise a column whose cells each hold several values: vectors, sets of categories, or lists of words.


def _vectors(chunk: Chunk, name: str) -> list[Array]:
    """Return a column's first few vectors, or none unless nearly all its non-empty cells are lists of numbers."""
    found = []
    others = 0
    for cell in list_cells(chunk, name):
        try:
            if len(values := cells.numbers(cell)):
                found.append(values)
        except ValueError:
            others += 1
        if len(found) + others >= VECTORS_CONSULTED:
            break
    return found if len(found) >= NEARLY_ALL * (len(found) + others) else []


def vector_feature(chunk: Chunk, name: str, certain: bool = False) -> Feature | None:
    """Return a vector feature for a column of lists of numbers, or None if it does not seem to be one.

    Whole numbers are taken for codes unless nearly every row has as many, or the caller is `certain`. A row of another
    length is an error when it is read.
    """
    if not (found := _vectors(chunk, name)):
        return None
    [(width, rows)] = Counter(map(len, found)).most_common(1)
    first = next((cell for cell in islice(list_cells(chunk, name), VECTORS_CONSULTED) if len(str(cell)) > 4), "")
    if not certain and _INTERVAL.fullmatch(str(first)):
        return None
    enclosed = not isinstance(first, str) or first.rstrip().endswith(("]", ")", "}"))
    regular = rows >= NEARLY_ALL * len(found)
    fractional = any((abs(np.modf(values)[0]) > 0).any() for values in found)
    likely = (fractional or regular) if enclosed or width >= LONG_VECTOR else (fractional and regular)
    return Feature(name, "vector", width=width) if width > 1 and (likely or certain) else None


def hold_objects(texts: list[str]) -> bool:
    """Return whether nearly all the texts look like objects or nested lists."""
    nested = [text for text in texts if text != "[]"]
    return bool(nested) and fmean(bool(_OBJECTS.fullmatch(text)) for text in nested) >= NEARLY_ALL


def listed_items(texts: list[str]) -> list[list[str]]:
    """Return the items of each cell that is a list, or nothing unless most cells are.

    A lone item may lack its brackets. Cells such as `[bug]` do not by themselves make a column one of lists.
    """
    found = [items for items in map(cells.items, texts) if items is not None]
    plain = any(len(items) > 1 for items in found) or any(cells.quoted_items(text) for text in texts)
    return found if plain and len(found) > len(texts) / 2 else []


def are_words(lists: list[list[str]]) -> bool:
    """Return whether lists hold words or sentences. A set's members are few, short, and not repeated in a row."""
    items = [item for some in lists for item in some]
    spaces = [item.strip().count(" ") for item in items]
    if not items or all(item.lstrip("-").isdigit() for item in items):
        return False
    if fmean(spaces) >= 3:
        return True
    repeating = fmean(len(set(some)) < len(some) for some in lists) > 0.1
    many = len(items) >= 4 * len(lists) or len(set(items)) > LARGE_VOCABULARY
    return fmean(map(bool, spaces)) < 0.05 and (repeating or many)


def set_separator(texts: list[str]) -> str | None:
    """Return the character that joins the members of a set in these cells, or None if they are not sets.

    Members are short, and turn up in any position. In `Paris, TX` and `Smith, Ann` each piece keeps its own.
    """
    if fmean(text.endswith((".", "?", "!")) for text in texts) > 0.2:
        return None
    for mark in sorted(cells.SEPARATORS, key=lambda mark: -sum(mark in text for text in texts)):
        split = [pieces for text in texts if (pieces := list(filter(None, map(str.strip, text.split(mark)))))]
        firsts = {pieces[0] for pieces in split}
        later = [piece for pieces in split for piece in pieces[1:]]
        if not later or len(later) < len(texts) / 20:
            continue
        if fmean(piece in firsts for piece in later) >= 0.4 and fmean(len(piece.split()) for piece in later) <= 2.5:
            return mark
    return None


def are_free_answers(counts: dict[str, int]) -> bool:
    """Return whether people typed these cells. Many are then rare phrases, made of words that other cells have too.

    Names of places or people also share words, but they have capitals.
    """
    phrases = Counter[str]()
    for text, count in counts.items():
        phrases.update(dict.fromkeys(filter(None, map(str.strip, re.split(f"[{cells.SEPARATORS}]", text))), count))
    words = {phrase: re.findall(r"[^\W\d_]{2,}", phrase.casefold()) for phrase in phrases}
    uses = Counter(word for some in words.values() for word in set(some))
    typed = sum(
        count
        for phrase, count in phrases.items()
        if count <= 2
        and " " in phrase
        and phrase.split()[-1].islower()
        and sum(uses[word] > 1 for word in words[phrase]) > len(words[phrase]) / 2
    )
    return typed >= max(5, sum(counts.values()) / 20)


# Guess what kind of feature a column is, from a sample of its cells.


@dataclass(frozen=True)
class SetAside:
    """The reason why a column is not used as a feature."""

    reason: str
    identifies_rows: bool = False


OBJECTS = SetAside("objects or nested lists")


def _part_hints(table: Table, sample: Chunk, column: str) -> list[Hint]:
    """Return hints at a few fields of a column of objects that could be features, with the longest texts first."""
    parts = []
    for path, values in inner_values(sample, column).items():
        different = {value for value in values if isinstance(value, str | int | float)}
        if len(different) > 1 and path not in table.paths:
            words = fmean(word_count(value) if isinstance(value, str) else 0 for value in different)
            option = "text" if words >= 2 else "categorical" if words else "numeric"
            parts.append((words, option, path))
    return [Hint("", {option: path}) for _, option, path in sorted(parts, reverse=True)[:MOST_OFFERED]]


def _aside_note(table: Table, sample: Chunk, name: str, aside: SetAside) -> Problem:
    """Return the note that tells the user why a column was set aside, and how to use it after all."""
    if aside.identifies_rows:
        hints = [use(numeric=None), use(categorical=None), use("to make it a feature", text=None)]
        return Problem(f"Set aside {quoted(name)}: an identifier ({aside.reason}).", *hints)
    cause = f"Set aside {quoted(name)}: {aside.reason}."
    if aside == OBJECTS and (hints := _part_hints(table, sample, name)):
        return WarningNote(cause, *hints[:-1], replace(hints[-1], text="to read a part of them"))
    return Problem(cause)


def _whole_numbers(name: str, values: Array, positions: Array) -> FeatureType | SetAside:
    """Return "number" for a numeric column, or a `SetAside` if its name or its values show it to identify rows."""
    if _INDEX_NAME.fullmatch(name):
        return SetAside("a row index", True)
    present = ~np.isnan(values)
    if present.mean() >= 0.95:
        values, positions = values[present], positions[present]
    if len(values) < 10 or not np.all(np.abs(values) < 2.0**63) or np.any(values != np.round(values)):
        return "number"
    different = len(np.unique(values))
    if different == len(values) and (np.ptp(values) + 1 == len(values) or np.ptp(values - positions) == 0):
        return SetAside("a row counter", True)
    if _ID_NAME.search(name) and different >= 0.8 * len(values):
        return SetAside("unique codes", True)
    rising = np.mean(np.diff(values) > 0)  # or falling; a few steps go back where exports were pasted together
    in_order = different == len(values) >= 20 and min(rising, 1 - rising) <= 0.03
    return SetAside(RISING, True) if in_order else "number"


def _has_codes(column: pa.Array) -> bool:
    """Return whether leading zeros, as in 007, or dialling prefixes show numbers to be codes. A few do not."""
    if not pa.types.is_string(column.type):
        return False
    padded = pc.sum(pc.match_substring_regex(column, r"^\s*(0\d+|\+\d{10,15})\s*$")).as_py()
    if not padded:
        return False
    numbers = pc.utf8_trim_whitespace(column.filter(pc.match_substring_regex(column, r"^\s*[-+]?\d[\d.,]*\s*$")))
    return bool(padded >= 0.1 * len(numbers) or len(pc.binary_length(numbers).unique()) == 1)


def _spread_texts(chunk: Chunk, name: str) -> list[str]:
    """Return an evenly spaced sample of a column's distinct cells, without the missing ones."""
    values = chunk.column(name).unique()
    step = 1 + max(len(values) // CELLS_CONSULTED, values.nbytes // BYTES_CONSULTED)
    return [text for text in map(cells.string, values[::step].to_pylist()) if not cells.is_missing(text)]


def _may_be_lists(chunk: Chunk, name: str) -> bool:
    """Return whether a column may hold lists. Few cells are read, since a table may have thousands of columns."""
    column = chunk.columns[name]
    if not pa.types.is_string(column.type):
        return bool(pa.types.is_list(column.type))
    return any(
        attempt(cells.number, cell, ".") is None and attempt(cells.number, cell, ",") is None
        for cell in column[:5].to_pylist()
    )


def feature_of(chunk: Chunk, name: str, kind: FeatureType, before: Feature | None) -> Feature:
    """Return the feature for a column of type `kind`, with the width or separator that its cells have.

    Lists of numbers become a vector, and lists of categories a set. `before` is the previous model's feature.
    """
    if kind == "text":
        return Feature(name, kind, separator=" ")
    if name not in chunk.columns or kind in ("boolean", "date"):
        return Feature(name, kind)
    if kind == "number" and not _may_be_lists(chunk, name):
        return Feature(name, kind)
    if kind in ("number", "vector"):
        if vector := vector_feature(chunk, name, certain=kind == "vector"):
            return vector
        return Feature(name, kind, width=before.width) if before and kind == "vector" else Feature(name, "number")
    texts = _spread_texts(chunk, name)
    if kind == "set":
        found = None if not texts or listed_items(texts) else set_separator(texts)
        return Feature(name, kind, separator=found or (before.separator if before else None))
    return Feature(name, "set" if before is None and listed_items(texts) else kind)


def guess(chunk: Chunk, name: str, positions: Array) -> FeatureType | SetAside:
    """Infer a column's feature type from its cells, or the reason to set it aside.

    `positions` are those of the rows in their file, which reveal a row counter. Shortened vectors and numbers with
    units raise a `CellError`.
    """
    if pa.types.is_list(chunk.columns[name].type) and vector_feature(chunk, name):
        return "vector"
    column = chunk.column(name)
    if pa.types.is_boolean(column.type):
        return "boolean"
    has_codes = _has_codes(column)
    if not has_codes and (numbers := plain_floats(column)) is not None:
        return SetAside("empty") if np.isnan(numbers).all() else _whole_numbers(name, numbers, positions)
    if column.nbytes > 8 * BYTES_CONSULTED and column.nbytes > 200 * len(column):  # long cells tell their kind early
        column = column[:: 1 + column.nbytes // (8 * BYTES_CONSULTED)]
    values, counts = pc.value_counts(column).flatten()
    texts = [cells.string(value) for value in values.to_pylist()]
    present = [at for at, text in enumerate(texts) if not cells.is_missing(text) and text not in ("[]", "{}")]
    if not present:
        return SetAside("empty")
    different = len(present)
    unique_share = different / counts.to_numpy()[present].sum()
    consulted = present[:: 1 + max(different // CELLS_CONSULTED, sum(map(len, texts)) // BYTES_CONSULTED)]
    examples, weights = [texts[at] for at in consulted], counts.take(consulted).to_pylist()

    def share(test: Callable[[str], Any]) -> float:
        """Return the share of the consulted rows whose cell passes a test."""
        return fmean([bool(test(text)) for text in examples], weights)

    def reads_as(convert: Callable[..., float], *ways: str) -> float:
        return share(lambda text: any(attempt(convert, text, way) is not None for way in ways))

    if not has_codes and reads_as(cells.number, ".", ",") >= MOSTLY:
        return SetAside("a row index", True) if _INDEX_NAME.fullmatch(name) else "number"
    # Single letters are as likely to be codes, such as N for north, unless they come as a pair.
    spellings = {texts[at].casefold() for at in present}
    if spellings in ({"y", "n"}, {"t", "f"}) or share(lambda t: len(t) > 1 and t.casefold() in cells.TRUTH) >= 0.95:
        return "boolean"
    # 1.2.10 may be a date or a version, but versions do not start with every day of the month.
    starts = {text.partition(".")[0] for text in examples}
    versions = len(starts) <= 12 and share(_VERSION.fullmatch)
    if reads_as(cells.seconds, "dmy", "mdy") >= MOSTLY and not versions:
        return "date"
    if different > 24 and share(_CLOCK.fullmatch) >= 0.9:
        return SetAside("times of day or durations; to use them, give them as numbers")
    first_cell = values[present[0]].as_py()
    if _SHORTENED_VECTOR.fullmatch(examples[0]):
        raise chunk.error_about(name, first_cell, f"{cells.CUT_SHORT}.")
    if vector_feature(chunk, name):
        return "vector"
    if lists := listed_items(examples):
        return "text" if are_words(lists) else "set"
    if hold_objects(examples):
        return OBJECTS
    if different > 20 and share(_WITH_UNIT.fullmatch) >= 0.95 and not _ID_NAME.search(name):
        raise chunk.error_about(name, first_cell, "is a number with a unit.", "remove the units", *type_hints(name))
    if share(_EMAIL.fullmatch) >= 0.9:
        return SetAside("e-mail addresses")
    if are_free_answers(dict(zip(examples, weights, strict=True))):
        return "text"
    if set_separator(examples):
        return "set"
    words = fmean(map(word_count, examples), weights)
    if (words >= 4 and different > 5) or (words >= 1.5 and unique_share > 0.5 and different > 10):
        return "text"
    named_as_id = _ID_NAME.search(name) or _INDEX_NAME.fullmatch(name)
    if different >= 10 and unique_share >= (0.5 if named_as_id else 0.9):
        return SetAside("unique codes", True)
    return "category"


# Choose the features.


def forced_types(table: Table, options: ReadOptions) -> dict[str, FeatureType]:
    """Return the type of each column that the `numeric`, `categorical` or `text` option names."""
    return {
        name: kind
        for option, kind in TYPE_OPTIONS.items()
        for name in named_columns(table, getattr(options, option), option)
    }


def _former_features(table: Table, previous: Schema | None) -> dict[str, Feature]:
    """Map each of the table's columns that the previous model used to that model's feature."""
    if previous is None:
        return {}
    return {column: previous.places[name][0] for name, column in matched_columns(previous.names, table.names).items()}


def known_types(table: Table, options: ReadOptions, previous: Schema | None) -> dict[str, FeatureType]:
    """Return the column types that need no guess: the file's, the previous model's, and above all the user's."""
    types: dict[str, FeatureType] = dict.fromkeys(table.matrix_names, "number")
    types |= table.declared
    types |= {column: feature.type for column, feature in _former_features(table, previous).items()}
    return types | forced_types(table, options)


def unusable_columns(chunk: Chunk, names: list[str], typed: Collection[str]) -> dict[str, SetAside]:
    """Return the reasons to set aside any of the first and last 20 `names` that are not `typed`.

    Repeated rows are dropped first, so that an id is recognised even where several lines share it.
    """
    chunk = chunk.head(ROWS_CONSULTED)
    names = [name for name in names if name in chunk.columns and not pa.types.is_list(chunk.columns[name].type)]
    ends = list(dict.fromkeys(names[:20] + names[-20:]))
    if not ends:
        return {}
    codes = np.column_stack([codes_of(chunk.column(name)) for name in ends])
    rows = np.sort(np.unique(codes, axis=0, return_index=True)[1])
    chunk = chunk.take(rows)
    found = {}
    for name in ends:
        with suppress(CellError):  # it is raised again when the features are chosen
            if name not in typed and isinstance(kind := guess(chunk, name, rows), SetAside):
                found[name] = kind
    return found


def likeliest_id(aside: dict[str, SetAside]) -> str | None:
    """Return the set-aside column that is most likely the rows' id, or None. A pandas index is the last choice."""
    identifiers = [name for name, kind in aside.items() if kind.identifies_rows]
    return min(identifiers, key=lambda name: (is_index(name), aside[name].reason == RISING), default=None)


def is_index(name: str) -> bool:
    """Return whether a column is a pandas index, which numbers the rows of each file anew."""
    return name.startswith((UNNAMED, "__"))


def tool_warnings(table: Table, guessed: list[str]) -> list[Problem]:
    """Warn of features that are a survey tool's own columns, such as a duration, which new rows may lack."""
    names = [name for name in guessed if name in tools.SURVEY_COLUMNS]
    if not names or not tools.QUALTRICS.wrote(table.names):
        return []
    hint = use("if new rows will not have them", ignore=spec_of(names))
    return [WarningNote(f"Took {tools.QUALTRICS.name}'s own columns for features: {listed(names, 20)}.", hint)]


def _is_categorical(kind: pa.DataType | None) -> bool:
    return isinstance(kind, pa.DictionaryType) and not kind.ordered


def chosen_schema(
    table: Table,
    sample: Chunk,
    positions: Array,
    types: dict[str, FeatureType],
    id_column: str | None,
    excluded: Collection[str],
    known_aside: dict[str, SetAside],
    previous: Schema | None,
) -> tuple[Schema, list[Problem]]:
    """Choose the features and the id column from a sample of rows.

    Return the schema, and notes on why columns that are not `excluded` were set aside. A column's type is guessed
    unless `types` or `known_aside` has it.
    """
    features = []
    aside = {}
    before = _former_features(table, previous)
    names = [name for name in table.names if name not in excluded]
    if shared := [name for name in names if name in table.shared]:
        raise table.error(f"duplicate column names: {listed(shared)}.", OWN_NAMES, use(ignore=spec_of(shared)))
    for name in names:
        kind = known_aside.get(name) or types.get(name) or guess(sample, name, positions)
        if kind == "number" and name not in types and _is_categorical(table.arrow_types.get(name)):
            kind = "category"
        if isinstance(kind, SetAside):
            aside[name] = kind
        else:
            features.append(feature_of(sample, name, kind, before.get(name)))
    can_tell = len(sample) >= FEWEST_TO_TELL_CONSTANT and len(features) <= WIDEST_WITHOUT_CONSTANTS
    guessed = [one.name for one in features if one.name not in types]
    constant = [name for name in guessed if can_tell and len(sample.column(name).unique()) == 1]
    if len(constant) < len(features):
        aside |= dict.fromkeys(constant, SetAside("it is the same in every row"))
        features = [one for one in features if one.name not in aside]
    # Once a feature has been taken from an object, its other parts are the user's choice.
    opened = {table.paths.get(feature.name) for feature in features}
    notes = [
        _aside_note(table, sample, name, kind)
        for name, kind in aside.items()
        if name not in opened and (kind.identifies_rows or not name.startswith(UNNAMED))
    ]
    if not features:
        raise InputError("no column is left to be a feature.", place=table.place(), notes=[*notes, *table.notes])
    id_column = id_column or likeliest_id(aside)
    used = {id_column, *(feature.name for feature in features)}
    return Schema(features, False, id_column, [name for name in table.names if name not in used]), notes


def set_notes(schema: Schema, typed: Collection[str]) -> list[Problem]:
    """Return a note for each column that was inferred to hold sets of categories joined by a separator."""
    hints = use("to keep each cell whole", categorical=None), use("to read its words", text=None)
    return [
        Problem(f"Took {quoted(feature.name)} for sets of categories, joined by {feature.separator!r}.", *hints)
        for feature in schema.textual
        if feature.type == "set" and feature.separator and feature.name not in typed
    ]


# Find the column that says when a row arrived. It orders the rows, and as a feature it could only mislead.


def _words(name: str) -> str:
    return header_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _holds_numbered_dates(sample: Chunk, name: str) -> bool:
    words = _words(name)
    values = plain_floats(sample.column(name)) if _ARRIVAL.search(words) and _SAYS_TIME.search(words) else None
    if values is None or np.isnan(values).all():
        return False
    return any(low <= np.nanmin(values) and np.nanmax(values) <= high for low, high in NUMBERED_DATES)


def _spread_cells(sample: Chunk, name: str) -> list[object]:
    return list(sample.column(name)[:: 1 + len(sample) // SPREAD_CELLS].to_pylist())


def _is_in_order(sample: Chunk, name: str) -> bool:
    """Return whether the dates rise or fall through the file. A few go back where exports were pasted together."""
    for order in ("dmy", "mdy"):
        dates = [attempt(cells.seconds, cell, order) for cell in _spread_cells(sample, name)]
        rises = [later > earlier for earlier, later in pairwise(filter(None, dates)) if abs(later - earlier) > 0]
        if len(rises) >= FEWEST_STEPS and not 0.05 < np.mean(rises) < 0.95:
            return True
    return False


def _likeliest_time(sample: Chunk, names: list[str]) -> str | None:
    """Return the date column that most likely says when a row arrived, or None.

    A telling name comes first, then dates in the file's order, and last the time of some later step.
    """
    filled = [
        name
        for name in sorted(names, key=len)
        if fmean(map(cells.is_missing, _spread_cells(sample, name))) <= 1 - LEAST_FILLED
    ]
    later = [name for name in filled if _LATER_STEP.search(_words(name))]
    arrivals = [name for name in filled if _ARRIVAL.search(_words(name)) and name not in later]
    in_order = [name for name in filled if _is_in_order(sample, name)]
    return next(iter(arrivals + in_order + later), None)


def without_arrival_time(
    schema: Schema, sample: Chunk, usable: Collection[str], relied_on: Collection[str]
) -> tuple[Schema, str | None, list[Problem]]:
    """Return the schema without the rows' time and the times of later steps, that time's column, and notes.

    Only `usable` columns are considered. Those that callers have `relied_on` stay features, and so does a sole feature.
    """
    dates = [feature.name for feature in schema.numeric if feature.type == "date"]
    numbered = [name for name in usable if name in sample.columns and _holds_numbered_dates(sample, name)]
    names = [name for name in (*dates, *numbered) if not _OTHER_MEANING.search(_words(name))]
    if not (time := _likeliest_time(sample, names)):
        hint = use("if one says when a row arrived, so that the figures hold for newer rows", time=None)
        return schema, None, [Problem(f"Took these dates for features: {listed(names)}.", hint)] if names else []
    steps = [name for name in names if name != time and any(p.search(_words(name)) for p in (_ARRIVAL, _LATER_STEP))]
    kept = [one for one in schema.features if one.name in relied_on or one.name not in (time, *steps)]
    dropped = [one.name for one in schema.features if kept and one not in kept]
    cause = f"Took {quoted(time)} for the time at which a row arrived, to measure the model on newer rows."
    note = Problem(cause, use("to treat it as any other column", time=""))
    return replace(schema, features=kept or schema.features, passed_over=[*schema.passed_over, *dropped]), time, [note]
