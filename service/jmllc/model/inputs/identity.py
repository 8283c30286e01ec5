"""Which rows are the same row: those with one id or, where there is no id, with the same content.

Models and databases store these keys, so none of them may ever change.
"""

import re
from collections.abc import Mapping
from hashlib import blake2b, sha256
from typing import Any

import numpy as np
import orjson

from jmllc.core.arrays import Array, is_sparse, row_of_entries, slices
from jmllc.core.hashing import scrambled
from jmllc.model.inputs import cells
from jmllc.model.inputs.schema import Rows

# What pandas and spreadsheets put after a whole number. Three zeros may be thousands.
_DECIMALS = (".0", ",0", ".00", ",00")
_WHOLE_NUMBER = re.compile(rf"(-?\d+)(?:{'|'.join(map(re.escape, _DECIMALS))})?")


def id_key(cell: Any) -> str:
    """7, 7.0, "7" and "7.0" are one id. An empty cell is none."""
    text = cells.string(cell)
    return whole[1] if text.endswith(_DECIMALS) and (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def id_spellings(cell: Any) -> list[str]:
    """All the texts with this id's key."""
    key = id_key(cell)
    return [key + ending for ending in ("", *(_DECIMALS if _WHOLE_NUMBER.fullmatch(key) else ()))]


def digest(value: Any) -> str:
    return sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def stored_key(id: str | None = None, features: Mapping[str, Any] | None = None) -> str:
    """For a database. It outlives any one model's schema, so it is made of the cells by their names."""
    return digest(features if id is None else ["id", id])


def text_keys(texts: Array) -> Array:
    from pandas.util import hash_array  # here, so that serving does not load pandas

    return np.asarray(hash_array(texts, categorize=False))


def _cell_keys(values: Array, columns: Array) -> Array:
    bits = np.where(np.isnan(values), np.inf, values).view(np.uint64)
    return np.asarray(scrambled(bits ^ columns, 1) * (values != 0))


def _number_keys(rows: Rows) -> Array:
    """A hash of each row's numbers, the same whether they are stored densely or sparsely."""
    keys = np.zeros(len(rows), np.uint64)
    numbers = rows.all_numbers
    columns = scrambled(np.arange(numbers.shape[1]), 0)
    if is_sparse(numbers):
        for part in slices(len(rows), 4096):
            X = numbers[part]
            np.add.at(keys[part], row_of_entries(X), _cell_keys(X.data, columns[X.indices]))
    else:
        for part in slices(len(rows), 2**15 // max(1, len(columns))):
            keys[part] = _cell_keys(numbers[part], columns).sum(axis=1)
    return keys


def _loose_key(text: str) -> int:
    plain = " ".join(text.lstrip("'").casefold().split())
    return int.from_bytes(blake2b(plain.encode("utf-8", "surrogatepass"), digest_size=8).digest())


def _loose_keys(texts: Array) -> Array:
    distinct = {text: _loose_key(text) for text in set(texts)}
    return np.fromiter(map(distinct.get, texts), np.uint64, len(texts))


def content_keys(rows: Rows, *, loose: bool = False) -> Array:
    """A hash of each row's features. These decide which rows are held out together, and which a correction changes.

    `loose` keys only answer whether a model has seen a row. They pass over letter case, spacing, and the apostrophe
    before a sheet's formula, which cannot be done where labels change: C1CCCCC1 is not the molecule c1ccccc1.
    """
    keys = _number_keys(rows)
    for column, texts in enumerate(rows.strings.T):
        keys += scrambled(_loose_keys(texts) if loose else text_keys(texts), column)
    return keys
