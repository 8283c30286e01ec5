"""What a training job takes from the store's current model, and how it knows that it has been done before."""

import hashlib
import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from jmllc.commands import FOUND, Listener, StoreNote, Training, TrainOptions
from jmllc.data.catalogue_files import read_catalogue, read_descriptions, read_groups, read_hierarchy
from jmllc.data.dataset import Dataset
from jmllc.data.files import Map, Source, digest_of, is_file, path_of
from jmllc.data.read_options import ReadOptions
from jmllc.errors import InputError, Message, Problem, Text, option, use
from jmllc.model.card import Recipe, is_unmeasured
from jmllc.model.catalogue import NO_CATALOGUE, Catalogue, describing, with_parents
from jmllc.model.predictor import Model
from jmllc.model.reading import FileOptions
from jmllc.options import declared, spec_of
from jmllc.store.versions import SavedJob, Store, read_database, restored_path, saved_path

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

LAMBDAS = ("lambda1", "lambda2", "lambda3")


# The files and the options.


class InheritanceNote(StoreNote):
    """The line that says what a job has inherited."""


def _recorded_by(model: Model) -> dict[str, Any]:
    """Return the options that a model itself shows it was trained with, which is all that earlier releases kept."""
    groups = model.recipe.exclusive if isinstance(model.recipe, Recipe) else None
    if not groups and (constraints := model.postprocessing.constraints):
        groups = [group["labels"] for group in constraints.named(model.label_names)["exclusive"]]
    return asdict(model.recipe.method) | {"exclusive": groups or None}


def _found_files(model: Model) -> list[Path] | None:
    """Find a model's training files in the working folder by their names and digest, or return None.

    Earlier releases kept only those, and not the files' paths.
    """
    data = model.card["data"]
    if data["name"] == NO_FILE:
        return []
    paths = list(map(Path, data["name"].split(", ")))
    return paths if all(map(os.path.isfile, paths)) and digest_of(paths) == data["digest"] else None


def _names_a_file(name: str, value: Any) -> bool:
    if name in MAY_NAME_FILES:
        return bool(Path(value).suffix) and is_file(value)
    return name in FILE_OPTIONS and os.path.exists(value)


def is_named(given: Any) -> bool:
    """Return whether an option has a value other than the empty name, which drops what the store remembers."""
    return given is not None and not (isinstance(given, str) and not given)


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
        """Read what the store remembers. `model` is its current model, or None if that could not be loaded."""
        version = store.current()
        job = store.job(version) or SavedJob()
        options = (_recorded_by(model) if model else {}) | job.options
        for name in options.keys() & {*FILE_OPTIONS, *MAY_NAME_FILES}:
            options[name] = restored_path(store.root, options[name])
            if name in COPIED_FILES and options[name] != FOUND and not os.path.exists(options[name]):
                del options[name]
        if "weak" in options:
            options["weak"] = [restored_path(store.root, path) for path in options["weak"]]
        files = None if job.files is None else [Path(restored_path(store.root, file)) for file in job.files]
        if files is None and model:
            files = _found_files(model)
        options = {
            name: value for name, value in options.items() if name in declared(Training) and _is_set(name, value)
        }
        return cls(version, model, files, options, read_database(store.root).address)

    def options_for(self, given: dict[str, Any], has_files: bool) -> dict[str, Any]:
        """Return the remembered options that a job inherits, if its own options are those `given`.

        The options for the columns are left out, since the model's own reader decides which of them still apply.
        """
        dropped = {*given, *(name for cause in given for name in DEPENDENTS.get(cause, ()))}
        if self.model:
            columns = declared(ReadOptions).keys() & self.options.keys() - {"weak_labels"}
            dropped.update(
                name for name in columns if not (name in MAY_NAME_FILES and _names_a_file(name, self.options[name]))
            )
            dropped.update(declared(FileOptions) if has_files else ())
        taken = {name: value for name, value in self.options.items() if name not in dropped}
        if not is_named((taken | given).get("test")):
            taken.pop("promote_if_better", None)
        if self.database and "feedback" not in given:
            taken["feedback"] = self.database
        return taken

    def can_be_repeated(self) -> bool:
        """Return whether the job's files are known and are all still there, and it has something to learn from."""
        has_its_files = self.files is not None and all(map(Path.exists, self.files))
        return has_its_files and bool(self.files or self.database or "weak" in self.options)

    def checked_files(self) -> list[Path]:
        """Return the remembered files, or raise InputError if one of them has gone."""
        if absent := [path for path in self.files or () if not path.exists()]:
            raise InputError(
                f"{self.version} was trained on {absent[0]}, which has gone.", "name the files to train on"
            )
        return self.files or []

    def note(self, files: Sequence[Source], taken: dict[str, Any], copies: Sequence[str]) -> InheritanceNote | None:
        """Return the line that says which files, options and parts of a catalogue (`copies`) were inherited, if any."""
        if not (files or taken or copies):
            return None
        line: str | Text = f"As for {self.version or 'this store'}:" + "".join(f" {file}" for file in files)
        for name, value in taken.items():
            several = value if isinstance(value, list) else [value]
            for one in map(spec_of, several) if name == "exclusive" else several:
                line += " " + option(name, one[:LONGEST_SHOWN] if isinstance(one, str) else one)
        if copies:
            line += f"{',' if files or taken else ''} its {' and '.join(copies)}"
        return InheritanceNote(line + ".", "give an option to replace its value", use("to start over", fresh=True))


def saved_job(root: Path, files: Sequence[Source], options: dict[str, Any], database: str | None) -> SavedJob:
    """Return what the store at `root` is to remember of a job. Frames and dicts are not kept."""
    kept: dict[str, Any] = {}
    for name, value in options.items():
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        if name in (*NEVER_INHERITED, "feedback"):
            continue
        if name == "exclusive" and value is not None and (groups := read_groups(value)):
            kept[name] = groups
        elif name == "weak" and value:
            kept[name] = [saved_path(root, path) for path in map(path_of, value) if path]
        elif isinstance(value, str | int | float) and _is_set(name, value):
            kept[name] = saved_path(root, str(value)) if _names_a_file(name, value) else value
    paths = list(filter(None, map(path_of, files)))
    if database and os.path.isabs(database):
        database = saved_path(root, database)
    saved_files = [saved_path(root, path) for path in paths] if len(paths) == len(files) else None
    return SavedJob(saved_files, kept, database)


# The catalogue.


def finds_parents(given: Training) -> bool:
    """Return whether the options ask for the labels' hierarchy to be inferred from the training rows."""
    return path_of(given.hierarchy) == Path(FOUND)


def given_catalogue(given: Training, inherited: Model | None, listener: Listener) -> Catalogue:
    """Return the catalogue, descriptions and hierarchy that the options name, or else the inherited model's."""
    if is_named(given.label_descriptions) and given.preset == "paper":
        cause = " are weighed by the search, which " + option("preset", "paper") + " leaves out."
        raise InputError(option("label_descriptions") + cause, use("to go without", label_descriptions=""))
    before = inherited.catalogue if inherited else NO_CATALOGUE
    kept = before if before.is_kept else NO_CATALOGUE
    catalogue = kept if given.catalogue is None else read_catalogue(given.catalogue, given.encoding, listener.note)
    if is_named(given.label_descriptions):
        catalogue = catalogue.updated(read_descriptions(given.label_descriptions, given.encoding))
    elif given.label_descriptions is None and not catalogue.descriptions and not kept.descriptions:
        catalogue = catalogue.updated(describing(before.descriptions))
    if is_named(given.hierarchy) and not finds_parents(given):
        catalogue = catalogue.updated(read_hierarchy(given.hierarchy, given.encoding))
    elif given.hierarchy is None and inherited and not (catalogue.parents or kept.parents or before.levels):
        constraints = inherited.postprocessing.constraints
        parents = constraints.named(inherited.label_names)["parents"] if constraints else {}
        catalogue = catalogue.updated(with_parents(parents))
    return catalogue.with_labels_named([*inherited.label_names, *before.literal]) if inherited else catalogue


def copied_parts(given: Training, catalogue: Catalogue) -> list[str]:
    """Name the parts of a job's catalogue that no option gave, and which therefore come from the current model."""
    if catalogue.is_kept:
        return ["catalogue"] if given.catalogue is None and catalogue.entries else []
    parts = {
        "descriptions": given.label_descriptions is None and catalogue.descriptions,
        "hierarchy": given.hierarchy is None and catalogue.parents,
    }
    return [name for name, is_copied in parts.items() if is_copied]


# With `reuse_settings`, the current model's recipe takes the place of a search.


def reused(
    current: Model | None, given: TrainOptions, dataset: Dataset, has_doubled: bool
) -> tuple[TrainOptions, Recipe | None, Message]:
    """Return the options and the recipe with which to fit as the current model was, and a note that says so.

    The `given` options override its settings. Without a recipe, the job searches for whatever the options leave open.
    """
    if current is None:
        return given, None, "There is no current model whose settings could be reused, so searching."
    recipe, version = current.recipe, current.version
    if is_unmeasured(current.card):
        return given, None, f"{version} had no tagged rows, so searching."
    if isinstance(recipe, Recipe):
        found = vars(recipe.method) | {"kernel": recipe.kernel, "scale": recipe.encoding.scale}
        for name in ("preset", "loss", "encoder", "kernel", "scale"):
            if getattr(given, name) not in (None, found[name]):
                cause = f" is not that of {version}, so the other settings are searched for again."
                return given, None, Problem(option(name) + cause)
    if current.schema.kinds != dataset.schema.kinds:
        return given, None, f"The features are not those of {version}, so its settings are searched for again."
    if has_doubled and given.tuned:
        return given, None, "The rows have doubled, so searching."
    if not isinstance(recipe, Recipe):
        kept = recipe.settings if given.kernel in (None, recipe.kernel) and given.scale in (None, recipe.scale) else {}
        note = (
            f"{version} is in model format 1, which saved only part of a recipe. "
            f"Reusing its {', '.join(['loss', *kept])}, and searching for the rest."
        )
        return given.or_else(kept), None, note
    has_new_descriptions = dataset.catalogue.descriptions != current.catalogue.descriptions
    if has_new_descriptions and dataset.schema.text_columns and recipe.kernel != "linear":
        return given, None, f"{version} could not use descriptions, so searching."
    assert recipe.penalties
    lambdas = {name: getattr(given, name) for name in LAMBDAS if getattr(given, name) is not None}
    penalties = replace(recipe.penalties, **lambdas)
    recipe = replace(recipe, method=given.method, sigma=given.sigma or recipe.sigma, penalties=penalties)
    return given, recipe, f"Fitting with the settings of {version}."


# With `skip_unchanged`, a fingerprint identifies a job that has been done.


@dataclass(frozen=True)
class Fingerprint:
    """Digests of all that a training job was given. Its string form is stored on the model's card."""

    search: str
    refit: str  # the same job with `reuse_settings`
    reusing: bool
    corrections: str

    def __str__(self) -> str:
        return "+".join(filter(None, [self.refit if self.reusing else self.search, self.corrections]))

    def is_done_by(self, stored: str, names_database: bool) -> bool:
        """Return whether the job with the `stored` fingerprint did all that this one would.

        A search does all that a refit would. A job that names no database, such as Compose's at a restart, must not
        replace what the trainer has since made of the same data.
        """
        job, _, learned = stored.partition("+")
        if learned and not names_database and self.corrections in ("", learned):
            return job in (self.search, self.refit)
        return learned == self.corrections and (job == self.search or (self.reusing and job == self.refit))


def fingerprint_of(
    data: Sequence[Source], given: Training, reading: ReadOptions, fitting: TrainOptions, map: Map, corrections: str
) -> Fingerprint:
    """Return the fingerprint of a job with these files and options, and this digest of its corrections."""
    specs = reading.labels, reading.label_names
    label_file, names_file = (Path(text) if text and is_file(text) else None for text in specs)
    others = [None if source is None else digest_of([source]) for source in (given.test, label_file)]
    if given.weak_sources:
        others.append(digest_of(given.weak_sources))
    if names_file:
        others.append(digest_of([names_file]))
    catalogue = replace(reading.catalogue, literal=[])  # Those follow from the data, and only a second run knows them.
    options = [asdict(group) | {"given": None} for group in (replace(reading, catalogue=catalogue), fitting)]
    described = [digest_of(data, map), *options, *others]
    return Fingerprint(_digest(described), _digest([*described, "refit"]), given.reuse_settings, corrections)


def _digest(job: list[Any]) -> str:
    return hashlib.sha256(json.dumps(_without_unset(job), sort_keys=True).encode()).hexdigest()


def _without_unset(value: Any) -> Any:
    """Drop entries that are None or False, so that a new option leaves the fingerprints of other jobs unchanged."""
    if isinstance(value, dict):
        return {name: _without_unset(item) for name, item in value.items() if item is not None and item is not False}
    return [_without_unset(item) for item in value] if isinstance(value, list) else value
