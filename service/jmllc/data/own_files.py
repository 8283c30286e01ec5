"""The columns that jmllc adds to a user's rows, in a sheet to fill in and in the queue's download."""

import re
from collections.abc import Iterable

from jmllc.model.inputs.schema import header_key
from jmllc.model.results import CLASH_PREFIX, GUESSED, UNANSWERED

USUAL_COLUMN = "labels"

SUGGESTED = "jmllc_suggested"  # the model's own labels, in a sheet from `jmllc next`
DOWNLOAD_FIELDS = ("labels", "accepted", "needs_review", "checked", GUESSED, UNANSWERED)
TAG_HEADER = re.compile(r"(label|tag)s?")  # of a header's key
_FIELD_KEYS = {header_key(field): field for field in DOWNLOAD_FIELDS}
_PREFIXES = re.compile(f"^({header_key(CLASH_PREFIX)} )+")


def is_suggestion(name: str) -> bool:
    """Return whether a column holds the suggestions of a sheet."""
    return header_key(name) == header_key(SUGGESTED)


def download_columns(names: Iterable[str]) -> dict[str, str]:
    """Return the column of each of the download's fields, or nothing if this is no download.

    The user's own columns come first and may have the same names, and those that `predict` adds come afterwards.
    """
    keys = ((_PREFIXES.sub("", header_key(name)), name) for name in names)
    candidates = [(_FIELD_KEYS[key], name) for key, name in keys if key in _FIELD_KEYS]
    end = max((at + 1 for at, (field, _) in enumerate(candidates) if field in ("checked", GUESSED)), default=0)
    found = dict(candidates[end:][::-1]) | dict(candidates[:end])
    is_download = "labels" in found and (GUESSED in found or {"checked", "needs_review"} <= found.keys())
    return found if is_download else {}


def added_columns(names: list[str], download: dict[str, str]) -> list[str]:
    """Return the columns that are never features: jmllc's own and, in a download, the tags that its rows came with."""
    own = set(download.values())
    return [
        name for name in names if name in own or is_suggestion(name) or (own and TAG_HEADER.fullmatch(header_key(name)))
    ]
