"""Count the unfamiliar rows of a file, and name the columns that make them so."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from jmllc.core.arrays import Array, as_dense
from jmllc.errors import listed
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.encoder import Block
from jmllc.model.blocks.numbers import GapBlock, NumberBlock
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.predictor import Predictor
from jmllc.model.scorer import Scores

EXAMINED_ROWS = 50
LEAST_BLAME = 0.25  # of a column that is named, as a share of the most that any has


def _number_names(schema: Schema) -> list[str]:
    """Return the feature that each column of `Rows.all_numbers` comes from."""
    return [one.name for one in schema.numeric] + [one.name for one, _ in schema.vectors for _ in range(one.width or 0)]


def _encoded_names(schema: Schema, block: Block) -> list[str]:
    """Return the feature that each of a block's columns comes from."""
    if isinstance(block, NumberBlock):
        start = 0 if block.vector is None else len(schema.numeric) + block.vector
        return _number_names(schema)[start : start + block.width]
    if isinstance(block, GapBlock):
        return [schema.numeric[at].name for at in block.columns]
    if isinstance(block, CategoryBlock):
        pairs = zip(block.columns, block.categories, strict=True)
        return [schema.textual[at].name for at, categories in pairs for _ in categories]
    return [schema.textual[vars(block)["column"]].name] * block.width


def _farthest(names: list[str], differences: Array) -> set[str]:
    """Return the features that account for much of a distance."""
    distinct, places = np.unique(names, return_inverse=True)
    squares = np.bincount(places, np.nan_to_num(differences).ravel().clip(-1e100, 1e100) ** 2)
    return set(distinct[squares >= LEAST_BLAME * squares.max()].tolist())


def _causes(model: Predictor, row: Rows) -> Iterator[str]:
    """Yield the features that make one row unfamiliar. A distance counts only where no plainer check objects."""
    schema, scorer = model.schema, model.scorer
    if model.gaps and (odd := model.gaps.odd_cells(row)[0]).any():
        names = _number_names(schema) + [feature.name for feature in schema.textual]
        yield from {names[at] for at in np.flatnonzero(odd)}
    elif model.wording and model.wording.unfamiliar(row)[0]:
        yield from (schema.textual[at].name for at in model.wording.columns)
    elif model.spread:
        yield from _farthest(
            _number_names(schema), (as_dense(row.all_numbers) - model.spread.means) * model.spread.factors
        )
    elif scorer.support is not None:
        X = model.encoder.encode(row)
        nearest = scorer.support[[scorer.separations(X).argmin()]]
        names = [name for block in model.encoder.blocks for name in _encoded_names(schema, block)]
        yield from _farthest(names, as_dense(X) - as_dense(nearest))


@dataclass
class Strangers:
    """How many of a file's rows are unfamiliar, and the first few of them."""

    count: int = 0
    examples: list[Rows] = field(default_factory=list)  # of one row each

    @classmethod
    def among(cls, rows: Rows, scores: Scores) -> "Strangers":
        """Find them among rows that have been scored."""
        places = np.zeros(0, int) if scores.unfamiliar is None else np.flatnonzero(scores.unfamiliar)
        return cls(len(places), [rows[one] for one in places[:EXAMINED_ROWS, None]])

    def __add__(self, later: "Strangers") -> "Strangers":
        return Strangers(self.count + later.count, (self.examples + later.examples)[:EXAMINED_ROWS])

    def warnings(self, model: Predictor, rows: int) -> list[str]:
        """Return a warning that names the columns to blame, if far more of `rows` are unfamiliar than is usual."""
        if self.count <= 2 + 0.05 * rows:
            return []
        examples = (row.without_html(model.encoder.html_columns) for row in self.examples)
        blame = Counter(name for row in examples for name in sorted(_causes(model, row)))
        names = [name for name, count in blame.most_common() if count >= LEAST_BLAME * max(blame.values())]
        return [
            f"{self.count:,} rows are unlike any in training, where 1% is usual, because of {listed(names)}. "
            "Check their units or subject."
        ]
