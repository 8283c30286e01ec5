"""Weka's ARFF, dense or sparse, with MEKA's `-C` option."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import Literal

import numpy as np
import pyarrow as pa

from jmllc.core.arrays import as_sparse
from jmllc.data.formats.table import Chunk, Table
from jmllc.errors import CellError
from jmllc.model.inputs.cells import TRUTH
from jmllc.problems import quoted

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_CONTENT = re.compile(rf"""(?:(?<![^\s,{{])(?:{_QUOTED})|[^%])*+""")
_ATTRIBUTE = re.compile(rf"""@attribute\s*({_QUOTED}|[^\s{{'"][^\s{{]*)\s*(.*)""", re.IGNORECASE)
_VALUE = re.compile(rf"""\s*({_QUOTED}|[^\s,'"][^,\t]*?|) *(?:\t*\s*,|\t\s*|$)""")
_ENTRY = re.compile(rf"""\s*([0-9]{{1,9}})\s+({_QUOTED}|[^\s,'"][^,]*?)\s*(?:,|$)""")
_WEIGHT = re.compile(r",\s*\{\s*[0-9.]+\s*\}$")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"} | {
    "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p", "EEE": "%a",
    "Z": "%z", "X": "%z", "XXX": "%z",
}  # fmt: skip


def _unquoted(token: str) -> str:
    if token[:1] not in ("'", '"'):
        return token
    return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), token[1:-1])


def _split(text: str, pattern: re.Pattern[str]) -> list[tuple[str, ...]]:
    found, at = [], 0
    while at < len(text):
        if not (match := pattern.match(text, at)):
            raise ValueError(f"cannot read {quoted(text[at:])}: check its quotes and commas.")
        found.append(match.groups())
        at = match.end()
    return found


def _values_in(text: str) -> list[str]:
    """Weka takes spaces as well as commas to separate values, and passes over a comma at the end."""
    if "," not in re.sub(_QUOTED, "", text):
        return re.findall(rf"{_QUOTED}|\S+", text)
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
    name: str
    kind: Literal["number", "nominal", "string", "date"]
    values: list[str] = field(default_factory=list)  # declared ones; a number has them if it is a 0/1 or ±1 flag
    pattern: str = ""

    def read(self, token: str) -> float | str | None:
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
        """What a sparse row means by leaving it out: the first declared value, or zero."""
        if self.kind == "number":
            return float(self.values[0]) if self.values else 0.0
        return self.values[0] if self.values else "1970-01-01" if self.kind == "date" else ""


def _attribute(line: str) -> Attribute:
    if not (match := _ATTRIBUTE.fullmatch(line)):
        raise ValueError("expected @relation, @attribute NAME TYPE or @data.")
    name, kind = _unquoted(match[1]), match[2]
    if kind.startswith("{") and kind.endswith("}"):
        values = [_unquoted(value) for value in _values_in(kind[1:-1].strip())]
        is_flag = values and (set(values) <= {"0", "1"} or set(values) == {"-1", "1"})
        return Attribute(name, "number" if is_flag else "nominal", values)
    word, rest = [*kind.split(None, 1), "", ""][:2]
    if word.lower() in ("numeric", "real", "integer"):
        return Attribute(name, "number")
    if word.lower() == "string":
        return Attribute(name, "string")
    if word.lower() == "date":
        return Attribute(name, "date", pattern=_strptime_pattern(_unquoted(rest)))
    raise ValueError(f"the type {quoted(kind)} is not numeric, string, date or a list of values in braces.")


class Arff(Table):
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
        self.header_end, self.names = at, [attribute.name for attribute in self.attributes]
        self.matrix_names = [attribute.name for attribute in self.attributes if attribute.kind == "number"]
        for attribute in self.attributes:
            if attribute.kind == "nominal":
                is_boolean = all(value.casefold() in TRUTH for value in attribute.values)
                self.declared[attribute.name] = "boolean" if is_boolean else "category"
            elif attribute.kind == "date":
                self.declared[attribute.name] = "date"
        if option := re.search(r"(?<!\w)-[Cc]\s+(-?[0-9]{1,9})", relation):
            count = int(option[1])
            self.own_labels = self.names[:count] if count >= 0 else self.names[count:]

    def _entries(self, line: str) -> dict[int, str]:
        if _WEIGHT.search(line):
            raise ValueError("row weights, such as {2} at the end of a row, are not supported.")
        if not line.startswith("{"):
            values = _values_in(line)
            if len(values) != len(self.names):
                raise ValueError(f"this row has {len(values)} values, but there are {len(self.names)} attributes.")
            return dict(enumerate(values))
        if not line.endswith("}"):
            raise ValueError("a sparse row must end with }.")
        pairs = _split(line[1:-1].strip(), _ENTRY)
        entries = {int(index): value for index, value in pairs}
        if len(entries) < len(pairs) or max(entries, default=-1) >= len(self.names):
            raise ValueError(f"indices must be distinct, from 0 to {len(self.names) - 1}.")
        return entries

    def chunks(self, start: int = 0) -> Iterator[Chunk]:
        lines = (numbered for numbered in self._lines() if numbered[0] > self.header_end)
        while part := list(islice(lines, max(1024, self.rows_per_chunk()))):
            yield self._chunk(part)

    def _chunk(self, lines: list[tuple[int, str]]) -> Chunk:
        places = [self.matrix_places.get(name) for name in self.names]
        implied = {at: a.omitted for at, a in enumerate(self.attributes) if a.kind != "number" or a.omitted}
        others: dict[int, list[float | str | None]] = {at: [] for at, place in enumerate(places) if place is None}
        values, columns, ends = [], [], [0]
        for number, line in lines:
            for at, value in (implied | self._values(number, line)).items():
                if places[at] is None:
                    others[at].append(value)
                elif value:
                    values.append(value)
                    columns.append(places[at])
            ends.append(len(values))
        matrix = as_sparse(
            (np.array(values, float), np.array(columns, int), ends), (len(lines), len(self.matrix_names))
        )
        matrix.sort_indices()
        strings = {self.names[at]: pa.array(cells, pa.string()) for at, cells in others.items()}
        sparse = any(line.startswith("{") for _, line in lines)
        return self.chunk(strings, [number for number, _ in lines], matrix if sparse else matrix.toarray())

    def _values(self, number: int, line: str) -> dict[int, float | str | None]:
        try:
            entries = self._entries(line)
        except ValueError as error:
            raise self.error(str(error), line=number) from None
        values = {}
        for at, token in entries.items():
            try:
                values[at] = self.attributes[at].read(token)
            except ValueError as error:
                raise CellError(self.place(number), self.names[at], token, str(error)) from None
        return values
