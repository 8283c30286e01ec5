"""Keep every store in a folder trained. Each has a trainer of its own, and they take turns."""

import os
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Any

from jmllc.commands import Listener, Pace, Progress, Training
from jmllc.errors import FLAGS, InputError, Message, StoreError, listed, option
from jmllc.feedback.corrections import address_for, prepare_for_several
from jmllc.loop.trainer import POLL_SECONDS, ROUND_RETRY_SECONDS, Outcome, Trainer, cause_of
from jmllc.store.versions import PLACEHOLDER, check_pattern, store_names
from jmllc.training.inheritance import FILE_OPTIONS

SECONDS_A_STORE = 0.05  # of the pause between turns, so that watching many idle stores takes little of a processor


class _Named(Listener):
    """A listener that puts a store's name before each message."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name, self.listener = name, listener

    def progress(self) -> AbstractContextManager[Progress]:
        return self.listener.progress()

    def note(self, message: Message) -> None:
        self.listener.note(f"{self.name}: {FLAGS.sentence(message)}")

    def warn(self, message: Message) -> None:
        self.listener.warn(f"{self.name}: {FLAGS.sentence(message)}")


class _FolderTrainer(Trainer):
    beat_seconds = 6  # each is a write to disk, and there may be a hundred
    is_by_name = True

    def _save(self, **changes: Any) -> None:
        """Save the status, and raise StoreError if the store's folder has gone.

        This is called before each write to the store, which would otherwise make the folder again.
        """
        super()._save(**changes)
        if not self.store.root.is_dir():
            raise StoreError("its folder has gone.")


def _filled(path: Any, name: str) -> Path:
    return Path(str(path).replace(PLACEHOLDER, name))


class _Kept:
    """The trainer of one store. A failure is reported once, and the work is tried again later with a new trainer."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name, self.listener = name, _Named(name, listener)
        self.trainer: Trainer | None = None
        self.error: Exception | None = None
        self._stack = ExitStack()
        self._retry_at = 0.0

    def step(self, data: list[Path], given: dict[str, Any], store: Path, pace: Pace) -> None:
        if time.monotonic() < self._retry_at:
            return
        try:
            options = Training.of(given)
            if not self.trainer or (self.trainer.data, self.trainer.options) != (data, options):
                self.close()
                self.trainer = _FolderTrainer(data, options, store, pace, self.listener)
                self._stack.enter_context(self.trainer.opened())
            self.trainer.step()
            self.error = None
        except Exception as error:
            if store.is_dir() and (not self.error or cause_of(error) != cause_of(self.error)):
                self.listener.warn(cause_of(error))
            self.close()
            self.error = error.with_traceback(None)
            self._retry_at = time.monotonic() + ROUND_RETRY_SECONDS[0]

    def close(self) -> None:
        self.trainer = None
        self._stack.close()


class Trainers:
    """Keeps every store in a folder trained, by giving each store's trainer a step in turn."""

    def __init__(self, data: Sequence[Path], options: Training, folder: Path, pace: Pace, listener: Listener) -> None:
        if not options.feedback:
            raise InputError("`jmllc learn` needs " + option("feedback") + ".")
        if pace.or_sample:
            raise InputError(option("or_sample") + " cannot go with " + option("stores") + ".")
        for path in filter(None, [*data, *options.weak_sources, options.test, options.suspects]):
            if PLACEHOLDER not in str(path):
                hint = f"put {PLACEHOLDER} in its path, as in data/{PLACEHOLDER}.csv"
                raise InputError(f"{path} would be the same file for every model.", hint)
            check_pattern(str(path))
        self.data, self.options, self.folder, self.pace, self.listener = data, options, folder, pace, listener
        self.names = store_names(folder)[0]
        self.kept: dict[str, _Kept] = {}
        prepare_for_several(options.feedback)
        for path in data:
            if self.names and not any(os.path.exists(_filled(path, name)) for name in self.names):
                listener.warn(f"No model has a file at {path}.")

    def _options_for(self, name: str) -> dict[str, Any]:
        """Return the options with a store's name filled into their paths. A file that it lacks is left out."""
        given = self.options.values()
        for key in FILE_OPTIONS:
            if PLACEHOLDER in str(given.get(key)):
                path = _filled(given.pop(key), name)
                if os.path.exists(path):
                    given[key] = type(getattr(self.options, key))(path)
        if self.options.weak_sources:
            given["weak"] = [path for one in self.options.weak_sources if (path := _filled(one, name)).exists()]
        if self.options.test and "test" not in given:
            given.pop("promote_if_better", None)
        suspects = {"suspects": _filled(self.options.suspects, name)} if self.options.suspects else {}
        return given | suspects | {"feedback": address_for(self.options.feedback, name)}

    def _take_turns(self) -> None:
        for name in self.kept.keys() - self.names:
            self.kept.pop(name).close()
        for name in self.names:
            data = [path for path in (_filled(path, name) for path in self.data) if os.path.exists(path)]
            if name not in self.kept:
                self.kept[name] = _Kept(name, self.listener)
            self.kept[name].step(data, self._options_for(name), self.folder / name, self.pace)

    def run(self) -> Outcome | None:
        """Train the stores in turn until interrupted.

        With `once`, each has one turn. It then raises InputError if any failed, and otherwise returns "declined" if any
        model was declined.
        """
        try:
            self._take_turns()
            while not self.pace.once:
                time.sleep(max(POLL_SECONDS, SECONDS_A_STORE * len(self.names)))
                with suppress(StoreError):
                    self.names = store_names(self.folder)[0]
                self._take_turns()
            return self._outcome()
        finally:
            for kept in self.kept.values():
                kept.close()

    def _outcome(self) -> Outcome | None:
        if errors := {name: kept.error for name, kept in self.kept.items() if kept.error}:
            may_pass = all(isinstance(error, InputError) and error.may_pass for error in errors.values())
            raise InputError(f"learning failed for {listed(list(errors))}.").passing(may_pass)
        outcomes = [kept.trainer.status.outcome for kept in self.kept.values() if kept.trainer]
        return "declined" if "declined" in outcomes else None
