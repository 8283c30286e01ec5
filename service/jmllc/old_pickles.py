"""Open the pickles of releases 0.1.0 and 0.2.0, which name internal classes.

Pickle imports each class by its old name, makes an empty instance, and fills that instance's `__dict__`. So an import
hook supplies a stand-in for any old name that is gone, and the dicts are then rewritten in model format 1 or 2. A
class that still has its old name serves as its own stand-in: nothing of it is used but the `__dict__`.

Every name and key here is as a release had it. None follows a rename.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

State = dict[str, Any]

OLD_NAMES = {
    # Both releases
    "jmllc.core.kernels": "Kernel",
    "jmllc.data.dataset": "Batch Dataset",
    "jmllc.model.decisions": "Calibration Policy",
    "jmllc.model.scorer": "Familiar Scorer",
    "jmllc.model.single_precision": "SinglePrecision",
    "jmllc.training.options": "TrainOptions",
    # 0.1.0
    "jmllc.model.embeddings": "EmbeddingBlock SentenceEncoder",
    "jmllc.model.encoding": "CategoryBlock Encoder GapBlock NumberBlock Ranks",
    "jmllc.model.model": "Model",
    "jmllc.model.reading": "Dialect LabelLayout Reading",
    "jmllc.model.schema": "Feature Rows Schema",
    "jmllc.model.text": "TextBlock",
    "jmllc.training.estimators": "JMLLC JMLLCCV",
    # 0.2.0
    "jmllc.core.alternation": "Penalties",
    "jmllc.core.bootstrap": "Sums",
    "jmllc.core.targets": "Targets",
    "jmllc.model.blocks.categories": "CategoryBlock",
    "jmllc.model.blocks.encoder": "Encoder",
    "jmllc.model.blocks.numbers": "GapBlock NumberBlock Ranks",
    "jmllc.model.blocks.pieces": "PieceFinder",
    "jmllc.model.blocks.sentences": "EmbeddingBlock SentenceEncoder",
    "jmllc.model.blocks.text": "Sharing TextBlock",
    "jmllc.model.constraints": "Constraints _Lists",
    "jmllc.model.dependence": "Dependence",
    "jmllc.model.familiarity": "Spread Wording",
    "jmllc.model.inputs.reading": "Dialect LabelLayout Reading",
    "jmllc.model.inputs.schema": "Feature Rows Schema",
    "jmllc.model.inverted_index": "InvertedIndex",
    "jmllc.model.likeliest": "SetSearch",
    "jmllc.model.predictor": "Predictor",
    "jmllc.model.promise": "Promise",
    "jmllc.model.recipe": "ColumnWeights Encoding Method Recipe",
    "jmllc.training.pipeline": "Trained",
    "jmllc.training.report.card": "Findings",
    "jmllc.training.report.evidence": "Evidence Verdicts",
    "jmllc.training.report.trust": "AcceptanceTally KnownTally Shortfalls TrustTally",
    "jmllc.training.rules.rulebook": "Rulebook",
    "jmllc.workflow.estimators": "JMLLC JMLLCCV _Brief",
    "jmllc.workflow.library.tagger": "Tagger",
    "jmllc.workflow.pretrained.cache": "CachingEncoder",
}
PUBLIC_NAMES = {"JMLLC": "JMLLC", "JMLLCCV": "JMLLCCV", "Model": "Tagger", "Tagger": "Tagger"}
BLOCK_KINDS = {"fill": "numbers", "categories": "categories", "words": "tfidf", "encoder": "embedding"}  # by a field
SCHEMA_KEYS = ("sparse", "id_column", "passed_over", "index_range")
JMLLC_PARAMETERS = ("loss", "kernel", "sigma", "lambda1", "lambda2", "lambda3", "solver", "landmarks")


class _StandIn:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:  # pickle never calls this
        raise ImportError("this class has been moved or renamed. Its old name only opens old pickles.")


def _public(name: str) -> Any:
    return getattr(import_module("jmllc"), name)


class _ModuleWithOldNames(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in OLD_NAMES.get(self.__name__, "").split():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        if name in PUBLIC_NAMES:
            return _public(PUBLIC_NAMES[name])
        return dict if name == "_Brief" else _StandIn


class _Loader:
    """Wraps the loader of today's module, or makes an empty module if there is none."""

    def __init__(self, real: Any) -> None:
        self.real = real

    def __getattr__(self, name: str) -> Any:
        return getattr(self.real, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ModuleWithOldNames(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        if self.real:
            self.real.exec_module(module)


class OldModuleFinder:
    """An import hook for the front of `sys.meta_path`, which finds only the old modules and their packages."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the spec of a module that answers to its old names, or None if no old pickle imports it."""
        if not name.startswith("jmllc.") or not any(f"{old}.".startswith(f"{name}.") for old in OLD_NAMES):
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path[sys.meta_path.index(self) + 1 :])
        spec = next(filter(None, specs), None) or ModuleSpec(name, None, is_package=True)
        if any(old.startswith(f"{name}.") for old in OLD_NAMES):  # What was a package may be one module today.
            spec.submodule_search_locations = spec.submodule_search_locations or []
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


def _as_dicts(value: Any) -> Any:
    """Return a value with each jmllc object in it as a dict of its attributes, less the private ones (caches)."""
    if type(value).__module__.startswith("jmllc."):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, dict):
        return {name: _as_dicts(item) for name, item in value.items()}
    return list(map(_as_dicts, value)) if isinstance(value, list) else value


def _without(saved: State, *keys: str) -> State:
    return {key: value for key, value in saved.items() if key not in keys}


def _stored_block(block: State) -> State:
    kind = next((kind for field, kind in BLOCK_KINDS.items() if field in block), "gaps")
    return {"kind": kind, **_without(block, "width" if kind == "tfidf" else "encoder")}


def _stored_scoring(schema: State, encoder: State, scorer: State) -> State:
    features = schema["features"]
    support = scorer["support"]
    if hasattr(support, "indptr"):
        support = {"data": support.data, "indices": support.indices, "indptr": support.indptr}
    sentence_encoders = (_without(block["encoder"], "caches") for block in encoder["blocks"] if "encoder" in block)
    return scorer | {
        "format_version": 2 if "single_index" in scorer else 1,
        "support": support,
        "schema": {key: schema[key] for key in SCHEMA_KEYS if key in schema}
        | {"features": {key: [feature[key] for feature in features] for key in features[0]}},
        "encoder": {
            "blocks": list(map(_stored_block, encoder["blocks"])),
            "weights": encoder["weights"],
            "sentence_encoder": next(sentence_encoders, None),
        },
    }


def upgraded_model(state: State) -> State:
    """Return a model's pickled state in the format of the store's files, together with its version."""
    if "format_version" in state:
        return state
    old = _as_dicts({key: value for key, value in state.items() if not key.startswith("_")})
    policy = old.get("policy", {})
    return {
        **_without(old, "scorer", "policy", "alpha", "label_places"),
        **_stored_scoring(old["schema"], old["encoder"], old["scorer"]),
        "weights" if old["scorer"]["support"] is None else "alpha": old["alpha"],
        "promise": policy.get("promise"),
        "conditional": policy.get("dependence"),
        "rules": policy.get("rules"),
    }


def become_public_model(instance: Any, state: State) -> Any:
    """Turn an empty instance, of any class, into the model that `jmllc.load` would give."""
    object.__setattr__(instance, "__class__", _public("Tagger"))
    instance.__setstate__(state)
    return instance


def upgraded_estimator(state: State) -> State:
    """Return the pickled state of a JMLLC or a JMLLCCV, of any release, in the form that they write now."""
    new = _without(state, "_schema", "_encoder", "_scorer", "_job", "_trained")
    trained = state.get("_trained")
    if "_job" in state:
        dataset, options = map(_as_dicts, state["_job"])
        sample = dataset["sample"]
        targets = sample.get("targets") or {"positive": sample["Y"], "known": None}
        new["_model"] = _stored_scoring(*(_as_dicts(state[key]) for key in ("_schema", "_encoder", "_scorer")))
        new["_training_data"] = {"X": sample["rows"]["numbers"], "label_names": dataset["label_names"], **targets}
        parameters = {name: options[name] for name in JMLLC_PARAMETERS}
        new["_fitted_parameters"] = parameters | {"random_state": options["seed"]}
    elif isinstance(trained, _public("Tagger")):  # 0.1.0
        new["_model"] = trained
    elif "_trained" in state:
        rest = {"recipe": vars(trained)["recipe"], "card": state["card_"], "version": "unsaved"}
        new["_model"] = become_public_model(_StandIn.__new__(_StandIn), vars(vars(trained)["predictor"]) | rest)
    return new
