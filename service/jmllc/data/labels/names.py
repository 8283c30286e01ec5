"""Layouts that list the labels that are true: one cell of names or of integer ids, or several."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Self

import numpy as np

from jmllc.data.columns.conversion import distinct
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.census import LabelCensus
from jmllc.data.labels.lists import bracketed
from jmllc.data.labels.statements import Statements
from jmllc.data.labels.values import LabelValues
from jmllc.errors import InputError
from jmllc.model.inputs import cells
from jmllc.model.inputs.reading import LabelLayout
from jmllc.model.results import says_none
from jmllc.problems import Problem, use

SEPARATORS = ";|,\n"
SHAREPOINT = ";#"
PARENTHESISED = re.compile(r"(?:\([^()]*\)\s*)+")
VECTOR_VALUES = frozenset({"0", "1", "-1", "0.0", "1.0", "true", "false"})
MOST_PIECES = 12  # of one name that holds its separator
_SHELTERED = re.compile(r'\([^()]*\)|\[[^\[\]]*\]|(?<![^\s,;|])"[^"]*"(?![^\s,;|])')


def _masked(text: str) -> str:
    """With what is in brackets or quotes blotted out, since a separator there is part of a name."""
    return _SHELTERED.sub(lambda inside: "\0" * len(inside[0]), text)


@dataclass(frozen=True)
class Separators:
    """The marks that may separate a column's names, and other scripts' forms of them."""

    marks: str = SEPARATORS
    forms: dict[int, int] = field(default_factory=dict)  # for `str.translate`

    @classmethod
    def of(cls, texts: list[str], is_given: bool, levels: str | None) -> Self:
        """Where semicolons or bars separate, another script's comma is part of a name."""
        marks = "".join(mark for mark in SEPARATORS if mark not in (levels or ""))
        forms = {} if is_given else str.maketrans("；؛｜（）", ";;|()")
        if not is_given and not any(mark in text.translate(forms) for text in texts for mark in marks.replace(",", "")):
            forms |= str.maketrans("，、､،", ",,,,")
        return cls(marks, forms)


def split(text: str, separator: str, whole: Collection[str] = (), plain: str | None = None) -> list[str]:
    """`plain` is the text with other scripts' separators in their ASCII forms."""
    found = re.finditer(re.escape(separator), _masked(plain or text))
    cuts = [-len(separator), *(mark.start() for mark in found), len(text)]
    names, at = [], 0
    while at < len(cuts) - 1:
        for end in range(min(len(cuts) - 1, at + (MOST_PIECES if whole else 1)), at, -1):
            if (name := cells.string(text[cuts[at] + len(separator) : cuts[end]])) in whole:
                break
        names.append(name[1:-1] if separator in name and re.fullmatch('"[^"]*"', name) else name)
        at = end
    return names


def options_with_commas(texts: Iterable[str]) -> list[str]:
    """A form's options such as `Late, lost or damaged`: a capital, and then pieces that never occur without it."""
    lists = [split(text, ",") for text in texts]
    if any(names[0][:1].islower() for names in lists):
        return []
    before, after, counts = defaultdict(set), defaultdict(set), Counter[str]()
    for names in lists:
        counts.update(names)
        for one, other in pairwise(["", *names, ""]):
            after[one].add(other)
            before[other].add(one)

    def continues(piece: str) -> bool:
        return piece.partition(" ")[0].islower() and all(
            all(other[:1].islower() for other in after[one]) for one in before[piece]
        )

    found, continuing = Counter[str](), set(filter(continues, counts))
    for names in lists:
        starts = [at for at, name in enumerate(names) if name not in continuing]
        found.update(", ".join(names[at:end]) for at, end in pairwise([*starts, len(names)]) if end - at > 1)
    return [name for name, count in found.items() if count >= 3]


@dataclass(frozen=True)
class NameColumn:
    column: str
    layout: LabelLayout
    values: LabelValues
    separators: Separators
    whole: frozenset[str] = frozenset()  # names that are never split
    one_name: bool = False  # in each cell, as when they are spread over columns
    only_guessed: bool = False  # the separator is the training file's, and this file may use another
    splits_items: bool = False  # whether a list's items are lines of a file, which may hold several names
    blank_is_unknown: bool = False
    is_to_fill_in: bool = False  # whether `none` and `-` say that a row has no labels, and `?` and the like say nothing

    def _names(self, text: str, marks: set[str]) -> list[str] | None:
        """None if the row has not been checked. The separators that it seems to use are added to `marks`."""
        separator, plain = self.layout.separator, text if text.isascii() else text.translate(self.separators.forms)
        if self.is_to_fill_in and cells.is_missing(text) and text not in self.whole:
            return [] if says_none(text) else None
        if self.values.is_unknown(text) or (self.blank_is_unknown and cells.is_missing(text)):
            return None
        if self.one_name and cells.is_missing(text) and text not in self.whole:
            return []
        if self.layout.parenthesised and PARENTHESISED.fullmatch(text):
            text = plain = text.replace("(", "[").replace(")", "]")
        names = [text] if text in self.whole else bracketed(text, separator)
        if names and self.splits_items and separator:
            names = [piece for name in names for piece in split(name, separator, self.whole)]
        if names is None and separator and (separator in plain or not self.only_guessed):
            names = split(text, separator, self.whole, plain)
            if separator == SHAREPOINT and all(map(str.isdigit, names[1::2])):  # a lookup's id follows each name
                names = names[::2]
        elif names is None:
            names, found = [text], "" if self.one_name else self.separators.marks
            for mark in (mark for mark in found if mark in plain):
                if len(pieces := split(text, mark, self.whole, plain)) > 1:
                    marks.add(mark)
                    names = pieces
                    if self.whole.issuperset(pieces):
                        marks.intersection_update(mark)
                        break
        if len(set(names)) < len(names) and VECTOR_VALUES.issuperset(names) and not self.layout.numbered:
            raise ValueError("is a vector of flags, unlike the other cells")
        return self._by_number(names) if self.layout.numbered else names

    def _by_number(self, names: list[str]) -> list[str] | None:
        if names == ["-1"]:  # Hugging Face's mark for a row without labels
            return None
        known = self.layout.numbered
        ids = {name: int(float(name)) for name in names if re.fullmatch(r"-?\d{1,9}(\.0*)?", name)}
        if not all(0 <= number < len(known) for number in ids.values()):
            cure = use("with a spare name first if the ids count from 1", label_names=None)
            raise InputError(f"has an id beyond the {len(known)} label names, which count from 0", cure)
        return [known[ids[name]] if name in ids else name for name in names]

    def read(self, chunk: Chunk, census: LabelCensus) -> Statements:
        values, codes = distinct(chunk.column(self.column))
        lists = []
        for at, value in enumerate(values):
            marks: set[str] = set()
            try:
                lists.append(self._names(cells.string(value), marks))
            except ValueError as error:
                problem = error.problem if isinstance(error, InputError) else Problem(str(error))
                raise chunk.error(
                    int(np.argmax(codes == at)), self.column, f"{problem.cause}.", *problem.cures
                ) from None
            for mark in sorted(marks.difference(census.separators), key=SEPARATORS.index):
                census.separators[mark] = chunk.place(int(np.argmax(codes == at)))
        return Statements.of_lists(lists, codes)
