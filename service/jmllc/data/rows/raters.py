"""A file with a line for each person's opinion of a row."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Array
from jmllc.data.columns.conversion import codes_of, converted
from jmllc.data.formats.table import Chunk
from jmllc.model.blocks.words import word_count
from jmllc.model.inputs import cells
from jmllc.model.inputs.identity import id_key, text_keys
from jmllc.model.inputs.reading import Repeated
from jmllc.model.inputs.schema import header_key
from jmllc.problems import Doubt, quoted, use

_RATER = re.compile(
    r"(rater|annotator|worker|coder|labell?er|tagger|reviewer|judge|voter|assessor"
    r"|(completed|annotated|labell?ed|tagged|rated|coded) ?by) ?(id|name|email)?"
)
_ID = re.compile(r"(?i:(^|[\W_])(id|uuid|key|no|nr|number))$|[a-z]I[Dd]$")
_CANCELLED, _OVERRULING = ("was cancelled", "cancelled", "skipped"), ("ground truth",)
_STATUSES = {"submitted": True} | dict.fromkeys(("cancelled", "skipped", "pending", "discarded", "draft"), False)
COLUMNS_CONSULTED = 50
BY_MAJORITY = use("to go by the majority for each label", repeated="vote")


def _named(chunk: Chunk, headers: tuple[str, ...]) -> list[str]:
    return [name for name in chunk.columns if header_key(name) in headers]


def _rater_column(chunk: Chunk) -> str | None:
    return next((name for name in chunk.columns if _RATER.fullmatch(header_key(name))), None)


def _status_columns(chunk: Chunk) -> list[str]:
    """Those of the opinions, and not of a ticket."""
    values = {
        name: {cells.string(cell).casefold() for cell in chunk.column(name).unique().to_pylist()}
        for name in _named(chunk, ("status",))
    }
    return [name for name, found in values.items() if "submitted" in found and found <= _STATUSES.keys()]


def _opinion_columns(chunk: Chunk) -> list[str]:
    """Those that say whose opinion a line is, and whether it counts."""
    found = _rater_column(chunk), *_named(chunk, _CANCELLED + _OVERRULING), *_status_columns(chunk)
    return list(filter(None, found))


def ballots(chunk: Chunk) -> Array:
    """(n, 2): each line's rater as a key, or 0; and its rank: 0 if it does not count, 2 for ground truth, else 1."""
    rater, ranks = _rater_column(chunk), np.ones(len(chunk), int)
    for name in _named(chunk, _OVERRULING):
        ranks[converted(chunk, name, cells.boolean, float) == 1] = 2
    for name in _named(chunk, _CANCELLED):
        ranks[converted(chunk, name, cells.boolean, float) == 1] = 0
    for name in _status_columns(chunk):
        ranks *= converted(chunk, name, lambda cell: _STATUSES[cells.string(cell).casefold()], int)
    names = converted(chunk, rater, id_key, object) if rater else np.full(len(chunk), "", object)
    return np.column_stack([text_keys(names) * (names != ""), ranks.astype(np.uint64)])


def _has_several_raters(chunk: Chunk, key: str, rater: str) -> bool:
    """Whether the key's values come again with other raters, and seldom with the same one."""
    keys = codes_of(chunk.column(key)).astype(np.int64)
    pairs = len(np.unique(keys * len(chunk) + codes_of(chunk.column(rater))))
    return bool(pairs >= 1.2 * (keys.max() + 1) and pairs >= len(chunk) / 2 and keys.max() >= 9)


def _rated_column(chunk: Chunk, rater: str, keys: list[str], texts: list[str]) -> str | None:
    """The key that best tells which lines are of one row: an id before a text, and then the finest."""
    repeating = [name for name in keys if _has_several_raters(chunk, name, rater)]
    if texts and set(texts).isdisjoint(repeating):  # a customer's id has several raters too, but over different texts
        return None
    return max(repeating, key=lambda name: (name not in texts, len(chunk.column(name).unique())), default=None)


@dataclass(frozen=True)
class Raters:
    columns: list[str]  # that describe an opinion; the rater's comes first, if there is one
    id_column: str | None

    @classmethod
    def of(cls, chunk: Chunk, names: list[str], id_column: str | None, repeated: Repeated | None) -> Self | None:
        """`names` are the columns that hold no labels."""
        columns = [name for name in _opinion_columns(chunk) if name in names]
        rater, key, texts = _rater_column(chunk), None, list[str]()
        if rater and rater in names and repeated in (None, "vote"):
            others = [name for name in names if name in chunk.columns and name != rater][:COLUMNS_CONSULTED]
            texts = [name for name in others if word_count(str(chunk.column(name)[0])) >= 4]
            keys = [id_column] if id_column and id_column in others else [*filter(_ID.search, others), *texts]
            key = _rated_column(chunk, rater, keys, [] if id_column else texts)
        if not key and repeated != "vote":
            return None
        return cls(columns, None if key in texts else key)

    @property
    def warning(self) -> Doubt:
        cause = f"There seems to be a line for each rater in {quoted(self.columns[0])}, and each is taken as a row."
        return Doubt(cause, BY_MAJORITY, use(repeated="keep"))
