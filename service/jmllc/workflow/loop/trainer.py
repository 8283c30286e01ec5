"""Watch a database, some files and a store, and do a round whenever there is something new to learn."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from jmllc.data.files.source import files_of
from jmllc.errors import InputError, StoreError
from jmllc.feedback.corrections import UnavailableError
from jmllc.feedback.database import Database
from jmllc.memory import give_back
from jmllc.model.card import is_unmeasured
from jmllc.model.model import Model
from jmllc.problems import FLAGS, Message, option
from jmllc.store.folders import check_is_one_store
from jmllc.store.versions import Store
from jmllc.workflow.catalogue import given_catalogue
from jmllc.workflow.listener import Listener
from jmllc.workflow.loop.lease import Lease, TakenError
from jmllc.workflow.loop.ordering import put_in_order
from jmllc.workflow.loop.rounds import NotYetError, Round
from jmllc.workflow.options import Pace, Training
from jmllc.workflow.pretrained.advice import USUAL_ENCODER
from jmllc.workflow.train import Job, Published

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


class _Quiet(Listener):
    """A round's notes are the same each time."""

    def __init__(self, listener: Listener) -> None:
        self.progress = listener.progress  # type: ignore[method-assign]


class Trainer:
    beat_seconds = 2  # between renewals of its lease

    def __init__(self, data: Sequence[Path], options: Training, store: Path, pace: Pace, listener: Listener) -> None:
        if not options.feedback:
            raise InputError("`jmllc learn` needs " + option("feedback") + ".")
        Job(data, options, store)  # which checks the options
        if not Store(store).versions():
            check_is_one_store(store)
        self.data, self.options, self.store, self.pace, self.listener = data, options, Store(store), pace, listener
        self.database, self.catalogue = Database(options.feedback), given_catalogue(options, None, listener)
        self.lease, self.status = Lease(self.database, self.beat_seconds), Status()
        self._files = self._files_seen = self._file_states()
        self._files_looked_at = self._ordered_at = self._next_round = 0.0
        self._retry: tuple[float, float] | None = None  # when, and after how long
        self._learned: object = None
        self._ordered: tuple[Any, ...] = ()
        self._said: set[str] = set()

    def run(self, on_first_round: Callable[[], None] = lambda: None) -> Outcome | None:
        self._until_it_answers(self.database.prepare)
        with self.opened():
            self._until_it_answers(self.step)
            on_first_round()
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
        said = {FLAGS.sentence(message): message for message in messages}
        self.listener.tell(warnings=[message for text, message in said.items() if text not in self._said])
        self._said = set(said)

    def _file_states(self) -> list[tuple[str, int, int]]:
        options = self.options
        others = [options.test, options.catalogue, options.label_descriptions, options.hierarchy]
        paths = [file.source for source in self.data for file in files_of(source)]
        paths += [Path(other) for other in others if other and Path(other).exists()]
        return [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in paths if isinstance(path, Path)]

    def _look_at_files(self) -> None:
        if time.monotonic() > self._files_looked_at + FILE_SECONDS:
            with suppress(InputError, OSError):
                before, self._files_seen = self._files_seen, self._file_states()
                self._files = self._files_seen if before == self._files_seen else self._files
            self._files_looked_at = time.monotonic()

    def step(self) -> None:
        """A round if there is something new, and the queue's order if it is due."""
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

    def _job(self) -> Round:
        status, current = self.status, self.store.current()
        card = current and self.store.card(current)
        if current != status.current:
            rows = card["data"]["rows"] if card and not is_unmeasured(card) else 0
            status = self.status = replace(status, current=current, anchor=current, searched_rows=rows)
        given = {name: getattr(self.options, name) for name in self.options.given}
        in_use = card and card["settings"].get("encoder_bits") and card["settings"]["encoder"]
        with self.database.snapshot() as snapshot:
            if snapshot.note("encoder") and not in_use:
                given.setdefault("encoder", USUAL_ENCODER)
        if in_use == given.get("encoder", ""):
            del given["encoder"]  # so that the model's own is used, and not fetched and made lighter for each refit
        return Round(
            self.data,
            Training.of(given | {"reuse_settings": True, "skip_unchanged": not status.in_round}),
            self.store.root,
            self.pace.or_sample,
            database=self.database,
            searched_rows=status.searched_rows,
            anchor=self._loaded(status.anchor) if status.anchor != current else None,
            before_publishing=self._save,
        )

    def _round(self) -> None:
        job = self._job()
        self._save(in_round=True)
        try:
            result, self._retry = job.run(_Quiet(self.listener)), None
            changes = self._published(result) if isinstance(result, Published) else {}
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

    def _published(self, result: Published) -> dict[str, Any]:
        version, card = result.model.version, result.model.card
        outcome = "promoted" if result.promoted else "declined" if result.declined else "stored"
        rows = 0 if is_unmeasured(card) else card["data"]["rows"]
        how = (
            f"{'searched on' if card['search'] else 'refitted to'} {rows:,} rows" if rows else "from the labels' names"
        )
        self.listener.note(f"{version}, {how}, is {outcome}{f': {result.declined}' if result.declined else ''}.")
        doubts = [text for text in card["warnings"] if "correction" in text]
        self._warn_once([*doubts, *result.warnings])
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
