"""A training job from end to end: read, fit, test, store and promote."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from jmllc.data import sample
from jmllc.data.catalogue.matching import with_catalogue
from jmllc.data.catalogue.reading import read_groups
from jmllc.data.dataset import Dataset
from jmllc.data.files.source import Map, Source, name_of, path_of
from jmllc.data.options import ReadOptions
from jmllc.data.reading.training import read_dataset
from jmllc.data.reading.untagged import read_untagged
from jmllc.errors import InputError, NoTagsError, StoreError
from jmllc.memory import give_back
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue, changes
from jmllc.model.csv_output import csv_text
from jmllc.model.model import Model
from jmllc.problems import FLAGS, Cure, Message, Problem, option, use
from jmllc.store.versions import Store
from jmllc.training.encoding.embeddings import Sentences
from jmllc.training.options import FOUND, TrainOptions
from jmllc.training.pipeline import Trained, train
from jmllc.workflow.catalogue import finds_parents, given_catalogue
from jmllc.workflow.cluster import cluster
from jmllc.workflow.feedback.dataset import corrected
from jmllc.workflow.feedback.stored import Stored
from jmllc.workflow.fingerprint import Fingerprint, fingerprint_of
from jmllc.workflow.judging.evaluate import measured, rows_shared
from jmllc.workflow.listener import Listener
from jmllc.workflow.options import Evaluation, Training
from jmllc.workflow.outputs import whole_file
from jmllc.workflow.pretrained.advice import encoder_advice
from jmllc.workflow.pretrained.cache import Caches
from jmllc.workflow.pretrained.fetch import fetch_sentence_encoder
from jmllc.workflow.pretrained.lighter import prepared
from jmllc.workflow.promote import GateResult, change_current, gate
from jmllc.workflow.reuse import Reuse, reuse_of

SUSPECT_COLUMNS = ("row", "id", "label", "given", "probability")
EMPTY_FEEDBACK = Problem(option("feedback") + " is empty, so no correction is applied.", "name the database")


def _sentences(reuse: Reuse, dataset: Dataset, caches: Caches, listener: Listener) -> Sentences | None:
    options = reuse.options
    if not options.encoder:
        return None
    if reuse.sentences and not reuse.wants_whole_encoder:
        return Sentences(caches.given_to(reuse.sentences))
    caches.progress(f"Getting the encoder {options.encoder}")
    try:
        encoder = fetch_sentence_encoder(options.encoder, options.pooling, options.encoder_prefix)
    except InputError:
        if not reuse.sentences:
            raise
        return Sentences(caches.given_to(reuse.sentences))
    sentences, notes = prepared(encoder, dataset, options, caches)
    listener.tell(notes)
    return sentences


def _losses(current: Model, new: Model, options: TrainOptions, feedback: str | None) -> Iterator[Problem]:
    """What the current model has, and the new one lacks."""
    method, reuse = current.recipe.method, use("to keep all its settings", reuse_settings=True)

    def loss(what: str, *cures: Cure) -> Problem:
        return Problem(f"{current.version} {what}, and this model does not.", *cures)

    if method.encoder and options.encoder is None:
        yield loss("uses a sentence encoder", use(encoder=method.encoder), reuse)
    if current.catalogue.descriptions and not new.catalogue.descriptions:
        yield loss("uses descriptions of the labels", use(label_descriptions=None), reuse)
    if current.postprocessing.constraints and not new.postprocessing.constraints:
        yield loss(
            "has rules", use(catalogue=None) if current.catalogue.is_kept and current.catalogue.parents else reuse
        )
    if returned := [name for name in current.catalogue.changed(new.label_names) if name not in new.catalogue.live]:
        cause = (
            f"Old labels are back, though by the catalogue of {current.version} {changes(current.catalogue, returned)}."
        )
        yield Problem(cause, use("with every old name", catalogue=None))
    if not feedback and (learned := current.card["data"].get("feedback")) and learned["corrections"]:
        cause = f"{current.version} learned from corrections, and this model did not."
        yield Problem(cause, use("to apply them", feedback=None))


@dataclass(frozen=True)
class Published:
    model: Model
    promoted: bool = False
    gate: GateResult | None = None
    warnings: Sequence[Message] = ()  # about the model that it replaces; the model's own are on its card

    @property
    def declined(self) -> str | None:
        return self.gate.reason if self.gate and not self.gate.passed else None


@dataclass(frozen=True)
class Skipped:
    version: str | None
    reason: str


@dataclass(frozen=True)
class Job:
    data: Sequence[Source]
    options: Training
    store: Path | None = None  # without one, the model is only returned
    or_sample: bool = False
    is_sample: bool = False

    def __post_init__(self) -> None:
        options = self.options
        if options.promote_if_better and (options.no_promote or options.test is None):
            cause = " needs " + option("test") + ", and cannot go with " + option("no_promote") + "."
            raise InputError(option("promote_if_better") + cause)
        for name in ("promote_if_better", "skip_unchanged", "reuse_settings"):
            if self.store is None and getattr(options, name):
                raise InputError(option(name) + " needs a " + option("store") + ".")

    def _reading(self, current: Model | None, stored: Stored, listener: Listener) -> ReadOptions:
        reading = ReadOptions(labels=sample.LABELS) if self.is_sample else ReadOptions.of(self.options)
        catalogue = NO_CATALOGUE if self.is_sample else self._catalogue(current, listener)
        if stored.edits and stored.edits.entries:
            if current and current.catalogue.is_kept and not catalogue.is_kept:
                catalogue = current.catalogue.updated(catalogue)
            catalogue = stored.edits.over(catalogue)
        return replace(reading, catalogue=catalogue)

    def _catalogue(self, current: Model | None, listener: Listener) -> Catalogue:
        return given_catalogue(self.options, current, listener)

    @property
    def versions(self) -> Store:
        assert self.store
        return Store(self.store)

    def run(self, listener: Listener) -> Published | Skipped:
        return self._run(listener) if self.data else self._run_on_sample(listener)

    def _run(self, listener: Listener) -> Published | Skipped:
        if self.store:
            with self.versions.writing():  # a store that cannot be written should not cost a whole fit
                pass
        options, current = self.options, self._current()
        stored, fitting = Stored.at(options.feedback), self._options()
        if current and options.feedback and not options.other_feedback:
            stored.check_is_that_of(current)
        reading = self._reading(current, stored, listener)
        reuse = reuse_of(current, fitting) if options.reuse_settings else Reuse(fitting)
        with ExitStack() as stack:
            remote = stack.enter_context(cluster(options.dask))
            labels = current.reading.options.get("labels") if current else None
            fingerprint = fingerprint_of(
                self.data,
                options.test,
                reading,
                reuse.options,
                remote or map,
                options.reuse_settings,
                labels,
                stored.digest,
            )
            if options.skip_unchanged and (twin := self._stored_twin(fingerprint)):
                if self.versions.current() is None and not options.no_promote:  # a job was killed before promoting it
                    self.versions.promote(twin)
                return Skipped(twin, f"{twin} already has this data and these options.")
            inputs = map(path_of, [*self.data, options.test])
            suspects = options.suspects and stack.enter_context(whole_file(options.suspects, *inputs))
            dataset = self._read(reading, reuse.options, current, stored, remote, listener)
            reuse = self._reuse_for(reuse, dataset)
            listener.tell(reuse.notes)
            trained, model = self._fit(dataset, reuse, remote, str(fingerprint), listener)
            if suspects:
                rows = ([row[name] for name in SUSPECT_COLUMNS] for row in trained.suspects)
                suspects.write(csv_text([SUSPECT_COLUMNS, *rows]).encode())
        objection = self._objection(trained, model, current)
        del dataset, trained  # promoting loads the model a second time
        give_back(fitting.memory_limit)
        published = self._publish(model, reuse.options, objection) if self.store else Published(model)
        losses = _losses(current, model, reuse.options, options.feedback) if current else []
        return replace(published, warnings=[*losses, *published.warnings])

    def _reuse_for(self, reuse: Reuse, dataset: Dataset) -> Reuse:
        return reuse.for_data(dataset)

    def _objection(self, trained: Trained, model: Model, current: Model | None) -> str | None:
        """Why the model should not be promoted, whatever a test file says."""
        return None

    def _dataset(
        self, reading: ReadOptions, options: TrainOptions, current: Model | None, stored: Stored, remote: Map | None
    ) -> Dataset:
        """Before any correction."""
        try:
            return read_dataset(self.data, reading, options.seed, current, remote or map, options.memory_limit)
        except NoTagsError as error:
            return read_untagged(self.data, reading, options.seed, current, error)

    def _run_on_sample(self, listener: Listener) -> Published | Skipped:
        if not self.or_sample:
            raise InputError("name the file to train on: `jmllc train DATA`. To try a sample, run `jmllc demo`.")
        cards = [self.versions.card(name) for name in self.versions.versions()] if self.store else []
        if any(not card or card["data"]["name"] != sample.NAME for card in cards):
            return Skipped(self.versions.current(), f"{self.store} has a model of yours, so the sample is not used.")
        with tempfile.TemporaryDirectory() as folder:
            data = [sample.write_sample(Path(folder))]
            return replace(self, data=data, is_sample=True).run(listener)

    def _options(self) -> TrainOptions:
        given = self.options
        options = given.part(TrainOptions, exact=given.preset == "paper", finds_parents=finds_parents(given))
        if given.exclusive is not None and (groups := read_groups(given.exclusive)):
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
        self,
        reading: ReadOptions,
        options: TrainOptions,
        current: Model | None,
        stored: Stored,
        remote: Map | None,
        listener: Listener,
    ) -> Dataset:
        with listener.progress() as report:
            report(f"Reading {', '.join(map(name_of, self.data)) or 'the corrections'}")
            dataset = self._dataset(reading, options, current, stored, remote)
            is_untagged = not dataset.sample.targets.known.any()
            if self.options.feedback:
                dataset = corrected(dataset, stored, self.options.test, options.seed)
                dataset = replace(dataset, warnings=[*dataset.warnings, *stored.doubts(current)])
            elif self.options.feedback == "":
                dataset = replace(dataset, warnings=[*dataset.warnings, EMPTY_FEEDBACK])
            if is_untagged and dataset.sample.Y.any():
                dataset = dataset.where(lambda batch: batch.targets.checked)
            elif is_untagged and not options.tuned:
                raise InputError("a model from the labels' names alone cannot have " + option("preset", "paper") + ".")
        has_text = any(feature.type == "text" for feature in dataset.schema.features)
        if self.options.label_descriptions is not None and not has_text:
            raise InputError(option("label_descriptions") + " needs a text column.", use("to name one", text=None))
        dataset = with_catalogue(dataset, can_suggest=has_text and options.tuned)
        listener.tell(dataset.notes)
        listener.columns(dataset.schema)
        return dataset

    def _fit(
        self, dataset: Dataset, reuse: Reuse, remote: Map | None, fingerprint: str, listener: Listener
    ) -> tuple[Trained, Model]:
        warnings, figures, options = list[Message](), None, reuse.options
        listener.tell(encoder_advice(dataset, options))
        with listener.progress() as report, Caches(report, warnings.append) as caches:
            sentences = _sentences(reuse, dataset, caches, listener)
            # Read before the fit, so that a faulty test file is found at once.
            if self.options.test is not None and (shared := rows_shared(dataset, self.options.test)):
                name = name_of(self.options.test)
                warnings.append(f"{shared:,} rows of {name} are also in the training data, which flatters the test.")
            trained = train(dataset, options, report, remote, reuse.recipe, sentences)
            if self.options.test is not None:
                figures, notes, found = measured(trained.predictor, self.options.test, Evaluation(), report)
                figures["notes"] = FLAGS.sentences(notes)
                warnings += found
        listener.tell(warnings=[*trained.warnings, *warnings])  # before anything is stored
        return trained, trained.model(figures, fingerprint, warnings)

    def _publish(self, model: Model, options: TrainOptions, objection: str | None) -> Published:
        store, result = self.versions, GateResult(False, objection) if objection else None
        with store.writing():  # so that the model that the gate compares with is the one that is replaced
            model = replace(model, version=store.add(model))
            if self.options.promote_if_better and store.current() and not objection:
                try:
                    result = gate(model, store.load(), self.options.test, options.optimize)
                except InputError as error:
                    cause = FLAGS.sentence(error.problem)
                    result = GateResult(False, f"it cannot be compared with {store.current()}: {cause}")
            if self.options.no_promote or (result and not result.passed):
                return Published(model, gate=result)
            _, warnings = change_current(store, lambda: store.promote(model.version))
        return Published(model, promoted=True, gate=result, warnings=warnings)
