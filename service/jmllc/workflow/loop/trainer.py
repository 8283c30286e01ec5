"""Watch a database, some files and a store, and do a round whenever there is something new to learn."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from jmllc.data.files.source import files_of
from jmllc.errors import InputError, StoreError
from jmllc.feedback.corrections import UnavailableError
from jmllc.memory import give_back
from jmllc.model.card import is_unmeasured
from jmllc.model.model import Model
from jmllc.problems import FLAGS, Message, option
from jmllc.store.folders import check_is_one_store
from jmllc.store.job import read_database
from jmllc.store.versions import Store
from jmllc.workflow.catalogue import given_catalogue
from jmllc.workflow.feedback.without_file import NotYetError
from jmllc.workflow.gate import Published
from jmllc.workflow.inheritance import FILE_OPTIONS, Inheritance, InheritanceNote
from jmllc.workflow.listener import Listener, StoreNote
from jmllc.workflow.loop.lease import Lease, TakenError
from jmllc.workflow.loop.ordering import put_in_order
from jmllc.workflow.options import Pace, Training
from jmllc.workflow.pretrained.advice import USUAL_ENCODER
from jmllc.workflow.train import Job, Round, Skipped, database_for

Outcome = Literal["promoted", "declined", "stored", "waiting", "failed"]

POLL_SECONDS = 0.1
RETRY_SECONDS = 5, 600  # after a failure: at first, and at most
FILE_SECONDS = 2  # between looks at the data, which must be the same twice, so that none is read half written
ROWS_BETWEEN_ORDERS = 5
SECONDS_BETWEEN_ORDERS = 10  # for fewer rows than that, and for new arrivals


@dataclass
class Status:
    """Kept in the database, for /progress and for the next trainer."""

    in_round: bool = False  # at a start, that the last one was killed in it
    outcome: Outcome | None = None
    version: str | None = None
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    current: str | None = None  # as the last round left it. If it has changed, somebody has chosen another.
    anchor: str | None = None
    searched_rows: int = 0

    @property
    def declined_version(self) -> str | None:
        """The version that the last round stored and did not promote, if it still awaits a decision."""
        return self.version if self.outcome == "declined" and self.version != self.current else None


class _Quiet(Listener):
    """A round's notes are the same each time, so only those about the store are passed on."""

    def __init__(self, listener: Listener) -> None:
        self.progress = listener.progress  # type: ignore[method-assign]
        self.listener, self.has_told_inheritance = listener, False

    def note(self, message: Message) -> None:
        is_inheritance = isinstance(message, InheritanceNote)
        if isinstance(message, StoreNote) and not (is_inheritance and self.has_told_inheritance):
            self.listener.note(message)
        self.has_told_inheritance |= is_inheritance


class Trainer:
    beat_seconds = 2  # between renewals of its lease
    is_by_name = False  # whether its database's address follows from its store's name

    def __init__(self, data: Sequence[Path], options: Training, store: Path, pace: Pace, listener: Listener) -> None:
        if not (address := options.feedback or (not options.fresh and read_database(store).address)):
            raise InputError("`jmllc learn` needs " + option("feedback") + ", since the store has no database yet.")
        Job(data, options, store)  # which checks the options
        if not Store(store).versions():
            check_is_one_store(store)
        self.data, self.options, self.store, self.pace, self.listener = data, options, Store(store), pace, listener
        self.database = database_for(address, options, self.store, self.is_by_name)
        self.catalogue, self._quiet = given_catalogue(options, None, listener), _Quiet(listener)
        self._given = options.values()
        self.lease, self.status = Lease(self.database, self.beat_seconds), Status()
        self._files = self._files_seen = self._file_states()
        self._files_looked_at = self._ordered_at = self._next_round = 0.0
        self._retry: tuple[float, float] | None = None  # when, and after how long
        self._learned: object = None
        self._ordered: tuple[Any, ...] = ()
        self._said: set[str] = set()

    def run(self, on_first_round: Callable[[Status], None] = lambda status: None) -> Outcome | None:
        with self.store.writing():  # which gives a new store the identity that its database will know it by
            pass
        with closing(self.database):
            self._until_it_answers(self.database.prepare)
        with self.opened():
            self._until_it_answers(self.step)
            on_first_round(self.status)
            while not self.pace.once:
                time.sleep(POLL_SECONDS)
                self._until_it_answers(self.step)
        return self.status.outcome

    @contextmanager
    def opened(self) -> Iterator[None]:
        """For as long as it takes steps, the database is this trainer's alone."""
        with closing(self.database):
            self.database.prepare()
            with self.lease.held():
                with self.database.writing() as snapshot:
                    self.status = Status(**snapshot.note("trainer", {}))
                    if self.catalogue.entries:
                        snapshot.set_note("given_catalogue", asdict(self.catalogue))
                yield

    def _until_it_answers(self, work: Callable[[], None]) -> None:
        while True:
            try:
                return work()
            except UnavailableError as error:
                if self.pace.once:
                    raise
                self._warn_once([error.problem])
                time.sleep(1)

    def _warn_once(self, messages: Sequence[Message]) -> None:
        """Warn of what the last round did not. A count that has moved does not make a warning new."""
        said = {re.sub(r"[\d,.]+", "", FLAGS.sentence(message)): message for message in messages}
        self.listener.tell(warnings=[message for text, message in said.items() if text not in self._said])
        self._said = set(said)

    def _file_states(self) -> list[tuple[str, int, int]]:
        inheritance = Inheritance.of(self.store, None)
        options = inheritance.options | self._given
        sources = self.data or filter(Path.exists, inheritance.files or ())
        paths = [file.source for source in sources for file in files_of(source)]
        paths += [Path(options[name]) for name in FILE_OPTIONS if options.get(name) and Path(options[name]).exists()]
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths if isinstance(path, Path)]

    def _look_at_files(self) -> None:
        if time.monotonic() > self._files_looked_at + FILE_SECONDS:
            with suppress(InputError, OSError):
                before, self._files_seen = self._files_seen, self._file_states()
                self._files = self._files_seen if before == self._files_seen else self._files
            self._files_looked_at = time.monotonic()

    def step(self) -> None:
        """A round if there is something new, and the queue's order if it is due."""
        self.database.prepare()
        with self.database.snapshot() as snapshot:
            self.lease.check(snapshot)
            position, arrivals = snapshot.position(), snapshot.note("arrivals", 0)
        self._look_at_files()
        inputs, now = (position, self._files, None if self.store.current() else arrivals), time.monotonic()
        if (inputs != self._learned and now >= self._next_round) or (self._retry and now >= self._retry[0]):
            self._round()
            self._learned = position, self._files, None if self.store.current() else arrivals
            self._next_round = time.monotonic() + self.pace.every
        if self._is_order_due(state := (position[1], position[2], arrivals, self.store.current())):
            self._order()
            self._ordered, self._ordered_at = state, time.monotonic()

    def _is_order_due(self, state: tuple[Any, ...]) -> bool:
        """Ordering keeps the next correction waiting, so it is not done after each one."""
        if not self._ordered or (self._ordered[3] is None and state[3]):
            return state != self._ordered
        is_late = time.monotonic() > self._ordered_at + SECONDS_BETWEEN_ORDERS
        return state != self._ordered and (is_late or state[0] >= self._ordered[0] + ROWS_BETWEEN_ORDERS)

    def _order(self) -> None:
        try:
            put_in_order(self.database, self._loaded(self.store.current()), _Quiet(self.listener))
        except UnavailableError:
            raise
        except Exception as error:  # the queue then hands out random rows
            self.listener.warn(f"The queue could not be put in order: {cause_of(error)}")

    def _loaded(self, version: str | None) -> Model | None:
        with suppress(StoreError):
            return self.store.load(version) if version else None
        return None

    def _save(self, **changes: Any) -> None:
        status = replace(self.status, **changes)
        with self.database.writing() as snapshot:
            self.lease.check(snapshot)
            snapshot.set_note("trainer", asdict(status))
        self.status = status

    def _job(self) -> Job:
        status, current = self.status, self.store.current()
        card = current and self.store.card(current)
        if current != status.current:
            rows = card["data"]["rows"] if card and not is_unmeasured(card) else 0
            status = self.status = replace(status, current=current, anchor=current, searched_rows=rows)
        given = dict(self._given)
        in_use = card and card["settings"].get("encoder_bits") and card["settings"]["encoder"]
        with self.database.snapshot() as snapshot:
            if snapshot.note("encoder") and not in_use:
                given.setdefault("encoder", USUAL_ENCODER)
        if in_use == given.get("encoder", "") and not given.get("fresh"):
            del given["encoder"]  # so that the model's own is used, and not fetched and made lighter for each refit
        options = Training.of(given | {"reuse_settings": True, "skip_unchanged": not status.in_round})
        anchor = self._loaded(status.anchor) if status.anchor != current else None
        round = Round(self.database, status.searched_rows, anchor, before_publishing=self._save)
        return Job(self.data, options, self.store.root, self.pace.or_sample, round)

    def _round(self) -> None:
        job = self._job()
        self._save(in_round=True)
        try:
            result, self._retry = job.run(self._quiet), None
            changes = self._published(result) if isinstance(result, Published) else self._skipped(result)
            # These were meant for the model of now. Later rounds inherit from it, and pass through the gate.
            self._given = {name: value for name, value in self._given.items() if name != "force"}
            if self.store.current() != self.status.current:
                self._given.pop("fresh", None)
        except (TakenError, UnavailableError):
            raise
        except NotYetError as error:
            changes, self._retry = {"outcome": "waiting", "version": None, "reason": cause_of(error)}, None
            if changes["reason"] != self.status.reason or self._learned is None:
                self.listener.note(error.problem)
        except Exception as error:  # whatever is wrong with this round, the next may work
            if self.pace.once:
                self._save(in_round=False, outcome="failed", version=None, reason=cause_of(error))
                raise
            changes = {"outcome": "failed", "version": None, "reason": cause_of(error)}
            pause = min(2 * self._retry[1], RETRY_SECONDS[1]) if self._retry else RETRY_SECONDS[0]
            self._retry = time.monotonic() + pause, pause
            self._warn_once([f"The round failed, and the current model stays: {cause_of(error)}"])
        if not changes and self.status.outcome in ("failed", "waiting"):
            changes = {"outcome": None, "reason": None}
        self._save(in_round=False, current=self.store.current(), **changes)
        self._prune()
        give_back(limit=1)

    def _skipped(self, result: Skipped) -> dict[str, Any]:
        if result.promoted:
            self.listener.note(result.reason)
        is_settled = result.version == self.store.current() and (result.promoted or self.status.outcome == "declined")
        return {"outcome": "promoted", "version": result.version, "reason": None} if is_settled else {}

    def _published(self, result: Published) -> dict[str, Any]:
        version, card = result.model.version, result.model.card
        outcome = "promoted" if result.promoted else "declined" if result.declined else "stored"
        rows = 0 if is_unmeasured(card) else card["data"]["rows"]
        how = (
            f"{'searched on' if card['search'] else 'refitted to'} {rows:,} rows" if rows else "from the labels' names"
        )
        self.listener.note(f"{version}, {how}, is {outcome}{f': {result.declined}' if result.declined else ''}.")
        self._warn_once([*card["warnings"], *result.warnings])
        changes: dict[str, Any] = {
            "outcome": outcome,
            "version": version,
            "reason": result.declined,
            "warnings": card["warnings"],
        }
        if rows >= 2 * self.status.searched_rows or card["search"]:
            changes |= {"searched_rows": rows} | ({"anchor": version} if result.promoted else {})
        return changes

    def _prune(self) -> None:
        def is_own(version: str) -> bool:
            card = self.store.card(version)
            return bool(card and card["data"].get("unattended")) and version != self.status.anchor

        try:
            self.store.prune(self.pace.keep, is_own)
        except StoreError as error:
            self._warn_once([error.problem])


def cause_of(error: Exception) -> str:
    return FLAGS.sentence(error.problem) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
