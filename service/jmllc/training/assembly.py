"""Put a fit and its thresholds together as a predictor."""

from dataclasses import replace
from typing import Any

import numpy as np

from jmllc.core.arrays import is_sparse
from jmllc.core.correlations import PairSums
from jmllc.core.solver import base_bias
from jmllc.model.inputs.identity import content_keys
from jmllc.model.predictor import Predictor
from jmllc.training.encoding.table_blocks import described
from jmllc.training.familiarity import familiar_region, familiarity_checks, usual_gaps
from jmllc.training.fitting import Fit
from jmllc.training.rules.thresholds import Thresholds
from jmllc.training.single_precision import in_single_precision


def _support_ids(fit: Fit) -> list[Any]:
    dataset, rows = fit.system.dataset, fit.system.decomposition.support_rows
    if rows is None:
        return []
    ids = dataset.row_numbers(dataset.sample) if dataset.sample.ids is None else dataset.sample.ids
    return list(ids[rows].tolist())


def predictor_of(fit: Fit, thresholds: Thresholds) -> Predictor:
    system, solution, held, dataset = fit.system, fit.solution, fit.held_out, fit.setup.dataset
    alpha, coef = solution.alpha, solution.coef
    if fit.setup.options.tuned and fit.setup.features.texts and is_sparse(system.X) and fit.recipe.kernel == "linear":
        alpha, coef = alpha.astype(np.float32), coef.astype(np.float32)  # a vocabulary's weights are most of a model
    scorer = system.decomposition.scorer(coef, solution.intercept - thresholds.shift)
    scorer, single = in_single_precision(fit, replace(scorer, familiar=familiar_region(fit, scorer)))
    errors = (held.batch.Y - thresholds.decisions(held.scores).probabilities) * fit.varying
    wording, spread = familiarity_checks(fit)
    support = system.decomposition.support_rows
    return Predictor(
        label_names=dataset.label_names,
        schema=described(dataset.schema, dataset.sample.rows),
        reading=dataset.reading,
        encoder=system.encoder,
        scorer=scorer,
        single_precision=single,
        wording=wording,
        spread=spread,
        gaps=usual_gaps(system.dataset),
        calibration=thresholds.folded(),
        postprocessing=thresholds.postprocessing,
        alpha=alpha,
        S=solution.S,
        b=base_bias(solution.S, scorer.intercept),
        cooccurrence=system.labels.correlations,
        residual=PairSums.of(errors, held.batch.targets.known).correlations,
        support_ids=_support_ids(fit),
        support_labels=None if support is None else np.packbits(system.dataset.sample.Y[support], axis=1),
        trained_keys=None
        if fit.setup.unmeasured.all()
        else np.unique(content_keys(system.dataset.sample.rows, loose=True) if system.keys is None else system.keys),
    )
