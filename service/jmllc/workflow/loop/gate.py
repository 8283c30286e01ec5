"""Is a new model clearly worse on the rows that an earlier one had learned? Each is judged on them held out."""

from jmllc.core.bootstrap import interval
from jmllc.core.measures import Tally
from jmllc.model.card import is_unmeasured
from jmllc.model.inputs.identity import content_keys
from jmllc.model.model import Model
from jmllc.training.pipeline import Trained

FEWEST_ROWS = 50
LEAST_KEPT = 0.9  # of the earlier rows. With fewer, its figure was of other rows.
LEAST_LOSS = 0.01


def clearly_worse(trained: Trained, earlier: Model) -> str | None:
    """The earlier figure is on its card. The new one must lie below it with the whole of its 95% interval."""
    new, evidence, before = trained.predictor, trained.evidence, earlier.card["estimate"]["measures"]["micro_f1"]
    if is_unmeasured(earlier.card) or before is None or earlier.trained_keys is None:
        return None
    names = [new.catalogue.current(name) for name in earlier.label_names]
    if any(len(now) != 1 for now in names) or new.was_trained_on(earlier.trained_keys).mean() < LEAST_KEPT:
        return None
    rows = earlier.was_trained_on(content_keys(evidence.rows, loose=True))
    labels = sorted({new.label_places[name] for [name] in names if name in new.label_places})
    if rows.sum() < FEWEST_ROWS or not labels:
        return None
    said = (cells[rows][:, labels] for cells in (evidence.model.positive, evidence.model.logits))
    samples = Tally(len(labels), resampled=True).add(evidence.targets[rows].of_labels(labels), *said).samples()
    now, bounds = samples["micro_f1"][0], interval(samples["micro_f1"])
    if not bounds or bounds[1] >= before or now > before - LEAST_LOSS:
        return None
    return (
        f"on {rows.sum():,} rows that were checked before, its held-out micro-F1 is {now:.3f} (95% interval "
        f"{bounds[0]:.3f} to {bounds[1]:.3f}), and that of {earlier.version} was {before:.3f}"
    )
