"""Keep every store in a folder trained. Each has a trainer of its own, and they take turns."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from jmllc.commands import Listener, Pace, Training
from jmllc.errors import FLAGS, InputError, Message, StoreError, listed, option
from jmllc.feedback.corrections import address_for, prepare_for_several
from jmllc.loop.trainer import POLL_SECONDS, ROUND_RETRY_SECONDS, Outcome, Trainer, cause_of
from jmllc.store.versions import PLACEHOLDER, check_pattern, store_names
from jmllc.training.inheritance import FILE_OPTIONS

SECONDS_A_STORE = 0.05  # of the pause between turns, so that watching many idle stores takes little of a processor

Turns = Generator[Outcome | Exception | None, None, None]


class _Named(Listener):
    """A listener that puts a store's name before each message."""

    def __init__(self, name: str, listener: Listener) -> None:
        self.name, self.listener = name, listener
        self.progress = listener.progress  # type: ignore[method-assign]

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


def _existing(patterns: Sequence[Any], name: str) -> list[Path]:
    """Return those of the files that a store has."""
    return [path for pattern in patterns if os.path.exists(path := _filled(pattern, name))]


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
        prepare_for_several(options.feedback)
        for path in data:
            if self.names and not any(_existing([path], name) for name in self.names):
                listener.warn(f"No model has a file at {path}.")

    def _options_for(self, name: str) -> dict[str, Any]:
        """Return the options with a store's name filled into their paths. A file that it lacks is left out."""
        given = self.options.values()
        for key in FILE_OPTIONS:
            if PLACEHOLDER in str(given.get(key)):
                for path in _existing([given.pop(key)], name):
                    given[key] = type(getattr(self.options, key))(path)
        if self.options.weak_sources:
            given["weak"] = _existing(self.options.weak_sources, name)
        if self.options.test and "test" not in given:
            given.pop("promote_if_better", None)
        if self.options.suspects:
            given["suspects"] = _filled(self.options.suspects, name)
        return given | {"feedback": address_for(self.options.feedback, name)}

    def _turns(self, name: str) -> Turns:
        """Give one store's trainer a step each time that this is resumed, and yield its outcome or its error.

        A failure is reported once, and the work is tried again later with a new trainer, as it is if its files change.
        """
        listener, store = _Named(name, self.listener), self.folder / name
        reported = None

        def job() -> tuple[list[Path], Training]:
            return _existing(self.data, name), Training.of(self._options_for(name))

        while True:
            try:
                trainer = _FolderTrainer(*job(), store, self.pace, listener)
                with trainer.opened():
                    while True:
                        trainer.step()
                        reported = None
                        yield trainer.status.outcome
                        if job() != (trainer.data, trainer.options):
                            break
            except Exception as error:
                if store.is_dir() and cause_of(error) != reported:
                    listener.warn(reported := cause_of(error))
                retry_at = time.monotonic() + ROUND_RETRY_SECONDS[0]
                while time.monotonic() < retry_at:
                    yield error.with_traceback(None)

    def run(self) -> Outcome | None:
        """Train the stores in turn until interrupted.

        With `once`, each has one turn. It then raises InputError if any failed, and otherwise returns "declined" if any
        model was declined.
        """
        turns: dict[str, Turns] = {}
        try:
            while True:
                for name in turns.keys() - self.names:
                    turns.pop(name).close()
                results = {name: next(turns.setdefault(name, self._turns(name))) for name in self.names}
                if self.pace.once:
                    break
                time.sleep(max(POLL_SECONDS, SECONDS_A_STORE * len(self.names)))
                with suppress(StoreError):
                    self.names = store_names(self.folder)[0]
        finally:
            for one in turns.values():
                one.close()  # which gives up its lease
        if errors := {name: result for name, result in results.items() if isinstance(result, Exception)}:
            may_pass = all(isinstance(error, InputError) and error.may_pass for error in errors.values())
            raise InputError(f"learning failed for {listed(list(errors))}.").passing(may_pass)
        return "declined" if "declined" in results.values() else None
