"""A model as a dict of builtins and numeric arrays, and back. model_store/README.md describes the keys."""

from dataclasses import asdict, fields
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, is_sparse
from jmllc.core.kernels import Kernel
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.encoder import Block, Encoder
from jmllc.model.blocks.numbers import GapBlock, NumberBlock, Ranks
from jmllc.model.blocks.sentences import EmbeddingBlock, SentenceEncoder
from jmllc.model.blocks.text import Sharing, TextBlock
from jmllc.model.blocks.tokens import EncoderBlock, NameBlock, TokenBlock
from jmllc.model.constraints import Constraints
from jmllc.model.decisions import Calibration, Postprocessing
from jmllc.model.dependence import TERMS, Dependence
from jmllc.model.familiarity import Gaps, Spread, Wording
from jmllc.model.inputs.schema import Feature, Schema
from jmllc.model.model import Model
from jmllc.model.promise import SCOPES, TARGETS, Promise
from jmllc.model.recipe import Recipe
from jmllc.model.scorer import Familiar, Scorer
from jmllc.model.single_precision import SinglePrecision
from jmllc.store.upgrades import reading_of, recipe_of

T = TypeVar("T")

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


def _fields(value: Any, kind: type[Any] | None = None) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(kind or value)}


def _part(kind: type[T], saved: dict[str, Any], key: str) -> T | None:
    return kind(**saved[key]) if saved.get(key) else None


def _plain_matrix(X: Matrix) -> Any:
    return {"data": X.data, "indices": X.indices, "indptr": X.indptr} if is_sparse(X) else X


def _matrix(saved: Any, width: int) -> Matrix:
    if not isinstance(saved, dict):
        return saved
    X = as_sparse((saved["data"], saved["indices"], saved["indptr"]), (len(saved["indptr"]) - 1, width))
    X.check_format()
    return X


def _plain_block(block: Block) -> dict[str, Any]:
    saved = {"kind": next(kind for kind, cls in BLOCKS.items() if type(block) is cls), **_fields(block)}
    if isinstance(block, NumberBlock) and block.ranks:
        saved["ranks"] = _fields(block.ranks)
    if isinstance(block, TextBlock) and block.sharing:
        saved["sharing"] = _fields(block.sharing)
    saved.pop("encoder", None)  # text columns share one sentence encoder, which is saved once
    return saved


def _block(saved: dict[str, Any], sentence_encoder: SentenceEncoder | None) -> Block:
    values = {name: value for name, value in saved.items() if name != "kind"}
    if values.get("ranks"):
        values["ranks"] = Ranks(**values["ranks"])
    if values.get("sharing"):
        values["sharing"] = Sharing(**values["sharing"])
    if issubclass(BLOCKS[saved["kind"]], EncoderBlock):
        values["encoder"] = sentence_encoder
    block: Block = BLOCKS[saved["kind"]](**values)
    return block


class Scoring(NamedTuple):
    """The parts of a model that give its scores. They are all that a JMLLC has until it is saved."""

    schema: Schema
    encoder: Encoder
    scorer: Scorer

    def to_plain(self) -> dict[str, Any]:
        schema, encoder, scorer = self
        return {
            "format_version": FORMAT_VERSION,
            **({} if scorer.support is None else {"support": _plain_matrix(scorer.support)}),
            "coef": scorer.coef,
            "intercept": scorer.intercept,
            "kernel": _fields(scorer.kernel),
            "familiar": scorer.familiar and _fields(scorer.familiar),
            "single_index": scorer.single_index,
            # Columns, not a dict for each feature: joblib unpickles in Python, and start-up would feel it.
            "schema": _fields(schema)
            | {"features": {f.name: [getattr(one, f.name) for one in schema.features] for f in fields(Feature)}},
            "encoder": {
                "blocks": [_plain_block(block) for block in encoder.blocks],
                "weights": encoder.weights,
                "html_columns": encoder.html_columns,
                "sentence_encoder": encoder.sentences and _fields(encoder.sentences, SentenceEncoder),
            },
        }

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> "Scoring":
        if saved["format_version"] > FORMAT_VERSION:
            raise ValueError(f"model format {saved['format_version']} is newer than this jmllc reads. Upgrade jmllc.")
        sentence_encoder = _part(SentenceEncoder, saved["encoder"], "sentence_encoder")
        blocks = [_block(block, sentence_encoder) for block in saved["encoder"]["blocks"]]
        encoder = Encoder(blocks, saved["encoder"]["weights"], saved["encoder"].get("html_columns", []))
        scorer = Scorer(
            Kernel(**saved["kernel"]),
            _matrix(saved.get("support"), encoder.width),
            saved["coef"],
            saved["intercept"],
            _part(Familiar, saved, "familiar"),
            saved.get("single_index", False),
        )
        columns = saved["schema"]["features"].values()
        features = [Feature(*values) for values in zip(*columns, strict=True)]  # format 1 has the first four
        return cls(Schema(**saved["schema"] | {"features": features}), encoder, scorer)


def to_plain(model: Model) -> dict[str, Any]:
    single, postprocessing = model.single_precision, model.postprocessing
    return {
        **Scoring(model.schema, model.encoder, model.scorer).to_plain(),
        "label_names": model.label_names,
        "weights" if model.scorer.support is None else "alpha": model.alpha,
        "S": model.S,
        "b": model.b,
        "single_precision": single and _fields(single),
        "wording": model.wording and _fields(model.wording),
        "spread": model.spread and _fields(model.spread),
        "gaps": model.gaps and _fields(model.gaps),
        "support_ids": model.support_ids,
        "support_labels": model.support_labels,
        "trained_keys": model.trained_keys,
        "calibration": _fields(model.calibration),
        "promise": postprocessing.promise and _fields(postprocessing.promise),
        "conditional": postprocessing.dependence and _fields(postprocessing.dependence),
        "rules": postprocessing.constraints and _fields(postprocessing.constraints),
        "cooccurrence": model.cooccurrence,
        "residual": model.residual,
        "reading": asdict(model.reading),
        "recipe": asdict(model.recipe) if isinstance(model.recipe, Recipe) else None,
        "card": model.card,
    }


def from_plain(saved: dict[str, Any], version: str) -> Model:
    """Raises KeyError, TypeError or ValueError if the parts do not fit together."""
    schema, encoder, scorer = Scoring.from_plain(saved)
    model = Model(
        label_names=saved["label_names"],
        schema=schema,
        reading=reading_of(saved),
        encoder=encoder,
        scorer=scorer,
        single_precision=_part(SinglePrecision, saved, "single_precision"),
        wording=_part(Wording, saved, "wording"),
        spread=_part(Spread, saved, "spread"),
        gaps=_part(Gaps, saved, "gaps"),
        calibration=Calibration(**saved["calibration"]),
        postprocessing=Postprocessing(
            _part(Promise, saved, "promise"),
            _part(Dependence, saved, "conditional"),
            _part(Constraints, saved, "rules"),
        ),
        alpha=saved["weights" if scorer.support is None else "alpha"],
        S=saved["S"],
        b=saved["b"],
        cooccurrence=saved["cooccurrence"],
        residual=saved["residual"],
        support_ids=saved["support_ids"],
        support_labels=saved.get("support_labels"),
        trained_keys=saved.get("trained_keys"),
        card=saved["card"],
        recipe=recipe_of(saved),
        version=version,
    )
    _check_shapes(model)
    return model


def _check_shapes(model: Model) -> None:
    labels, width, scorer = len(model.label_names), model.encoder.width, model.scorer
    terms = width if scorer.support is None else len(model.support_ids)
    expected = {
        (terms, labels): [model.alpha, scorer.coef],
        (labels,): [model.b, scorer.intercept, model.calibration.slope, model.calibration.offset],
    }
    promise, dependence = model.postprocessing.promise, model.postprocessing.dependence
    learned: list[tuple[Array, tuple[int, ...]]] = [(promise.cuts, (len(TARGETS), labels))] if promise else []
    if promise and promise.overall_cuts is not None:
        learned += [(promise.overall_cuts, (len(TARGETS), labels)), (np.asarray(promise.measured), (labels,))]
        learned += [(np.asarray(promise.row_cuts), (len(SCOPES), len(TARGETS), 2))]
    if dependence:
        learned += [
            (table, (labels, labels)) for table in (dependence.if_true, dependence.if_false, dependence.together)
        ]
        learned += [(dependence.base_logits, (labels,)), (dependence.weights, (TERMS,))]
    square = [(array, (labels, labels)) for array in (model.S, model.cooccurrence, model.residual)]
    support = [] if scorer.support is None else [(scorer.support, (terms, width))]
    for array, shape in [
        *((a, shape) for shape, arrays in expected.items() for a in arrays),
        *square,
        *support,
        *learned,
    ]:
        if array.shape != shape:
            raise ValueError(f"an array has shape {array.shape} where {shape} is needed")
    if not (np.isfinite(scorer.coef).all() and np.isfinite(scorer.intercept).all()):
        raise ValueError("its coefficients are not finite")
