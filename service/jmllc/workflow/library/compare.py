"""jmllc.compare"""

from inspect import signature
from pathlib import Path
from typing import Any

from jmllc.data.options import ReadOptions
from jmllc.model.decisions import Choice
from jmllc.model.inputs.reading import Dialect
from jmllc.store.versions import load_named
from jmllc.workflow.judging import compare as comparison
from jmllc.workflow.library.evaluate import evaluate
from jmllc.workflow.library.keywords import checked_keywords, for_python, gathered, listener_for
from jmllc.workflow.library.tagger import model_at


@for_python
def compare(
    old: Any,
    new: Any,
    data: Any,
    *,
    store: Path = Path("model_store"),
    changes: Path | None = None,
    verbose: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Set two models against each other on labelled rows. Returns the object that `jmllc compare --json` prints.

    Args:
        old: What `train` or `load` returned, a version such as "v1", or a path that `load` takes.
        new: The model to set against it.
        data: A path, or a pandas, Polars or Arrow frame. Neither model should have been trained on it.
        store: The folder of versions.
        changes: Write the rows whose tags changed to this CSV.
        verbose: Print the stages to stderr.
        options: As for `evaluate`: `threshold`, `top_k`, `min_labels`, `precision`, and how to read the rows.
    """
    if strange := options.keys() - (signature(evaluate).parameters.keys() - {"model", "known", "errors"}):
        raise TypeError(f"compare() got an unexpected keyword argument {min(strange)!r}")
    given = checked_keywords(evaluate, options)
    reading = gathered(ReadOptions, given, dialect=gathered(Dialect, given))
    before, after = (load_named(one, store) if isinstance(one, str) else model_at(one) for one in (old, new))
    with listener_for(verbose).progress() as report:
        return comparison.compare(before, after, data, reading, report, gathered(Choice, given), changes)
