"""Watch a database and a store, train whenever there is something new to learn, and put the queue in order."""

import os
import re
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import psutil

from jmllc.commands import FOUND, Listener, Pace, Progress, StoreNote, Training, silent
from jmllc.data.columns import present_columns
from jmllc.data.files import files_of
from jmllc.data.formats import open_table, open_tables
from jmllc.data.read_options import ColumnTypes, ReadOptions
from jmllc.data.table import Purpose
from jmllc.errors import FLAGS, InputError, Message, StoreError, option
from jmllc.feedback import queue
from jmllc.feedback.agreement import PRECISION_STEPS, at_every_step
from jmllc.feedback.corrections import UnavailableError
from jmllc.feedback.database import Database, Note, Snapshot
from jmllc.feedback.stored_rows import readable
from jmllc.judge.expected import Expectation
from jmllc.loop.choosing import choose, overall_choice
from jmllc.loop.intake import guessed_layout, read_file
from jmllc.loop.progress import LONGEST_HISTORY, checked_when_trained, trainer_is_running
from jmllc.model.card import is_unmeasured
from jmllc.model.decisions import Decisions
from jmllc.model.predictor import Model
from jmllc.model.schema import Rows
from jmllc.options import declared, spec_of
from jmllc.resources import give_back
from jmllc.store.versions import Store, check_is_one_store, read_database
from jmllc.training.corrected import NotYetError
from jmllc.training.embedding_cache import Caches
from jmllc.training.gate import Published
from jmllc.training.inheritance import FILE_OPTIONS, Inheritance, InheritanceNote, given_catalogue
from jmllc.training.job import Job, Skipped, database_for

QUEUE_CANDIDATES = 2000
RANKED = 100
NEW_CANDIDATES = 5  # for each checked row, so that a long queue is all looked at, and most embeddings are cached

COLUMN_OPTIONS = "labels", "weak_labels", *declared(ColumnTypes)

Outcome = Literal["promoted", "declined", "stored", "waiting", "failed"]

POLL_SECONDS = 0.1
ROUND_RETRY_SECONDS = 5, 600  # after a failure: at first, and at most
FILE_SECONDS = 2  # between looks at the data, which must be the same twice, so that none is read half written
ROWS_BETWEEN_ORDERS = 5
ORDERING_SECONDS = 0.25  # at a stretch
SECONDS_BETWEEN_ORDERS = 10  # for fewer rows than that, and for new arrivals


# The lease, which keeps a database to one trainer.


class TakenError(InputError):
    """Raised when another trainer holds the lease on the database."""


def _has_died(holder: dict[str, Any]) -> bool:
    """Return whether a lease's holder was a process on this machine that has ended, so that nobody need wait for it."""
    try:
        is_here = holder["host"] == socket.gethostname()
        return bool(is_here and psutil.Process(holder["pid"]).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


class Lease:
    """A trainer's exclusive claim on a database.

    It is renewed every few seconds, which also shows the service that a trainer is running.
    """

    def __init__(self, database: Database, beat_seconds: float) -> None:
        self.database, self.beat_seconds = database, beat_seconds
        self.own = {"token": secrets.token_hex(8), "host": socket.gethostname(), "pid": os.getpid()}

    def _rival(self, snapshot: Snapshot) -> dict[str, Any] | None:
        """Return the lease of another trainer that holds the database, if there is one."""
        holder: dict[str, Any] = snapshot.note("lease", {})
        is_other = trainer_is_running(snapshot) and holder["token"] != self.own["token"] and not _has_died(holder)
        return holder if is_other else None

    def _stored_rival(self) -> dict[str, Any] | None:
        with self.database.snapshot() as snapshot:
            return self._rival(snapshot)

    def check(self, snapshot: Snapshot) -> None:
        """Raise TakenError if another trainer holds the lease."""
        if rival := self._rival(snapshot):
            where = f"process {rival['pid']} on {rival['host']}"
            raise TakenError(f"`jmllc learn` is already running on {self.database.backend.name}, as {where}.")

    def set_note(self, name: Note, value: Any) -> None:
        """Store a note, or raise TakenError if another trainer holds the lease."""
        with self.database.writing() as snapshot:
            self.check(snapshot)
            snapshot.set_note(name, value)

    def _claim(self) -> None:
        self.set_note("lease", self.own | {"seen": time.time()})

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(self.beat_seconds):
            with suppress(InputError):
                self._claim()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lease, and renew it on a thread, for the length of a `with` block.

        This waits for the lease of a killed trainer to expire, and raises TakenError if that lease is renewed
        meanwhile.
        """
        first = self._stored_rival()
        while first and self._stored_rival() == first:
            time.sleep(0.25)
        self._claim()
        ended = threading.Event()
        beating = threading.Thread(target=self._beat, args=[ended], daemon=True)
        beating.start()
        try:
            yield
        finally:
            ended.set()
            beating.join(self.beat_seconds)
            with suppress(InputError):
                self.set_note("lease", {})


# Put the queue's most useful rows first, and note what the model is expected to apply of the rest.


class _ExpectedShares(Expectation):
    """An Expectation that also follows the promise at every precision, for /progress."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, overall_choice(model))
        self._sums = np.zeros((len(PRECISION_STEPS), 2))  # of the accepted tags that are right, and of passed rows

    def add(self, rows: Rows) -> Decisions:
        decisions = super().add(rows)
        if self.choice.precision:
            chances = decisions.probabilities
            self._sums += [(chances[one.accepted].sum(), np.sum(~one.needs_review)) for one in at_every_step(decisions)]
        return decisions

    def entry(self, checked: int) -> dict[str, Any]:
        """Return the history's entry, with the micro-F1 and the shares of true tags accepted and of rows passed."""
        tags = rows = None
        if self.choice.precision and not self.withheld:
            tags, rows = (self._sums / [self.positives.sum() or 1, self.rows]).round(3).T.tolist()
        shares = {"tags": tags, "rows": rows, "micro_f1": self.measures()["micro_f1"], "withheld": self.withheld}
        return {"checked": checked, "model_version": self.model.version, **shares}


def _with_entry(history: list[dict[str, Any]], entry: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the history with a new last entry. If it is then too long, drop the entry with the closest neighbours."""
    history = [one for one in history if one["checked"] < entry["checked"]] + [entry]
    if len(history) > LONGEST_HISTORY:
        checked = np.array([one["checked"] for one in history])
        del history[1 + int(np.argmin(checked[2:] - checked[:-2]))]
    return history


def put_in_order(database: Database, model: Model | None, listener: Listener, pause: Progress) -> None:
    """Rank a sample of the queue so that its most useful rows come first, and record the model's expected figures.

    `pause` is called between the steps, so that more urgent work need not wait for all of them.
    """
    with database.snapshot() as snapshot:
        spec = queue.expected(snapshot, model)
        checked = snapshot.checked_rows()
        start = checked * NEW_CANDIDATES / max(1, queue.counts(snapshot).total()) % 1
        lines = queue.with_weak_labels(snapshot, queue.sample(snapshot, QUEUE_CANDIDATES, start))
    if not spec:
        return
    model = model if spec is model else None
    records, rows = queue.typed(model, lines) if model else readable(spec.schema, (line.row for line in lines))
    useful = np.flatnonzero(~rows.blank & ~model.recognises(rows) if model else ~rows.blank)
    if len(useful) < 2:
        return
    places, rows = np.array([lines[at].place for at in records])[useful], rows[useful]
    with listener.progress() as progress, Caches(progress, listener.warn) as caches:
        expected = _ExpectedShares(caches.given_to_model(model)) if model else None
        best, _ = choose(expected, spec.schema, lambda some: [rows[some]], np.arange(len(rows)), RANKED, 0, pause)
    with database.writing() as snapshot:
        queue.put_in_order(snapshot, places[best].tolist())
        if expected:
            entry = expected.entry(checked_when_trained(snapshot, model))
            snapshot.set_note("history", _with_entry(snapshot.note("history", []), entry))


# Open a loop's database, and put a file's rows in its queue.


def open_loop(
    file: Path | None, options: Training, store: Path, limit: int, most_rows: int, listener: Listener
) -> None:
    """Prepare a store and its feedback database, and report how many rows are checked and how many wait.

    A `file` of up to `most_rows` rows joins the queue, which holds `limit` unchecked ones, and its tags become
    corrections. Until a row is checked, column options that read it another way replace the queue's rows.
    """
    versions = Store(store)
    named = list(given_catalogue(options, None, Listener()).live)
    model = None
    with versions.writing(), suppress(StoreError):  # The gate deals with a model that cannot be read.
        model = versions.load()
    database = database_for(options.feedback, options, versions)

    def take_in(file: Path) -> None:
        with database.snapshot() as snapshot:
            spec = queue.expected(snapshot, model)
            is_open = queue.is_open(snapshot, model) and snapshot.note("layout")
            weak_before = queue.sheet_of(snapshot).weak_labels
        reading = ReadOptions.of(options)
        # Without the option, a column that was said to be weak could be taken for checked tags.
        if weak_before and not reading.weak_labels and weak_before != reading.labels:
            table = open_tables(file, partial(open_table, dialect=reading.dialect, purpose=Purpose()))[0]
            reading = replace(reading, weak_labels=spec_of(present_columns(table, weak_before)) or None)
        layout = None
        notes: list[Message] = []
        if not spec or (is_open and any(getattr(reading, name) for name in COLUMN_OPTIONS)):
            guessed, notes = guessed_layout(file, reading)
            if not spec or spec.schema.kinds != guessed.schema.kinds:
                spec = layout = guessed
        intake = read_file(file, spec, reading, most_rows, with_tags=True, name=file.name)
        with database.writing() as snapshot:
            if layout:
                if removed := queue.clear(snapshot):
                    notes.append(f"The columns are now read another way, so the queue's {removed:,} rows are replaced.")
                snapshot.set_note("layout", asdict(layout))
            intake = intake.for_database(snapshot)
            taken = intake.store(snapshot, model, limit, named)
            if taken.queued or taken.checked:
                listener.tell([*notes, *intake.notes, *taken.notes])
                listener.columns(spec.schema)

    with closing(database):
        database.prepare()
        if file:
            take_in(file)
        with database.snapshot() as snapshot:
            waiting = queue.counts(snapshot)["waiting"]
            listener.note(f"{snapshot.checked_rows():,} rows are checked, and {waiting:,} wait.")


# Watch a database, some files and a store, and do a round whenever there is something new to learn.


@dataclass
class Status:
    """The trainer's state and last outcome, which are kept in the database for /progress and the next trainer."""

    in_round: bool = False  # if true at start-up, the last trainer was killed during a round
    outcome: Outcome | None = None
    version: str | None = None
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    current: str | None = None  # as the last round left it. If it has changed, somebody has chosen another.
    anchor: str | None = None
    searched_rows: int = 0

    def record(self, outcome: Outcome | None, version: str | None = None, reason: str | None = None) -> None:
        """Set how the last round ended."""
        self.outcome, self.version, self.reason = outcome, version, reason

    @property
    def declined_version(self) -> str | None:
        """The version that the last round stored and did not promote, if it still awaits a decision."""
        return self.version if self.outcome == "declined" and self.version != self.current else None


class _Quiet(Listener):
    """A listener that passes on only progress and notes about the store, since a round's other notes never change."""

    def __init__(self, listener: Listener) -> None:
        self.progress = listener.progress  # type: ignore[method-assign]
        self.listener = listener
        self.has_told_inheritance = False

    def note(self, message: Message) -> None:
        is_inheritance = isinstance(message, InheritanceNote)
        if isinstance(message, StoreNote) and not (is_inheritance and self.has_told_inheritance):
            self.listener.note(message)
        self.has_told_inheritance |= is_inheritance


class Trainer:
    """Trains one store whenever its corrections or files change, and keeps its queue in order."""

    beat_seconds = 2  # between renewals of its lease
    is_by_name = False  # whether its database's address follows from its store's name

    def __init__(self, data: Sequence[Path], options: Training, store: Path, pace: Pace, listener: Listener) -> None:
        address = options.feedback or (not options.fresh and read_database(store).address)
        if not address:
            raise InputError("`jmllc learn` needs " + option("feedback") + ", since the store has no database yet.")
        Job(data, options, store)  # which checks the options
        if not Store(store).versions():
            check_is_one_store(store)
        self.data, self.options, self.store, self.pace, self.listener = data, options, Store(store), pace, listener
        self.database = database_for(address, options, self.store, self.is_by_name)
        self.catalogue = given_catalogue(options, None, listener)
        self._quiet = _Quiet(listener)
        self._given = options.values()
        self.lease = Lease(self.database, self.beat_seconds)
        self.status = Status()
        self._files = self._files_seen = self._file_states()
        self._looked_at = self._files_looked_at = self._ordered_at = self._next_round = 0.0
        self._retry: tuple[float, float] | None = None  # when, and after how long
        self._learned: object = None
        # The last correction's number, the revision, the arrivals and the current version: now, and at the last order.
        self._state: tuple[Any, ...] = ()
        self._ordered = self._state
        self._said: set[str] = set()

    def run(self, on_first_round: Callable[[Status], None] = lambda status: None) -> Outcome | None:
        """Take steps until interrupted or, with `once`, take one step and return its outcome.

        `on_first_round` is called with the status after the first round, before the queue is put in order.
        """
        with self.store.writing():  # which gives a new store the identity that its database will know it by
            pass
        with closing(self.database):
            self._until_it_answers(self.database.prepare)
        with self.opened():
            self._until_it_answers(self._learn)
            on_first_round(self.status)
            self._until_it_answers(self._order)
            while not self.pace.once:
                time.sleep(POLL_SECONDS)
                self._until_it_answers(self.step)
        return self.status.outcome

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Open the database, hold its lease and load the saved status, for the length of a `with` block."""
        with closing(self.database):
            self.database.prepare()
            with self.lease.held():
                with self.database.writing() as snapshot:
                    self.status = Status(**snapshot.note("trainer", {}))
                    if self.catalogue.entries:
                        snapshot.set_note("given_catalogue", asdict(self.catalogue))
                yield

    def _until_it_answers(self, work: Callable[[], None]) -> None:
        """Call `work`, and try again every second while the database is unavailable, except with `once`."""
        while True:
            try:
                return work()
            except UnavailableError as error:
                if self.pace.once:
                    raise
                self._warn_once([error.problem])
                time.sleep(1)

    def _warn_once(self, messages: Sequence[Message]) -> None:
        """Give the warnings that the last call did not. One that differs only in its numbers is not new."""
        said = {re.sub(r"[\d,.]+", "", FLAGS.sentence(message)): message for message in messages}
        self.listener.tell(warnings=[message for text, message in said.items() if text not in self._said])
        self._said = set(said)

    def _file_states(self) -> list[tuple[str, int, int]]:
        inheritance = Inheritance.of(self.store, None)
        options = inheritance.options | self._given
        sources = self.data or filter(Path.exists, inheritance.files or ())
        weak = filter(os.path.exists, options.get("weak") or ())
        paths = [file.source for source in (*sources, *weak) for file in files_of(source)]
        paths += [Path(options[name]) for name in FILE_OPTIONS if options.get(name) and Path(options[name]).exists()]
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths if isinstance(path, Path)]

    def _look_at_files(self) -> None:
        if time.monotonic() > self._files_looked_at + FILE_SECONDS:
            with suppress(InputError, OSError):
                before, self._files_seen = self._files_seen, self._file_states()
                self._files = self._files_seen if before == self._files_seen else self._files
            self._files_looked_at = time.monotonic()

    def step(self) -> None:
        """Do a round of training if there is something new to learn, and reorder the queue if that is due."""
        self._learn()
        self._order()

    def _learn_meanwhile(self, stage: str) -> None:
        """Interrupt the ordering for any round that is due, but let it advance even if answers never stop."""
        if time.monotonic() > self._looked_at + ORDERING_SECONDS:
            self._learn()

    def _learn(self) -> None:
        self.database.prepare()
        with self.database.snapshot() as snapshot:
            self.lease.check(snapshot)
            position = snapshot.position()
            arrivals = snapshot.note("arrivals", 0)
        self._look_at_files()
        inputs = position, self._files, None if self.store.current() else arrivals
        now = time.monotonic()
        if (inputs != self._learned and now >= self._next_round) or (self._retry and now >= self._retry[0]):
            self._round()
            self._learned = position, self._files, None if self.store.current() else arrivals
            self._next_round = time.monotonic() + self.pace.every
        self._state = *position[1:], arrivals, self.store.current()
        self._looked_at = time.monotonic()

    def _is_order_due(self) -> bool:
        """Return whether to reorder the queue. That is costly, so it does not follow every correction."""
        state, ordered = self._state, self._ordered
        if not ordered or (ordered[-1] is None and state[-1]):  # the first order, or the first with a model
            return True
        is_late = time.monotonic() > self._ordered_at + SECONDS_BETWEEN_ORDERS
        return state != ordered and (is_late or state[0] >= ordered[0] + ROWS_BETWEEN_ORDERS)

    def _order(self) -> None:
        if not self._is_order_due():
            return
        state = self._state
        try:
            model = self._loaded(self.store.current())
            put_in_order(self.database, model, self._quiet, silent if self.pace.once else self._learn_meanwhile)
        except (TakenError, UnavailableError):
            raise
        except Exception as error:  # the queue then hands out random rows
            self.listener.warn(f"The queue could not be put in order: {cause_of(error)}")
        self._ordered, self._ordered_at = state, time.monotonic()

    def _loaded(self, version: str | None) -> Model | None:
        with suppress(StoreError):
            return self.store.load(version) if version else None
        return None

    def _save(self, **changes: Any) -> None:
        status = replace(self.status, **changes)
        self.lease.set_note("trainer", asdict(status))
        self.status = status

    def _job(self) -> Job:
        status, current = self.status, self.store.current()
        card = current and self.store.card(current)
        if current != status.current:
            status.current = status.anchor = current
            status.searched_rows = card["data"]["rows"] if card and not is_unmeasured(card) else 0
        given = dict(self._given)
        in_use = card and card["settings"].get("encoder_bits") and card["settings"]["encoder"]
        with self.database.snapshot() as snapshot:
            if snapshot.note("encoder") and not in_use:
                given.setdefault("encoder", FOUND)
        if in_use == given.get("encoder", "") and not given.get("fresh"):
            del given["encoder"]  # so that the model's own is used, and not fetched and made lighter for each refit
        options = Training.of(given | {"reuse_settings": True, "skip_unchanged": not status.in_round})
        anchor = self._loaded(status.anchor) if status.anchor != current else None
        job = Job(self.data, options, self.store.root, self.pace.or_sample, self.database)
        return replace(job, searched_rows=status.searched_rows, anchor=anchor, before_publishing=self._save)

    def _round(self) -> None:
        """Train once and save the outcome. After a failure, schedule another try with a longer pause each time."""
        job = self._job()
        self._save(in_round=True)
        try:
            result = job.run(self._quiet)
            self._retry = None
            if isinstance(result, Published):
                self._published(result)
            else:
                self._skipped(result)
            # `force` and `fresh` are for the first model only. Later rounds inherit, and pass through the gate.
            self._given.pop("force", None)
            if self.store.current() != self.status.current:
                self._given.pop("fresh", None)
        except (TakenError, UnavailableError):
            raise
        except NotYetError as error:
            self._retry = None
            if cause_of(error) != self.status.reason or self._learned is None:
                self.listener.note(error.problem)
            self.status.record("waiting", reason=cause_of(error))
        except Exception as error:  # whatever is wrong with this round, the next may work
            self.status.record("failed", reason=cause_of(error))
            if self.pace.once:
                self._save(in_round=False)
                raise
            pause = min(2 * self._retry[1], ROUND_RETRY_SECONDS[1]) if self._retry else ROUND_RETRY_SECONDS[0]
            self._retry = time.monotonic() + pause, pause
            self._warn_once([f"The round failed, and the current model stays: {cause_of(error)}"])
        self._save(in_round=False, current=self.store.current())
        self._prune()
        give_back(limit=1)

    def _skipped(self, result: Skipped) -> None:
        status = self.status
        if result.promoted or self.pace.once:
            self.listener.note(result.reason if result.promoted else f"Nothing to do: {result.reason}")
        if result.version == self.store.current() and (result.promoted or status.outcome == "declined"):
            status.record("promoted", result.version)
        elif status.outcome in ("failed", "waiting"):
            status.record(None)

    def _published(self, result: Published) -> None:
        status, version, card = self.status, result.model.version, result.model.card
        outcome: Outcome = "declined" if result.declined else "stored"
        if result.promoted:
            outcome = "promoted"
        rows = 0 if is_unmeasured(card) else card["data"]["rows"]
        unchecked = "from the weak labels" if "weak" in card else "from the labels' names"
        how = f"{'searched on' if card['search'] else 'refitted to'} {rows:,} rows" if rows else unchecked
        self.listener.note(f"{version}, {how}, is {outcome}{f': {result.declined}' if result.declined else ''}.")
        self._warn_once([*card["warnings"], *result.warnings])
        status.record(outcome, version, result.declined)
        status.warnings = card["warnings"]
        if rows >= 2 * status.searched_rows or card["search"]:
            status.searched_rows = rows
            if result.promoted:
                status.anchor = version

    def _prune(self) -> None:
        def is_own(version: str) -> bool:
            card = self.store.card(version)
            return bool(card and card["data"].get("unattended")) and version != self.status.anchor

        try:
            self.store.prune(self.pace.keep, is_own)
        except StoreError as error:
            self._warn_once([error.problem])


def cause_of(error: Exception) -> str:
    """Describe an exception for the user: by its message if it is an InputError, and otherwise with its type too."""
    return FLAGS.sentence(error.problem) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
