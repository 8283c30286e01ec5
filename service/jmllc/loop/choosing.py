"""Choose the rows that are most worth tagging, and say whether more are worth it."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from jmllc.commands import Progress, silent
from jmllc.core.arrays import Array, Matrix, lowest, scrambled, slices, stacked, with_entries
from jmllc.core.kernels import Kernel, distance_total, inner_products, paper_bandwidth, squared_distances
from jmllc.data.kept_columns import KeptInput
from jmllc.errors import StoreError
from jmllc.judge.expected import Expectation
from jmllc.model.card import Encoding, is_unmeasured
from jmllc.model.decisions import AS_TRAINED, USUAL_TARGET, Choice
from jmllc.model.predictor import Model
from jmllc.model.schema import Rows, Schema
from jmllc.model.sentences import EncoderBlock
from jmllc.model.words import TextBlock
from jmllc.store.versions import Store
from jmllc.training.features import FeatureSet
from jmllc.training.split import near_copies
from jmllc.training.text_features import EncodedText, fit_text, rows_with_terms

NOISE = 0.3  # the labels' variance, as a share of the prior's
LEAST_VARIANCE = 1e-4  # of the prior, as a share of the kernel's values, or their rounding would outweigh the noise

SCORED = 20_000  # rows of a larger pool, drawn at random
CANDIDATES = 3000  # of those, among which the choice is made
SUPPORT_ROWS = 1000
ROWS_TO_LEARN = 2  # the training rows that halve what is left to learn of a term
SCORED_AT_A_TIME, SCORED_CHARACTERS = 256, 2**17  # so that the trainer can pause soon, even among long texts
COMPARED_CHARACTERS = 2**19  # of all the candidates together. The start of a long text shows its subject.

COMPARED_ROWS = 2000  # that the earlier model scores


# Find the rows that, once labelled, would most reduce a kernel model's uncertainty about all the others.


def label_uncertainty(probabilities: Array, rates: Array) -> Array:
    """Return the sum of each row's label variances.

    Each variance is divided by its label's rate, so that rare labels count as much as common ones.
    """
    return np.asarray(probabilities * (1 - probabilities) @ (1 / rates))


def _posterior(K: Array, count: int) -> Array:
    """Return the covariance of the first `count` rows once the rest are labelled. K is overwritten."""
    least = max(LEAST_VARIANCE * float(K.diagonal().mean()), 1e-100)  # The candidates may all be alike.
    means = K[:, :count].mean(axis=1)  # the bias accounts for what all rows share
    K -= means
    K -= (means - means[:count].mean())[:, None]
    K /= max(float(K.diagonal()[:count].mean()), least)
    C, across = K[:count, :count], K[count:, :count]
    if len(across):
        C -= across.T @ np.linalg.solve(K[count:, count:] + NOISE * np.eye(len(across)), across)
    return C


def most_informative(K: Array, weights: Array, wanted: int, kinds: Array | None = None) -> Array:
    """Return the indices of the candidates that most reduce the weighted sum of all candidates' posterior variances.

    The choice is greedy. A chosen row lowers the variance of those that resemble it, so the next one is unlike it.

    Args:
        K: The kernel among the candidates and then the rows that are already labelled. It is overwritten.
        weights: How much each candidate's variance matters.
        wanted: How many to choose.
        kinds: A number for each candidate. No kind is chosen again while another has been chosen less often.
    """
    C = _posterior(K, len(weights))
    variances = C.diagonal().copy()
    gains = np.einsum("ij,ij,j->i", C, C, weights)
    # The covariance is now C − UᵀU, which is never formed.
    U = np.zeros((min(wanted, len(C)), len(C)))
    chosen = np.zeros(len(U), int)
    turns = np.zeros(len(C))  # how often each candidate's kind has been chosen
    for step in range(len(U)):
        chosen[step] = best = np.where(turns == turns.min(), gains / (variances + NOISE), -np.inf).argmax()
        if kinds is not None:
            turns[kinds == kinds[best]] += 1
        turns[best] = np.inf
        u = (C[best] - U[:step, best] @ U[:step]) / np.sqrt(variances[best] + NOISE)
        weighted = weights * u
        gains += u * (u * (u @ weighted) - 2 * (C @ weighted - (U[:step] @ weighted) @ U[:step]))
        variances -= u * u
        U[step] = u
    return chosen


# Choose the rows of a pool that are most worth tagging.

Fetch = Callable[[Array], Iterable[Rows]]  # It reads the rows at some ascending places of a file, or of the queue.


def _uncertainties(expectation: Expectation, rows: Iterable[Rows], progress: Progress = silent) -> Array:
    """Score the rows, add them to `expectation`, and return a positive uncertainty for each."""
    card = expectation.model.card
    rates = np.array(card["training_rates"]) + 1 / max(1, card["data"]["rows"])
    uncertainties: list[float] = []
    for some in rows:
        characters = max(1, sum(map(len, some.strings.flat)))
        for part in slices(len(some), min(SCORED_AT_A_TIME, SCORED_CHARACTERS * len(some) // characters)):
            uncertainties += label_uncertainty(expectation.add(some[part]).probabilities, rates).tolist()
            progress(f"Scoring: {len(uncertainties):,} rows")
    return np.asarray(np.array(uncertainties) + 1e-12)


def _shortlist(uncertainties: Array, hashes: Array) -> tuple[Array, Array]:
    """Return the sorted indices of the most uncertain rows and a sample of the rest, and how many each stands for."""
    stands_for = np.ones(len(uncertainties))
    if len(uncertainties) > CANDIDATES:
        rest = np.argsort(-uncertainties, kind="stable")[CANDIDATES // 3 :]
        sampled = rest[lowest(hashes[rest], CANDIDATES - CANDIDATES // 3)]
        stands_for[rest] = 0
        stands_for[sampled] = len(rest) / len(sampled)
    kept = np.flatnonzero(stands_for)
    return kept, stands_for[kept]


def _new_wording(block: TextBlock, rows: Rows, trained_rows: int) -> Matrix:
    """Encode texts in their own vocabulary, where a term counts for less the more training rows had it.

    The model's vocabulary would be blind to a new subject.
    """
    own = fit_text(rows.strings[:, block.column], block.column)
    X = own.encode(rows)
    return with_entries(X, X.data / np.sqrt(1 + rows_with_terms(own, block, trained_rows)[X.indices] / ROWS_TO_LEARN))


def _model_kernel(model: Model, rows: Rows) -> Array:
    """Return the model's kernel among these rows, followed by a sample of its support rows if it has any."""
    encoder, support = model.encoder, model.scorer.support
    if support is None:
        trained = model.card["data"]["rows"] + (model.card["weak"]["learned_rows"] if "weak" in model.card else 0)
        blocks = list(zip(encoder.blocks, encoder.weights, strict=True))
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
    """Return a kernel among rows when there is no model: by shared words for texts, and by distance for a table."""
    columns = {feature.name: at for at, feature in enumerate(schema.textual) if feature.type == "text"}
    texts = {name: EncodedText.of(fit_text(rows.strings[:, at], at), rows, rows[:1]) for name, at in columns.items()}
    features = FeatureSet(schema, rows, texts)
    X = features.encoded(features.encoder(Encoding("standard")))
    if texts:
        return inner_products(X, X)
    D = squared_distances(X, X)
    return Kernel("exponential", paper_bandwidth(distance_total("exponential", D), len(D))).overwrite(D)


def _openings(rows: Rows, columns: list[int]) -> Rows:
    """Return the rows with their longest texts cut, all to one length, until they fit in COMPARED_CHARACTERS."""
    texts = rows.strings[:, columns]
    lengths = np.sort(list(map(len, texts.flat)))
    totals = lengths.cumsum() + lengths * np.arange(len(lengths))[::-1]  # if they were cut to each length
    if not len(lengths) or totals[-1] <= COMPARED_CHARACTERS:
        return rows
    most = int(np.interp(COMPARED_CHARACTERS, [0, *totals], [0, *lengths]))
    strings = rows.strings.copy()
    strings[:, columns] = np.frompyfunc(lambda text: text[:most], 1, 1)(texts)
    return replace(rows, strings=strings)


def choose(
    expectation: Expectation | None,
    schema: Schema,
    fetch: Fetch,
    places: Array,
    count: int,
    seed: int,
    progress: Progress,
) -> tuple[Array, Rows]:
    """Return the places of the `count` rows that teach most, the most useful first, and those rows.

    With an `expectation`, its model scores all the rows at `places`, and they are added to it. Uncertainty only weights
    the rows and does not rank them, because uncertain rows resemble each other. Of near copies, one is chosen until no
    others are left.
    """
    model = expectation.model if expectation else None
    uncertainties = _uncertainties(expectation, fetch(places), progress) if expectation else np.ones(len(places))
    progress("Choosing")
    kept, stands_for = _shortlist(uncertainties, scrambled(places, seed))
    rows = Rows.joined(list(fetch(places[kept])))
    visible = rows.without_html(model.encoder.html_columns if model else schema.text_columns)
    visible = _openings(visible, schema.text_columns)
    kinds = near_copies(schema, visible, keeps_large=True)
    progress("Choosing: comparing the candidates")
    K = _model_kernel(model, visible) if model else _plain_kernel(schema, visible)
    progress("Choosing: ranking them")
    best = most_informative(K, uncertainties[kept] * stands_for, count, kinds)
    return places[kept][best], rows[best]


# Say whether more tagging is worth it, from how much of a pool the model would tag unaided now and a round ago.


def overall_choice(model: Model) -> Choice:
    """Return the usual overall precision if the model can promise one, and otherwise no options."""
    return Choice(precision=USUAL_TARGET) if model.postprocessing.promises_overall else AS_TRAINED


def earlier_model(store: Store, model: Model) -> Model | None:
    """Return the latest earlier version that learned from fewer rows, provided that it takes the same features."""
    versions = store.versions()
    if model.version not in versions:
        return None
    rows = model.card["data"]["rows"]
    for name in reversed(versions[: versions.index(model.version)]):
        if (card := store.card(name)) and card["data"]["rows"] < rows and not is_unmeasured(card):
            with suppress(StoreError):
                earlier = store.load(name)
                return earlier if earlier.schema.kinds == model.schema.kinds else None
    return None


def outlook(now: Expectation, earlier: Model | None, pool: KeptInput, places: Array) -> str:
    """Say in words how much of the pool the model is expected to tag unaided, and how an earlier model compares.

    The rows at `places` must already have been added to `now`.
    """
    if not now.choice.precision:
        return f"{now.model.version} cannot say how much it would tag unaided. Train it again."
    if now.withheld:
        return f"No share of tags that are applied unaided can be expected: {now.withheld}."
    share = now.promise()["recall"]
    sentence = (
        f"From {now.model.card['data']['rows']:,} rows, {now.model.version} is expected to apply {share:.0%} of this "
        f"pool's tags unaided, at a precision of {USUAL_TARGET:.0%} overall."
    )
    if earlier is None or not earlier.postprocessing.promises_overall:
        return sentence
    then = Expectation(earlier, overall_choice(earlier))
    _uncertainties(then, pool.rows_at(places[:: 1 + (len(places) - 1) // COMPARED_ROWS]))
    if then.withheld:
        return f"{sentence} No earlier figure can be expected: {then.withheld}."
    before = then.promise()["recall"]
    change = round(100 * share) - round(100 * before)
    moved = f"{'up' if change > 0 else 'down'} from {before:.0%}" if change else "the same as"
    rows = earlier.card["data"]["rows"]
    return f"{sentence} That is {moved} with {earlier.version}, which learned from {rows:,} rows."
