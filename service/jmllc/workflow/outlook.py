"""Is more tagging worth it? How much of a pool the model would tag unaided, now and a round ago."""

from contextlib import suppress

from jmllc.core.arrays import Array, slices
from jmllc.data.reading.pool import Pool
from jmllc.errors import StoreError
from jmllc.model.card import is_unmeasured
from jmllc.model.choice import AS_TRAINED, Choice
from jmllc.model.model import Model
from jmllc.model.promise import USUAL_TARGET
from jmllc.store.versions import Store
from jmllc.workflow.judging.expected import Expectation

COMPARED_ROWS = 2000  # that the earlier model scores
ROWS_AT_A_TIME = 256


def expectation_of(model: Model) -> Expectation:
    overall = model.postprocessing.promises_overall
    return Expectation(model, Choice(precision=USUAL_TARGET) if overall else AS_TRAINED)


def earlier_model(store: Store, model: Model) -> Model | None:
    """The latest version before it that learned from fewer rows, if that takes the same features."""
    versions, rows = store.versions(), model.card["data"]["rows"]
    for name in versions[: versions.index(model.version)][::-1] if model.version in versions else ():
        if (card := store.card(name)) and card["data"]["rows"] < rows and not is_unmeasured(card):
            with suppress(StoreError):
                earlier = store.load(name)
                return earlier if earlier.schema.kinds == model.schema.kinds else None
    return None


def _movement(share: float, earlier: Model | None, pool: Pool, places: Array) -> str:
    if earlier is None or not earlier.postprocessing.promises_overall:
        return ""
    then = expectation_of(earlier)
    for rows in pool.rows(places[:: 1 + (len(places) - 1) // COMPARED_ROWS]):
        for part in slices(len(rows), ROWS_AT_A_TIME):
            then.add(rows[part])
    if then.withheld:
        return f" No earlier figure can be expected: {then.withheld}."
    before = then.promise()["recall"]
    change = round(100 * share) - round(100 * before)
    moved = f"{'up' if change > 0 else 'down'} from {before:.0%}" if change else "the same as"
    return f" That is {moved} with {earlier.version}, which learned from {earlier.card['data']['rows']:,} rows."


def outlook(now: Expectation, earlier: Model | None, pool: Pool, places: Array) -> str:
    """`now` has seen the rows at `places`."""
    if not now.choice.precision:
        return f"{now.model.version} cannot say how much it would tag unaided. Train it again."
    if now.withheld:
        return f"No share of tags that are applied unaided can be expected: {now.withheld}."
    share, rows = now.promise()["recall"], now.model.card["data"]["rows"]
    return (
        f"From {rows:,} rows, {now.model.version} is expected to apply {share:.0%} of this pool's tags unaided, at a "
        f"precision of {USUAL_TARGET:.0%} overall.{_movement(share, earlier, pool, places)}"
    )
