"""The names in a cell that holds a list as some program printed it."""

import csv
import re
from contextlib import suppress
from typing import Any

from jmllc.data import tools
from jmllc.data.values import literal
from jmllc.model.inputs import cells
from jmllc.model.inputs.lists import QUOTED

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


def flag_object(text: str) -> dict[str, Any] | None:
    value = literal(text) if text.startswith("{") else None
    if not isinstance(value, dict) or any(isinstance(item, list | dict) for item in value.values()):
        return None
    return {cells.string(name): item for name, item in value.items()}


def plain_list(text: str) -> str:
    """Without what a program or a second export has put around a list, or around its items."""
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
    """A list as JSON, Python, NumPy, R, Spark or PostgreSQL writes one, or None for any other text."""
    text = plain_list(text)
    if text in _EMPTY:
        return []
    for wrapping in _WRAPPED if text.startswith(("[[", "<", "&lt;", "#", "__label__")) else ():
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
    return [
        name.strip()
        for row in csv.reader(inside.splitlines(), delimiter=delimiter, skipinitialspace=True)
        for name in row
    ]


def single_name(cell: Any) -> str:
    """One label's name, without the wrapping that it loses in a list, such as the brackets of <uri>."""
    text = cells.string(cell)
    with suppress(ValueError):
        if len(names := bracketed(text) or []) == 1:
            return names[0]
    return text


def _is_truth(value: Any) -> bool:
    return value is None or str(value).lower() in cells.PLAIN_TRUTH


def names_of(value: Any) -> list[str]:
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
    """One label with its details, or a wrapper around a list of labels."""
    fields = {str(key).casefold(): value for key, value in item.items() if value is not None}
    if any(key in fields and _is_truth(fields[key]) and not cells.boolean(fields[key]) for key in _TRUTH_KEYS):
        return []
    if (unwrapped := tools.labels(fields)) is not None:
        return names_of(unwrapped)
    texts = {key: value for key, value in fields.items() if isinstance(value, str)}
    keys = [key for key in _NAME_KEYS if key in texts] + [key for key in texts if key.endswith("name")]
    keys += [key for key in _LAST_NAME_KEYS if key in texts]
    inner = [value for value in fields.values() if isinstance(value, list | dict)]
    if len(inner) == 1 and not keys:
        return names_of(inner[0])
    if not keys and (key := next((key for key in _NAME_KEYS if isinstance(fields.get(key), list)), None)):
        return names_of(fields[key])  # Hugging Face turns a list of objects into an object of lists
    if keys or len(texts) == 1:
        return [cells.string(texts[(keys or list(texts))[0]])]
    if key := next((key for key in ("label", "uri", "id") if key in fields), None):
        return [cells.string(fields[key])]
    raise ValueError("is an object with no name in it, and its values are not all true or false. Give a list of names")
