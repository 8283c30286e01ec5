"""Build a fit's card."""

import platform
from copy import deepcopy
from datetime import UTC, datetime
from importlib.metadata import version

import numpy as np

from jmllc import __version__
from jmllc.core.arrays import ratio
from jmllc.errors import listed
from jmllc.model.card import Card, Data, SearchReport, Settings
from jmllc.problems import Message, Problem, use
from jmllc.training.fitting import Fit
from jmllc.training.report.checks import copied_labels
from jmllc.training.report.evidence import Evidence
from jmllc.training.report.figures import estimate
from jmllc.training.report.selection import selection_warnings
from jmllc.training.report.trust import promise_report
from jmllc.training.rules.constraints import flags_for
from jmllc.training.rules.thresholds import Thresholds
from jmllc.training.unmeasured import can_suggest

NOT_CONVERGED = "The alternation stopped at its limit before it converged. A larger lambda3 converges sooner."
KRYLOV_FULL = (
    "The Krylov basis filled its space before it converged, so the fit is approximate. Larger penalties converge "
    "sooner."
)
GROUPS_NOT_KEPT = (
    "Nearly every row has a duplicate in another group, so duplicates were held out together, and groups were not."
)
TIME_NOT_KEPT = (
    "The rows could not be held out by time, since nearly all have one time, or most repeat an older row or share its "
    "group. So the figures may not hold for newer rows."
)
NO_BETTER = (
    "This model is no better than the baseline, which predicts each label's base rate, or not by enough to tell "
    "from chance. Its features may say little about these labels, or there may be too few rows."
)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _settings(fit: Fit) -> Settings:
    options, system, penalties = fit.setup.options, fit.system, fit.penalties
    kernel, support, plan = system.decomposition.kernel, system.decomposition.support, system.problem.plan
    sentences = system.encoder.sentences
    return Settings(
        preset=options.preset,
        loss=options.loss,
        kernel=kernel.name,
        scale=fit.recipe.encoding.scale,
        relevance_weights=fit.recipe.encoding.column_weights is not None,
        encoder=sentences.name if sentences else "tfidf" if fit.setup.features.texts else None,
        encoder_bits=(8 if sentences.quantised else 32) if sentences else None,
        encoder_layers=sentences.layers if sentences else None,
        name_strength=fit.recipe.name_strength if system.prior is not None else 0.0,
        sigma=None if support is None else float(kernel.sigma),
        lambda1=penalties.lambda1,
        lambda2=penalties.lambda2,
        lambda3=penalties.lambda3,
        optimize=options.goal,
        solver=plan.solver,
        landmarks=support.shape[0] if support is not None and plan.basis == "landmarks" else None,
        support_rows=None if support is None else support.shape[0],
        exact=system.decomposition.basis.exact,
        streamed=plan.streamed,
        seed=options.seed,
    )


def _unmeasured_warnings(fit: Fit) -> list[Message]:
    names = listed([fit.system.dataset.label_names[at] for at in np.flatnonzero(fit.setup.unmeasured)])
    if not names:
        return []
    if fit.setup.unmeasured.all():
        return [
            "No row is tagged, so this model goes by the labels' names alone. It is unmeasured, and accepts nothing."
        ]
    if not can_suggest(fit):
        return [Problem(f"No row has {names}.", use("to suggest them by their descriptions", kernel="linear"))]
    return [f"No row has {names}. They are suggested by their descriptions alone, and are unmeasured."]


def warnings_of(fit: Fit, card: Card) -> list[Message]:
    system = fit.system
    conditions = {
        NOT_CONVERGED: not fit.solution.converged,
        KRYLOV_FULL: system.problem.plan.basis == "krylov" and not system.decomposition.basis.exact,
        GROUPS_NOT_KEPT: system.dataset.sample.groups is not None and not fit.setup.split.by_group,
        TIME_NOT_KEPT: system.dataset.sample.times is not None and not fit.setup.split.periods,
    }
    found: list[Message] = [text for text, holds in conditions.items() if holds]
    found += [*_unmeasured_warnings(fit), *selection_warnings(system.dataset)]
    found += fit.setup.constraints.warnings(system.dataset.label_names)
    found += [] if card["estimate"]["beats_baseline"] or fit.setup.unmeasured.all() else [NO_BETTER]
    return [*system.dataset.warnings, *copied_labels(system.dataset), *found]


def card_of(fit: Fit, thresholds: Thresholds, evidence: Evidence, search: SearchReport | None, seconds: float) -> Card:
    """Without the test figures, the fingerprint and the warnings, which the job completes."""
    dataset, labels, constraints = fit.system.dataset, fit.system.labels, fit.setup.constraints
    names, rows = dataset.label_names, fit.system.decomposition.basis.rows
    data = Data(
        **dataset.origin,
        group_column=dataset.reading.group_column,
        time_column=dataset.reading.time_column,
        rows=rows,
        features=len(dataset.schema.features),
        labels=len(names),
        unknown_cells=int(np.sum(rows - labels.known[~fit.setup.unmeasured])),
    )
    return Card(
        created=_now(),
        data=data,
        settings=_settings(fit),
        objective=fit.solution.objectives[-1],
        alternations=len(fit.solution.objectives) - 1,
        converged=fit.solution.converged,
        training_rates=ratio(labels.totals, labels.known).tolist(),
        unmeasured_labels=[names[at] for at in np.flatnonzero(fit.setup.unmeasured)],
        estimate=estimate(fit, evidence),
        promise=promise_report(evidence.trust, fit, thresholds),
        known=evidence.trust.known.report(),
        rules=constraints.report(names),
        predicted_rates=thresholds.decisions(fit.held_out.scores).positive.mean(axis=0).tolist(),
        search=search,
        test=None,
        warnings=[],
        seconds=round(seconds, 2),
        libraries={"jmllc": __version__, "python": platform.python_version()}
        | {name: version(name) for name in ("numpy", "scipy", "joblib")},
        fingerprint=None,
    )


def with_label_names(card: Card, names: dict[str, str]) -> Card:
    """An estimator's card as it is saved: dated now, and with new names by the old ones."""
    card = deepcopy(card)
    card["created"] = _now()
    for figures in card["estimate"]["per_label"]:
        figures["label"] = names[figures["label"]]
    for row in [*card["promise"]["targets"], *card["promise"].get("overall", [])] if "promise" in card else []:
        for accepted in row.get("accepted_labels", []):
            accepted["label"] = names[accepted["label"]]
        row["too_little_evidence"] = {names[label]: count for label, count in row["too_little_evidence"].items()}
        row["not_precise_enough"] = [names[label] for label in row["not_precise_enough"]]
    if "rules" in card and (found := card["rules"]["found"]):
        found["parents"] = {names[child]: [names[one] for one in some] for child, some in found["parents"].items()}
        for group in found["exclusive"]:
            group["labels"] = [names[label] for label in group["labels"]]
        card["rules"]["options"] = flags_for(found)
    return card
