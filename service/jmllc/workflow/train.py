"""A training job from end to end: read, fit, test, store and promote."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from jmllc.data import sample
from jmllc.data.dataset import Dataset
from jmllc.data.labels.descriptions import as_spelt_in, read_descriptions, with_described
from jmllc.data.labels.rules import read_groups, read_hierarchy
from jmllc.data.options import ReadOptions
from jmllc.data.remembered import options_of
from jmllc.data.source import Map, Source, name_of, path_of
from jmllc.data.training_data import read_dataset
from jmllc.errors import InputError, StoreError
from jmllc.memory import give_back
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.model.csv_output import csv_text
from jmllc.model.model import Model
from jmllc.store.versions import Store
from jmllc.training.options import FOUND, Progress, TrainOptions
from jmllc.training.pipeline import Trained, train
from jmllc.workflow.cluster import cluster
from jmllc.workflow.feedback.dataset import corrected
from jmllc.workflow.feedback.stored import Stored
from jmllc.workflow.fingerprint import Fingerprint, fingerprint_of
from jmllc.workflow.judging.evaluate import measured, rows_shared
from jmllc.workflow.listener import Listener
from jmllc.workflow.outputs import whole_file
from jmllc.workflow.pretrained.advice import encoder_advice
from jmllc.workflow.pretrained.cache import caching
from jmllc.workflow.pretrained.fetch import fetch_sentence_encoder
from jmllc.workflow.promote import Ruling, change_current, gate
from jmllc.workflow.reuse import Reuse, reuse_of

SUSPECT_COLUMNS = ("row", "id", "label", "given", "probability")
AS_TRAINED = ReadOptions()


def _sentence_encoder(
    reuse: Reuse, report: Progress, listener: Listener
) -> AbstractContextManager[SentenceEncoder | None]:
    options = reuse.options
    if not options.encoder:
        return nullcontext()
    report(f"Getting the encoder {options.encoder}")
    encoder = reuse.sentences or fetch_sentence_encoder(options.encoder, options.pooling, options.encoder_prefix)
    return caching(encoder, report, listener.note)


@dataclass(frozen=True)
class Published:
    model: Model
    promoted: bool = False
    ruling: Ruling | None = None  # the gate's
    warnings: list[str] = field(default_factory=list)  # of the promotion; the model's own are on its card

    @property
    def declined(self) -> str | None:
        return self.ruling.reason if self.ruling and not self.ruling.passed else None


@dataclass(frozen=True)
class Skipped:
    version: str | None
    reason: str


@dataclass(frozen=True)
class Job:
    data: Sequence[Source]
    reading: ReadOptions
    fitting: TrainOptions
    store: Path | None = None  # without one, the model is only returned
    test: Source | None = None
    suspects: Path | None = None
    label_descriptions: Source | None = None  # or a mapping
    feedback: str | None = None  # a database of corrections
    hierarchy: Source | None = None  # or a mapping
    exclusive: Any = None
    dask: str | None = None
    no_promote: bool = False
    promote_if_better: bool = False
    skip_unchanged: bool = False
    reuse_settings: bool = False
    or_sample: bool = False

    def __post_init__(self) -> None:
        if self.promote_if_better and (self.no_promote or self.test is None):
            raise InputError("--promote-if-better needs --test, and cannot go with --no-promote.")
        if self.store is None and (self.promote_if_better or self.skip_unchanged or self.reuse_settings):
            raise InputError("--promote-if-better, --skip-unchanged and --reuse-settings need a --store.")

    @property
    def versions(self) -> Store:
        assert self.store
        return Store(self.store)

    def run(self, listener: Listener) -> Published | Skipped:
        if not self.data:
            return self._run_on_sample(listener)
        if self.store:
            with self.versions.writing():  # a store that cannot be written should not cost a whole fit
                pass
        current, stored, fitting = self._current(), Stored.at(self.feedback), self._options()
        reuse = reuse_of(current, fitting) if self.reuse_settings else Reuse(fitting)
        if (
            current
            and current.postprocessing.constraints
            and not (reuse.options.child_parents or reuse.options.exclusive_groups)
        ):
            listener.note(f"{current.version} has rules, and this model will have none. --reuse-settings keeps them.")
        with ExitStack() as stack:
            remote = stack.enter_context(cluster(self.dask))
            labels = options_of(current.reading).get("labels") if current else None
            fingerprint = fingerprint_of(
                self.data,
                self.test,
                self.reading,
                reuse.options,
                remote or map,
                self.reuse_settings,
                labels,
                stored.digest,
            )
            if self.skip_unchanged and (twin := self._stored_twin(fingerprint)):
                if self.versions.current() is None and not self.no_promote:  # a job was killed before promoting it
                    self.versions.promote(twin)
                return Skipped(twin, f"{twin} already has this data and these options.")
            if current and "feedback" in current.card["data"] and not self.feedback:
                listener.note(f"{current.version} learned from corrections. This model will not, without --feedback.")
            inputs = map(path_of, [*self.data, self.test])
            suspects = self.suspects and stack.enter_context(whole_file(self.suspects, *inputs))
            dataset = self._read(reuse.options, current, stored, remote, listener)
            if reuse.source:
                reuse = reuse.for_features(dataset.schema)
            for note in reuse.notes:
                listener.note(note)
            trained, model = self._fit(dataset, reuse, remote, str(fingerprint), listener)
            if suspects:
                rows = ([row[name] for name in SUSPECT_COLUMNS] for row in trained.suspects)
                suspects.write(csv_text([SUSPECT_COLUMNS, *rows]).encode())
        del dataset, trained  # promoting loads the model a second time
        give_back(fitting.memory_limit)
        return self._publish(model, reuse.options) if self.store else Published(model)

    def _run_on_sample(self, listener: Listener) -> Published | Skipped:
        if not self.or_sample:
            raise InputError("name the file to train on: `jmllc train DATA`. To try a sample, run `jmllc demo`.")
        cards = [self.versions.card(name) for name in self.versions.versions()] if self.store else []
        if any(not card or card["data"]["name"] != sample.NAME for card in cards):
            return Skipped(self.versions.current(), f"{self.store} has a model of yours, so the sample is not used.")
        with tempfile.TemporaryDirectory() as folder:
            data = [sample.write_sample(Path(folder))]
            return replace(self, data=data, reading=ReadOptions(labels=sample.LABELS)).run(listener)

    def _options(self) -> TrainOptions:
        """With what the options' own files say."""
        options, encoding = self.fitting, self.reading.dialect.encoding
        if self.label_descriptions is not None:
            options = replace(options, label_descriptions=read_descriptions(self.label_descriptions, encoding))
        if self.hierarchy is not None:
            found = path_of(self.hierarchy) == Path(FOUND)
            options = replace(options, child_parents=FOUND if found else read_hierarchy(self.hierarchy, encoding))
        if self.exclusive is not None and (groups := read_groups(self.exclusive)):
            options = replace(options, exclusive_groups=FOUND if groups == [[FOUND]] else groups)
        return options

    def _current(self) -> Model | None:
        try:
            return self.versions.load() if self.store else None
        except StoreError:
            return None

    def _stored_twin(self, fingerprint: Fingerprint) -> str | None:
        for name in self.versions.versions()[::-1]:
            if fingerprint.is_done_by((self.versions.card(name) or {}).get("fingerprint") or ""):
                with suppress(StoreError):
                    return self.versions.load(name).version
        return None

    def _read(
        self, options: TrainOptions, current: Model | None, stored: Stored, remote: Map | None, listener: Listener
    ) -> Dataset:
        with listener.progress() as report:
            report(f"Reading {', '.join(map(name_of, self.data))}")
            dataset = read_dataset(self.data, self.reading, options.seed, current, remote or map, options.memory_limit)
            if self.feedback:
                dataset = corrected(dataset, stored, self.test, options.seed)
        for note in dataset.notes:
            listener.note(note)
        listener.columns(dataset.schema)
        return dataset

    def _fit(
        self, dataset: Dataset, reuse: Reuse, remote: Map | None, fingerprint: str, listener: Listener
    ) -> tuple[Trained, Model]:
        warnings, figures, options = [], None, reuse.options
        if options.label_descriptions:
            described = as_spelt_in(dataset, options.label_descriptions)
            dataset, options = with_described(dataset, described), replace(options, label_descriptions=described)
        for advice in encoder_advice(dataset, options):
            listener.note(advice)
        with listener.progress() as report, _sentence_encoder(reuse, report, listener) as sentences:
            # Read before the fit, so that a faulty test file is found at once.
            if self.test is not None and (shared := rows_shared(dataset, self.test, AS_TRAINED)):
                name = name_of(self.test)
                warnings.append(f"{shared:,} rows of {name} are also in the training data, which flatters the test.")
            trained = train(dataset, options, report, remote, reuse.recipe, sentences)
            if self.test is not None:
                figures = measured(trained.predictor, self.test, AS_TRAINED, report)
                warnings += figures.pop("warnings")
        return trained, trained.model(figures, fingerprint, warnings)

    def _publish(self, model: Model, options: TrainOptions) -> Published:
        store, ruling = self.versions, None
        with store.writing():  # so that the model that the gate compares with is the one that is replaced
            model = replace(model, version=store.add(model))
            if self.promote_if_better and store.current():
                try:
                    ruling = gate(model, store.load(), self.test, AS_TRAINED, options.optimize)
                except InputError as error:
                    ruling = Ruling(False, f"it cannot be compared with {store.current()}: {error}")
            if self.no_promote or (ruling and not ruling.passed):
                return Published(model, ruling=ruling)
            _, warnings = change_current(store, lambda: store.promote(model.version))
        return Published(model, promoted=True, ruling=ruling, warnings=warnings)
