"""A training job from end to end: inherit, read, fit, test, store and promote."""

import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jmllc.commands import FOUND, Evaluation, Listener, StoreNote, Training, TrainOptions
from jmllc.data import sample
from jmllc.data.catalogue_files import read_groups, still_matching, with_catalogue
from jmllc.data.dataset import Dataset
from jmllc.data.files import Map, Source, name_of, path_of, whole_file
from jmllc.data.later_data import remembered_reading
from jmllc.data.pool import read_untagged, with_few_characters
from jmllc.data.read_options import ReadOptions
from jmllc.data.training_data import OpenData, open_data, read_dataset
from jmllc.errors import FLAGS, InputError, Message, NoTagsError, StoreError, option, use
from jmllc.feedback.for_training import Stored
from jmllc.judge.evaluate import measured, rows_shared
from jmllc.judge.tallies import PromiseCheck
from jmllc.model.card import Recipe, is_unmeasured
from jmllc.model.card_text import withdrawal_sentence
from jmllc.model.catalogue import Catalogue
from jmllc.model.cells import likeness
from jmllc.model.decisions import USUAL_TARGET
from jmllc.model.predictor import Model
from jmllc.model.reading import FileOptions
from jmllc.model.results import csv_text
from jmllc.options import declared
from jmllc.resources import cluster, give_back
from jmllc.store.versions import SavedJob, Store, write_job
from jmllc.training.corrected import FEWEST_ROWS, NotYetError, corrected, dataset_without_file
from jmllc.training.embedding_cache import Caches
from jmllc.training.gate import LEAST_KEPT, Gate, Published
from jmllc.training.inheritance import (
    COPIED_FILES,
    Fingerprint,
    Inheritance,
    copied_parts,
    finds_parents,
    fingerprint_of,
    given_catalogue,
    is_named,
    reused,
    saved_job,
)
from jmllc.training.pipeline import Trained, train, without_contradicted
from jmllc.training.pretrained import encoder_advice, fetch_sentence_encoder, prepared, suited_encoder
from jmllc.training.text_features import Sentences
from jmllc.training.weak_rows import (
    WeakRows,
    all_weak_labels,
    ignoring,
    lacking_features,
    weak_columns,
    weak_files,
    with_weak_labels,
)

if TYPE_CHECKING:
    from jmllc.feedback.database import Database
    from jmllc.feedback.pairing import StoreDatabase

SUSPECT_COLUMNS = ("row", "id", "label", "given", "probability")
ENCODER_OPTIONS = ("encoder", "pooling", "encoder_prefix", "exact_encoder")
FOR_OWN_DATA = {*declared(ReadOptions), *declared(FileOptions), *COPIED_FILES}  # and so not for the sample


@dataclass(frozen=True)
class Skipped:
    """A job that had nothing to train."""

    version: str | None
    reason: str
    promoted: bool = False  # whether that version, which an earlier job made, has become the current one again


class _OtherLabelsError(Exception):
    """The data has the current model's columns and none of its labels, so it is of another kind after all."""

    def __init__(self, labels: str | None) -> None:
        self.labels = labels


@dataclass(frozen=True)
class Job:
    """A request to train, with only the files and options that were given."""

    data: Sequence[Source]
    options: Training
    store: Path | None = None  # without one, the model is only returned
    or_sample: bool = False
    # Only the trainer gives the rest.
    database: "Database | None" = None  # already open, in place of any that the options name
    searched_rows: float = math.inf  # when the settings were last searched for. Twice as many bring a new search.
    anchor: Model | None = None  # for the gate
    before_publishing: Callable[[], None] = lambda: None

    def __post_init__(self) -> None:
        if self.options.promote_if_better and self.options.no_promote:
            raise InputError(option("promote_if_better") + " cannot go with " + option("no_promote") + ".")
        for name in ("promote_if_better", "skip_unchanged", "reuse_settings"):
            if self.store is None and getattr(self.options, name):
                raise InputError(option(name) + " needs a " + option("store") + ".")

    @property
    def is_round(self) -> bool:
        """Whether this is a round of the trainer, which needs no file and has a stricter gate."""
        return self.database is not None

    def run(self, listener: Listener) -> Published | Skipped:
        """Train, unless there is nothing new, and store and promote the model."""
        store = Store(self.store) if self.store else None
        current = None
        if store:
            with store.writing(), suppress(StoreError):  # a store that cannot be written should not cost a whole fit
                current = store.load()
        inheritance = Inheritance.of(store, current) if store and not self.options.fresh else Inheritance()
        if store and self.or_sample and not self.data and not self.options.weak_sources:
            if _has_only_the_sample(store) and (inheritance.version or not self._has_queued_rows()):
                return self._run_on_sample(store, inheritance, listener)
            if not self.is_round and not inheritance.can_be_repeated():
                return Skipped(store.current(), f"{self.store} has a model of yours, so the sample is not used.")
        try:
            return _Run(self, store, inheritance, listener).run()
        except _OtherLabelsError as error:
            options = Training.of({"labels": error.labels} | self.options.values() | {"fresh": True})
            listener.note(
                f"The data has none of the labels of {inheritance.version}, so nothing is inherited after all."
            )
            return replace(self, options=options).run(listener)

    def _has_queued_rows(self) -> bool:
        """Return whether a loop has been started on the page, which has no model until rows are checked."""
        if not self.database:
            return False
        with self.database.snapshot() as snapshot:
            return bool(snapshot.note("layout"))

    def _run_on_sample(self, store: Store, inheritance: Inheritance, listener: Listener) -> Published | Skipped:
        given = {name: value for name, value in self.options.values().items() if name not in FOR_OWN_DATA}
        with tempfile.TemporaryDirectory() as folder:
            options = Training.of(given | {"labels": sample.LABELS})
            job = replace(self, data=[sample.write_sample(Path(folder))], options=options)
            return _Run(job, store, inheritance, listener, is_sample=True).run()


def database_for(address: str, options: Training, store: Store, is_by_name: bool = False) -> "StoreDatabase":
    """Return a job's database, which must belong to its store unless the options say otherwise."""
    from jmllc.feedback.pairing import StoreDatabase

    may_replace = options.force or options.fresh
    return StoreDatabase(
        address, store, is_by_name=is_by_name, may_replace=may_replace, may_take_over=options.other_feedback
    )


def _unknown_files(model: Model) -> InputError:
    cause = f"{model.version} learned from {model.card['data']['name']}, and the store does not know where that is."
    return InputError(cause, "name a file with those rows once: to `train`, to `learn` or to `teach --data`")


def _has_only_the_sample(store: Store) -> bool:
    return all(card and card["data"]["name"] == sample.NAME for card in map(store.card, store.versions()))


class _Run:
    """One run of a job. Making it resolves the files and options, from those given and those inherited."""

    def __init__(
        self, job: Job, store: Store | None, inheritance: Inheritance, listener: Listener, is_sample: bool = False
    ) -> None:
        self.job, self.store, self.listener, self.is_sample = job, store, listener, is_sample
        self.files = job.data or inheritance.checked_files()
        given = job.options.values()
        inherited = inheritance.options_for(given, has_files=bool(job.data))
        self.starts_over = job.options.fresh
        self.opened: OpenData | None = None
        if self.files:
            likely = Training.of(inherited | given)
            with listener.progress() as report:
                report(f"Reading {', '.join(map(name_of, self.files))}")
                self.opened = open_data(self.files, ReadOptions.of(likely), inheritance.model, likely.memory_limit)
        if job.data and self.opened and inheritance.model and not self.opened.previous:
            inheritance = Inheritance()
            inherited = {}
            self.starts_over = True
        self.inheritance, self.inherited, self.previous = inheritance, inherited, inheritance.model
        options = inherited | given
        if not is_named(options.get("test")):
            options.pop("test", None)
        self.options = Training.of(options)
        self._check_options()
        self.stored = Stored()
        self.database = job.database
        # A restart that finds corrections must not promote what the trainer would not.
        self.is_unattended = job.is_round or (self.options.skip_unchanged and "feedback" in inherited)

    def _check_options(self) -> None:
        options, inheritance = self.options, self.inheritance
        if options.promote_if_better and options.test is None:
            raise InputError(option("promote_if_better") + " needs " + option("test") + ".")
        if "test" in self.inherited and not Path(options.test).exists():
            hints = use("with its new path", test=None), use("to go without", test="")
            raise InputError(f"{inheritance.version} was tested on {options.test}, which has gone.", *hints)
        for path in self.inherited.get("weak", ()):
            if not Path(path).exists():
                hints = use("with its new path", weak=None), use("to go without", weak="")
                raise InputError(f"{inheritance.version} had weak labels from {path}, which has gone.", *hints)
        has_only_database = options.feedback and inheritance.files == []
        if not (self.files or self.job.is_round or options.weak_sources or has_only_database):
            if self.previous:
                raise _unknown_files(self.previous)
            raise InputError("name the file to train on: `jmllc train DATA`. To try a sample, run `jmllc demo`.")

    def run(self) -> Published | Skipped:
        """Do the job, and then delete the versions that hold a row which has been forgotten."""
        with ExitStack() as stack:
            if self.options.feedback and not self.database:
                self.database = stack.enter_context(closing(self._open_database()))
            if self.database:
                self.stored = Stored.of(self.database)
            outcome = self._outcome()
        self._remove_forgotten()
        return outcome

    def _open_database(self) -> "Database":
        from jmllc.feedback.database import Database

        if not self.store:
            return Database(self.options.feedback)
        database = database_for(self.options.feedback, replace(self.options, fresh=self.starts_over), self.store)
        database.check_store()
        return database

    def _outcome(self) -> Published | Skipped:
        reading, options = self._reading(), self.options
        fitting = self._fitting()
        with ExitStack() as stack:
            remote = stack.enter_context(cluster(options.dask))
            fingerprint = fingerprint_of(self.files, options, reading, fitting, remote or map, self.stored.digest or "")
            twin = self._stored_twin(fingerprint) if options.skip_unchanged else None
            if twin and (outcome := self._outcome_with(twin)):
                return outcome
            inputs = map(path_of, [*self.files, options.test])
            suspects = options.suspects and stack.enter_context(whole_file(options.suspects, *inputs))
            dataset, weak = self._read(reading, fitting, remote)
            trained, model = self._fit(dataset, weak, fitting, remote, str(fingerprint))
            if suspects:
                rows = ([row[name] for name in SUSPECT_COLUMNS] for row in trained.suspects)
                suspects.write(csv_text([SUSPECT_COLUMNS, *rows]).encode())
        if not self.store:
            return Published(model)
        gate = self._gate(trained if self.is_unattended else None)
        self.opened = None
        del dataset, weak, trained  # promoting loads the model a second time
        give_back(fitting.memory_limit)
        self.job.before_publishing()
        with self.store.writing():
            model = replace(model, version=self.store.add(model, self._saved_job()))
            return Published(model) if options.no_promote else gate.promote(self.store, model)

    def _reading(self) -> ReadOptions:
        """Complete the options with the catalogue and those for the columns, and say what has been inherited."""
        catalogue = given_catalogue(self.options, self.previous, self.listener)
        copies = copied_parts(self.options, catalogue)
        catalogue = self._with_edits(catalogue)
        columns: dict[str, Any] = {}
        if self.opened and self.opened.previous:
            reading = replace(ReadOptions.of(self.options), catalogue=catalogue)
            columns = remembered_reading(reading, self.opened.previous, self.opened.firsts)
            self.options = Training.of(self.options.values() | columns)
        files = [] if self.job.data else self.files
        if note := self.inheritance.note(files, columns | self.inherited, copies):
            self.listener.note(note)
        return replace(ReadOptions.of(self.options), catalogue=catalogue)

    def _with_edits(self, catalogue: Catalogue) -> Catalogue:
        if self.database and not self.files and not self.previous and not catalogue.is_kept and not self.starts_over:
            from jmllc.feedback.catalogue_edits import given_catalogue as saved_catalogue

            with self.database.snapshot() as snapshot:
                catalogue = saved_catalogue(snapshot).updated(catalogue)
        catalogue = self.stored.edits.over(catalogue) if self.stored.edits else catalogue
        return catalogue.with_labels_named(self.stored.labels.since)

    def _fitting(self) -> TrainOptions:
        given = self.options
        options = given.part(TrainOptions, exact=given.preset == "paper", finds_parents=finds_parents(given))
        if given.exclusive is not None and (groups := read_groups(given.exclusive)):
            options = replace(options, exclusive_groups=FOUND if groups == [[FOUND]] else groups)
        return options

    def _saved_job(self) -> SavedJob:
        assert self.store
        dropped = "" if self.starts_over or self.options.feedback == "" else None
        address = self.database.backend.address if self.database else dropped
        job = saved_job(
            self.store.root, self.files, self.options.values() | {"weak": self.options.weak_sources}, address
        )
        return replace(job, files=None) if self.is_sample else job

    def _gate(self, trained: Trained | None = None) -> Gate:
        options = self.options
        return Gate(
            stored=self.stored,
            may_forget=options.other_feedback,
            keeps_rows=self.job.is_round,
            trained=trained,
            anchor=self.job.anchor,
            test=options.test if options.promote_if_better else None,
            goal=options.optimize,
            force=options.force,
        )

    def _stored_twin(self, fingerprint: Fingerprint) -> Model | None:
        """Find a version that was made by this very job: the current one, or else the newest."""
        assert self.store
        names_database = self.job.options.feedback is not None or self.job.is_round
        for name in filter(None, [self.store.current(), *self.store.versions()[::-1]]):
            if fingerprint.is_done_by((self.store.card(name) or {}).get("fingerprint") or "", names_database):
                with suppress(StoreError):
                    return self.store.load(name)
        return None

    def _outcome_with(self, twin: Model) -> Published | Skipped | None:
        """Send it through the gate again, unless a person has replaced it. Return None if it must be trained anew."""
        assert self.store
        store, options, version = self.store, self.options, twin.version
        reason = f"{version} already has this data and these options"
        left = Skipped(version, f"{reason}, but is not current. `jmllc models promote {version}` makes it so.")
        with store.writing():
            saved = store.job(version)
            was_current = version in store.promoted()
            job = self._saved_job()
            if (saved or was_current) and saved != job:  # The files may have moved.
                write_job(store.root / version, job)
            current = store.current()
            if version == current:
                return Skipped(version, f"{reason}.")
            # An earlier release recorded a rollback only by taking the version out of the history.
            is_rejected = version in store.rejected() or bool(current and not saved and not was_current)
            if options.no_promote or (is_rejected and not options.force):
                return left
            if self.is_unattended and current and not was_current and not options.force:
                return None if self.job.is_round else left  # Only a new fit shows whether it is clearly worse.
            published = self._gate().promote(store, twin)
        self.listener.tell(warnings=published.warnings)
        if published.promoted:
            return Skipped(version, f"{reason}, and is now current.", promoted=True)
        return left if published.is_only_not_better else published

    def _dataset(self, reading: ReadOptions, fitting: TrainOptions, remote: Map | None, weak: list[Dataset]) -> Dataset:
        """Read the files, before any correction. Columns are typed as in the `weak` files, which have more rows."""
        if not self.opened:
            self._check_nothing_is_missing()
            return dataset_without_file(
                self.database, self.stored, reading.catalogue, self.previous, fitting.tuned, weak
            )
        reading = ignoring(reading, [name for table in self.opened.firsts for name in weak_columns(table, reading)])
        former = weak[0].schema if weak else None
        try:
            dataset = read_dataset(self.opened, reading, fitting.seed, remote or map, fitting.memory_limit, former)
        except NoTagsError as error:
            return read_untagged(self.files, reading, fitting.seed, error)
        if self.job.data and self.previous and not is_unmeasured(self.previous.card) and not self.is_sample:
            before = [*self.previous.label_names, *dataset.catalogue.applied(self.previous.label_names)]
            if set(map(likeness, before)).isdisjoint(map(likeness, dataset.label_names)):
                raise _OtherLabelsError(reading.labels)
        return dataset

    def _check_nothing_is_missing(self) -> None:
        """Refuse to go on without files if the current model learned from some that the store cannot find."""
        previous = self.previous
        if previous and self.inheritance.files is None and not is_unmeasured(previous.card):
            corrected_rows = len({one.row.key for one in self.stored.corrections})
            if corrected_rows < LEAST_KEPT * previous.card["data"]["rows"]:
                raise _unknown_files(previous)

    def _read(self, reading: ReadOptions, fitting: TrainOptions, remote: Map | None) -> tuple[Dataset, WeakRows | None]:
        read_weak = partial(weak_files, self.options.weak_sources, self.opened, reading)
        with self.listener.progress() as report:
            report(f"Reading {', '.join(map(name_of, self.files)) or 'the corrections'}")
            files = read_weak(self.previous.schema if self.previous else None)
            if self.job.options.weak_labels and not files and not self.job.is_round:
                cause = option("weak_labels") + " must name a column beside those of the checked labels."
                raise InputError(cause, use("for a file that has only weak labels", weak=None))
            dataset = self._dataset(reading, fitting, remote, files)
            if lacking_features(files, dataset.schema):  # They may only have been set aside.
                files = read_weak(dataset.schema)
            if error := lacking_features(files, dataset.schema):
                raise error
            weak = all_weak_labels(files, self.stored, dataset)
            dataset, new_labels = with_weak_labels(dataset, weak, self.stored) if weak.corrections else (dataset, [])
            if self.job.is_round:
                dataset = replace(dataset, origin={**dataset.origin, "unattended": True})
            is_untagged = not dataset.sample.targets.known.any()
            if self.database:
                dataset = corrected(dataset, self.stored, self.options.test, fitting.seed)
                dataset = replace(dataset, warnings=[*dataset.warnings, *self.stored.source_warnings(self.previous)])
            if is_untagged and dataset.sample.Y.any():
                dataset = dataset.where(lambda batch: batch.targets.checked)
            elif is_untagged and not weak.corrections:
                if not fitting.tuned:
                    cause = "a model from the labels' names alone cannot have " + option("preset", "paper") + "."
                    raise InputError(cause)
                dataset = with_few_characters(dataset)
        has_text = bool(dataset.schema.text_columns)
        if is_named(self.job.options.label_descriptions) and not has_text:
            raise InputError(option("label_descriptions") + " needs a text column.", use("to name one", text=None))
        dataset = with_catalogue(dataset, can_suggest=has_text and fitting.tuned)
        rows = WeakRows.of(dataset, weak, files, new_labels) if weak.corrections else None
        dataset = rows.checked if rows else dataset
        if rows and dataset.size + len(rows.others) < FEWEST_ROWS:
            raise NotYetError(f"Fewer than {FEWEST_ROWS} rows have any of the model's labels, checked or weak.")
        self.listener.tell(dataset.notes)
        self.listener.columns(dataset.schema)
        return dataset, rows

    def _settings(self, fitting: TrainOptions, dataset: Dataset) -> tuple[TrainOptions, Recipe | None]:
        """Return the options for the fit, and any recipe that spares it a search."""
        if "exclusive" in self.inherited and isinstance(groups := fitting.exclusive_groups, list):
            fitting = replace(fitting, exclusive_groups=still_matching(groups, dataset) or None)
        if not self.options.reuse_settings:
            return fitting, None
        fitting, recipe, note = reused(self.previous, fitting, dataset, dataset.size >= 2 * self.job.searched_rows)
        self.listener.note(note)
        return fitting, recipe

    def _sentences(self, options: TrainOptions, is_refit: bool, dataset: Dataset, caches: Caches) -> Sentences | None:
        """Return the encoder. The model's own copy serves for a refit, and for a search if the whole one has gone."""
        if not options.encoder:
            return None
        is_inherited = self.job.options.values().keys().isdisjoint(ENCODER_OPTIONS)
        own = self.previous.encoder.sentences if self.previous and is_inherited else None
        if own and is_refit:
            return Sentences(caches.given_to(own))
        name = suited_encoder(dataset) if options.encoder == FOUND else options.encoder
        caches.progress(f"Getting the encoder {name}")
        try:
            encoder = fetch_sentence_encoder(name, options.pooling, options.encoder_prefix)
        except InputError:
            if not own:
                raise
            return Sentences(caches.given_to(own))
        sentences, notes = prepared(encoder, dataset, options, caches)
        self.listener.tell(notes)
        return sentences

    def _fit(
        self, dataset: Dataset, weak: WeakRows | None, fitting: TrainOptions, remote: Map | None, fingerprint: str
    ) -> tuple[Trained, Model]:
        options, recipe = self._settings(fitting, dataset)
        test = self.options.test
        warnings = list[Message]()
        figures = None
        all_rows = weak.pooled() if weak and len(weak.learnable) else dataset
        self.listener.tell(encoder_advice(all_rows, options))
        with self.listener.progress() as report, Caches(report, warnings.append) as caches:
            sentences = self._sentences(options, bool(recipe), all_rows, caches)
            # Read before the fit, so that a faulty test file is found at once.
            if test is not None and (shared := rows_shared(all_rows, test)):
                warnings.append(
                    f"{shared:,} rows of {name_of(test)} are also in the training data, which flatters the test."
                )
            trained = train(dataset, options, report, remote, recipe, sentences, weak)
            if test is not None:
                check = PromiseCheck()
                evaluation = Evaluation(precision=USUAL_TARGET)
                figures, notes, found = measured(trained.predictor, test, evaluation, report, check)
                trained = without_contradicted(trained, check)
                warnings += filter(None, [withdrawal_sentence(trained.card)])
                figures["notes"] = FLAGS.sentences(notes)
                warnings += found
        self.listener.tell(warnings=[*trained.warnings, *warnings])  # before anything is stored
        return trained, trained.model(figures, fingerprint, warnings)

    def _remove_forgotten(self) -> None:
        if not (store := self.store) or not self.stored.forgotten.rows:
            return
        with store.writing():
            holding = []
            for version in store.versions():
                with suppress(StoreError):
                    if self.stored.forgotten.are_in(store.load(version)):
                        holding.append(version)
            removed = [version for version in holding if version != store.current()]
            store.remove(removed)
        if removed:
            self.listener.note(StoreNote(f"Deleted {', '.join(removed)}, which held rows that have been forgotten."))
        if len(removed) < len(holding):
            self.listener.note(StoreNote(f"{store.current()} holds forgotten rows, until another model replaces it."))
