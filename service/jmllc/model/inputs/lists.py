"""Cells that hold several values: a vector, a set of categories, or a list of words.

Each may be a real list, or the text that some program printed for one. As in `cells`, a misfit raises ValueError.
"""

import csv
import re
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from jmllc.core.arrays import Array
from jmllc.model.inputs import cells

SEPARATORS = ",;|"
JOINER = "\x1f"  # between the members of a set in `Rows.strings`
QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
LONGEST_LIST = 2**20  # characters; a longer text is taken as it is
_QUOTED_LIST = re.compile(rf"(?:c?\(|[\[{{])\s*+(?:(?:{QUOTED}|None|null)\s*+,?\s*+)*+[\]}})]")
_BARE_LIST = re.compile(r"\[[^\[\]{}]*\]|\{[^\[\]{}:]*\}")
_ESCAPE = re.compile(r"\\(?:u[0-9a-fA-F]{4})(?:\\u[0-9a-fA-F]{4})*|\\x[0-9a-fA-F]{2}|\\.")
_CALLS = re.compile(r"np\.\w+|array|tensor|DenseVector|^c(?=\()|, ?(?:dtype|device)=[\w.:']+")
_NO_BRACKETS = str.maketrans("[](){}\"'", " " * 8)
CUT_SHORT = "was cut short with '...' when it was printed. Save each vector with .tolist(), or use Parquet"
_NOT_A_VECTOR = "must be a list of numbers"


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def _unescaped(escape: re.Match[str]) -> str:
    text = escape[0].replace("\\x", "\\u00")
    with suppress(orjson.JSONDecodeError):
        return str(orjson.loads(f'"{text}"'))
    return text[1:]


def quoted_items(text: str) -> list[str] | None:
    """The strings of a list as JSON, Python, NumPy or R prints one, or None for any other text."""
    if len(text) > LONGEST_LIST or not _QUOTED_LIST.fullmatch(text):
        return None
    return [_ESCAPE.sub(_unescaped, item[1:-1]) for item in re.findall(QUOTED, text)]


def items(text: str) -> list[str] | None:
    """Also where not all are quoted: [1, 2], Spark's [a, b] and PostgreSQL's {a,"b c"}."""
    if (found := quoted_items(text)) is not None or len(text) > LONGEST_LIST or not _BARE_LIST.fullmatch(text):
        return found
    if re.fullmatch(r"[-\d\s]*", text[1:-1]):
        return text[1:-1].split()
    return [item.strip('"') for item in re.findall(r'"[^"]*"|[^,\s][^,]*', text[1:-1])]


def words(cell: Any) -> str:
    """A text, which may come as a list of its words."""
    if not is_list(cell):
        text = cells.string(cell)
        if not text.startswith(("[", "(", 'c("')) or (cell := quoted_items(text)) is None:
            return text
    if not all(word is None or isinstance(word, str) for word in cell):
        raise ValueError("must be a text, or a list of words")
    return cells.string(" ".join(filter(None, cell)))


def members(cell: Any, separator: str | None) -> str:
    """A set of categories, spelt the same whatever their order."""
    if not is_list(cell):
        text = cells.string(cell)
        if (cell := items(text)) is None:
            cell = text[:LONGEST_LIST].split(separator or JOINER)
    return JOINER.join(sorted({name for name in map(cells.string, cell) if name}))


def _printed_numbers(text: str) -> list[float]:
    if text.startswith("["):
        with suppress(orjson.JSONDecodeError):
            return list(orjson.loads(text))
    if "..." in text:
        raise ValueError(CUT_SHORT)
    text = _CALLS.sub("", text).translate(_NO_BRACKETS)
    if "." not in text and re.search(r"\d,\d", text) and re.search(r"[;|]|\d\s+[-\d]", text):  # 0,5;1,5
        text = text.replace(",", ".")
    try:
        return [np.nan if cells.is_missing(item) else float(item) for item in re.findall(r"[^\s,;|]+", text)]
    except ValueError:
        raise ValueError(_NOT_A_VECTOR) from None


def numbers(cell: Any) -> Array:
    """Empty for a missing cell. A single gap is NaN."""
    if not is_list(cell):
        if cells.is_missing(cell):
            return np.zeros(0)
        if not isinstance(cell, str) or len(cell) > 4 * LONGEST_LIST:
            raise ValueError(_NOT_A_VECTOR)
        cell = _printed_numbers(cell.strip())
    if len(cell) == 1 and isinstance(cell, list | np.ndarray) and is_list(cell[0]):  # an encoder's batch of one
        cell = cell[0]
    if not (isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.dtype.kind in "iuf"):
        kinds = set(map(type, cell)) - {float, int, type(None)}
        if isinstance(cell, set | frozenset) or not all(issubclass(kind, np.number) for kind in kinds):
            raise ValueError(_NOT_A_VECTOR)
    try:
        return np.asarray(cell, float)
    except OverflowError:
        return np.full(len(cell), np.inf)


def vector(cell: Any, width: int) -> Array:
    if not len(values := numbers(cell)):
        return np.full(width, np.nan)
    if len(values) != width:
        raise ValueError(f"has {len(values):,} numbers, but this feature has {width:,}")
    if (np.abs(values) > cells.LARGEST).any():
        raise ValueError(f"must hold finite numbers no larger than {cells.LARGEST:g}")
    return values


def names_in(spec: str) -> list[str]:
    """The items of a comma-separated list, as `spec_of` writes it."""
    return [
        cells.string(name)
        for row in csv.reader(spec.splitlines(), skipinitialspace=True)
        for name in row
        if name.strip()
    ]
