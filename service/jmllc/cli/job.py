"""A training job from end to end: read, fit, test, store and promote."""

import hashlib
import json
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from jmllc.cli.console import notice, progress, say, say_json, warn
from jmllc.cli.models import change_current
from jmllc.cli.reports import show_card, show_columns
from jmllc.data import sample
from jmllc.data.options import ReadOptions
from jmllc.data.source import Map, digest_of
from jmllc.data.training_data import read_dataset
from jmllc.errors import InputError, StoreError
from jmllc.model.csv_output import csv_text
from jmllc.model.model import Model
from jmllc.store.versions import Store
from jmllc.training.options import TrainOptions
from jmllc.training.pipeline import Trained, train
from jmllc.workflow.cluster import cluster
from jmllc.workflow.evaluate import evaluate, objection, rows_shared
from jmllc.workflow.outputs import whole_file

SUSPECT_COLUMNS = ("row", "id", "label", "given", "probability")
AS_TRAINED = ReadOptions()


@dataclass(frozen=True)
class Job:
    reading: ReadOptions
    fitting: TrainOptions
    store: Path
    data: Path | None = None
    test: Path | None = None
    suspects: Path | None = None
    dask: str | None = None
    json: bool = False
    no_promote: bool = False
    promote_if_better: bool = False
    skip_unchanged: bool = False
    or_sample: bool = False

    @property
    def versions(self) -> Store:
        return Store(self.store)

    def run(self) -> bool:
        """False if the gate declined the new model."""
        if self.promote_if_better and (self.no_promote or not self.test):
            raise InputError("--promote-if-better needs --test FILE, and cannot go with --no-promote.")
        if self.data is None:
            return self._run_on_sample()
        with self.versions.writing():  # a store that cannot be written should not cost a whole fit
            pass
        with ExitStack() as stack:
            remote = stack.enter_context(cluster(self.dask))
            fingerprint = self._fingerprint(digest_of([self.data], remote or map))
            if self.skip_unchanged and (twin := self._stored_twin(fingerprint)):
                if self.versions.current() is None and not self.no_promote:  # a job was killed before promoting it
                    self.versions.promote(twin)
                return self._skip(twin, f"{twin} already has this data and these options.")
            suspects = self.suspects and stack.enter_context(whole_file(self.suspects, self.data, self.test))
            trained = self._train(self.data, remote)
            if suspects:
                rows = ([row[name] for name in SUSPECT_COLUMNS] for row in trained.suspects)
                suspects.write(csv_text([SUSPECT_COLUMNS, *rows]).encode())
        return self._publish(replace(trained.model, card=trained.model.card | {"fingerprint": fingerprint}))

    def _run_on_sample(self) -> bool:
        if not self.or_sample:
            raise InputError("name the file to train on: `jmllc train DATA`. To try a sample, run `jmllc demo`.")
        cards = [self.versions.card(name) for name in self.versions.versions()]
        if any(not card or card["data"]["name"] != sample.NAME for card in cards):
            return self._skip(self.versions.current(), f"{self.store} has a model of yours, so the sample is not used.")
        with tempfile.TemporaryDirectory() as folder:
            return replace(
                self, data=sample.write_sample(Path(folder)), reading=ReadOptions(labels=sample.LABELS)
            ).run()

    def _fingerprint(self, digest: str) -> str:
        labels = self.reading.labels or ""
        files = [self.test, Path(labels) if labels.lower().endswith(".xml") and Path(labels).is_file() else None]
        described = [digest, asdict(self.reading), asdict(self.fitting), *(f and digest_of([f]) for f in files)]
        return hashlib.sha256(json.dumps(_without_unset(described), sort_keys=True).encode()).hexdigest()

    def _stored_twin(self, fingerprint: str) -> str | None:
        for name in self.versions.versions()[::-1]:
            if (self.versions.card(name) or {}).get("fingerprint") == fingerprint:
                with suppress(StoreError):
                    return self.versions.load(name).version
        return None

    def _skip(self, version: str | None, reason: str) -> bool:
        notice(f"Nothing to do: {reason}")
        if self.json:
            say_json({"model_version": version, "skipped": True, "promoted": False})
        return True

    def _current(self) -> Model | None:
        try:
            return self.versions.load()
        except StoreError:
            return None

    def _train(self, data: Path, remote: Map | None) -> Trained:
        with progress() as report:
            report(f"Reading {data.name}")
            dataset = read_dataset([data], self.reading, self.fitting.seed, self._current(), remote or map)
        for note in dataset.notes:
            notice(note)
        if not self.json:
            show_columns(dataset.schema)
            say()
        with progress() as report:
            # Read before the fit, so that a faulty test file is found at once.
            if self.test and (shared := rows_shared(dataset, self.test, AS_TRAINED)):
                flattered = (
                    f"{shared:,} rows of {self.test.name} are also in the training data, which flatters the test."
                )
                dataset = replace(dataset, warnings=[*dataset.warnings, flattered])
            trained = train(dataset, self.fitting, report, remote)
            if not self.test:
                return trained
            result = evaluate(trained.model, self.test, AS_TRAINED, report)
        card = trained.model.card
        figures = {
            name: value for name, value in result.items() if name not in ("model_version", "settings", "warnings")
        }
        card = card | {"test": figures, "warnings": card["warnings"] + result["warnings"]}
        return replace(trained, model=replace(trained.model, card=card))

    def _publish(self, model: Model) -> bool:
        store, declined = self.versions, None
        with store.writing():  # so that the model that the gate compares with is the one that is replaced
            version = store.add(model)
            if self.promote_if_better and self.test and store.current():
                try:
                    declined = objection(model, store.load(), self.test, AS_TRAINED, self.fitting.optimize)
                except InputError as error:
                    declined = f"it cannot be compared with {store.current()}: {error}"
            promoted = not self.no_promote and not declined
            if not self.json:
                show_card(version, model.card)
            for warning in model.card["warnings"]:
                warn(warning)
            if promoted:
                change_current(store, lambda: store.promote(version))
        if declined:
            notice(f"Did not promote {version}: {declined}.")
        if self.json:
            say_json({"model_version": version, "promoted": promoted, "declined": declined, **model.card})
        elif promoted:
            say(f"\nStored {version} in {self.store} as the current model.")
        else:
            say(f"\nStored {version} in {self.store}. `jmllc models promote {version}` makes it current.")
        return not declined


def _without_unset(value: Any) -> Any:
    """So that an option added by a later release does not change the fingerprints of jobs that leave it unset."""
    if isinstance(value, dict):
        return {name: _without_unset(item) for name, item in value.items() if item is not None and item is not False}
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
