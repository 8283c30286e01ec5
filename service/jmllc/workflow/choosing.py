"""Choose the rows of a pool that are most worth tagging."""

from dataclasses import dataclass

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, stacked, with_entries
from jmllc.core.design import label_doubt, most_informative
from jmllc.core.hashing import lowest, scrambled
from jmllc.core.kernels import Kernel, distance_total, inner_products, paper_bandwidth, squared_distances
from jmllc.data.reading.pool import Pool
from jmllc.model.blocks.text import TextBlock
from jmllc.model.blocks.tokens import EncoderBlock
from jmllc.model.inputs.schema import Rows, Schema
from jmllc.model.model import Model
from jmllc.model.recipe import Encoding
from jmllc.training.encoding.encoded_text import EncodedText
from jmllc.training.encoding.feature_set import FeatureSet
from jmllc.training.encoding.vocabulary import fit_text, rows_with_terms
from jmllc.training.held_out.copies import near_copies
from jmllc.training.options import Progress
from jmllc.workflow.judging.expected import Expectation

SCORED = 20_000  # rows of a larger pool, drawn at random
CANDIDATES = 3000  # of those, among which the choice is made
SUPPORT_ROWS = 1000
ROWS_TO_LEARN = 2  # the training rows that halve what is left to learn of a term
ROWS_AT_A_TIME = 256


@dataclass(frozen=True)
class Chosen:
    places: Array  # in the pool, the most useful first
    rows: Rows


def doubts_in(model: Model, probabilities: Array) -> Array:
    rates = np.array(model.card["training_rates"]) + 1 / model.card["data"]["rows"]
    return label_doubt(probabilities, rates) + 1e-12


def doubts_of(expectation: Expectation, pool: Pool, places: Array, progress: Progress) -> Array:
    """The rows are added to `expectation` on the way."""
    doubts: list[float] = []
    for rows in pool.rows(places):
        for part in slices(len(rows), ROWS_AT_A_TIME):
            doubts += doubts_in(expectation.model, expectation.add(rows[part]).probabilities).tolist()
            progress(f"Scoring: {len(doubts):,} of {len(places):,} rows")
    return np.array(doubts)


def _shortlist(doubts: Array, hashes: Array) -> tuple[Array, Array]:
    """The most doubtful rows and a random sample of the rest, in order, with how many rows each stands for."""
    stands_for = np.ones(len(doubts))
    if len(doubts) > CANDIDATES:
        rest = np.argsort(-doubts, kind="stable")[CANDIDATES // 3 :]
        sampled = rest[lowest(hashes[rest], CANDIDATES - CANDIDATES // 3)]
        stands_for[rest] = 0
        stands_for[sampled] = len(rest) / len(sampled)
    kept = np.flatnonzero(stands_for)
    return kept, stands_for[kept]


def _new_wording(block: TextBlock, rows: Rows, trained_rows: int) -> Matrix:
    """The texts in their own vocabulary, where a term counts for less the more training rows had it.

    The model's vocabulary would be blind to a new subject.
    """
    own = fit_text(rows.strings[:, block.column], block.column)
    X = own.encode(rows)
    return with_entries(X, X.data / np.sqrt(1 + rows_with_terms(own, block, trained_rows)[X.indices] / ROWS_TO_LEARN))


def _model_kernel(model: Model, rows: Rows) -> Array:
    """Among these rows, and then some of the model's support rows. A linear model has none."""
    encoder, support = model.encoder, model.scorer.support
    if support is None:
        trained, blocks = model.card["data"]["rows"], list(zip(encoder.blocks, encoder.weights, strict=True))
        # Nothing says which of an encoder's directions have been learned, so each round would choose the same ones.
        blocks = [(block, weight) for block, weight in blocks if not isinstance(block, EncoderBlock)] or blocks
        parts = [
            w * (_new_wording(b, rows, trained) if isinstance(b, TextBlock) else b.encode(rows)) for b, w in blocks
        ]
        X = stacked(parts, 1)
    else:
        sampled = lowest(scrambled(np.arange(support.shape[0]), 0), SUPPORT_ROWS)
        X = stacked([encoder.encode(rows), support[sampled]], 0)
    return model.scorer.kernel.between(X, X)


def _plain_kernel(schema: Schema, rows: Rows) -> Array:
    """With no model to say what matters: shared words for texts, and nearness for a table."""
    columns = {feature.name: at for at, feature in enumerate(schema.textual) if feature.type == "text"}
    texts = {name: EncodedText.of(fit_text(rows.strings[:, at], at), rows, rows[:1]) for name, at in columns.items()}
    features = FeatureSet(schema, rows, texts)
    X = features.encoded(features.encoder(Encoding("standard")))
    if texts:
        return inner_products(X, X)
    D = squared_distances(X, X)
    return Kernel("exponential", paper_bandwidth(distance_total("exponential", D), len(D))).overwrite(D)


def most_useful(model: Model | None, schema: Schema, rows: Rows, weights: Array, count: int) -> Array:
    """Return the places of the `count` rows that teach most. Of near copies, one is chosen until no others are left."""
    rows = rows.without_html(model.encoder.html_columns if model else schema.text_columns)
    K = _model_kernel(model, rows) if model else _plain_kernel(schema, rows)
    return most_informative(K, weights, count, near_copies(schema, rows, keeps_large=True))


def choose(model: Model | None, pool: Pool, places: Array, doubts: Array, count: int, seed: int) -> Chosen:
    """`count` of the rows at `places`. Doubt only weighs what is to be learned: doubtful rows resemble each other."""
    kept, stands_for = _shortlist(doubts, scrambled(places, seed))
    rows = Rows.joined(list(pool.rows(places[kept])))
    best = most_useful(model, pool.source.reader.schema, rows, doubts[kept] * stands_for, count)
    return Chosen(places[kept][best], rows[best])
