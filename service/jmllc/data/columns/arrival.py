"""Find the column that says when a row arrived. It orders the rows, and as a feature it could only mislead."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

import numpy as np

from jmllc.data.columns.conversion import attempt, plain_floats
from jmllc.data.formats.table import Chunk
from jmllc.errors import listed
from jmllc.model.inputs import cells
from jmllc.model.inputs.schema import Schema, header_key
from jmllc.problems import Problem, quoted, use

_ARRIVAL = re.compile(
    r"\b(cr[eé][aé]|open|receiv|submi|sent\b|post|added|report|arriv|logged|recorded|filed|order|event|ticket|message|"
    r"transaction|measure|incident|request|time ?stamp|erstell|eingang|angelegt|reçu|recib|создан)|作成|受付|创建|"
    r"^(date|time|date ?time|ts|day|when|datum|zeit(punkt|stempel)?|fecha|data|дата|日付|日時|日期|时间)$"
)
_LATER_STEP = re.compile(r"\b(updat|modif|chang|edit|clos|re?solv|complet|geändert)")
_OTHER_MEANING = re.compile(
    r"\b(birth|born|dob|due|expir|deadline|account|user|customer|member|author|geb|naissance|nacim)"
)
_SAYS_TIME = re.compile(r"\b(date|time|day|ts|utc|epoch|at|on|created|dat[ua])")
# From 1990 to 2100: a spreadsheet's days, YYYYMMDD, and seconds or milliseconds since 1970.
NUMBERED_DATES = (32_874, 73_051), (19_900_101, 21_000_101), (6.3e8, 4.1e9), (6.3e11, 4.1e12)
SPREAD_CELLS, FEWEST_STEPS = 200, 10
LEAST_FILLED = 0.9


def _words(name: str) -> str:
    return header_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))


def _holds_numbered_dates(sample: Chunk, name: str) -> bool:
    words = _words(name)
    if not (_ARRIVAL.search(words) and _SAYS_TIME.search(words)):
        return False
    values = plain_floats(sample.column(name))
    if values is None or np.isnan(values).all():
        return False
    return any(low <= np.nanmin(values) and np.nanmax(values) <= high for low, high in NUMBERED_DATES)


def _spread_cells(sample: Chunk, name: str) -> list[object]:
    return list(sample.column(name)[:: 1 + len(sample) // SPREAD_CELLS].to_pylist())


def _is_in_order(sample: Chunk, name: str) -> bool:
    """Return whether the dates rise or fall through the file. A few go back where exports were pasted together."""
    for order in ("dmy", "mdy"):
        dates = [attempt(cells.seconds, cell, order) for cell in _spread_cells(sample, name)]
        rises = [later > earlier for earlier, later in pairwise(filter(None, dates)) if abs(later - earlier) > 0]
        if len(rises) >= FEWEST_STEPS and not 0.05 < np.mean(rises) < 0.95:
            return True
    return False


def _likeliest(sample: Chunk, names: list[str]) -> str | None:
    """Go by the name, then by the order of the file, and last take the time of some later step."""
    names = sorted(names, key=len)
    names = [
        one for one in names if np.mean(list(map(cells.is_missing, _spread_cells(sample, one)))) <= 1 - LEAST_FILLED
    ]
    ranked = [
        *(name for name in names if _ARRIVAL.search(_words(name)) and not _LATER_STEP.search(_words(name))),
        *(name for name in names if _is_in_order(sample, name)),
        *(name for name in names if _LATER_STEP.search(_words(name))),
    ]
    return next(iter(ranked), None)


def without_arrival_time(
    schema: Schema, sample: Chunk, usable: Collection[str], relied_on: Collection[str]
) -> tuple[Schema, str | None, list[Problem]]:
    """Return the schema without the rows' time and the times of later steps, that time's column, and notes.

    Only `usable` columns are considered. Those that callers have `relied_on` stay features, and so does a sole feature.
    """
    dates = [feature.name for feature in schema.numeric if feature.type == "date"]
    numbered = [name for name in usable if name in sample.columns and _holds_numbered_dates(sample, name)]
    names = [name for name in (*dates, *numbered) if not _OTHER_MEANING.search(_words(name))]
    if not (time := _likeliest(sample, names)):
        cure = use("if one says when a row arrived, so that the figures hold for newer rows", time=None)
        return schema, None, [Problem(f"Took these dates for features: {listed(names)}.", cure)] if names else []
    steps = [name for name in names if name != time and any(p.search(_words(name)) for p in (_ARRIVAL, _LATER_STEP))]
    kept = [one for one in schema.features if one.name in relied_on or one.name not in (time, *steps)]
    dropped = [one.name for one in schema.features if kept and one not in kept]
    cause = (
        f"Took {quoted(time)} for the time at which a row arrived, so the figures and the promise are for newer rows."
    )
    note = Problem(cause, use("to treat it as any other column", time=""))
    return replace(schema, features=kept or schema.features, passed_over=[*schema.passed_over, *dropped]), time, [note]
