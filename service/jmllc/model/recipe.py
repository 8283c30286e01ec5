"""All that a search decides, as plain data. A model keeps its recipe, so that a refit needs no search."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from jmllc.core.alternation import Loss, Penalties
from jmllc.core.kernels import KernelName
from jmllc.model.blocks.numbers import Scale

Preset = Literal["auto", "paper"]
Solver = Literal["auto", "eigen", "krylov", "landmarks"]
Goal = Literal["micro-f1", "macro-f1", "hamming"]


@dataclass(frozen=True)
class ColumnWeights:
    """A factor for each encoded column of the table.

    They are learned from labels, so the held-out scores of those rows are optimistic. The same factors learned
    without each fold of the rows measure by how much, in this fit and in any later one that has some of the rows.
    """

    columns: list[str]
    factors: list[float]
    blind_factors: list[list[float]]  # learned without each fold
    folds: list[list[int]]  # short hashes of each fold's rows


@dataclass(frozen=True)
class Encoding:
    scale: Scale
    emphasis: dict[str, float] = field(default_factory=dict)  # on a block, beyond the weight that balances it
    column_weights: ColumnWeights | None = None


@dataclass(frozen=True)
class Method:
    """The options that are never searched for."""

    preset: Preset
    loss: Loss
    solver: Solver
    landmarks: int | None
    optimize: Goal
    seed: int
    encoder: str | None
    exact_encoder: bool = False


@dataclass(frozen=True)
class Recipe:
    method: Method
    encoding: Encoding
    kernel: KernelName
    sigma: float | None  # None is the paper's: the mean distance
    name_strength: float = 0  # what a text that is just a label's name adds to that label's score, before any fit
    ridge: float | None = None  # the search's, on its sample
    penalties: Penalties | None = None  # None until the ridge's neighbours have been tried on all the rows
    exclusive: list[list[str]] | None = None  # as they were written, so that a glob takes in new labels

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`."""
        weights = saved["encoding"]["column_weights"]
        parts: dict[str, Any] = {
            "method": Method(**saved["method"]),
            "encoding": Encoding(**saved["encoding"] | {"column_weights": weights and ColumnWeights(**weights)}),
            "penalties": Penalties(**saved["penalties"]),
        }
        return cls(**saved | parts)


@dataclass(frozen=True)
class PartialRecipe:
    """What a model in format 1 can lend to a refit."""

    method: Method
    kernel: KernelName
    scale: Scale
    settings: dict[str, Any]  # those options that still hold without its weights, which it did not keep
