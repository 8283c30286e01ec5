"""Features from a text's tokens. With several tags, each hangs on a few words, which the mean vector blurs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, unit_rows
from jmllc.model.blocks.sentences import Embedded, EmbeddingBlock, SentenceEncoder
from jmllc.model.inputs.schema import Rows

SHARPNESS = 8
MATCHES_AT_A_TIME = 2**22


def unit_tokens(texts: list[Embedded], mean: Array) -> tuple[Array, Array]:
    """All their tokens, less the mean one and at length 1, and where each text's start."""
    lengths = np.array([len(text.tokens) for text in texts])
    return unit_rows(np.vstack([text.tokens for text in texts], dtype=np.float32) - mean), lengths.cumsum() - lengths


def best_matches(texts: list[Embedded], mean: Array, probes: Array) -> Array:
    """(texts, probes): the highest cosine between each probe and any token of each text."""
    matches, longest = np.empty((len(texts), len(probes))), max((len(text.tokens) for text in texts), default=1)
    for part in slices(len(texts), MATCHES_AT_A_TIME // (longest * len(probes))):
        tokens, starts = unit_tokens(texts[part], mean)
        matches[part] = [cosines.max(axis=0) for cosines in np.split(tokens @ probes.T, starts[1:])]
    return matches


@dataclass(frozen=True)
class TokenBlock:
    """How near the text's nearest token comes to each anchor, centred and at length 1.

    The anchors are random directions. Tokens of the training rows would make held-out rows look unlike new ones.
    """

    column: int
    encoder: SentenceEncoder
    mean: Array  # of the training tokens
    anchors: Array  # (width, d), of ±1
    centre: Array

    @property
    def width(self) -> int:
        return len(self.anchors)

    @cached_property
    def _probes(self) -> Array:
        return np.asarray(unit_rows(self.anchors.astype(np.float32)))

    def nearness(self, rows: Rows) -> Array:
        matches = best_matches(self.encoder.read_column(rows, self.column), self.mean, self._probes)
        return np.asarray(np.exp(SHARPNESS * matches))

    def encode(self, rows: Rows) -> Matrix:
        return unit_rows(self.nearness(rows) - self.centre)


@dataclass(frozen=True)
class NameBlock:
    """For each label, the mean over its name's tokens of each one's best match in the text, centred and scaled."""

    column: int
    encoder: SentenceEncoder
    mean: Array  # of the training tokens
    tokens: Array  # of all the names, as `unit_tokens` gives them
    starts: Array
    centre: Array
    scale: float

    @property
    def width(self) -> int:
        return len(self.starts)

    def encode(self, rows: Rows) -> Matrix:
        matches = best_matches(self.encoder.read_column(rows, self.column), self.mean, self.tokens)
        means = np.add.reduceat(matches, self.starts, axis=1) / np.diff(self.starts, append=len(self.tokens))
        return (means - self.centre) * self.scale


EncoderBlock = EmbeddingBlock | TokenBlock | NameBlock
