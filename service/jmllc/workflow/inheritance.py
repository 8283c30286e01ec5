"""What a training job takes from the store's current one, and what it leaves for the next."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from jmllc.data.catalogue.reading import read_groups
from jmllc.data.files.source import Source, digest_of, is_file, path_of
from jmllc.data.options import ReadOptions
from jmllc.errors import InputError
from jmllc.model.inputs.reading import FileOptions
from jmllc.model.model import Model
from jmllc.model.recipe import Recipe
from jmllc.options import declared, spec_of
from jmllc.problems import Text, option, use
from jmllc.store.job import SavedJob, read_database, restored_path, saved_path
from jmllc.store.versions import Store
from jmllc.workflow.listener import StoreNote
from jmllc.workflow.options import Training

NO_FILE = "checked rows"  # the name of the data of a model that learned from corrections alone
LONGEST_SHOWN = 200  # characters of a value

# These say how one run goes, and not what its model is made from.
NEVER_INHERITED = (
    "fresh",
    "force",
    "other_feedback",
    "no_promote",
    "skip_unchanged",
    "reuse_settings",
    "suspects",
    "dask",
)
# The model has a copy of what these files say, which serves once they have gone.
COPIED_FILES = ("catalogue", "label_descriptions", "hierarchy")
FILE_OPTIONS = ("test", *COPIED_FILES)
MAY_NAME_FILES = ("labels", "label_names")
# Giving the first of these drops the remembered values of the others, which were chosen for its old value.
DEPENDENTS = {
    "solver": ("landmarks",),
    "landmarks": ("solver",),
    "kernel": ("sigma",),
    "scale": ("sigma",),
    "encoder": ("pooling", "encoder_prefix"),
    "catalogue": ("label_descriptions", "hierarchy"),
    "no_promote": ("promote_if_better",),
}


class InheritanceNote(StoreNote):
    """The line that says what a job has inherited."""


def _recorded_by(model: Model) -> dict[str, Any]:
    """Return the options that a model itself shows it was trained with, which is all that earlier releases kept."""
    groups = model.recipe.exclusive if isinstance(model.recipe, Recipe) else None
    if not groups and (constraints := model.postprocessing.constraints):
        groups = [group["labels"] for group in constraints.named(model.label_names)["exclusive"]]
    return asdict(model.recipe.method) | {"exclusive": groups or None}


def _found_files(model: Model) -> list[Path] | None:
    """Earlier releases kept only the files' names and digest, which can still identify them in the working folder."""
    data = model.card["data"]
    if data["name"] == NO_FILE:
        return []
    paths = list(map(Path, data["name"].split(", ")))
    return paths if all(map(os.path.isfile, paths)) and digest_of(paths) == data["digest"] else None


def _names_a_file(name: str, value: Any) -> bool:
    if name in MAY_NAME_FILES:
        return bool(Path(value).suffix) and is_file(value)
    return name in FILE_OPTIONS and os.path.exists(value)


def _is_set(name: str, value: Any) -> bool:
    return value not in ("", None, declared(Training)[name].default)


@dataclass(frozen=True)
class Inheritance:
    """All that a store remembers of the job that made its current version. It is empty for a job that starts over."""

    version: str | None = None
    model: Model | None = None  # None if it cannot be read
    files: list[Path] | None = None  # None where they are not known
    options: dict[str, Any] = field(default_factory=dict)
    database: str | None = None

    @classmethod
    def of(cls, store: Store, model: Model | None) -> Self:
        """Read it from the store, whose current `model` has been loaded if it can be."""
        version = store.current()
        job = store.job(version) or SavedJob()
        options = (_recorded_by(model) if model else {}) | job.options
        for name in options.keys() & {*FILE_OPTIONS, *MAY_NAME_FILES}:
            options[name] = restored_path(store.root, options[name])
        for name in COPIED_FILES:
            if name in options and options[name] != "auto" and not os.path.exists(options[name]):
                del options[name]
        files = None if job.files is None else [Path(restored_path(store.root, file)) for file in job.files]
        files = _found_files(model) if files is None and model else files
        options = {
            name: value for name, value in options.items() if name in declared(Training) and _is_set(name, value)
        }
        return cls(version, model, files, options, read_database(store.root).address)

    def options_for(self, given: dict[str, Any], has_files: bool) -> dict[str, Any]:
        """Return the remembered options that a job with these of its own takes on.

        The model's own reader settles which of those for its columns still apply, so they are left to it.
        """
        dropped = {*given, *(name for cause in given for name in DEPENDENTS.get(cause, ()))}
        if self.model:
            columns = declared(ReadOptions).keys() & self.options.keys()
            dropped.update(
                name for name in columns if not (name in MAY_NAME_FILES and _names_a_file(name, self.options[name]))
            )
            dropped.update(declared(FileOptions) if has_files else ())
        taken = {name: value for name, value in self.options.items() if name not in dropped}
        if isinstance(test := given.get("test", taken.get("test", "")), str) and not test:
            taken.pop("promote_if_better", None)
        return taken | ({"feedback": self.database} if self.database and "feedback" not in given else {})

    def has_its_files(self) -> bool:
        """Return whether the job's files are known, and are all still there."""
        return self.files is not None and all(path.exists() for path in self.files)

    def checked_files(self) -> list[Path]:
        """Return the remembered files, and refuse if one has gone."""
        if absent := [path for path in self.files or () if not path.exists()]:
            raise InputError(
                f"{self.version} was trained on {absent[0]}, which has gone.", "name the files to train on"
            )
        return self.files or []

    def note(self, files: Sequence[Source], taken: dict[str, Any], copies: Sequence[str]) -> InheritanceNote | None:
        """Say in one line which files, options and `copies` of the model's a job has inherited, if any."""
        if not (files or taken or copies):
            return None
        line: str | Text = f"As for {self.version or 'this store'}:" + "".join(f" {file}" for file in files)
        for name, value in taken.items():
            for one in map(spec_of, value) if name == "exclusive" else [value]:
                line += " " + option(name, one[:LONGEST_SHOWN] if isinstance(one, str) else one)
        line += f"{',' * bool(files or taken)} its {' and '.join(copies)}." if copies else "."
        return InheritanceNote(line, "give an option to replace its value", use("to start over", fresh=True))


def saved_job(root: Path, files: Sequence[Source], options: dict[str, Any], database: str | None) -> SavedJob:
    """Return what the store at `root` is to remember of a job. Frames and dicts are not kept."""
    kept: dict[str, Any] = {}
    for name, value in options.items():
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name in (*NEVER_INHERITED, "feedback"):
            continue
        if name == "exclusive" and value is not None and (groups := read_groups(value)):
            kept[name] = groups
        elif isinstance(value, str | int | float) and _is_set(name, value):
            kept[name] = saved_path(root, str(value)) if _names_a_file(name, value) else value
    paths = list(filter(None, map(path_of, files)))
    if database and os.path.isabs(database):
        database = saved_path(root, database)
    return SavedJob([saved_path(root, path) for path in paths] if len(paths) == len(files) else None, kept, database)
