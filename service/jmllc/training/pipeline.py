"""Dataset in, model out: fit, calibrate, set thresholds and write the card."""

import platform
import time
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np

from jmllc import __version__
from jmllc.core.arrays import Array, sigmoid
from jmllc.core.measures import correlations
from jmllc.core.solver import KEEP_S, base_bias, solve
from jmllc.data.dataset import Dataset, scrambled
from jmllc.data.source import Map
from jmllc.errors import InputError
from jmllc.model.blocks.sentences import EmbeddingBlock
from jmllc.model.model import Model
from jmllc.training.encoding.table_blocks import described
from jmllc.training.fitting import Fit, Fitter
from jmllc.training.held_out.split import group_keys
from jmllc.training.options import Goal, Progress, TrainOptions, silent
from jmllc.training.report.checks import copied_labels, familiar_region, single_precision_twin, suspects
from jmllc.training.report.figures import RULE_FOLDS, Verdicts, estimate
from jmllc.training.rules.calibration import base_rate_logits
from jmllc.training.rules.thresholds import fit_rule

NEWEST_SHARE = 0.2
NOT_CONVERGED = "The alternation stopped at its limit before it converged. A larger lambda3 converges sooner."


@dataclass(frozen=True)
class Trained:
    model: Model
    suspects: list[dict[str, Any]]


def _goal(options: TrainOptions) -> Goal | None:
    return options.optimize if options.tuned else None


def _varying(fit: Fit) -> Array:
    return np.asarray(np.abs(fit.decomposition.basis.label_means) < 1)


def _base_logits(fit: Fit) -> Array:
    return base_rate_logits(fit.together.diagonal(), fit.decomposition.basis.rows)


def _held_out_estimate(fit: Fit, options: TrainOptions) -> dict[str, Any]:
    held = fit.held
    codes = np.unique(group_keys(held, fit.natural_repeats), return_index=True, return_inverse=True)
    fold_of = scrambled(codes[1][codes[2]], options.seed) % np.uint64(RULE_FOLDS)
    model, independent = (
        Verdicts.cross_fitted(scores, held.Y, fold_of, _goal(options), _varying(fit))
        for scores in (fit.scores, fit.independent_scores)
    )
    apart = [*([] if fit.natural_repeats else ["duplicates"]), *([] if held.groups is None else ["groups"])]
    method = fit.method + (f", with {' and '.join(apart)} held out together" if apart else "")
    return estimate(method, fit.dataset.label_names, held.Y, model, independent, _base_logits(fit))


def _newest_estimate(
    dataset: Dataset, options: TrainOptions, progress: Progress, cluster: Map | None
) -> dict[str, Any]:
    """Do the whole job on the older rows, and judge it on the newest."""
    assert dataset.sample.times is not None
    times = np.sort(dataset.sample.times)
    later = times[times > times[1]]
    if not len(later):
        raise InputError("--time needs at least two rows that are older than the newest.")
    cutoff = max(times[int(len(times) * (1 - NEWEST_SHARE))], later[0])
    newest = dataset.sample[dataset.sample.times >= cutoff]
    fit = Fitter(dataset.where(lambda batch: np.asarray(batch.times) < cutoff), options, progress, cluster).fit()
    X, whole = fit.encoder.encode(newest.rows), fit.decomposition
    independent = solve(whole.basis, fit.dataset.sample.signs, options.loss, fit.penalties, KEEP_S)
    model, without_S = (
        Verdicts.by(
            fit_rule(held_scores, fit.held.Y, _goal(options), _varying(fit)),
            whole.scorer(solution.coef, solution.intercept).score(X).values,
        )
        for solution, held_scores in ((fit.solution, fit.scores), (independent, fit.independent_scores))
    )
    method = "the newest rows, scored by a model trained and tuned on the older ones"
    return estimate(method, dataset.label_names, newest.Y, model, without_S, _base_logits(fit))


def _settings(fit: Fit, options: TrainOptions) -> dict[str, Any]:
    kernel, support = fit.decomposition.kernel, fit.decomposition.support
    encoders = [block.encoder.name for block in fit.encoder.blocks if isinstance(block, EmbeddingBlock)]
    has_text = any(feature.type == "text" for feature in fit.dataset.schema.features)
    return {
        "preset": options.preset,
        "loss": options.loss,
        "kernel": kernel.name,
        "scale": fit.chosen.encoding.scale,
        "relevance_weights": fit.chosen.encoding.relevance is not None,
        "encoder": next(iter(encoders), "tfidf" if has_text else None),
        "sigma": None if support is None else float(kernel.sigma),
        **asdict(fit.penalties),
        "optimize": _goal(options),
        "solver": fit.plan.solver,
        "landmarks": support.shape[0] if support is not None and fit.plan.basis == "landmarks" else None,
        "exact": fit.decomposition.basis.exact,
        "streamed": fit.plan.streamed,
        "seed": options.seed,
    }


def _warnings(fit: Fit, figures: dict[str, Any]) -> list[str]:
    conditions = {
        "This model is no better than the baseline, which predicts each label's base rate, or not by enough to tell "
        "from chance. Its features may say little about these labels, or there may be too few rows.": not figures[
            "beats_baseline"
        ],
        NOT_CONVERGED: not fit.solution.converged,
        "The Krylov basis filled its space before it converged, so the fit is approximate. Larger penalties converge "
        "sooner.": fit.plan.basis == "krylov" and not fit.decomposition.basis.exact,
    }
    return [*fit.dataset.warnings, *copied_labels(fit.dataset), *(text for text, holds in conditions.items() if holds)]


def _card(fit: Fit, options: TrainOptions, figures: dict[str, Any], started: float) -> dict[str, Any]:
    dataset, rows = fit.dataset, fit.decomposition.basis.rows
    counts = {"rows": rows, "features": len(dataset.schema.features), "labels": len(dataset.label_names)}
    return {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "data": dataset.description | counts,
        "settings": _settings(fit, options),
        "objective": fit.solution.objectives[-1],
        "alternations": len(fit.solution.objectives) - 1,
        "converged": fit.solution.converged,
        "training_rates": (fit.together.diagonal() / rows).tolist(),
        "estimate": figures,
        "search": fit.chosen.report or None,
        "test": None,
        "warnings": _warnings(fit, figures),
        "seconds": round(time.monotonic() - started, 2),
        "libraries": {"jmllc": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "joblib")},
    }


def _support_ids(fit: Fit) -> list[Any]:
    if fit.decomposition.support_rows is None:
        return []
    support = fit.dataset.sample[fit.decomposition.support_rows]
    return list((fit.dataset.row_numbers(support) if support.ids is None else support.ids).tolist())


def train(dataset: Dataset, options: TrainOptions, progress: Progress = silent, cluster: Map | None = None) -> Trained:
    started, figures = time.monotonic(), None
    if dataset.sample.times is not None:
        options = replace(options, time_budget=options.time_budget and options.time_budget / 2)
        figures = _newest_estimate(dataset, options, progress, cluster)
    fit = Fitter(dataset, options, progress, cluster).fit()
    progress("Calibrating")
    solution, rule = fit.solution, fit_rule(fit.scores, fit.held.Y, _goal(options), _varying(fit))
    scorer = fit.decomposition.scorer(solution.coef, solution.intercept - rule.shift)
    scorer = replace(scorer, familiar=familiar_region(fit, scorer))
    logits = rule.calibration.logits(fit.scores)
    errors = (fit.held.Y - sigmoid(logits)) * _varying(fit)
    model = Model(
        label_names=dataset.label_names,
        schema=described(dataset.schema, dataset.sample.rows),
        reading=dataset.reading,
        encoder=fit.encoder,
        scorer=scorer,
        single_precision=single_precision_twin(fit, scorer),
        calibration=rule.folded(),
        alpha=solution.alpha,
        S=solution.S,
        b=base_bias(solution.S, scorer.intercept),
        cooccurrence=correlations(fit.together, fit.together.diagonal(), fit.decomposition.basis.rows),
        residual=correlations(errors.T @ errors, errors.sum(axis=0), len(errors)),
        support_ids=_support_ids(fit),
        card=_card(fit, options, figures or _held_out_estimate(fit, options), started),
    )
    return Trained(model, suspects(fit.dataset, fit.held, logits))
