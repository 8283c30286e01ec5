"""What one cell means. Files, requests and data frames all come through here.

Each function raises ValueError for a cell that is not of its type.
"""

import math
import re
from datetime import UTC, date, datetime
from typing import Any, Literal
from unicodedata import normalize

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


def is_missing(cell: Any) -> bool:
    return cell is None or (cell.strip().casefold() in MISSING if isinstance(cell, str) else cell != cell)


def number(cell: Any, decimal: DecimalMark = ".") -> float:
    """A number as spreadsheets write it: 1,234.5 or 1.234,5, 12%, $5, (5) or 5-."""
    if is_missing(cell):
        return math.nan
    text = _CURRENCY.sub(r"\1", normalize("NFKC", str(cell)).strip().replace("−", "-"))
    if (negative := _NEGATIVE.fullmatch(text)) and any(map(str.isdigit, text)):
        return -number(negative[1] or negative[2], decimal)
    digits = text.removesuffix("%").rstrip()
    if len(digits) > 400 or not _NUMBERS[decimal].fullmatch(digits):
        raise ValueError("is not a number")
    value = float(re.sub(rf"[^-+0-9eE{decimal}]", "", digits).replace(",", "."))
    return value if digits == text else value / 100


def boolean(cell: Any) -> float:
    if is_missing(cell):
        return math.nan
    if (truth := TRUTH.get(str(cell).strip().casefold())) is None:
        raise ValueError("is not true or false")
    return truth


def seconds(cell: Any, order: DateOrder | None = None) -> float:
    """A date as seconds since 1970. One without a time zone is taken as UTC."""
    if is_missing(cell):
        return math.nan
    text = cell.isoformat() if isinstance(cell, date) else str(cell)
    if not (match := _DATE.fullmatch(normalize("NFKC", text).strip().casefold())):
        raise ValueError("is not a date such as 2025-01-31")
    first, second, third, hour, minutes, half, zone = match.groups()
    if not order and first.isdigit() and second.isdigit():  # it may have only one reading
        order = "dmy" if int(first) > 12 or int(first) == int(second) else "mdy" if int(second) > 12 else None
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
        hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0)
        offset = "Z" if zone in (None, "z", "utc", "gmt") else zone
        return datetime.fromisoformat(f"{day_part}T{hours:02}{minutes or ':00'}{offset}").timestamp()
    except ValueError:
        by_order = second.isdigit() and first.isdigit() and len(first) < 4
        reading = f", with the {'day' if order == 'dmy' else 'month'} first" if by_order else ""
        raise ValueError(f"is not a date that exists{reading}") from None


def date_text(value: float) -> str:
    return datetime.fromtimestamp(round(value), UTC).isoformat().removesuffix("+00:00").removesuffix("T00:00:00")


def string(cell: Any) -> str:
    """A category, name or text. A whole number is spelt alike whether it came as 7, 7.0 or "7"."""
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
    """What is left of a category after a spreadsheet has had it: no letter case, 007 or 7.0 as 7, and 1.50 as 1.5."""
    if not (code := re.fullmatch(r"(-?)([0-9]+)(?:\.([0-9]+))?", category)):
        return normalize("NFKC", category).casefold()
    return f"{code[1]}{code[2].lstrip('0') or 0}.{code[3] or ''}".rstrip("0").removesuffix(".")
