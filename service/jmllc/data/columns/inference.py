"""Guess what kind of feature a column is, from a sample of its cells."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from jmllc.core.arrays import Array
from jmllc.data.columns import several
from jmllc.data.columns.conversion import attempt, plain_floats
from jmllc.data.formats.headers import UNNAMED
from jmllc.data.formats.nested import likely_parts
from jmllc.data.formats.table import Chunk
from jmllc.model.blocks.words import word_count
from jmllc.model.inputs import cells, lists
from jmllc.model.inputs.schema import Feature, FeatureType
from jmllc.options import spec_of
from jmllc.problems import Cure, Doubt, Problem, quoted, use

# A column with this share of numbers or dates is one, and each other cell is an error, not a category.
MOSTLY = 0.6
CELLS_CONSULTED, BYTES_CONSULTED = 2000, 2**20
RISING = "unique whole numbers in order, beyond which later rows would lie"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|no|nr|number))[\W_]*$|[a-z]I[Dd]$|#$|^(?i:id[\W_])"
)
_INDEX_NAME = re.compile(rf"(?i:id|{UNNAMED}0(\.\d)?|__index_level_\d+__)")
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_WITH_UNIT = re.compile(r"[-+]?[0-9][0-9.,]* ?([^\W\d]|[°/]){1,5}")
_SHORTENED_VECTOR = re.compile(r"\w*\(?\[[-+\d.e,\s]+ \.\.\.,? [-+\d.e,\s]+\].*", re.DOTALL)
_VERSION = re.compile(r"\d\.\d+\.\d\d|\d\d\.\d\.\d\d")
_CLOCK = re.compile(r"\d\d?(:\d\d){1,2}( ?[ap]m)?", re.IGNORECASE)


@dataclass(frozen=True)
class SetAside:
    reason: str
    identifies_rows: bool = False
    parts: tuple[tuple[str, str], ...] = ()  # of an object: the option that would read each, and its path

    def note(self, name: str) -> Problem:
        if self.parts:
            cures = [Cure("", {option: path}) for option, path in self.parts]
            cures[-1] = replace(cures[-1], text="to read a part of them")
            return Doubt(f"Set aside {quoted(name)}: {self.reason}.", *cures)
        if not self.identifies_rows:
            return Problem(f"Set aside {quoted(name)}: {self.reason}.")
        cures = [use(numeric=None), use(categorical=None), use("to make it a feature", text=None)]
        return Problem(f"Set aside {quoted(name)}: an identifier ({self.reason}).", *cures)


def _whole_numbers(name: str, values: Array, positions: Array) -> FeatureType | SetAside:
    if _INDEX_NAME.fullmatch(name):
        return SetAside("a row index", True)
    if (present := ~np.isnan(values)).mean() >= 0.95:
        values, positions = values[present], positions[present]
    if len(values) < 10 or not np.all(np.abs(values) < 2.0**63) or np.any(values != np.round(values)):
        return "number"
    different = len(np.unique(values))
    if different == len(values) and (np.ptp(values) + 1 == len(values) or np.ptp(values - positions) == 0):
        return SetAside("a row counter", True)
    if _ID_NAME.search(name) and different >= 0.8 * len(values):
        return SetAside("unique codes", True)
    rising = np.mean(np.diff(values) > 0)  # or falling; a few steps go back where exports were pasted together
    in_order = different == len(values) >= 20 and min(rising, 1 - rising) <= 0.03
    return SetAside(RISING, True) if in_order else "number"


def _has_codes(column: pa.Array) -> bool:
    """Whether leading zeros, as in 007, or a dialling prefix make codes of the numbers. A few odd ones do not."""
    if not pa.types.is_string(column.type):
        return False
    if not (padded := pc.sum(pc.match_substring_regex(column, r"^\s*(0\d+|\+\d{10,15})\s*$")).as_py()):
        return False
    numbers = pc.utf8_trim_whitespace(column.filter(pc.match_substring_regex(column, r"^\s*[-+]?\d[\d.,]*\s*$")))
    return bool(padded >= 0.1 * len(numbers) or len(pc.binary_length(numbers).unique()) == 1)


def _spread_texts(chunk: Chunk, name: str) -> list[str]:
    """Some of the distinct cells that are not missing."""
    values = chunk.column(name).unique()
    step = 1 + max(len(values) // CELLS_CONSULTED, values.nbytes // BYTES_CONSULTED)
    return [text for text in map(cells.string, values[::step].to_pylist()) if not cells.is_missing(text)]


def _may_be_lists(chunk: Chunk, name: str) -> bool:
    """Judged quickly, since a table may have thousands of columns of numbers."""
    column = chunk.columns[name]
    if not pa.types.is_string(column.type):
        return bool(pa.types.is_list(column.type))
    return any(
        attempt(cells.number, cell, ".") is attempt(cells.number, cell, ",") is None for cell in column[:5].to_pylist()
    )


def feature_of(chunk: Chunk, name: str, kind: FeatureType, before: Feature | None) -> Feature:
    """A column of this kind, in the form that its cells have. Numbers or categories in lists are a vector or a set."""
    if kind == "text":
        return Feature(name, kind, separator=" ")
    if (
        name not in chunk.columns
        or kind in ("boolean", "date")
        or (kind == "number" and not _may_be_lists(chunk, name))
    ):
        return Feature(name, kind)
    if kind in ("number", "vector"):
        if vector := several.vector_feature(chunk, name, certain=kind == "vector"):
            return vector
        return Feature(name, kind, width=before.width) if before and kind == "vector" else Feature(name, "number")
    texts = _spread_texts(chunk, name)
    if kind == "set":
        found = None if not texts or several.listed_items(texts) else several.set_separator(texts)
        return Feature(name, kind, separator=found or (before.separator if before else None))
    return Feature(name, "set" if before is None and several.listed_items(texts) else kind)


def guess(chunk: Chunk, name: str, positions: Array) -> FeatureType | SetAside:
    if pa.types.is_list(chunk.columns[name].type) and several.vector_feature(chunk, name):
        return "vector"
    column = chunk.column(name)
    if pa.types.is_boolean(column.type):
        return "boolean"
    has_codes = _has_codes(column)
    if not has_codes and (values := plain_floats(column)) is not None:
        if np.isnan(values).all():
            return SetAside("empty")
        return _whole_numbers(name, values, positions)
    if column.nbytes > 8 * BYTES_CONSULTED and column.nbytes > 200 * len(column):  # long cells tell their kind early
        column = column[:: 1 + column.nbytes // (8 * BYTES_CONSULTED)]
    counted = pc.value_counts(column)
    texts = [cells.string(value) for value in counted.field("values").to_pylist()]
    counts = counted.field("counts").to_numpy()
    present = [at for at, text in enumerate(texts) if not cells.is_missing(text) and text not in ("[]", "{}")]
    if not present:
        return SetAside("empty")
    different, unique_share = len(present), len(present) / counts[present].sum()
    consulted = present[:: 1 + max(len(present) // CELLS_CONSULTED, sum(map(len, texts)) // BYTES_CONSULTED)]

    def mean(measure: Callable[[str], Any]) -> float:
        return float(np.average([measure(texts[at]) for at in consulted], weights=counts[consulted]))

    def reads_as(convert: Callable[..., float], *ways: str) -> float:
        return mean(lambda text: any(attempt(convert, text, way) is not None for way in ways))

    if not has_codes and reads_as(cells.number, ".", ",") >= MOSTLY:
        return SetAside("a row index", True) if _INDEX_NAME.fullmatch(name) else "number"
    # Single letters are as likely to be codes, such as N for north, unless they come as a pair.
    spellings = {texts[at].casefold() for at in present}
    if spellings in ({"y", "n"}, {"t", "f"}) or mean(lambda t: len(t) > 1 and t.casefold() in cells.TRUTH) >= 0.95:
        return "boolean"
    # 1.2.10 may be a date or a version, but versions do not start with every day of the month.
    starts = {texts[at].partition(".")[0] for at in consulted}
    versions = len(starts) <= 12 and mean(lambda text: bool(_VERSION.fullmatch(text)))
    if reads_as(cells.seconds, "dmy", "mdy") >= MOSTLY and not versions:
        return "date"
    if different > 24 and mean(lambda text: bool(_CLOCK.fullmatch(text))) >= 0.9:
        return SetAside("times of day or durations; to use them, give them as numbers")
    some, first = [texts[at] for at in consulted], chunk.column(name).index(counted.field("values")[present[0]]).as_py()
    if _SHORTENED_VECTOR.fullmatch(texts[present[0]]):
        raise chunk.error(first, name, f"{lists.CUT_SHORT}.")
    if several.vector_feature(chunk, name):
        return "vector"
    if listed := several.listed_items(some):
        return "text" if several.are_words(listed) else "set"
    if several.hold_objects(some):
        return SetAside("objects or nested lists", parts=tuple(likely_parts(chunk, name)))
    if different > 20 and mean(lambda text: bool(_WITH_UNIT.fullmatch(text))) >= 0.95 and not _ID_NAME.search(name):
        raise chunk.error(
            first,
            name,
            "is a number with a unit.",
            "remove the units",
            use(categorical=spec_of([name])),
            use(ignore=spec_of([name])),
        )
    if mean(lambda text: bool(_EMAIL.fullmatch(text))) >= 0.9:
        return SetAside("e-mail addresses")
    if several.are_free_answers({texts[at]: int(counts[at]) for at in consulted}):
        return "text"
    if several.set_separator(some):
        return "set"
    words = mean(word_count)
    if (words >= 4 and different > 5) or (words >= 1.5 and unique_share > 0.5 and different > 10):
        return "text"
    named_as_id = _ID_NAME.search(name) or _INDEX_NAME.fullmatch(name)
    if different >= 10 and unique_share >= (0.5 if named_as_id else 0.9):
        return SetAside("unique codes", True)
    return "category"
