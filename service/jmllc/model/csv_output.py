"""Results as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from jmllc.model.model import Model

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_SIGNED_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
        return "'" + cell
    return cell


def csv_text(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def prediction_header(model: Model, with_ids: bool) -> bytes:
    per_label = [f"{part}:{name}" for part in ("vector", "score", "probability") for name in model.label_names]
    return csv_text([[*(["id"] if with_ids else []), "labels", "unfamiliar", *per_label]]).encode()


def prediction_lines(records: list[dict[str, Any]], with_ids: bool) -> bytes:
    lines = []
    for record in records:
        flag = {True: "true", False: "false", None: ""}[record["unfamiliar"]]
        start = csv_text([[*([record.get("id")] if with_ids else []), ";".join(record["labels"]), flag, ""]])
        # Numbers need no quoting, and orjson spells them ten times as fast as the csv module.
        numbers = orjson.dumps(record["vector"] + record["scores"] + record["probabilities"])[1:-1]
        lines.append(start.removesuffix("\r\n").encode() + numbers + b"\r\n")
    return b"".join(lines)
