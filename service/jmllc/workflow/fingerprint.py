"""A digest of all that a training job was given, by which `skip_unchanged` knows a job that has been done."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from jmllc.data.files.source import Map, Source, digest_of, is_file
from jmllc.data.options import ReadOptions
from jmllc.options import Overriding
from jmllc.training.options import FOUND, TrainOptions


@dataclass(frozen=True)
class Fingerprint:
    search: str
    refit: str  # the same job with `reuse_settings`
    reusing: bool
    corrections: str

    def __str__(self) -> str:
        return "+".join(filter(None, [self.refit if self.reusing else self.search, self.corrections]))

    def is_done_by(self, stored: str, names_database: bool) -> bool:
        """Return whether the job with the `stored` fingerprint did all that this one would.

        A search does all that a refit would. A job that names no database, such as Compose's at a restart, must not
        replace what the trainer has since made of the same data.
        """
        job, _, learned = stored.partition("+")
        if learned and not names_database and self.corrections in ("", learned):
            return job in (self.search, self.refit)
        return learned == self.corrections and (job == self.search or (self.reusing and job == self.refit))


def fingerprint_of(
    data: Sequence[Source],
    test: Source | None,
    reading: ReadOptions,
    fitting: TrainOptions,
    map: Map,
    reusing: bool,
    corrections: str | None = None,
) -> Fingerprint:
    specs = reading.labels, reading.label_names
    label_file, names_file = (Path(text) if text and is_file(text) else None for text in specs)
    others = [None if source is None else digest_of([source]) for source in (test, label_file)]
    others += [digest_of([names_file])] if names_file else []
    # Descriptions and parents are spelt as release 0.2.0 had them, so that its jobs are still recognised.
    catalogue, settings = reading.catalogue, _options(fitting)
    parents = (
        FOUND
        if settings.pop("finds_parents")
        else None
        if not catalogue.parents
        else {name: entry.parents for name, entry in catalogue.entries.items()}
    )
    settings |= {"label_descriptions": catalogue.descriptions or None, "child_parents": parents}
    described = [
        digest_of(data, map),
        _options(reading) | {"catalogue": asdict(catalogue) | {"literal": None} if catalogue.is_kept else None},
        settings,
        *others,
    ]
    return Fingerprint(_digest(described), _digest([*described, "refit"]), reusing, corrections or "")


def _options(options: Overriding) -> dict[str, Any]:
    return asdict(options) | {"given": None}


def _digest(job: list[Any]) -> str:
    return hashlib.sha256(json.dumps(_without_unset(job), sort_keys=True).encode()).hexdigest()


def _without_unset(value: Any) -> Any:
    """So that an option added by a later release does not change the fingerprints of jobs that leave it unset."""
    if isinstance(value, dict):
        return {name: _without_unset(item) for name, item in value.items() if item is not None and item is not False}
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
