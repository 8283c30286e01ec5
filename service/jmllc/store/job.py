"""What a store remembers beside its models: the job that made each version, and its feedback database."""

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jmllc.errors import StoreError

JOB_FILE = "job.json"  # in a version's folder
DATABASE_FILE = "DATABASE"
BESIDE = "/./"  # in a saved path, follows the folder that held the store
TAUGHT_DATABASE = "feedback.db"  # where `jmllc teach` keeps its work, unless it is told otherwise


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
    if whole.is_relative_to(project := folder.parent) and project != project.parent:
        return f"{project}{BESIDE}{whole.relative_to(project).as_posix()}"
    return str(whole)


def restored_path(root: Path, saved: str) -> str:
    """Undo `saved_path`, relative to the working folder where the path lies inside that."""
    path = root.absolute() / saved if saved.startswith("./") else Path(saved)
    if not path.is_absolute():  # a database's URL, or a word such as `auto`
        return saved
    beside = saved.partition(BESIDE)[2]
    if beside and os.path.exists(moved := Path(os.path.abspath(root)).parent / beside):
        path = moved
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def _read(path: Path, kind: type[Any]) -> Any:
    try:
        return kind(**json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, TypeError) as error:
        raise StoreError(
            f"cannot read {path}: {error}.", "restore it", "delete it, and give its settings again"
        ) from None


def _write(path: Path, record: SavedJob | SavedDatabase) -> None:
    """The draft's name is its own, since the service writes without the store's lock."""
    draft = path.with_name(f".{path.name}-{secrets.token_hex(4)}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            file.write(json.dumps(asdict(record), indent=2) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def read_job(folder: Path) -> SavedJob | None:
    """Return the job of the version in this folder, or None if it was stored without one."""
    job: SavedJob | None = _read(folder / JOB_FILE, SavedJob)
    return job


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
    is_path = address and os.path.isabs(address)
    _write(root / DATABASE_FILE, SavedDatabase(saved_path(root, address) if address and is_path else address, identity))
