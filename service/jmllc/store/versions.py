"""The store: immutable versions, the job that made each, the CURRENT pointer and the history of promotions.

Readers take no lock and need write nothing, so a store can be mounted read-only. Writers hold one lock, and every
change becomes visible through a rename of something already synced.
"""

import json
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from jmllc.errors import InputError, StoreError, quoted, use
from jmllc.model.predictor import Model
from jmllc.model.schema import digest
from jmllc.store.model_file import read_model, write_model

JOB_FILE = "job.json"  # in a version's folder
DATABASE_FILE = "DATABASE"
BESIDE = "/./"  # in a saved path, follows the folder that held the store
TAUGHT_DATABASE = "feedback.db"  # where `jmllc teach` keeps its work, unless it is told otherwise

# Such a name is safe in a path, an address and a page.
PLAIN_NAME = re.compile(r"\w[\w .-]*")
NAMING_RULE = "A store's name has only letters, digits, spaces and _ . -, and starts with a letter, a digit or _."
PLACEHOLDER = "{model}"  # in a path or an address, for each store's name

MODEL_FILE = "model.joblib"
VERSION = re.compile(r"v[1-9][0-9]{0,17}")
UNFINISHED = ".unfinished-"
OLDER = "older-"  # starts the identity of a store that was made before stores had one

Record = TypeVar("Record")


@contextmanager
def _synced(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, and sync it to the disk at the end of the block."""
    with path.open("wb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def _write_lines(path: Path, *lines: str) -> None:
    with _synced(path) as file:
        file.writelines(f"{line}\n".encode() for line in lines)


# What a store remembers beside its models: the job that made each version, and its feedback database.


@dataclass(frozen=True)
class SavedJob:
    """The files and options that a version was trained with."""

    files: list[str] | None = None  # None where they were frames, or an earlier release did not record them
    options: dict[str, Any] = field(default_factory=dict)
    database: str | None = None  # its address with no password, or "" if the job dropped the store's on purpose


@dataclass(frozen=True)
class SavedDatabase:
    """The feedback database that belongs to a store."""

    address: str | None = None  # with no password
    identity: str | None = None  # None until it holds anything


def saved_path(root: Path, path: str | os.PathLike[str]) -> str:
    """Spell a path so that it is found from any folder, and moves with the store if it lies inside or beside it."""
    whole, folder = Path(os.path.abspath(path)), Path(os.path.abspath(root))
    if whole.is_relative_to(folder):
        return f"./{whole.relative_to(folder).as_posix()}"
    project = folder.parent
    if whole.is_relative_to(project) and project != project.parent:
        return f"{project}{BESIDE}{whole.relative_to(project).as_posix()}"
    return str(whole)


def restored_path(root: Path, saved: str) -> str:
    """Undo `saved_path`, relative to the working folder where the path lies inside that."""
    path = root.absolute() / saved if saved.startswith("./") else Path(saved)
    if not path.is_absolute():  # a database's URL, or a word such as `auto`
        return saved
    beside = saved.partition(BESIDE)[2]
    moved = Path(os.path.abspath(root)).parent / beside
    if beside and os.path.exists(moved):
        path = moved
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read(path: Path, kind: type[Record]) -> Record | None:
    """Read a JSON file into a dataclass, or return None if there is no such file."""
    try:
        return kind(**json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError) as error:
        raise StoreError(
            f"cannot read {path}: {error}.", "restore it", "delete it, and give its settings again"
        ) from None


def _write(path: Path, record: SavedJob | SavedDatabase) -> None:
    """Replace a JSON file atomically. The draft has a unique name, as the service writes without the store's lock."""
    draft = path.with_name(f".{path.name}-{secrets.token_hex(4)}")
    try:
        _write_lines(draft, json.dumps(asdict(record), indent=2))
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def write_job(folder: Path, job: SavedJob) -> None:
    """Record the job of the version in this folder."""
    _write(folder / JOB_FILE, job)


def read_database(root: Path) -> SavedDatabase:
    """Return the store's database. An earlier release recorded none, but its `teach` left one in the store."""
    if saved := _read(root / DATABASE_FILE, SavedDatabase):
        return SavedDatabase(saved.address and restored_path(root, saved.address), saved.identity)
    return SavedDatabase(str(root / TAUGHT_DATABASE) if (root / TAUGHT_DATABASE).is_file() else None)


def write_database(root: Path, address: str | None, identity: str | None) -> None:
    """Record which database belongs to the store. `address` has no password, and is no plain relative path."""
    if address and os.path.isabs(address):
        address = saved_path(root, address)
    _write(root / DATABASE_FILE, SavedDatabase(address, identity))


# A folder of stores, each of which goes by its own folder's name.


def store_names(folder: Path) -> tuple[list[str], list[str]]:
    """Return the names of the stores in a folder, and those of its visible subfolders whose names are not allowed."""
    try:
        with os.scandir(folder) as entries:
            names = sorted(one.name for one in entries if one.is_dir(follow_symlinks=False) or os.path.isdir(one))
    except OSError as error:
        raise StoreError(f"cannot read the folder of stores {folder}: {error.strerror}.") from None
    if os.path.isfile(folder / "CURRENT"):
        raise StoreError(f"{folder} is one store, not a folder of them.", use(store=str(folder)))
    plain = list(filter(PLAIN_NAME.fullmatch, names))
    return plain, sorted({name for name in names if not name.startswith(".")}.difference(plain))


def check_pattern(path: str) -> None:
    """Raise InputError if a path for several models has an unknown placeholder, or starts in a missing folder.

    Some models may have no such file, so a typo would otherwise pass unseen.
    """
    if other := re.search(r"\{\w*\}", path.replace(PLACEHOLDER, "")):
        raise InputError(f"{path} has {other[0]}, but only {PLACEHOLDER} stands for a model's name.")
    folder = os.path.dirname(os.path.expanduser(path.partition(PLACEHOLDER)[0])) or "."
    if not os.path.isdir(folder):
        raise InputError(f"there is no folder {folder}, for {path}.")


def check_is_one_store(root: Path) -> None:
    """Raise StoreError if a folder that has no model of its own turns out to be a folder of stores."""
    if inner := min(root.glob("*/CURRENT"), default=None):
        hint = (
            f"name one of them, such as {inner.parent}, or give it to `jmllc serve --stores` or `jmllc learn --stores`"
        )
        raise StoreError(f"{root} has no current model, but is a folder of stores.", hint)


# The store itself.


def _sync_folder(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@dataclass(frozen=True)
class Store:
    """A folder of numbered model versions, of which one may be current."""

    root: Path

    def versions(self) -> list[str]:
        """Return the names of the stored versions, the oldest first."""
        names = [path.name for path in self.root.glob("v*") if VERSION.fullmatch(path.name) and path.is_dir()]
        return sorted(names, key=lambda name: int(name[1:]))

    def current(self) -> str | None:
        """Return the name of the current version, or None if none has been promoted."""
        return " ".join(self._words("CURRENT")) or None

    def resolve(self, version: str | None = None) -> str:
        """Return the name of an existing version, given as v3 or 3 and by default current, or raise StoreError."""
        name = version or self.current()
        versions = self.versions()
        if name is None:
            if versions:
                hint = f"Promote one with `jmllc models promote {versions[-1]}`."
            else:
                check_is_one_store(self.root)
                hint = "Train one with `jmllc train DATA`, or try `jmllc demo`."
            raise StoreError(f"{self.root} has no current model. {hint}")
        name = f"v{name}" if str(name).isdigit() else name
        if name not in versions:
            raise StoreError(f"{self.root} has no version {quoted(name)}. It has: {', '.join(versions) or 'none'}.")
        return name

    def load(self, version: str | None = None) -> Model:
        """Read the model of a version, by default the current one."""
        name = self.resolve(version)
        return read_model(self.root / name / MODEL_FILE, name)

    def card(self, version: str) -> dict[str, Any] | None:
        """Return a version's card.json, or None if it cannot be read."""
        try:
            card = json.loads((self.root / version / "card.json").read_bytes())
        except (OSError, ValueError):
            return None
        return card if isinstance(card, dict) and "settings" in card else None

    def job(self, version: str | None) -> SavedJob | None:
        """Return the files and options that a version was trained with, if they were recorded."""
        return _read(self.root / version / JOB_FILE, SavedJob) if version and version in self.versions() else None

    def identity(self) -> str | None:
        """Return what tells this store from any other, or None for an empty one that nobody has written to.

        That of an earlier release's store follows from its first version, since it may be mounted read-only.
        """
        if written := self._words("ID"):
            return written[0]
        first = self.versions()[:1]
        return OLDER + digest(self.card(first[0]))[:16] if first else None

    def add(self, model: Model, job: SavedJob | None = None) -> str:
        """Store a model as a new version, without making it the current one, and return the version's name."""
        with self.writing():
            name = f"v{self._last_number() + 1}"
            draft = self.root / f"{UNFINISHED}{name}"
            draft.mkdir()
            card = json.dumps({"model_version": name, **model.card}, indent=2, allow_nan=False)
            _write_lines(draft / "card.json", card)
            with _synced(draft / MODEL_FILE) as file:
                write_model(model, file)
            if job:
                write_job(draft, job)
            _sync_folder(draft)
            self._replace("LAST", [name])
            draft.rename(self.root / name)
            _sync_folder(self.root)
        return name

    def promoted(self) -> list[str]:
        """Return the versions that have been current, the latest first."""
        return self._history()[::-1]

    def rejected(self) -> list[str]:
        """Return the versions that a person has replaced by hand, and that nobody has promoted since."""
        return self._words("REJECTED")

    def _reject(self, version: str | None, chosen: str) -> None:
        """Add `version`, if there is one, to the rejected versions, and take `chosen` off them."""
        before = self.rejected()
        after = [name for name in self.versions() if name in (*before, version) and name != chosen]
        if after != before:
            self._replace("REJECTED", after)

    def _adopt_database(self, model: Model) -> None:
        job = self.job(model.version)
        if job and job.database is not None:
            learned = model.card["data"].get("feedback")
            write_database(self.root, job.database or None, learned.get("database") if learned else None)

    def promote(self, version: str, by_hand: bool = False) -> str:
        """Make a version the current one, and its job's database the store's. Return the version's name.

        If a person does this `by_hand`, the version that it replaces is recorded as rejected.
        """
        with self.writing():
            model = self.load(version)
            history = self._history()
            name = model.version
            self._adopt_database(model)
            self._reject(self.current() if by_hand else None, name)
            if history[-1:] != [name]:
                # HISTORY goes first: `_history` forgets an entry that CURRENT never reached.
                self._replace("HISTORY", [*history, name])
                self._replace("CURRENT", [name])
        return name

    def rollback(self) -> str:
        """Make the previously promoted version current again, reject the one that it replaces, and return its name."""
        with self.writing():
            history = self._history_after_rollback()
            if not history:
                raise StoreError(f"{self.root} has no earlier promoted version to roll back to.")
            model = self.load(history[-1])
            if not read_database(self.root).address:  # The version that is undone may have left it behind.
                self._adopt_database(model)
            self._reject(self.current(), history[-1])
            self._replace("CURRENT", history[-1:])
            self._replace("HISTORY", history)
        return history[-1]

    def prune(self, keep: int, among: Callable[[str], bool] = bool) -> list[str]:
        """Remove the old versions for which `among` is true, and return their names.

        The newest `keep` versions, the current one and the rollback target always stay.
        """
        with self.writing():
            kept = {self.current(), *self._history_after_rollback()[-1:]}
            removed = [name for name in self.versions()[::-1][keep:] if name not in kept and among(name)][::-1]
            self.remove(removed)
        return removed

    def remove(self, versions: list[str]) -> None:
        """Delete these versions, none of which may be the current one."""
        with self.writing():
            self._replace("LAST", [f"v{self._last_number()}"])
            for name in versions:
                (self.root / name).rename(self.root / f"{UNFINISHED}{name}")
            if versions:
                remaining = {self.current(), *self.versions()}
                self._replace("HISTORY", [name for name in self._history() if name in remaining])

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the writers' lock, which is re-entrant, and clear away what an interrupted writer left."""
        from filelock import FileLock

        try:
            self.root.mkdir(parents=True, exist_ok=True)
            with FileLock((self.root / ".lock").resolve(), is_singleton=True):
                self._remove_unfinished()
                try:
                    if not self._words("ID"):
                        self._replace("ID", [self.identity() or secrets.token_hex(8)])
                    yield
                finally:
                    self._remove_unfinished()
        except OSError as error:
            raise StoreError(f"cannot write to {self.root}: {error.strerror}. Stored models are unharmed.") from None

    def _remove_unfinished(self) -> None:
        for path in self.root.glob(f"{UNFINISHED}*"):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()

    def _words(self, name: str) -> list[str]:
        """Return the words in one of the store's small files, or none if it does not exist."""
        try:
            return (self.root / name).read_text(encoding="utf-8-sig", errors="replace").split()
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise StoreError(f"cannot read {self.root / name}: {error.strerror}") from None

    def _replace(self, name: str, lines: list[str]) -> None:
        """Replace one of the store's small files with these lines, atomically and durably."""
        draft = self.root / f"{UNFINISHED}{name}"
        _write_lines(draft, *lines)
        draft.replace(self.root / name)
        _sync_folder(self.root)

    def _last_number(self) -> int:
        names = [*self.versions(), *self._words("LAST"), *self._words("HISTORY")]
        return max((int(name[1:]) for name in names if VERSION.fullmatch(name)), default=0)

    def _history(self) -> list[str]:
        """Return the promotions, ending with the current version even if a writer died between the two files."""
        history = self._words("HISTORY")
        current = self.current()
        if current is None:
            return []
        if current not in history:
            return [*history, current]
        return history[: len(history) - history[::-1].index(current)]

    def _history_after_rollback(self) -> list[str]:
        history = self._history()
        usable = set(self.versions()) - {self.current()}
        while history and history[-1] not in usable:
            history.pop()
        return history


def load(path: str | os.PathLike[str], version: str | None = None) -> Model:
    """Read the model at `path`: a store (its current version, unless one is named), a version's folder, or a file."""
    place = Path(path)
    file = place if place.is_file() else place / MODEL_FILE
    if not file.is_file():
        return Store(place).load(version)
    folder = file.resolve().parent.name
    return read_model(file, folder if VERSION.fullmatch(folder) else file.stem)


def load_named(name: str, store: Path) -> Model:
    """Read a version of the store, or else the model at the path `name`.

    A model from a path takes that path as its version, since the versions of two stores may clash.
    """
    if VERSION.fullmatch(name) or name.isdigit() or not os.path.exists(name):
        return Store(store).load(name)
    return replace(load(name), version=name)
