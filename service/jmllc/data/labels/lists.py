"""The names in a cell that holds a list as some program printed it."""

import ast
import csv
import json
import re
from typing import Any

from jmllc.model.inputs import cells

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY = re.compile(rf"\[\s*(?:{_QUOTED}|-?\d+)(?:\s+(?:{_QUOTED}|-?\d+))+\s*\]")
_EMPTY = ("set()", "character(0)")


def bracketed(text: str) -> list[str] | None:
    """A list as JSON, Python, NumPy, R or PostgreSQL writes one, or None for any other text."""
    if text in _EMPTY:
        return []
    text = text[1:] if text.startswith('c("') else text
    if text[:1] + text[-1:] not in ("[]", "{}") and not re.fullmatch(r"""\(\s*(['"].*|\d+,[\d, ]*)?\)""", text):
        return None
    if _NUMPY.fullmatch(text):
        text = f"[{','.join(re.findall(_QUOTED + '|-?[0-9]+', text))}]"
    for parse in (json.loads, ast.literal_eval):
        try:
            value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return _names(value)
    inside = re.sub(r"\]\s*[;|,]?\s*\[", ",", text[1:-1])  # [bug] [ui]
    if inside.count('"') % 2 or re.search(r"(^|[,(])\s*'", inside):
        raise ValueError("looks like a list, but its quotes do not pair up")
    if "[" in inside or "]" in inside:
        return None
    delimiter = next((mark for mark in ",;|" if mark in inside), ",")
    return [
        name.strip()
        for row in csv.reader(inside.splitlines(), delimiter=delimiter, skipinitialspace=True)
        for name in row
    ]


def _names(value: Any) -> list[str]:
    if isinstance(value, dict):
        if not all(str(truth).lower() in cells.TRUTH for truth in value.values()):
            raise ValueError("is an object, and its values are not all true or false. Give a list of names")
        return [cells.string(name) for name, truth in value.items() if cells.boolean(truth)]
    items = value if isinstance(value, list | tuple | set) else [value]
    if any(isinstance(item, list | tuple | dict) for item in items):
        raise ValueError("is a list of lists or objects. Give a list of names")
    return [cells.string(item) for item in items]
