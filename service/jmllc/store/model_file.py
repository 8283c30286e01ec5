"""model.joblib: a model as plain data with a digest, which is read without running any code from it."""

import hashlib
import io
import json
import pickle
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import joblib
import numpy as np
from joblib.numpy_pickle import NumpyUnpickler

from jmllc.core.arrays import Matrix, as_sparse, is_sparse
from jmllc.core.kernels import Kernel
from jmllc.errors import StoreError, quoted
from jmllc.model.card import Goal, Method, PartialRecipe, Recipe
from jmllc.model.catalogue import Catalogue, describing
from jmllc.model.constraints import Constraints
from jmllc.model.decisions import SCOPES, TARGETS, TERMS, Calibration, Dependence, Postprocessing, Promise
from jmllc.model.encoding import Block, CategoryBlock, Encoder, GapBlock, NumberBlock
from jmllc.model.familiarity import Gaps, Spread, Wording
from jmllc.model.plain import plain, rebuilt
from jmllc.model.predictor import HeldOutRows, Model
from jmllc.model.reading import Dialect, LabelLayout, Reading
from jmllc.model.schema import Feature, Schema
from jmllc.model.scorer import Familiar, Scorer, SinglePrecision
from jmllc.model.sentences import EmbeddingBlock, EncoderBlock, NameBlock, SentenceEncoder, TokenBlock
from jmllc.model.weak import WeakLabels
from jmllc.model.words import TextBlock
from jmllc.options import spec_of

FORMAT_VERSION = 4
BLOCKS: dict[str, type[Any]] = {
    "numbers": NumberBlock,
    "gaps": GapBlock,
    "categories": CategoryBlock,
    "tfidf": TextBlock,
    "embedding": EmbeddingBlock,
    "tokens": TokenBlock,
    "names": NameBlock,
}

# Since format 4, each is one text with a term on each line, because joblib pickles a list's items one by one in Python.
VOCABULARIES = "words", "pieces"

# The fields of a model that are saved under their own names: as they are, or as the fields of a class.
VALUES = "label_names", "S", "b", "cooccurrence", "residual", "support_ids", "card"
LATER_VALUES = "support_labels", "trained_keys", "recurring_keys"  # which earlier formats lack
OPTIONAL_PARTS: dict[str, type[Any]] = {
    "single_precision": SinglePrecision,
    "wording": Wording,
    "spread": Spread,
    "gaps": Gaps,
    "held_out": HeldOutRows,
}

ARRAY_GLOBALS = {("joblib.numpy_pickle", "NumpyArrayWrapper"), ("numpy", "ndarray"), ("numpy", "dtype")}
FIRST_KEY = b"format_version"
ENDING = pickle.MEMOIZE + pickle.SETITEMS + pickle.STOP  # of a pickled dict


# Fields that older formats kept elsewhere, such as on the card.


def _saved_reading(saved: dict[str, Any]) -> Reading:
    """Return how a saved model of any format reads files."""
    reading = saved["reading"]
    data = saved["card"]["data"]
    labels = LabelLayout(**reading["labels"])
    group, time = (reading.get(name, data.get(name)) for name in ("group_column", "time_column"))
    options = reading.get("options")
    if options is None:  # format 1 saved only what the options did
        ignored = [name for name in saved["schema"]["passed_over"] if name not in (*labels.columns, group, time)]
        options = {"group": group, "time": time, "ignore": spec_of(ignored), "blank_labels": labels.blank}
        options["unlabelled"] = "drop" if labels.unlabelled == "drop" else None
    described = saved["recipe"]["method"].get("label_descriptions") if saved.get("recipe") else None  # in format 2
    catalogue = rebuilt(Catalogue, reading["catalogue"]) if "catalogue" in reading else describing(described or {})
    return Reading(Dialect(**reading["dialect"]), labels, options, group, time, catalogue)


def _saved_recipe(saved: dict[str, Any]) -> Recipe | PartialRecipe:
    """Return a saved model's recipe, or for format 1 as much of it as the card tells."""
    if recipe := saved.get("recipe"):
        method = {name: value for name, value in recipe["method"].items() if name != "label_descriptions"}
        return rebuilt(Recipe, recipe | {"method": method})
    settings, search = saved["card"]["settings"], saved["card"]["search"]
    won = [trial for trial in (search["trials"] if search else []) if trial["won"]]
    names = ["kernel"]
    if not settings["relevance_weights"]:  # a given scaling would keep the search from weighing the columns
        weighted = any(weight != 1 for trial in won for weight in trial["group_weights"].values())
        names += ["scale"] if weighted else ["scale", "sigma", "lambda1", "lambda2", "lambda3"]
    encoder = None if settings["encoder"] == "tfidf" else settings["encoder"]
    goal: Goal = settings["optimize"] or "micro-f1"
    given = Method(settings["preset"], settings["loss"], "auto", None, goal, settings["seed"], encoder)
    kept = {name: settings[name] for name in names if settings[name] is not None}
    return PartialRecipe(given, settings["kernel"], settings["scale"], kept)


# A model as a dict of builtins and numeric arrays, and back. model_store/README.md describes the keys.


def _plain_matrix(X: Matrix) -> Any:
    if not is_sparse(X):
        return X
    return {"data": X.data, "indices": X.indices.astype(np.min_scalar_type(X.shape[1])), "indptr": X.indptr}


def _matrix(saved: Any, width: int) -> Matrix:
    if not isinstance(saved, dict):
        return saved
    X = as_sparse((saved["data"], saved["indices"], saved["indptr"]), (len(saved["indptr"]) - 1, width))
    X.check_format()
    return X


def _plain_block(block: Block) -> dict[str, Any]:
    saved = {"kind": next(kind for kind, cls in BLOCKS.items() if type(block) is cls), **plain(block)}
    saved.pop("encoder", None)  # text columns share one sentence encoder, which is saved once
    return saved | {name: "\n".join([*saved[name], ""]) for name in VOCABULARIES if name in saved}


def _block(saved: dict[str, Any], sentence_encoder: SentenceEncoder | None) -> Block:
    values = dict(saved)
    kind: type[Block] = BLOCKS[values.pop("kind")]
    values |= {name: saved[name].split("\n")[:-1] for name in VOCABULARIES if isinstance(saved.get(name), str)}
    if issubclass(kind, EncoderBlock):
        values["encoder"] = sentence_encoder
    return rebuilt(kind, values)


class Scoring(NamedTuple):
    """The parts of a model that give its scores. They are all that a JMLLC has until it is saved."""

    schema: Schema
    encoder: Encoder
    scorer: Scorer

    def to_plain(self) -> dict[str, Any]:
        """Return these parts as a dict of builtins and numeric arrays."""
        schema, encoder, scorer = self
        return {
            "format_version": FORMAT_VERSION,
            **({} if scorer.support is None else {"support": _plain_matrix(scorer.support)}),
            "coef": scorer.coef,
            "intercept": scorer.intercept,
            "kernel": plain(scorer.kernel),
            "familiar": plain(scorer.familiar),
            "single_index": scorer.single_index,
            # Columns, not a dict for each feature: joblib unpickles in Python, and start-up would feel it.
            "schema": plain(schema)
            | {"features": {f.name: [getattr(one, f.name) for one in schema.features] for f in fields(Feature)}},
            "encoder": {
                "blocks": [_plain_block(block) for block in encoder.blocks],
                "weights": encoder.weights,
                "html_columns": encoder.html_columns,
                "sentence_encoder": plain(encoder.sentences, SentenceEncoder),
            },
        }

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> "Scoring":
        """Rebuild the parts from what `to_plain` returned. Raise ValueError if the format is too new."""
        if saved["format_version"] > FORMAT_VERSION:
            raise ValueError(f"model format {saved['format_version']} is newer than this jmllc reads. Upgrade jmllc.")
        sentence_encoder = rebuilt(SentenceEncoder, saved["encoder"].get("sentence_encoder"))
        blocks = [_block(block, sentence_encoder) for block in saved["encoder"]["blocks"]]
        encoder = Encoder(blocks, saved["encoder"]["weights"], saved["encoder"].get("html_columns", []))
        scorer = Scorer(
            Kernel(**saved["kernel"]),
            _matrix(saved.get("support"), encoder.width),
            saved["coef"],
            saved["intercept"],
            rebuilt(Familiar, saved.get("familiar")),
            saved.get("single_index", False),
        )
        columns = saved["schema"]["features"].values()
        features = [Feature(*values) for values in zip(*columns, strict=True)]  # format 1 has the first four
        return cls(Schema(**saved["schema"] | {"features": features}), encoder, scorer)


def to_plain(model: Model) -> dict[str, Any]:
    """Return a model as the dict of builtins and numeric arrays that model.joblib holds."""
    postprocessing = model.postprocessing
    return {
        **Scoring(model.schema, model.encoder, model.scorer).to_plain(),
        **{name: plain(getattr(model, name)) for name in (*VALUES, *LATER_VALUES, *OPTIONAL_PARTS, "calibration")},
        "weights" if model.scorer.support is None else "alpha": model.alpha,
        "weak": model.weak and asdict(model.weak),
        "promise": plain(postprocessing.promise),
        "conditional": plain(postprocessing.dependence),
        "rules": plain(postprocessing.constraints),
        "reading": asdict(model.reading),
        "recipe": asdict(model.recipe) if isinstance(model.recipe, Recipe) else None,
    }


def from_plain(saved: dict[str, Any], version: str) -> Model:
    """Rebuild a model from its dict. Raise KeyError, TypeError or ValueError if the parts do not fit together."""
    schema, encoder, scorer = Scoring.from_plain(saved)
    parts = {name: saved[name] for name in VALUES}
    parts |= {name: saved.get(name) for name in LATER_VALUES}
    parts |= {name: rebuilt(kind, saved.get(name)) for name, kind in OPTIONAL_PARTS.items()}
    model = Model(
        **parts,
        schema=schema,
        reading=_saved_reading(saved),
        encoder=encoder,
        scorer=scorer,
        calibration=Calibration(**saved["calibration"]),
        postprocessing=Postprocessing(
            rebuilt(Promise, saved.get("promise")),
            rebuilt(Dependence, saved.get("conditional")),
            rebuilt(Constraints, saved.get("rules")),
        ),
        alpha=saved["weights" if scorer.support is None else "alpha"],
        weak=rebuilt(WeakLabels, saved.get("weak")),
        recipe=_saved_recipe(saved),
        version=version,
    )
    _check_shapes(model)
    return model


def _expect(shape: tuple[int, ...], *arrays: Any) -> None:
    for found in map(np.shape, arrays):
        if found != shape:
            raise ValueError(f"an array has shape {found} where {shape} is needed")


def _check_shapes(model: Model) -> None:
    """Raise ValueError if one of the model's arrays has the wrong shape, or a coefficient is not finite."""
    scorer = model.scorer
    labels = len(model.label_names)
    terms = model.encoder.width if scorer.support is None else len(model.support_ids)
    _expect((terms, labels), model.alpha, scorer.coef)
    _expect((labels,), model.b, scorer.intercept, model.calibration.slope, model.calibration.offset)
    _expect((labels, labels), model.S, model.cooccurrence, model.residual)
    if scorer.support is not None:
        _expect((terms, model.encoder.width), scorer.support)
    if held_out := model.held_out:
        _expect((len(held_out.keys), labels), held_out.logits, held_out.signs)
    promises = [model.postprocessing.promise]
    for combiner in model.weak.combiners if model.weak else ():
        _expect((2, labels), combiner.offsets)
        promises.append(combiner.promise)
    for promise in filter(None, promises):
        _expect((len(TARGETS), labels), promise.cuts)
        if promise.overall_cuts is not None:
            _expect((len(TARGETS), labels), promise.overall_cuts)
            _expect((labels,), promise.measured)
            _expect((len(SCOPES), len(TARGETS), 2), promise.row_cuts)
    if dependence := model.postprocessing.dependence:
        _expect((labels, labels), dependence.if_true, dependence.if_false, dependence.together)
        _expect((labels,), dependence.base_logits)
        _expect((TERMS,), dependence.weights)
    if not (np.isfinite(scorer.coef).all() and np.isfinite(scorer.intercept).all()):
        raise ValueError("its coefficients are not finite")


# Writing and reading the file.


class _ForeignObjectError(pickle.UnpicklingError):
    pass


class _ArraysOnly(NumpyUnpickler):  # type: ignore[misc]
    """An unpickler that refuses every class and function except those of NumPy arrays."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in ARRAY_GLOBALS:
            raise _ForeignObjectError(f"{module}.{name}")
        return super().find_class(module, name)


def _normalised(value: Any) -> Any:
    """Return a value with its arrays as plain C-ordered ones, mapped or not, and its NumPy scalars as Python's."""
    if isinstance(value, dict):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _normalised(item) for item in value]
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            raise _ForeignObjectError(f"an array of {value.dtype}")
        return np.ascontiguousarray(value).view(np.ndarray)
    return value.item() if isinstance(value, np.generic) else value


def content_digest(contents: dict[str, Any]) -> str:
    """Return the SHA-256 of a model's dict, leaving out the key `digest` itself."""

    def summary(array: np.ndarray[Any, Any]) -> list[Any]:
        return [array.dtype.str, array.shape, hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()]

    signed = {key: value for key, value in contents.items() if key != "digest"}
    return hashlib.sha256(json.dumps(signed, sort_keys=True, default=summary).encode()).hexdigest()


def write_model(model: Model, file: BinaryIO) -> None:
    """Write a model, with a digest of its contents, to an open binary file."""
    contents = _normalised(to_plain(model))
    joblib.dump(contents | {"digest": content_digest(contents)}, file, protocol=4)


def _unpickled(path: Path, mapped: bool) -> Any:
    """Return a file's contents, or raise a StoreError that says whether it is truncated, foreign or damaged."""
    with path.open("rb") as file:
        head = file.read(64)
        file.seek(max(0, file.seek(0, io.SEEK_END) - len(ENDING)))
        tail = file.read()
        file.seek(0)
        if FIRST_KEY.startswith(head[14:]) and b"\x80\x04".startswith(head[:2]):
            raise StoreError(f"{path} is truncated: it has only {len(head)} bytes. Restore it, or roll back.")
        try:
            mode = "r" if mapped else None
            return _normalised(_ArraysOnly(str(path), file, ensure_native_byte_order=False, mmap_mode=mode).load())
        except Exception as error:  # damaged pickles raise almost anything
            if isinstance(error, _ForeignObjectError):
                problem = f"is a foreign file, not a jmllc model: it holds {quoted(error)}, which was not loaded"
            elif FIRST_KEY not in head:
                problem = "is a foreign file, not a jmllc model"
            elif tail != ENDING:
                problem = "is truncated: it ends before the model does"
            else:
                problem = "has been altered or damaged: it cannot be unpacked"
            raise StoreError(f"{path} {problem}. Restore it, or roll back.") from None


def read_model(path: Path, version: str, mapped: bool = True) -> Model:
    """Read a model file and check its digest. Raise StoreError if it is unreadable, damaged or too new.

    Processes share the pages of `mapped` arrays, but each array keeps the file open, which must then not shrink.
    """
    try:
        contents = _unpickled(path, mapped)
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(contents, dict) or not isinstance(contents.get("format_version"), int):
        raise StoreError(f"{path} is a foreign file, not a jmllc model: it has no format_version.")
    if contents["format_version"] > FORMAT_VERSION:
        raise StoreError(
            f"{path} has a newer format ({contents['format_version']}) than this jmllc reads ({FORMAT_VERSION}). "
            "Upgrade jmllc."
        )
    try:
        if contents["digest"] != content_digest(contents):
            raise ValueError("its contents do not match its digest")
        return from_plain(contents, version)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise StoreError(f"{path} has been altered or damaged: {problem}. Restore it, or roll back.") from None
