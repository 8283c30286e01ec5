"""Read the formats of research data: ARFF, LIBSVM, MATLAB and fastText."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import Array, Matrix, as_dense, as_sparse, is_sparse, slices, stacked
from jmllc.data.table import MOST_COLUMNS, Chunk, Table, empty_rows
from jmllc.data.values import column_of
from jmllc.errors import CellError, listed, quoted, use
from jmllc.model.cells import QUOTED, TRUTH
from jmllc.model.schema import FeatureType

_CONTENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{QUOTED})|[^%])*+""")
_ATTRIBUTE = re.compile(rf"""@attribute\s*({QUOTED}|[^\s{{'"][^\s{{]*)\s*(.*)""", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*({QUOTED}|[^\s,'"][^,\t]*?|) *(?:\t*\s*,|\t\s*|$)""")
_ENTRY = re.compile(rf"""\s*([0-9]{{1,9}})\s+({QUOTED}|[^\s,'"][^,]*?)\s*(?:,|$)""")
_WEIGHT = re.compile(r",\s*\{\s*[0-9.]+\s*\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"} | {
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "EEE": "%a",
    "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip

LABELS = "labels"
WIDEST = 2_000_000
FEATURE_BYTES = 700  # for a feature's name, type and place
_HEADER = re.compile(r"\s*([0-9]+)\s+([0-9]+)\s+([0-9]+)\s*")
_ROW = re.compile(r"\s*((?:[-+]?[\w.]+(?:\s*,\s*[-+]?[\w.]+)*)(?=\s|$))?(.*)", re.DOTALL)

Row = tuple[int, str, list[int], list[float]]  # a LIBSVM row's line number, labels, indices and values

FEATURE_NAMES = ("data", "x", "features")
LABEL_NAMES = ("target", "targets", "y", "labels", "label")

# A fastText label. Some data sets put a comma after each, or between them.
LABEL = re.compile(r"(?<![^\s,])__label__((?:(?!,__label__)\S)*[^\s,]),?(?: ,(?!\S))?")
LINES_AT_A_TIME = 4096


# ARFF.


def _unquoted(token: str) -> str:
    if token[:1] not in ("'", '"'):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _split(text: str, pattern: re.Pattern[str]) -> list[tuple[str, ...]]:
    found = []
    at = 0
    while at < len(text):
        if not (match := pattern.match(text, at)):
            raise ValueError(f"cannot read {quoted(text[at:])}: check its quotes and commas.")
        found.append(match.groups())
        at = match.end()
    return found


def _values_in(text: str) -> list[str]:
    """Split a list of values at commas or, as Weka also allows, at spaces. A comma at the end is ignored."""
    if "," not in re.sub(QUOTED, "", text):
        return re.findall(rf"{QUOTED}|\S+", text)
    if "'" not in text and '"' not in text and "\t" not in text:
        return [value.strip() for value in text.removesuffix(",").split(",")]
    return [value for (value,) in _split(text, _VALUE)]


def _strptime_pattern(java: str) -> str:
    def translated(match: re.Match[str]) -> str:
        if match[1] is None and match[0] not in _JAVA_DATE:
            raise ValueError(f"the date pattern {quoted(java)} is not supported. Use yyyy-MM-dd'T'HH:mm:ss.")
        return _JAVA_DATE[match[0]] if match[1] is None else match[1]

    return re.sub(r"'([^']*)'|([A-Za-z])\2*", translated, java.replace("%", "%%"))


@dataclass(frozen=True)
class Attribute:
    """A column as the header of an ARFF file declares it."""

    name: str
    kind: FeatureType | None  # None for a string, whose type is guessed
    values: list[str] = field(default_factory=list)  # declared ones; a number has them if it is a 0/1 or ±1 flag
    pattern: str = ""

    def read(self, token: str) -> float | str | None:
        """Convert a token to a number or a string, with NaN or None for `?`. Raise `ValueError` if it is invalid."""
        if token == "?":
            return math.nan if self.kind == "number" else None
        value = _unquoted(token)
        if self.values and value not in self.values:
            raise ValueError("is not among the attribute's declared values.")
        try:
            if self.kind == "date":
                moment = datetime.strptime(value, self.pattern) if self.pattern else datetime.fromisoformat(value)
                return moment.isoformat()
            return float(value) if self.kind == "number" else value
        except (ValueError, re.error):
            raise ValueError(f"is not a {self.kind}. A missing value is written ?.") from None

    @property
    def omitted(self) -> float | str:
        """The value that a sparse row means by leaving the attribute out: the first declared one, or zero."""
        if self.kind == "number":
            return float(self.values[0]) if self.values else 0.0
        if self.values:
            return self.values[0]
        return "1970-01-01" if self.kind == "date" else ""


def _attribute(line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise ValueError("expected @relation, @attribute NAME TYPE or @data.")
    name, kind = _unquoted(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        values = [_unquoted(value) for value in _values_in(kind[1:-1].strip())]
        if values and (set(values) <= {"0", "1"} or set(values) == {"-1", "1"}):
            return Attribute(name, "number", values)
        return Attribute(name, "boolean" if all(value.casefold() in TRUTH for value in values) else "category", values)
    word, rest = [*kind.split(None, 1), "", ""][:2]
    match word.lower():
        case "numeric" | "real" | "integer":
            return Attribute(name, "number")
        case "string":
            return Attribute(name, None)
        case "date":
            return Attribute(name, "date", pattern=_strptime_pattern(_unquoted(rest)))
    raise ValueError(f"the type {quoted(kind)} is not numeric, string, date or a list of values in braces.")


class Arff(Table):
    """A Weka ARFF file, dense or sparse. MEKA's `-C` option says which attributes are labels."""

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self.file.text(self.dialect.encoding) as text:
            for at, line in enumerate(text, 1):
                content = _CONTENT.match(line) if "%" in line else None
                if line := (content[0] if content else line).strip():
                    yield at, line

    def survey(self) -> None:
        self.attributes: list[Attribute] = []
        relation = ""
        for at, line in self._lines():
            if line.lower() == "@data":
                break
            try:
                if line.lower().startswith("@relation"):
                    relation = line
                else:
                    self.attributes.append(_attribute(line))
            except ValueError as error:
                raise self.error(str(error), line=at) from None
        else:
            raise self.error("there is no @data line." if relation or self.attributes else "the file is empty.")
        self.header_end = at
        self.names = [attribute.name for attribute in self.attributes]
        self.matrix_names = [attribute.name for attribute in self.attributes if attribute.kind == "number"]
        self.declared = {attribute.name: attribute.kind for attribute in self.attributes if attribute.kind}
        if option := re.search(r"(?<!\w)-[Cc]\s+(-?[0-9]{1,9})", relation):
            count = int(option[1])
            self.own_labels = self.names[:count] if count >= 0 else self.names[count:]

    def _entries(self, line: str) -> dict[int, str]:
        """Split a dense or sparse row into its tokens, by attribute index."""
        width = len(self.attributes)
        if _WEIGHT.search(line):
            raise ValueError("row weights, such as {2} at the end of a row, are not supported.")
        if not line.startswith("{"):
            values = _values_in(line)
            if len(values) != width:
                raise ValueError(f"this row has {len(values)} values, but there are {width} attributes.")
            return dict(enumerate(values))
        if not line.endswith("}"):
            raise ValueError("a sparse row must end with }.")
        pairs = _split(line[1:-1].strip(), _ENTRY)
        entries = {int(index): value for index, value in pairs}
        if len(entries) < len(pairs) or max(entries, default=-1) >= width:
            raise ValueError(f"indices must be distinct, from 0 to {width - 1}.")
        return entries

    def read(self, start: int) -> Iterator[Chunk]:
        places = [self.matrix_places.get(attribute.name) for attribute in self.attributes]
        implied = {at: a.omitted for at, a in enumerate(self.attributes) if a.kind != "number" or a.omitted}
        lines = ((number, line) for number, line in self._lines() if number > self.header_end)
        while part := dict(islice(lines, max(1024, self.rows_per_chunk()))):
            others = defaultdict(list)
            values, columns, ends = [], [], [0]  # of the numeric attributes, which form a matrix
            for number, line in part.items():
                for at, value in (implied | self._values(number, line)).items():
                    if places[at] is None:
                        others[at].append(value)
                    elif value:
                        values.append(value)
                        columns.append(places[at])
                ends.append(len(values))
            shape = len(part), len(self.matrix_names)
            matrix = as_sparse((np.array(values, float), np.array(columns, int), ends), shape)
            matrix.sort_indices()
            strings = {self.attributes[at].name: pa.array(cells, pa.string()) for at, cells in others.items()}
            sparse = any(line.startswith("{") for line in part.values())
            yield self.chunk(strings, list(part), matrix if sparse else matrix.toarray())

    def _values(self, number: int, line: str) -> dict[int, float | str | None]:
        """Return the values that a row gives, by attribute index."""
        try:
            entries = self._entries(line)
        except ValueError as error:
            raise self.error(str(error), line=number) from None
        values = {}
        for at, token in entries.items():
            try:
                values[at] = self.attributes[at].read(token)
            except ValueError as error:
                raise CellError(self.place(number), self.attributes[at].name, token, str(error)) from None
        return values


# LIBSVM.


class Libsvm(Table):
    """A multi-label LIBSVM file, with or without the Extreme Classification header `rows features labels`.

    Lines are split here because scikit-learn's reader drops empty rows, which would misalign predictions.
    """

    nameless = True

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Yield each row's line number and text. Empty lines are rows, but trailing ones only if a header says so."""
        self.header: list[int] | None = None
        rows = 0
        waiting = []  # empty lines that no row has followed yet
        with self.file.text(self.dialect.encoding) as text:
            for at, line in enumerate(text, 1):
                if line == "\n":
                    waiting.append((at, ""))
                elif not rows and not self.header and (header := _HEADER.fullmatch(line)):
                    self.header = [int(count) for count in header.groups()]
                    waiting = []
                elif not line.lstrip().startswith("#"):
                    yield from [*waiting, (at, line.partition("#")[0])]
                    rows += len(waiting) + 1
                    waiting = []
        if self.header:
            if not rows <= self.header[0] <= rows + len(waiting):
                raise self.error(f"the header promises {self.header[0]:,} rows, but there are {rows:,}.")
            yield from waiting[: self.header[0] - rows]

    def _rows(self) -> Iterator[Row]:
        for at, line in self._lines():
            match = _ROW.fullmatch(line)
            assert match
            indices, values = [], []
            for entry in match[2].split():
                index, _, value = entry.partition(":")
                try:
                    indices.append(int(index))
                    values.append(float(value))
                except ValueError:
                    raise self.error(f"{quoted(entry)} is not index:value, as in `1,4 2:0.5 7:1`.", line=at) from None
            if len(set(indices)) < len(indices) or not all(0 <= index < WIDEST for index in indices):
                raise self.error(f"feature indices must be distinct, from 0 to {WIDEST - 1:,}.", line=at)
            yield at, match[1] or "", indices, values

    def survey(self) -> None:
        seen = np.zeros(WIDEST, bool)
        for _, _, indices, _ in self._rows():
            seen[indices] = True
            self.row_bytes = max(self.row_bytes, 8 * len(indices))
        self.used = np.flatnonzero(seen)
        lowest, highest = int(self.used.min(initial=1)), int(self.used.max(initial=-1))
        schema = self.purpose.schema
        declared = self.header[1] if self.header else None
        base = self.dialect.index_base
        if base is None:
            base = int(lowest > 0 and (declared is None or highest == declared))
            if schema and lowest > 0 and highest < len(schema.features):
                guess = f"Took the indices in {self.file.name} to count from {base}."
                self.warn(guess, use("if they do not", index_base=1 - base))
        width = self.dialect.width or (len(schema.features) if schema else declared) or highest + 1 - base
        if not 0 < width <= WIDEST:
            raise self.error("the file is empty, or has no features." if width <= 0 else f"over {WIDEST:,} features.")
        if highest >= base + width:
            if schema is None:
                raise self.error(f"there is an index {highest}, but the header promises {width:,} features.")
            self.warn(f"Indices above {base + width - 1} in {self.file.name} were not in training: ignored.")
        self.dialect = replace(self.dialect, index_base=base, width=width)
        self.indices = self._feature_indices(base, width)
        self.require_memory(FEATURE_BYTES * len(self.indices), "hash the features into fewer indices")
        self.index_range = [base, base + width] if len(self.indices) < width else []
        self.matrix_names = [f"f{index}" for index in self.indices.tolist()]
        self.names = [LABELS, *self.matrix_names]
        self.own_labels = [LABELS]

    def _feature_indices(self, base: int, width: int) -> Array:
        """Return the indices that are features: the whole range, unless it is vast and mostly unused, as in hashing."""
        if schema := self.purpose.schema:
            return schema.indices if schema.index_range else base + np.arange(width)
        used = self.used if self.purpose.indices is None else self.purpose.indices
        if width <= MOST_COLUMNS or not 0 < len(used) < width / 2:
            return base + np.arange(width)
        self.notes.append(f"Only the {len(used):,} of {width:,} indices that some row uses are features.")
        return used

    def read(self, start: int) -> Iterator[Chunk]:
        rows = self._rows()
        width = len(self.indices)
        while part := list(islice(rows, min(4096, max(8, self.chunk_bytes // self.row_bytes)))):
            lines, labels, indices, values = zip(*part, strict=True)
            row = np.repeat(np.arange(len(part)), list(map(len, indices)))
            index = np.concatenate(indices).astype(int)
            if self.dialect.index_base and 0 in index:
                problem = "index 0, but indices count from 1, as in training."
                raise self.error(problem, use("in training, to use it", index_base=0), line=lines[row[index.argmin()]])
            column = self.indices.searchsorted(index)
            known = self.indices.take(column, mode="clip") == index
            matrix = as_sparse((np.concatenate(values)[known], (row[known], column[known])), (len(part), width))
            yield self.chunk({LABELS: pa.array(labels, pa.string())}, lines, matrix)


# MATLAB and fastText.


class Matlab(Table):
    """A MATLAB file with `train_data` and `train_target`, `test_data` and `test_target`, or one unprefixed pair."""

    unit = "row"
    nameless = True

    def survey(self) -> None:
        from scipy.io import loadmat, whosmat

        with self.binary(".mat file", Exception) as stream:  # SciPy raises many kinds for a damaged file
            try:
                shapes = [shape for _, shape, kind in whosmat(stream) if kind != "sparse"]
            except NotImplementedError:
                raise self.error("version 7.3 files cannot be read.", "save it with `save -v7`") from None
            self.require_memory(3 * 8 * sum(map(math.prod, shapes)), "save it as Parquet or LIBSVM")
            arrays = {name.lower(): value for name, value in loadmat(stream).items() if not name.startswith("__")}
        prefix = f"{self.purpose.role}_" if any(name.startswith(("train_", "test_")) for name in arrays) else ""
        X = self._matrix(arrays, prefix, FEATURE_NAMES)
        Y = self._matrix(arrays, prefix, LABEL_NAMES)
        if X is None:
            raise self.error(f"there is no array {prefix}data. There are: {listed(list(arrays))}.")
        Y = np.zeros((0, X.shape[0])) if Y is None else as_dense(Y)
        if X.shape[0] not in Y.shape:
            raise self.error(f"{prefix}data has {X.shape[0]:,} rows, which does not fit targets of shape {Y.shape}.")
        Y = Y.T if Y.shape[1] == X.shape[0] else Y  # by convention targets are labels × rows
        self.own_labels = [f"label{at + 1}" for at in range(Y.shape[1])]
        self.names = self.matrix_names = [f"f{at + 1}" for at in range(X.shape[1])] + self.own_labels
        self.matrix = stacked([X, Y], 1)

    def _matrix(self, arrays: dict[str, Any], prefix: str, names: tuple[str, ...]) -> Matrix | None:
        """Return the first of the arrays that has one of these names after the prefix, or None."""
        for name in names:
            if (value := arrays.get(prefix + name)) is None:
                continue
            if value.ndim != 2 or value.dtype.kind not in "biuf":
                raise self.error(f"{prefix}{name} is not a matrix of numbers.")
            return (as_sparse(value) if is_sparse(value) else value).astype(float)
        return None

    def read(self, start: int) -> Iterator[Chunk]:
        for rows in slices(self.matrix.shape[0], self.rows_per_chunk()):
            yield self.chunk({}, np.arange(rows.start, rows.stop) + 1, self.matrix[rows])


class FastText(Table):
    """A fastText file. Each line has a text, and its labels as words that start with `__label__`."""

    def survey(self) -> None:
        self.names = ["text", "labels"]
        self.own_labels = ["labels"]
        self.declared = {"text": "text"}

    def read(self, start: int) -> Iterator[Chunk]:
        with self.file.text(self.dialect.encoding) as text:
            while lines := list(islice(text, LINES_AT_A_TIME)):
                texts = pa.array([LABEL.sub("", line).strip() for line in lines], pa.string())
                labels = column_of([LABEL.findall(line) or None for line in lines])
                yield self.chunk({"text": texts, "labels": labels}, start + 1 + np.arange(len(lines)))
                start += len(lines)

    def fillers(self, chunk: Chunk) -> Array:
        return empty_rows(chunk)
