"""What one cell says of one label: yes, no, or that nobody has checked."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

from jmllc.data.columns.conversion import attempt
from jmllc.data.formats.table import Chunk
from jmllc.data.labels.census import MARKED, OTHER_COLUMNS
from jmllc.data.options import LabelColumns
from jmllc.errors import InputError
from jmllc.model.inputs import cells
from jmllc.problems import Cure, option, use

TICKS = frozenset("✓✔☑✅√🗸○◯〇⭕●◎")
CROSSES = frozenset("✗✘✕✖×❌❎☒╳")
MARKS = TICKS | {"x", "*", "•", "+", "checked", "selected"}
UNKNOWN = -2.0
NOT_A_FLAG = "is not a label value: 0/1, ±1, true/false, yes/no, or x against blanks"
VALUES_CONSULTED = 50  # of each column


def plain_value(cell: Any) -> str:
    text = cells.string(cell).casefold().replace("−", "-").rstrip("\ufe0e\ufe0f")  # those only choose an emoji's look
    return re.sub(r"(?<=\d)[.,]0*$", "", text)


def _share(text: str) -> float | None:
    votes = re.fullmatch(r"(\d{1,9}) ?/ ?([1-9]\d{0,8})", text)
    number = int(votes[1]) / int(votes[2]) if votes else attempt(cells.number, text.replace(",", "."))
    return number if number is not None and 0 <= number <= 1 else None


@dataclass(frozen=True)
class LabelValues:
    """The values that have a meaning of their own in this file, folded."""

    unknown: str | None = None
    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()
    cut: float | None = None  # the least share of votes that is a yes
    crosses_alone: bool = False  # with no tick beside them, they mark a yes

    @classmethod
    def of(cls, options: LabelColumns) -> Self:
        given = options.unknown_label, options.true_value, options.false_value
        unknown, yes, no = ([] if value is None else [plain_value(value)] for value in given)
        if len({*unknown, *yes, *no}) < len(unknown + yes + no):
            names = option("true_value") + ", " + option("false_value") + " and " + option("unknown_label")
            raise InputError(names + " must differ.")
        return cls(next(iter(unknown), None), frozenset(yes), frozenset(no), options.label_cut)

    def with_marks_of(self, chunk: Chunk, columns: Iterable[str], crosses_were_noes: bool) -> Self:
        """Beside ticks or circles, a cross is a no. So is an x, where it fills the rest of a column of those."""
        found = [
            set(map(plain_value, chunk.column(name).unique()[:VALUES_CONSULTED].to_pylist()))
            - self.yes
            - self.no
            - {self.unknown}
            for name in columns
            if name in chunk.columns
        ]
        texts = set[str]().union(*found)
        # The letter O is a circle only where crosses fill the rest of its column.
        ticks = TICKS | {"o"} if any(some - CROSSES - {"x"} == {"o"} and len(some) > 1 for some in found) else TICKS
        crosses = texts & CROSSES | ({"x"} if any(some - ticks == {"x"} and some & ticks for some in found) else set())
        beside_a_yes = any(
            some & CROSSES and {cells.TRUTH.get(text) for text in some - CROSSES} == {1} for some in found
        )
        if crosses and (texts & ticks or beside_a_yes or self.yes or crosses_were_noes):
            return replace(self, yes=self.yes | ticks - self.no, no=self.no | crosses)
        return replace(self, crosses_alone=bool(crosses))

    def is_unknown(self, cell: Any) -> bool:
        return self.unknown is not None and plain_value(cell) == self.unknown

    def flag(self, cell: Any, ticked: str | None = None) -> float:
        """1, 0 or −1 as written, MARKED, UNKNOWN, or NaN for a blank. A form may tick a box by writing `ticked`."""
        text = plain_value(cell)
        if text == self.unknown:
            return UNKNOWN
        if text in self.yes or text in self.no:
            return float(text in self.yes)
        if text in CROSSES:
            return MARKED if self.crosses_alone else 0.0
        if text in TICKS and self.crosses_alone:
            raise ValueError("is the first tick, far below crosses that were taken to mean yes")
        if text in MARKS or (text and ticked and text == plain_value(ticked)):
            return MARKED
        if text in ("-1", "☐"):
            return -1.0 if text == "-1" else 0.0
        if text == "1" and not self.no and any(map(str.isdigit, self.yes)):  # in columns of 1 and 2, one is the no
            raise ValueError("is a second code for yes")
        if text in cells.TRUTH or cells.is_missing(text):
            return cells.TRUTH.get(text, math.nan)
        if self.cut is not None and (share := _share(text)) is not None:
            return float(share >= self.cut)
        if ticked == "":  # its text has not been seen yet
            return MARKED
        raise ValueError(NOT_A_FLAG)

    def cures(self, counts: Counter[str]) -> list[Cure | str]:
        """For label columns with these values, some of which are not understood."""
        flags = {text: attempt(self.flag, text) for text in counts}
        odd = [text for text, flag in flags.items() if flag is None]
        said = [text for text, flag in flags.items() if flag is None or flag > UNKNOWN]
        if self.cut is None and all(0 < (_share(text) or 0) < 1 for text in odd):
            return [use("if these are shares of votes, and that much is a yes", label_cut=0.5)]
        if len(said) == 2 and all((flags[text] or 0) < MARKED for text in said):
            # A word that is understood keeps its meaning. Otherwise the rarer one is likelier to be the yes.
            yes, no = sorted(said, key=lambda text: (flags[text] != 1, flags[text] is not None, counts[text]))
            return [use("if those are the yes and the no", true_value=yes, false_value=no)]
        if len(odd) == 1 and self.unknown is None and any((flag or 0) > 0 for flag in flags.values()):
            return ["correct it", use("if it means that nobody has checked", unknown_label=odd[0])]
        if len(odd) == len(said) <= 4:
            return [use("with the values for yes and no", true_value=None, false_value=None)]
        return ["correct it", OTHER_COLUMNS]


USUAL_VALUES = LabelValues()
