"""Put a fit, its thresholds and the bounds of familiar rows together as a predictor."""

from collections import Counter
from dataclasses import replace

import numpy as np

from jmllc.core.arrays import Array, Matrix, is_sparse, slices, squared_norms
from jmllc.core.solver import base_bias
from jmllc.core.targets import PairSums
from jmllc.data.dataset import Batch, Dataset
from jmllc.model.familiarity import (
    COMMON,
    OPENING_CHARACTERS,
    PHRASE_WORDS,
    Gaps,
    Spread,
    Wording,
    Words,
    empty_cells,
    usualness,
)
from jmllc.model.predictor import Predictor
from jmllc.model.schema import Rows, content_keys
from jmllc.model.scorer import Familiar, Scorer, Scores, SinglePrecision
from jmllc.model.words import UNSPACED
from jmllc.training.features import described
from jmllc.training.fitting import Fit

UNFAMILIAR_SHARE = 0.01
DISTANCE_ROWS = 1500
MOST_FAMILIAR_ROWS = 5000
ALWAYS_USUAL = 0.5  # texts from a template would otherwise make a single new word unfamiliar
BOILERPLATE_SHARE, BOILERPLATE_ROWS = 0.2, 300
WORD_CHARACTERS = 6  # about, so that the opening can be lengthened by what the boilerplate takes
LONGEST_OPENING = 3000

SINGLE_PRECISION_AGREEMENT = 2.5e-5


# Bounds on distances, words and numbers. A row outside them is flagged as unfamiliar.


def familiar_region(fit: Fit, scorer: Scorer) -> Familiar | None:
    """Return bounds on distance and length that about 99% of ordinary rows meet.

    The distances are those from training rows to the nearest support row outside their own group. The result is None
    for a linear model, or if no such row exists.
    """
    if scorer.support is None:
        return None
    rows = fit.some_rows(DISTANCE_ROWS)
    codes = fit.setup.split.groups(fit.dataset.sample).codes
    nearest = np.empty(len(rows))
    for part in slices(len(rows), min(2**22 // len(scorer.coef), fit.setup.probed_rows)):
        D = scorer.separations(fit.X[rows[part]])
        D[codes[rows[part], None] == codes[fit.decomposition.support_rows]] = np.inf
        nearest[part] = D.min(axis=1)
    if not np.isfinite(nearest).any():
        return None
    lengths = squared_norms(fit.X)
    farthest = np.quantile(nearest[np.isfinite(nearest)], 1 - UNFAMILIAR_SHARE, method="higher")
    # Only sparse or wide rows are never near the origin by nature.
    shortest = np.quantile(lengths, 0.001) / 4 if is_sparse(fit.X) or fit.X.shape[1] >= 50 else 0
    margin = 1e-5 * lengths.mean()  # for rounding, where rows repeat exactly
    return Familiar(float(farthest + margin), float(shortest))


def _count_groups(row_of: Array, hashes: Array, group_of: Array) -> tuple[Array, Array, Array]:
    """Return the distinct hashes, each given hash's index among them, and how many groups of rows have each."""
    distinct, place_of = np.unique(hashes, return_inverse=True)
    return distinct, place_of, np.bincount(np.unique(place_of * len(group_of) + group_of[row_of]) // len(group_of))


def _boilerplate(texts: Array) -> tuple[Array | None, int]:
    """Return the hashes of any phrases that many texts share, as in a banner, and how many characters to read.

    The number of characters is raised by about what those phrases take, so that a text is read beyond them.
    """
    words = Words.of(texts, LONGEST_OPENING)
    starts, hashes = words.phrases(PHRASE_WORDS)
    phrases, _, counts = _count_groups(words.row_of[starts], hashes, np.arange(len(texts)))
    phrases = phrases[counts >= max(COMMON, BOILERPLATE_SHARE * len(texts))]
    if not len(phrases):
        return None, OPENING_CHARACTERS
    taken = np.bincount(words.row_of, minlength=len(texts))
    taken -= np.bincount(words.without(phrases).row_of, minlength=len(texts))
    return phrases, min(OPENING_CHARACTERS + WORD_CHARACTERS * int(np.quantile(taken, 0.9)), LONGEST_OPENING)


def _fit_wording(
    texts: Array, columns: list[int], group_of: Array, share: float, boilerplate: Array | None, opening: int
) -> Wording | None:
    """Return a check of the texts' terms that about `share` of ordinary rows fail, or None if they have no terms.

    To set the bound, each row is compared with the terms of the other groups only.
    """
    row_of, hashes = Words.of(texts, opening).without(boilerplate).terms()
    if not len(hashes):
        return None
    terms, term_of, counts = _count_groups(row_of, hashes, group_of)
    found = usualness(row_of, counts[term_of] - 1, len(texts))
    return Wording(
        columns=columns,
        hashes=terms,
        counts=np.minimum(counts, COMMON).astype(np.uint8),
        least_usual=min(float(np.nanquantile(found, share, method="lower")), ALWAYS_USUAL),
        may_be_blank=bool(np.isnan(found).mean() > share / 2),
        unspaced=UNSPACED,
        boilerplate=boilerplate,
        opening=opening,
    )


def _wording(rows: Rows, columns: list[int], group_of: Array, share: float) -> Wording | None:
    """Return a check of the terms in these columns of strings, which ignores boilerplate where it can.

    If templates are all that the texts have in common, as in a log, they are kept, since they make a text familiar.
    """
    texts = rows.strings[:, columns]
    boilerplate, opening = _boilerplate(texts[:: 1 + len(texts) // BOILERPLATE_ROWS])
    wording = _fit_wording(texts, columns, group_of, share, boilerplate, opening)
    if boilerplate is not None and not (wording and wording.least_usual):
        return _fit_wording(texts, columns, group_of, share, None, OPENING_CHARACTERS)
    return wording


def _moments(numbers: Matrix) -> tuple[Array, Array]:
    """Return each column's mean and variance. Missing values are skipped, or count as 0 in a sparse matrix."""
    if not is_sparse(numbers):
        masked = np.ma.masked_invalid(numbers)
        return masked.mean(axis=0).filled(0), masked.var(axis=0).filled(0)
    rows, width = numbers.shape
    values = np.nan_to_num(numbers.data)
    means, squares = (np.bincount(numbers.indices, values**power, width) / rows for power in (1, 2))
    return means, np.maximum(squares - means**2, 0)


def _spread(batch: Batch, dates: list[int], group_of: Array, share: float) -> Spread:
    """Return a check of a row's standardised distance from the mean, which about `share` of ordinary rows fail.

    Half of the rows give the moments and the other half the bound, because wide rows fit their own moments too well.
    """
    numbers = batch.rows.all_numbers
    second_half = group_of % 2 == 1
    means, variances = _moments(numbers[~second_half])
    varying = variances > 1e-24 * means**2
    varying[dates] = False
    spread = Spread(means, varying / np.sqrt(np.where(varying, variances, 1)), np.inf)
    distances = spread.distances(numbers[second_half] if second_half.any() else numbers)
    return replace(spread, farthest=float(np.quantile(distances, 1 - share, method="higher")) * (1 + 1e-9))


def familiarity_checks(fit: Fit) -> tuple[Wording | None, Spread | None]:
    """Return the checks that flag unfamiliar texts and unfamiliar numbers. Either is None if it is not needed.

    A linear model has no support rows to measure distances from, so its categories and numbers are checked here too.
    """
    schema = fit.dataset.schema
    batch = fit.dataset.sample.sampled(MOST_FAMILIAR_ROWS, 1)
    linear = fit.decomposition.support is None
    columns = schema.text_columns or (list(range(len(schema.textual))) if linear else [])
    if not columns and not linear:
        return None, None
    with_spread = linear and (len(schema.numeric) > len(schema.date_columns) or bool(schema.vectors))
    group_of = fit.setup.split.timeless.groups(batch).codes
    checks = [bool(columns), with_spread, not linear]  # of terms, of numbers, and of the distance from the support rows
    share = UNFAMILIAR_SHARE / checks.count(True)
    return (
        _wording(batch.rows.without_html(schema.text_columns), columns, group_of, share) if columns else None,
        _spread(batch, schema.date_columns, group_of, share) if with_spread else None,
    )


def _rarest(counts: Array, allowed: float) -> Array:
    """Mark as many of the counts as possible, the lowest first, whose sum stays within what is `allowed`."""
    order = np.argsort(counts, kind="stable")
    marked = np.zeros(len(counts), bool)
    marked[order] = np.cumsum(counts[order]) <= allowed
    return marked


def usual_gaps(dataset: Dataset) -> Gaps | None:
    """Return the check for unusual empty cells and new categories, or None for sparse rows, which have only zeros.

    The share of rows whose category occurs just once estimates the share of later rows that will have a new one.
    """
    if dataset.schema.sparse:
        return None
    rows = dataset.sample.rows
    empty = empty_cells(rows)
    allowed = UNFAMILIAR_SHARE / 2 * len(rows)
    columns = [at for at, feature in enumerate(dataset.schema.textual) if feature.type == "category"]
    counted = [Counter(rows.strings[:, at].tolist()) for at in columns]
    singletons = np.array([sum(count == 1 for count in counts.values()) for counts in counted], int)
    closed = zip(columns, counted, _rarest(singletons, allowed), strict=True)
    # A blank is judged as a gap, and not as a category.
    categories = {at: sorted({"", *counts}) for at, counts, is_closed in closed if is_closed}
    return Gaps(_rarest(empty.sum(axis=0), allowed), int(empty.sum(axis=1).max(initial=0)), categories)


# Scoring in float32.


def in_single_precision(fit: Fit, scorer: Scorer) -> tuple[Scorer, SinglePrecision | None]:
    """Return the scorer to use and any float32 copy of it. Both agree with float64 on some training rows.

    For sparse rows the scorer itself may get a float32 index. For dense rows it is unchanged, and there may be a copy.
    """
    if scorer.support is None:
        return scorer, None
    # Rounding would swamp the exponents. Differences lose far less than the squares of the other kernels do.
    farthest = (300 if scorer.kernel.name == "laplacian" else 30) * scorer.kernel.sigma
    if np.sqrt(squared_norms(scorer.support).max()) > farthest or not 1e-9 < scorer.kernel.sigma < 1e9:
        return scorer, None
    X = fit.X[fit.some_rows(min(400, fit.setup.probed_rows))]
    exact = scorer.score(X).values

    def agrees(found: Scores) -> bool:
        return bool(np.abs(found.values - exact).max() <= SINGLE_PRECISION_AGREEMENT)

    if is_sparse(X):
        single = replace(scorer, support=scorer.support.astype(np.float32), single_index=True)
        return (single if agrees(single.score(X)) else scorer), None
    candidates = (SinglePrecision.of(scorer, coef_type) for coef_type in (np.float32, np.float64))
    return scorer, next((candidate for candidate in candidates if agrees(candidate.score(X, scorer))), None)


# The predictor.


def predictor_of(fit: Fit) -> Predictor:
    """Build the predictor for a fit, with the checks that flag unfamiliar rows."""
    solution, thresholds, held = fit.solution, fit.thresholds, fit.held_out.batch
    dataset = fit.setup.dataset
    alpha, coef = solution.alpha, solution.coef
    if fit.setup.options.tuned and fit.setup.features.texts and is_sparse(fit.X) and fit.recipe.kernel == "linear":
        alpha, coef = alpha.astype(np.float32), coef.astype(np.float32)  # a vocabulary's weights are most of a model
    scorer = fit.decomposition.scorer(coef, solution.intercept - thresholds.shift)
    scorer, single = in_single_precision(fit, replace(scorer, familiar=familiar_region(fit, scorer)))
    errors = (held.Y - fit.decisions.probabilities) * fit.varying
    wording, spread = familiarity_checks(fit)
    sample, support = fit.dataset.sample, fit.decomposition.support_rows
    ids = fit.dataset.row_numbers(sample) if sample.ids is None else sample.ids
    trained_keys = None
    if not fit.unmeasured.all():
        trained_keys = np.unique(content_keys(sample.rows, loose=True) if fit.keys is None else fit.keys)
    recurring = sample.rows[fit.setup.split.recurring(content_keys(sample.rows))]
    return Predictor(
        label_names=dataset.label_names,
        schema=described(dataset.schema, dataset.sample.rows),
        reading=dataset.reading,
        encoder=fit.encoder,
        scorer=scorer,
        single_precision=single,
        wording=wording,
        spread=spread,
        gaps=usual_gaps(fit.dataset),
        calibration=thresholds.folded(),
        postprocessing=thresholds.postprocessing,
        alpha=alpha,
        S=solution.S,
        b=base_bias(solution.S, scorer.intercept),
        cooccurrence=fit.labels.correlations,
        residual=PairSums.of(errors, held.targets.known).correlations,
        support_ids=[] if support is None else ids[support].tolist(),
        support_labels=None if support is None else np.packbits(sample.Y[support], axis=1),
        trained_keys=trained_keys,
        recurring_keys=np.unique(content_keys(recurring, loose=True)),
        weak=None,
    )
