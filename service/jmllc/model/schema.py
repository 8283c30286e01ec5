"""The features that a model takes, typed rows of them, and the keys that say which rows are the same.

Models and databases store these keys, so none of them may ever change.
"""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b, sha256
from itertools import accumulate, compress, pairwise
from typing import Any, Literal, Self
from unicodedata import normalize

import numpy as np
import orjson

from jmllc.core.arrays import Array, Matrix, as_dense, is_sparse, row_of_entries, scrambled, slices, stacked
from jmllc.core.targets import Targets
from jmllc.errors import WarningNote, listed
from jmllc.model import cells
from jmllc.model.cells import LONGEST_TEXT, visible_text

FeatureType = Literal["number", "boolean", "date", "category", "set", "text", "vector"]
NUMBER_TYPES = ("number", "boolean", "date")
STRING_TYPES = ("category", "set", "text")
FEWEST_TO_TELL_EMPTY = 5  # rows
MOST_LABELS = 2000

# What pandas and spreadsheets put after a whole number. Three zeros may be thousands.
_DECIMALS = (".0", ",0", ".00", ",00")
_WHOLE_NUMBER = re.compile(rf"(-?\d+)(?:{'|'.join(map(re.escape, _DECIMALS))})?")


@dataclass(frozen=True)
class Feature:
    """One input of a model: its name, its type and a typical value."""

    name: str
    type: FeatureType
    typical: Any = None  # as a caller would send it
    categories: list[str] = field(default_factory=list)
    width: int | None = None  # of a vector
    separator: str | None = None  # between a set's members; or what joins a text's words, if they may come as a list

    @property
    def kind(self) -> tuple[FeatureType, int | None]:
        """The feature's type and a vector's width, which are what callers rely on."""
        return self.type, self.width

    def string(self, cell: Any) -> str:
        """Parse a cell of a category, set or text into the string that `Rows.strings` holds."""
        if self.type == "set":
            return cells.members(cell, self.separator)
        return cells.words(cell) if self.separator else cells.string(cell)

    def json_cell(self, string: str) -> str | list[str] | None:
        """Turn a value of `Rows.strings` back into JSON: a string, a list for a set, or None if it is missing."""
        if not string:
            return None
        return string.split(cells.JOINER) if self.type == "set" else string


@dataclass(frozen=True)
class Rows:
    """Rows of typed values, before encoding.

    Numbers, booleans (0 or 1) and dates (seconds since 1970) share a matrix.
    """

    numbers: Matrix  # (n, numeric features); NaN is missing
    strings: Array  # (n, category, set and text features), of objects; "" is missing
    vectors: Array | None = None  # the vector features side by side, if there are any
    is_stripped: bool = False  # of HTML. A second pass would take an escaped tag for a real one.
    weak: Targets | None = None  # the rows' own weak labels, among those of the model that is to score them

    @classmethod
    def of_numbers(cls, numbers: Matrix) -> Self:
        """Wrap a matrix (n, d) as rows that have only numbers."""
        return cls(numbers, np.empty((numbers.shape[0], 0), object))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Stack several sets of rows of one schema."""
        numbers = stacked([part.numbers for part in parts], 0)
        strings = stacked([part.strings for part in parts], 0)
        vectors = None if parts[0].vectors is None else stacked([part.vectors for part in parts], 0)
        weak = [part.weak for part in parts if part.weak]
        return cls(numbers, strings, vectors, weak=Targets.joined(weak) if weak else None)

    def __len__(self) -> int:
        return len(self.strings)

    def __getitem__(self, rows: Array | slice) -> Self:
        vectors = None if self.vectors is None else self.vectors[rows]
        return type(self)(
            self.numbers[rows], self.strings[rows], vectors, self.is_stripped, self.weak and self.weak[rows]
        )

    def without_html(self, columns: list[int]) -> Self:
        """Return the rows as a model reads them. A row's identity and its stored cells keep the markup."""
        if self.is_stripped or not columns:
            return self
        strings = self.strings.copy()
        for column in columns:
            strings[:, column] = list(map(visible_text, strings[:, column]))
        return type(self)(self.numbers, strings, self.vectors, is_stripped=True)

    @cached_property
    def readings(self) -> dict[int, tuple[Any, list[Any]]]:
        """A cache that holds, by text column, the sentence encoder that has read it and the embeddings."""
        return {}

    def vector(self, start: int, width: int) -> Array:
        """Return the values (n, width) of the vector feature that begins at column `start` of `vectors`."""
        assert self.vectors is not None
        return self.vectors[:, start : start + width]

    @property
    def all_numbers(self) -> Matrix:
        """The numbers and then the vectors' values, side by side in one matrix."""
        return self.numbers if self.vectors is None else stacked([self.numbers, self.vectors], 1)

    @property
    def blank(self) -> Array:
        """A mask (n,) of the rows in which every cell is missing. Sparse rows are never blank, as they omit only 0s."""
        numbers = self.all_numbers
        no_numbers = False if is_sparse(numbers) else np.isnan(numbers).all(axis=1)
        return np.asarray(no_numbers & (self.strings == "").all(axis=1))


@dataclass(frozen=True)
class Schema:
    """The features that a model takes, in order, and the other columns that callers may send."""

    features: list[Feature]
    sparse: bool = False  # whether an absent feature means 0
    id_column: str | None = None
    passed_over: list[str] = field(default_factory=list)  # ignored and label columns, which callers may send
    # Where the features are only the LIBSVM indices that training used: the start and the end of all that may come.
    index_range: list[int] = field(default_factory=list)

    @cached_property
    def names(self) -> list[str]:
        """The features' names, in order."""
        return [feature.name for feature in self.features]

    @property
    def kinds(self) -> list[tuple[str, tuple[FeatureType, int | None]]]:
        """Each feature's name and kind. Two schemas for which these are equal take the same rows."""
        return [(feature.name, feature.kind) for feature in self.features]

    @property
    def number_owners(self) -> list[str]:
        """The name of the feature that each column of `Rows.all_numbers` comes from."""
        return [one.name for one in self.numeric] + [one.name for one, _ in self.vectors for _ in range(one.width or 0)]

    @cached_property
    def numeric(self) -> list[Feature]:
        """The number, boolean and date features, in the order of the columns of `Rows.numbers`."""
        return [feature for feature in self.features if feature.type in NUMBER_TYPES]

    @cached_property
    def textual(self) -> list[Feature]:
        """The category, set and text features, in the order of the columns of `Rows.strings`."""
        return [feature for feature in self.features if feature.type in STRING_TYPES]

    @cached_property
    def text_columns(self) -> list[int]:
        """The columns of `Rows.strings` that hold free text."""
        return [at for at, feature in enumerate(self.textual) if feature.type == "text"]

    @cached_property
    def date_columns(self) -> list[int]:
        """The columns of `Rows.numbers` that hold dates."""
        return [at for at, feature in enumerate(self.numeric) if feature.type == "date"]

    @cached_property
    def vectors(self) -> list[tuple[Feature, slice]]:
        """Each vector feature, and its columns in `Rows.vectors`."""
        features = [feature for feature in self.features if feature.type == "vector"]
        ends = accumulate((feature.width or 0 for feature in features), initial=0)
        return [(feature, slice(*span)) for feature, span in zip(features, pairwise(ends), strict=True)]

    def blank_vectors(self, rows: int) -> Array | None:
        """Return an array of NaN in the shape of `Rows.vectors`, or None if there is no vector feature."""
        return np.full((rows, self.vectors[-1][1].stop), np.nan) if self.vectors else None

    @cached_property
    def places(self) -> dict[str, tuple[Feature, int]]:
        """By name, each feature and its column in `Rows.numbers` or `Rows.strings`, or first in `Rows.vectors`."""
        single = {f.name: (f, at) for part in (self.numeric, self.textual) for at, f in enumerate(part)}
        single.update((feature.name, (feature, span.start)) for feature, span in self.vectors)
        return single

    @cached_property
    def plain_numbers(self) -> bool:
        """Whether every feature has the type `number`."""
        return all(feature.type == "number" for feature in self.features)

    @cached_property
    def other_names(self) -> frozenset[str]:
        """The columns that callers may send though they are no features: the id, labels and ignored columns."""
        return frozenset([*self.passed_over, *filter(None, [self.id_column])])

    @cached_property
    def indices(self) -> Array:
        """The LIBSVM index of each feature, from names such as `f12`."""
        return np.array([int(name[1:]) for name in self.names])

    def passes_over(self, name: Any) -> bool:
        """Return whether a name that is no feature may be sent all the same, and is then ignored."""
        index = re.fullmatch("f([0-9]{1,9})", name) if self.index_range and isinstance(name, str) else None
        return int(index[1]) in range(*self.index_range) if index else name in self.other_names

    def filled(self, rows: Rows) -> set[str]:
        """Return the features that have a value in some of these rows. Sparse rows have no gaps, and give none."""
        if self.sparse:
            return set()
        has_value = list(np.hstack([~np.isnan(as_dense(rows.numbers)), rows.strings != ""]).sum(axis=0) > 0)
        has_value += [not np.isnan(rows.vector(span.start, 1)).all() for _, span in self.vectors]
        features = (*self.numeric, *self.textual, *(feature for feature, _ in self.vectors))
        return {feature.name for feature in compress(features, has_value)}

    def empty_column_warnings(self, filled: set[str], rows: int) -> list[str]:
        """Name the features that are not `filled` anywhere in a file, unless it has too few rows to tell."""
        can_tell = rows >= FEWEST_TO_TELL_EMPTY and not self.sparse
        empty = [name for name in self.names if name not in filled] if can_tell else []
        return [f"These columns are empty in every row: {listed(empty)}."] if empty else []

    def long_texts(self, rows: Rows) -> int:
        """Count the rows' texts that are too long to be read in full."""
        long = (text for text in rows.strings[:, self.text_columns].flat if len(text) > LONGEST_TEXT)
        return sum(len(visible_text(text)) > LONGEST_TEXT for text in long)

    @cached_property
    def paths(self) -> list[str]:
        """The names of the features and the id that have a dot, and so may stand for a value inside an object."""
        return [name for name in (*self.names, self.id_column or "") if "." in name]

    def has_text_among(self, names: Container[str]) -> bool:
        """Return whether these features include one of the texts, if there are any."""
        return not self.text_columns or any(self.textual[at].name in names for at in self.text_columns)

    def may_omit(self, feature: Feature) -> bool:
        """Return whether a row may leave this feature out, which then means 0."""
        return self.sparse and feature.type == "number"

    def example(self) -> dict[str, Any]:
        """Return a row of typical values, as a caller would send it."""
        shown = [feature for feature in self.features if feature.typical or not self.may_omit(feature)]
        return {feature.name: feature.typical for feature in shown or self.features[:1]}


def cut_text_warnings(count: int) -> list[WarningNote]:
    """Return a warning that `count` texts were cut short, or none if the count is 0."""
    cause = f"{count:,} texts were cut: only the first {LONGEST_TEXT:,} characters of each are read."
    return [WarningNote(cause, "if the rest matters, split them into several rows")] if count else []


def header_key(name: str) -> str:
    """Return a key for a column's name that ignores letter case, underscores and spacing."""
    return " ".join(normalize("NFC", name).casefold().replace("_", " ").split())


def matched_columns(wanted: Iterable[str], columns: Iterable[str]) -> dict[str, str]:
    """Map each wanted name to its column, if it has one: the exact match, or else the only one spelt like it."""
    wanted = list(wanted)
    present = set(columns)
    if present.issuperset(wanted):
        return {name: name for name in wanted}
    alike: dict[str, list[str]] = {}
    for column in present.difference(wanted):
        alike.setdefault(header_key(column), []).append(column)
    found = {name: [name] if name in present else alike.get(header_key(name), []) for name in wanted}
    return {name: options[0] for name, options in found.items() if len(options) == 1}


# Which rows are the same row: those with one id or, where there is no id, with the same content.


def id_key(cell: Any) -> str:
    """Return an id in its canonical spelling, so that 7, 7.0, "7" and "7.0" are one id. An empty cell gives ""."""
    text = cells.string(cell)
    whole = text.endswith(_DECIMALS) and _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text


def id_spellings(cell: Any) -> list[str]:
    """Return every text that has the same `id_key` as this id."""
    key = id_key(cell)
    endings = _DECIMALS if _WHOLE_NUMBER.fullmatch(key) else ()
    return [key, *(key + ending for ending in endings)]


def digest(value: Any) -> str:
    """Return 32 hexadecimal digits of the SHA-256 of a JSON value, whatever the order of its keys."""
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def stored_key(id: str | None = None, features: Mapping[str, Any] | None = None) -> str:
    """Return a row's key in a database: a digest of its id, or else of its features.

    The key outlives any one model's schema, so it is made of the cells by their names.
    """
    return digest(features if id is None else ["id", id])


def text_keys(texts: Array) -> Array:
    """Return a 64-bit hash of each text in an array."""
    from pandas.util import hash_array  # here, so that serving does not load pandas

    return np.asarray(hash_array(texts, categorize=False))


def _cell_keys(values: Array, columns: Array) -> Array:
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    return np.asarray(scrambled(bits ^ columns, 1) * (values != 0))


def _number_keys(rows: Rows) -> Array:
    """Return a hash of each row's numbers, the same whether they are stored densely or sparsely."""
    keys = np.zeros(len(rows), np.uint64)
    numbers = rows.all_numbers
    columns = scrambled(np.arange(numbers.shape[1]), 0)
    if is_sparse(numbers):
        for part in slices(len(rows), 4096):
            X = numbers[part]
            np.add.at(keys[part], row_of_entries(X), _cell_keys(X.data, columns[X.indices]))
    else:
        for part in slices(len(rows), 2**15 // max(1, len(columns))):
            keys[part] = _cell_keys(numbers[part], columns).sum(axis=1)
    return keys


def _loose_key(text: str) -> int:
    plain = " ".join(text.lstrip("'").casefold().split())
    return int.from_bytes(blake2b(plain.encode("utf-8", "surrogatepass"), digest_size=8).digest())


def _loose_keys(texts: Array) -> Array:
    distinct = {text: _loose_key(text) for text in set(texts)}
    return np.fromiter(map(distinct.get, texts), np.uint64, len(texts))


def content_keys(rows: Rows, *, loose: bool = False) -> Array:
    """Return a 64-bit hash (n,) of each row's features.

    These decide which rows are held out together, and which a correction changes.

    `loose` keys only answer whether a model has seen a row. They ignore letter case, spacing, and the apostrophe before
    a sheet's formula, which cannot be done where labels change: C1CCCCC1 is not the molecule c1ccccc1.
    """
    keys = _number_keys(rows)
    for column, texts in enumerate(rows.strings.T):
        keys += scrambled(_loose_keys(texts) if loose else text_keys(texts), column)
    return keys
