"""Say when the held-out rows were not a fair sample."""

from jmllc.data.dataset import Dataset
from jmllc.problems import Problem, use

LEAST_SHARE = 0.01


def selection_warnings(dataset: Dataset) -> list[Problem]:
    origin = dataset.origin
    counts = {
        "were chosen by `jmllc next`": origin.get("chosen_rows", 0),
        "came as feedback": origin["feedback"]["added_rows"] if "feedback" in origin else 0,
    }
    if sum(counts.values()) < LEAST_SHARE * dataset.size:
        return []
    which = " and ".join(f"{count:,} {how}" for how, count in counts.items() if count)
    cause = (
        f"Of the {dataset.size:,} training rows, {which}. Such rows are no random sample, and are usually harder than "
        "the rest. The held-out estimate and the promise of precision rest on them, so on ordinary rows both may be "
        "off."
    )
    return [Problem(cause, use("with rows drawn at random, to check them", test=None))]
