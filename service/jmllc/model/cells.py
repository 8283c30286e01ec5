"""Parse single cells into typed values. Files, requests and data frames all come through here.

Each parser raises ValueError for a cell that is not of its type.
"""

import csv
import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from html import unescape
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
import orjson

from jmllc.core.arrays import Array

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

LARGEST = 1e100  # squares and sums of anything smaller stay finite
LONGEST_TEXT = 50_000  # characters; the rest is not read
# What a spreadsheet saves in place of a formula that failed.
ERRORS = frozenset(
    {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#wert!", "#bezug!", "#zahl!"}
    | {"#nv", "#valeur!", "#nom?", "#nombre!", "#¡div/0!", "#¡valor!", "#¡ref!", "#¡num!", "#valore!", "#rif!", "#n/d"}
)
MISSING = ERRORS | {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "nil", "?", "-", "–", "—", "\\n"}
PLAIN_TRUTH = dict.fromkeys(("true", "yes", "t", "y", "1", "1.0", "1,0", "+1"), 1.0) | dict.fromkeys(
    ("false", "no", "f", "n", "0", "0.0", "0,0"), 0.0
)
# Spreadsheets write true and false in their own language.
TRUTH = (
    PLAIN_TRUTH
    | dict.fromkeys(("wahr", "ja", "vrai", "oui", "verdadero", "sí", "vero", "sì", "checked", "selected"), 1.0)
    | dict.fromkeys(("falsch", "nein", "faux", "non", "falso", "unchecked", "unselected", "not selected"), 0.0)
)

_NUMBER = (
    r"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:(?:[{0} '’][0-9]{{2}})*[{0} '’][0-9]{{3}})+)(?:[{1}][0-9]*)?|[{1}][0-9]+)"
)
_NUMBERS = {
    mark: re.compile(_NUMBER.format(thousands, mark) + r"(?:[eE][+-]?[0-9]+)?") for mark, thousands in (".,", ",.")
}
_NEGATIVE = re.compile(r"\(([^()+-]+)\)|([^()+-]+)-")  # as accountants and SAP write it
_CURRENCY = re.compile(r"^([+-]?)[$€£¥] ?| ?[$€£¥]$")
_INVISIBLE = " \0\u200b\ufeff"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:[t, ]+(\d{1,2})(:\d\d(?::\d\d(?:[.,]\d+)?)?) ?([ap]m)? ?(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)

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

DEEPEST = 8

_HIDDEN = "script|style|title|xml"
_INLINE = "abbr|big|cite|code|del|em|font|ins|kbd|label|mark|small|span|strike|strong|sub|sup|tt|wbr|a|b|i|q|s|u"
_BLOCKS = (
    "area|article|aside|base|blockquote|body|br|button|caption|center|col|colgroup|dd|details|div|dl|dt|figcaption|"
    "figure|footer|form|h[1-6]|head|header|hr|html|iframe|img|input|li|link|main|map|meta|nav|noscript|ol|p|path|"
    "picture|pre|section|source|summary|svg|table|tbody|td|tfoot|th|thead|tr|ul|video"
)
_NAME = rf"(?:{_HIDDEN}|{_INLINE}|{_BLOCKS}|[a-z]\w*+:[a-z]\w*+)"  # Office gives its own tags a prefix, as in <o:p>.
_ATTRIBUTES = r"""(?:\s(?:="[^"<]*+"|='[^'<]*+'|[^<>])*+|/)?>"""
_SIGN_OF_HTML = re.compile(
    rf"</{_NAME}\s*>|<(?:br|hr|p|li)\s*/?>|<{_NAME}\s+[\w:-]+=|<!--|&(?:nbsp|amp|quot|lt|gt|#\d+);", re.IGNORECASE
)
_MARKUP = re.compile(
    rf"""
    <(?!\w\s++(?![\w:-]++\s*=|/?>))  # A tag of one letter needs an attribute with a value, so `a<b and c>d` has none.
    (?: /?(?:{_INLINE}){_ATTRIBUTES}
      | (?P<hidden>{_HIDDEN}){_ATTRIBUTES}(?<!/>) .*? (?:</(?P=hidden)\s*>|\Z)
      | (?P<block>/?{_NAME}{_ATTRIBUTES})
      | !--.*?-->
      | (?:!doctype|!\[if|!\[endif|\?xml)[^<>]*+>
      | (?P<unclosed>!--.*)
    )
    | `(?P<code>``.*?```|(?<![\w`]`)[^`\n]++`)  # as Markdown writes it
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_NO_CHARACTER = re.compile(r"&(?=#\d{8})")  # `unescape` would fail on a number of thousands of digits.


def attempt(convert: Callable[..., float], *arguments: Any) -> float | None:
    """Return the result of `convert`, or None if it raises `ValueError`."""
    try:
        return convert(*arguments)
    except ValueError:
        return None


def is_missing(cell: Any) -> bool:
    """Return whether a cell is None, NaN, blank, or a usual word for a missing value such as "n/a"."""
    if isinstance(cell, str):
        return cell.strip().casefold() in MISSING
    return cell is None or cell != cell


def number(cell: Any, decimal: DecimalMark = ".") -> float:
    """Parse a number as spreadsheets write it: 1,234.5 or 1.234,5, 12%, $5, (5) or 5-. A missing one is NaN."""
    if is_missing(cell):
        return math.nan
    text = _CURRENCY.sub(r"\1", normalize("NFKC", str(cell)).strip().replace("−", "-"))
    negative = _NEGATIVE.fullmatch(text)
    if negative and any(map(str.isdigit, text)):
        return -number(negative[1] or negative[2], decimal)
    digits = text.removesuffix("%").rstrip()
    if len(digits) > 400 or not _NUMBERS[decimal].fullmatch(digits):
        raise ValueError("is not a number")
    value = float(re.sub(rf"[^-+0-9eE{decimal}]", "", digits).replace(",", "."))
    return value if digits == text else value / 100


def boolean(cell: Any) -> float:
    """Parse true or false, in any usual spelling, as 1.0 or 0.0. A missing cell is NaN."""
    if is_missing(cell):
        return math.nan
    truth = TRUTH.get(str(cell).strip().casefold())
    if truth is None:
        raise ValueError("is not true or false")
    return truth


def seconds(cell: Any, order: DateOrder | None = None) -> float:
    """Parse a date into seconds since 1970, as UTC unless it has a time zone. A missing cell is NaN."""
    if is_missing(cell):
        return math.nan
    text = cell.isoformat() if isinstance(cell, date) else str(cell)
    if not (match := _DATE.fullmatch(normalize("NFKC", text).strip().casefold())):
        raise ValueError("is not a date such as 2025-01-31")
    first, second, third, hour, minutes, half, zone = match.groups()
    if not order and first.isdigit() and second.isdigit():  # it may have only one reading
        if int(first) > 12 or int(first) == int(second):
            order = "dmy"
        elif int(second) > 12:
            order = "mdy"
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif len(third) not in (2, 4):
        raise ValueError("is not a date such as 2025-01-31")
    elif first.isalpha() or (order == "mdy" and second.isdigit()):
        month, day, year = first, second, third
    elif second.isalpha() or order == "dmy":
        day, month, year = first, second, third
    else:
        raise ValueError("has day and month in an unknown order; write it as 2025-01-31")
    try:
        full_year = int(year) if len(year) == 4 else datetime.strptime(year, "%y").year
        day_part = date(full_year, int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day))
        hours = int(hour or 0)
        if half:
            hours = hours % 12 + (12 if half == "pm" else 0)
        offset = "Z" if zone in (None, "z", "utc", "gmt") else zone
        return datetime.fromisoformat(f"{day_part}T{hours:02}{minutes or ':00'}{offset}").timestamp()
    except ValueError:
        by_order = second.isdigit() and first.isdigit() and len(first) < 4
        reading = f", with the {'day' if order == 'dmy' else 'month'} first" if by_order else ""
        raise ValueError(f"is not a date that exists{reading}") from None


def date_text(value: float) -> str:
    """Format seconds since 1970 as an ISO date in UTC, with the time unless that is midnight."""
    return datetime.fromtimestamp(round(value), UTC).isoformat().removesuffix("+00:00").removesuffix("T00:00:00")


def string(cell: Any) -> str:
    """Return a category, name or text in normal form, or "" if it is empty. 7, 7.0 and "7" all give "7"."""
    if isinstance(cell, str):
        text = normalize("NFC", cell).strip().strip(_INVISIBLE).replace("\r\n", "\n")
        is_error = text.endswith(("!", "?")) and text.isupper() and text.casefold() in ERRORS  # #NV may be a hashtag
        return "" if is_error else text
    if isinstance(cell, list | tuple | dict):
        raise ValueError("holds a list or an object, not a single value")
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def loose_spelling(category: str) -> str:
    """Return a form of a category that survives a spreadsheet: no letter case, 007 or 7.0 as 7, and 1.50 as 1.5."""
    if not (code := re.fullmatch(r"(-?)([0-9]+)(?:\.([0-9]+))?", category)):
        return normalize("NFKC", category).casefold()
    return f"{code[1]}{code[2].lstrip('0') or 0}.{code[3] or ''}".rstrip("0").removesuffix(".")


# Cells that hold several values: a vector, a set of categories, or a list of words. Each may be a real list, or the
# text that some program printed for one.


def is_list(cell: Any) -> bool:
    """Return whether a cell is a list, a tuple, a set or an array."""
    return isinstance(cell, list | tuple | set | frozenset | np.ndarray)


def _unescaped(escape: re.Match[str]) -> str:
    text = escape[0].replace("\\x", "\\u00")
    with suppress(orjson.JSONDecodeError):
        return str(orjson.loads(f'"{text}"'))
    return text[1:]


def quoted_items(text: str) -> list[str] | None:
    """Return the strings of a list as JSON, Python, NumPy or R prints one, or None for any other text."""
    if len(text) > LONGEST_LIST or not _QUOTED_LIST.fullmatch(text):
        return None
    return [_ESCAPE.sub(_unescaped, item[1:-1]) for item in re.findall(QUOTED, text)]


def items(text: str) -> list[str] | None:
    """Return the items of a printed list, or None for any other text.

    The items need not be quoted: [1, 2], Spark's [a, b] and PostgreSQL's {a,"b c"} are all lists.
    """
    found = quoted_items(text)
    if found is not None or len(text) > LONGEST_LIST or not _BARE_LIST.fullmatch(text):
        return found
    if re.fullmatch(r"[-\d\s]*", text[1:-1]):
        return text[1:-1].split()
    return [item.strip('"') for item in re.findall(r'"[^"]*"|[^,\s][^,]*', text[1:-1])]


def words(cell: Any) -> str:
    """Return a cell's text. If the cell is a list of words, they are joined by spaces."""
    if not is_list(cell):
        text = string(cell)
        cell = quoted_items(text) if text.startswith(("[", "(", 'c("')) else None
        if cell is None:
            return text
    if not all(word is None or isinstance(word, str) for word in cell):
        raise ValueError("must be a text, or a list of words")
    return string(" ".join(filter(None, cell)))


def members(cell: Any, separator: str | None) -> str:
    """Return a cell's set of categories as one string: sorted, without repeats, and joined by `JOINER`."""
    if not is_list(cell):
        text = string(cell)
        cell = items(text)
        if cell is None:
            cell = text[:LONGEST_LIST].split(separator or JOINER)
    return JOINER.join(sorted({name for name in map(string, cell) if name}))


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
        return [np.nan if is_missing(item) else float(item) for item in re.findall(r"[^\s,;|]+", text)]
    except ValueError:
        raise ValueError(_NOT_A_VECTOR) from None


def numbers(cell: Any) -> Array:
    """Parse a list of numbers into a flat array, with NaN for each gap. A missing cell gives an empty array."""
    if not is_list(cell):
        if is_missing(cell):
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
    """Parse a list of exactly `width` finite numbers. A missing cell gives NaN throughout."""
    values = numbers(cell)
    if not len(values):
        return np.full(width, np.nan)
    if len(values) != width:
        raise ValueError(f"has {len(values):,} numbers, but this feature has {width:,}")
    if (np.abs(values) > LARGEST).any():
        raise ValueError(f"must hold finite numbers no larger than {LARGEST:g}")
    return values


def names_in(spec: str | None) -> list[str]:
    """Return the items of a comma-separated list, as `jmllc.options.spec_of` writes it."""
    rows = csv.reader((spec or "").splitlines(), skipinitialspace=True)
    return [string(name) for row in rows for name in row if name.strip()]


# Names that are probably the same.


def likeness(name: str) -> str:
    """Return a key for a name that ignores letter case, spacing, Unicode form and a final full stop."""
    text = " ".join(re.sub("[\u200b-\u200d\ufeff\xad]", "", normalize("NFKC", name)).casefold().split())
    return re.sub(r"(?<=[^\W\d])[\s_-]+(?=[^\W\d])| ?(?=[/&:])|(?<=[/&:]) |\.$", "", text)


# A dotted path, such as `fields.labels`, names a value inside an object.


def value_at(record: Any, path: str) -> Any:
    """Return the value at a dotted path, or raise KeyError. A key may hold dots, and all below a null is null."""
    if record is None:
        return None
    if isinstance(record, Mapping):
        if path in record:
            return record[path]
        for at, character in enumerate(path):
            if character == "." and path[:at] in record:
                return value_at(record[path[:at]], path[at + 1 :])
    raise KeyError(path)


def paths_in(record: Any, depth: int = DEEPEST) -> Iterator[tuple[str, Any]]:
    """Yield every dotted path into an object, down to `depth` levels, with its value."""
    if not isinstance(record, Mapping) or not depth:
        return
    for key, value in record.items():
        yield str(key), value
        yield from ((f"{key}.{path}", inner) for path, inner in paths_in(value, depth - 1))


def flattened(record: Mapping[str, Any], paths: list[str]) -> Mapping[str, Any]:
    """Return a record with the values at these paths under their dotted names, in place of the enclosing objects."""
    found = {}
    for path in paths:
        if path not in record:
            with suppress(KeyError):
                found[path] = value_at(record, path)
    if not found:
        return record
    objects = {path[:at] for path in found for at, character in enumerate(path) if character == "."}
    return {name: value for name, value in record.items() if name not in objects} | found


# The text that a reader of an HTML mail or post sees. Code, and a plain `a < b`, are left as they are.


def _shown(markup: re.Match[str]) -> str:
    """Return what a browser shows of some markup, with a line break wherever a block starts or ends."""
    if markup.lastgroup == "block":
        return "\n"
    return markup[0] if markup.lastgroup in ("unclosed", "code") else ""


def visible_text(text: str) -> str:
    """Return a text without its HTML tags, comments and style sheets. A text that is not HTML comes back unchanged."""
    if ("<" not in text and "&" not in text) or not _SIGN_OF_HTML.search(text):
        return text
    shown = unescape(_NO_CHARACTER.sub("&amp;", _MARKUP.sub(_shown, text)))
    lines = (" ".join(line.split()) for line in shown.splitlines())
    return "\n".join(filter(None, lines))
