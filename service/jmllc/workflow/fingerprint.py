"""A digest of all that a training job was given, by which `--skip-unchanged` knows a job that has been done."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from jmllc.data.options import ReadOptions
from jmllc.data.source import Map, Source, digest_of, is_file
from jmllc.training.options import TrainOptions


def fingerprints(
    data: Sequence[Source],
    test: Source | None,
    reading: ReadOptions,
    fitting: TrainOptions,
    map: Map,
    reusing: bool,
    remembered_labels: str | None = None,
    corrections: str | None = None,
) -> list[str]:
    """The job's own, and then those of any others that make it needless: a search does all that a refit would."""
    labels = reading.labels or remembered_labels
    label_file, names_file = (Path(text) if text and is_file(text) else None for text in (labels, reading.label_names))
    others = [None if source is None else digest_of([source]) for source in (test, label_file)]
    others += [digest_of([names_file])] if names_file else []
    others += [corrections] if corrections else []
    described = [digest_of(data, map), asdict(reading), asdict(fitting), *others]
    jobs = [[*described, "refit"], described] if reusing else [described]
    return [hashlib.sha256(json.dumps(_without_unset(job), sort_keys=True).encode()).hexdigest() for job in jobs]


def _without_unset(value: Any) -> Any:
    """So that an option added by a later release does not change the fingerprints of jobs that leave it unset."""
    if isinstance(value, dict):
        return {name: _without_unset(item) for name, item in value.items() if item is not None and item is not False}
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
