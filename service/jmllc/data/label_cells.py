"""Parse one label cell, which holds a flag (yes, no or unknown) or a list of names."""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from jmllc.data import tools
from jmllc.data.read_options import LabelColumns
from jmllc.data.statements import MARKED, OTHER_COLUMNS
from jmllc.data.table import Chunk
from jmllc.data.values import literal
from jmllc.errors import Hint, InputError, option, use
from jmllc.model import cells
from jmllc.model.cells import QUOTED, attempt

TICKS = frozenset("✓✔☑✅√🗸○◯〇⭕●◎")
CROSSES = frozenset("✗✘✕✖×❌❎☒╳")
MARKS = TICKS | {"x", "*", "•", "+", "checked", "selected"}
UNKNOWN = -2.0
NOT_A_FLAG = "is not a label value: 0/1, ±1, true/false, yes/no, or x against blanks"
CUT_SHARES = use("if these are shares of votes, and that much is a yes", label_cut=0.5)
VALUES_CONSULTED = 50  # of each column

_EMPTY = ("set()", "character(0)")
_CALL = re.compile(
    r"(?:array|frozenset|set|list|(?:Wrapped)?Array|ArrayBuffer|List|Seq)\((.*?)(?:, dtype=\S+)?\)", re.DOTALL
)
_QUOTED_NAMES = re.compile(rf"(?:(?:{QUOTED})[\s,;|]*+)++")
_STRAIGHT_QUOTES = str.maketrans("“”", '""')
# Each name in its own wrapping: a wiki's [[a]], Stack Exchange's <a><b>, hashtags, and fastText's prefix.
_WRAPPED = (
    r"\[\[([^\[\]'\",]+)\]\]",
    r"<([^<>]+)>",
    r"&lt;((?:(?!&[lg]t;).)+)&gt;",
    r"#([^\s#,;|]++)(?=\s+#|#|$)",
    r"__label__([^\s,]++)",
)
_NAME_KEYS = ("name", "label", "display_name", "tag", "title", "term", "category", "class", "text", "value", "slug")
_LAST_NAME_KEYS = ("keyword", "topic", "key", "code", "description")
_TRUTH_KEYS = ("value", "score", "selected", "checked", "accepted", "present", "applies")


# Flags.


def plain_value(cell: Any) -> str:
    """Return a cell as text in a form for comparing flags: case-folded, and with 1.0 written as 1."""
    text = cells.string(cell).casefold().replace("−", "-").rstrip("\ufe0e\ufe0f")  # those only choose an emoji's look
    return re.sub(r"(?<=\d)[.,]0*$", "", text)


def _share(text: str) -> float | None:
    """Parse a share of votes from 0 to 1, such as 0.6 or 3/5. Return None for any other text."""
    votes = re.fullmatch(r"(\d{1,9}) ?/ ?([1-9]\d{0,8})", text)
    number = int(votes[1]) / int(votes[2]) if votes else attempt(cells.number, text.replace(",", "."))
    return number if number is not None and 0 <= number <= 1 else None


@dataclass(frozen=True)
class LabelValues:
    """The cell values that mean yes, no or unknown in one file, in the form that `plain_value` gives."""

    unknown: str | None = None
    yes: frozenset[str] = frozenset()
    no: frozenset[str] = frozenset()
    cut: float | None = None  # the least share of votes that is a yes
    crosses_alone: bool = False  # with no tick beside them, they mark a yes

    @classmethod
    def of(cls, options: LabelColumns) -> Self:
        """Take the values from the user's options. Raise an error if one value is given two meanings."""
        given = options.unknown_label, options.true_value, options.false_value
        unknown, yes, no = ([] if value is None else [plain_value(value)] for value in given)
        if len({*unknown, *yes, *no}) < len(unknown + yes + no):
            names = option("true_value") + ", " + option("false_value") + " and " + option("unknown_label")
            raise InputError(names + " must differ.")
        return cls(next(iter(unknown), None), frozenset(yes), frozenset(no), options.label_cut)

    def with_marks_of(self, chunk: Chunk, columns: Iterable[str], crosses_were_noes: bool) -> Self:
        """Return these values with the meaning of crosses inferred from the label columns.

        Beside ticks or circles, a cross is a no. So is an x, where it fills the rest of a column of those. Crosses that
        stand alone mark a yes.
        """
        taken = {*self.yes, *self.no, self.unknown}
        found = [
            set(map(plain_value, chunk.column(name).unique()[:VALUES_CONSULTED].to_pylist())) - taken
            for name in columns
            if name in chunk.columns
        ]
        texts = set[str]().union(*found)
        # The letter O is a circle only where crosses fill the rest of its column.
        ticks = TICKS | {"o"} if any(some - CROSSES - {"x"} == {"o"} and len(some) > 1 for some in found) else TICKS
        crosses = texts & CROSSES
        if any(some - ticks == {"x"} and some & ticks for some in found):
            crosses.add("x")
        beside_a_yes = any(
            some & CROSSES and {cells.TRUTH.get(text) for text in some - CROSSES} == {1} for some in found
        )
        if crosses and (texts & ticks or beside_a_yes or self.yes or crosses_were_noes):
            return replace(self, yes=self.yes | ticks - self.no, no=self.no | crosses)
        return replace(self, crosses_alone=bool(crosses))

    def is_unknown(self, cell: Any) -> bool:
        """Return whether a cell has the value which says that nobody has checked."""
        return self.unknown is not None and plain_value(cell) == self.unknown

    def flag(self, cell: Any, ticked: str | None = None) -> float:
        """Convert a cell to 1, 0 or −1 as written, `MARKED`, `UNKNOWN`, or NaN for a blank.

        `ticked` is the text that a form writes where its box is ticked. Any other value raises `ValueError`.
        """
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
        if text == "-1":
            return -1.0
        if text == "☐":
            return 0.0
        if text == "1" and not self.no and any(map(str.isdigit, self.yes)):  # in columns of 1 and 2, one is the no
            raise ValueError("is a second code for yes")
        if text in cells.TRUTH or cells.is_missing(text):
            return cells.TRUTH.get(text, math.nan)
        if self.cut is not None and (share := _share(text)) is not None:
            return float(share >= self.cut)
        if ticked == "":  # its text has not been seen yet
            return MARKED
        raise ValueError(NOT_A_FLAG)

    def hints(self, counts: Counter[str]) -> list[Hint | str]:
        """Return hints for label columns with values that are not understood, given the count of each value."""
        flags = {text: attempt(self.flag, text) for text in counts}
        invalid = [text for text, flag in flags.items() if flag is None]
        answers = [text for text, flag in flags.items() if flag is None or flag > UNKNOWN]
        if self.cut is None and all(0 < (_share(text) or 0) < 1 for text in invalid):
            return [CUT_SHARES]
        if len(answers) == 2 and all((flags[text] or 0) < MARKED for text in answers):
            # A word that is understood keeps its meaning. Otherwise the rarer one is likelier to be the yes.
            yes, no = sorted(answers, key=lambda text: (flags[text] != 1, flags[text] is not None, counts[text]))
            return [use("if those are the yes and the no", true_value=yes, false_value=no)]
        if len(invalid) == 1 and self.unknown is None and any((flag or 0) > 0 for flag in flags.values()):
            return ["correct it", use("if it means that nobody has checked", unknown_label=invalid[0])]
        if len(invalid) == len(answers) <= 4:
            return [use("with the values for yes and no", true_value=None, false_value=None)]
        return ["correct it", OTHER_COLUMNS]


USUAL_VALUES = LabelValues()


# Lists of names, as various programs print them.


def flag_object(text: str) -> dict[str, Any] | None:
    """Parse an object that has no nested values, such as {"a": true}. Return None for any other text."""
    value = literal(text) if text.startswith("{") else None
    if not isinstance(value, dict) or any(isinstance(item, list | dict) for item in value.values()):
        return None
    return {cells.string(name): item for name, item in value.items()}


def plain_list(text: str) -> str:
    """Return the text of a list without what a program or a second export put around it or its items."""
    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text) if "np." in text else text
    if call := _CALL.fullmatch(text):
        return call[1] if call[1].startswith(("[", "{")) else f"[{call[1]}]"
    if text.startswith(('"[', '"{', '[\\"', '{\\"')):
        inner = literal(text if text[0] == '"' else f'"{text}"')
        text = inner if isinstance(inner, str) else text
    if _QUOTED_NAMES.fullmatch(text):
        return f"[{','.join(re.findall(QUOTED, text))}]"
    return text.translate(_STRAIGHT_QUOTES) if text.startswith("[“") else text


def bracketed(text: str, separator: str | None = None) -> list[str] | None:
    """Parse a list of names as JSON, Python, NumPy, R, Spark or PostgreSQL writes it. Return None for other text.

    A malformed list raises `ValueError`.
    """
    text = plain_list(text)
    if text in _EMPTY:
        return []
    if text.startswith(("[[", "<", "&lt;", "#", "__label__")):
        for wrapping in _WRAPPED:
            if re.fullmatch(rf"(?:{wrapping}[\s,]*+)++", text):
                names = [name.strip() for name in re.findall(wrapping, text)]
                return [f"#{name}" for name in names] if text[0] == "#" else names
    text = text[1:] if text.startswith('c("') else text
    if text[:1] + text[-1:] not in ("[]", "{}") and not re.fullmatch(r"""\(\s*(['"].*|\d+,[\d, ]*)?\)""", text):
        return None
    if (value := literal(text)) is not None:
        try:
            return names_of(value)
        except RecursionError:
            raise ValueError("is nested too deeply") from None
    inside = re.sub(r"[\]}]\s*[;|,]?\s*[\[{]", ",", text[1:-1])  # [bug] [ui]
    if inside.count('"') % 2 or re.search(r"(^|[,(])\s*'", inside):
        raise ValueError("looks like a list, but its quotes do not pair up")
    if "[" in inside or "]" in inside:
        return None
    delimiter = next((mark for mark in ",;|" if mark in inside), None)
    if not delimiter:
        return [name.strip(' "') for name in (inside.split(separator) if separator else inside.splitlines())]
    rows = csv.reader(inside.splitlines(), delimiter=delimiter, skipinitialspace=True)
    return [name.strip() for row in rows for name in row]


def single_name(cell: Any) -> str:
    """Return a cell as one label's name, without the wrapping that it would lose in a list, as <uri> does."""
    text = cells.string(cell)
    with suppress(ValueError):
        names = bracketed(text) or []
        if len(names) == 1:
            return names[0]
    return text


def _is_truth(value: Any) -> bool:
    return value is None or str(value).lower() in cells.PLAIN_TRUTH


def names_of(value: Any) -> list[str]:
    """Return the label names in a parsed list, object of flags, or object that describes a label."""
    if isinstance(value, dict):
        if all(map(_is_truth, value.values())):
            return [cells.string(name) for name, truth in value.items() if cells.boolean(truth) == 1]
        return _object_names(value)
    items = list(value) if isinstance(value, list | tuple | set) else [value]
    return [name for item in items for name in _item_names(item)]


def _item_names(item: Any) -> list[str]:
    if isinstance(item, dict):
        return _object_names(item)
    if not isinstance(item, list | tuple):
        return [cells.string(item)]
    if len(item) == 2 and isinstance(item[0], str) and not isinstance(item[1], str) and _is_truth(item[1]):
        return names_of({item[0]: item[1]})  # an entry of a Parquet map
    raise ValueError("is a list of lists. Give a list of names")


def _object_names(item: dict[Any, Any]) -> list[str]:
    """Return the names in an object that is one label with its details, or a wrapper around a list of labels."""
    fields = {str(key).casefold(): value for key, value in item.items() if value is not None}
    if any(key in fields and _is_truth(fields[key]) and not cells.boolean(fields[key]) for key in _TRUTH_KEYS):
        return []
    if (unwrapped := tools.labels(fields)) is not None:
        return names_of(unwrapped)
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    for key in (*_NAME_KEYS, *(key for key in texts if key.endswith("name")), *_LAST_NAME_KEYS):
        if key in texts:
            return [cells.string(texts[key])]
    inner = [value for value in fields.values() if isinstance(value, list | dict)]
    if len(inner) == 1:
        return names_of(inner[0])
    for key in _NAME_KEYS:  # Hugging Face turns a list of objects into an object of lists
        if isinstance(fields.get(key), list):
            return names_of(fields[key])
    for key in texts if len(texts) == 1 else ("label", "uri", "id"):
        if key in fields:
            return [cells.string(fields[key])]
    raise ValueError("is an object with no name in it, and its values are not all true or false. Give a list of names")
