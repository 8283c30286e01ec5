"""A model as a dict of builtins and numeric arrays, and back. model_store/README.md describes the keys."""

from dataclasses import asdict, fields
from typing import Any, TypeVar

import numpy as np

from jmllc.core.arrays import Array, Matrix, as_sparse, is_sparse
from jmllc.core.kernels import Kernel
from jmllc.model.blocks.categories import CategoryBlock
from jmllc.model.blocks.encoder import Block, Encoder
from jmllc.model.blocks.numbers import GapBlock, NumberBlock, Ranks
from jmllc.model.blocks.sentences import EmbeddingBlock, SentenceEncoder
from jmllc.model.blocks.text import Sharing, TextBlock
from jmllc.model.constraints import Constraints
from jmllc.model.decisions import Calibration, Policy
from jmllc.model.dependence import TERMS, Dependence
from jmllc.model.familiarity import Spread, Wording
from jmllc.model.inputs.schema import Feature, Schema
from jmllc.model.model import Model
from jmllc.model.promise import TARGETS, Promise
from jmllc.model.recipe import Recipe
from jmllc.model.scorer import Familiar, Scorer
from jmllc.model.single_precision import SinglePrecision
from jmllc.store.upgrades import reading_of

T = TypeVar("T")

FORMAT_VERSION = 2
BLOCKS: dict[str, type[Any]] = {
    "numbers": NumberBlock,
    "gaps": GapBlock,
    "categories": CategoryBlock,
    "tfidf": TextBlock,
    "embedding": EmbeddingBlock,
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
    if saved["kind"] == "embedding":
        values["encoder"] = sentence_encoder
    block: Block = BLOCKS[saved["kind"]](**values)
    return block


def to_plain(model: Model) -> dict[str, Any]:
    scorer, single, policy = model.scorer, model.single_precision, model.policy
    sentence_encoders = [block.encoder for block in model.encoder.blocks if isinstance(block, EmbeddingBlock)]
    linear = scorer.support is None
    return {
        "format_version": FORMAT_VERSION,
        "label_names": model.label_names,
        **({"weights": model.alpha} if linear else {"alpha": model.alpha, "support": _plain_matrix(scorer.support)}),
        "S": model.S,
        "b": model.b,
        "coef": scorer.coef,
        "intercept": scorer.intercept,
        "kernel": _fields(scorer.kernel),
        "familiar": scorer.familiar and _fields(scorer.familiar),
        "single_precision": single and _fields(single),
        "single_index": scorer.single_index,
        "wording": model.wording and _fields(model.wording),
        "spread": model.spread and _fields(model.spread),
        "support_ids": model.support_ids,
        "support_labels": model.support_labels,
        "trained_keys": model.trained_keys,
        "calibration": _fields(model.calibration),
        "promise": policy.promise and _fields(policy.promise),
        "conditional": policy.dependence and _fields(policy.dependence),
        "rules": policy.rules and _fields(policy.rules),
        "cooccurrence": model.cooccurrence,
        "residual": model.residual,
        # Columns, not a dict for each feature: joblib unpickles in Python, and start-up would feel it.
        "schema": _fields(model.schema)
        | {"features": {f.name: [getattr(one, f.name) for one in model.schema.features] for f in fields(Feature)}},
        "reading": asdict(model.reading),
        "encoder": {
            "blocks": [_plain_block(block) for block in model.encoder.blocks],
            "weights": model.encoder.weights,
            "sentence_encoder": _fields(sentence_encoders[0], SentenceEncoder) if sentence_encoders else None,
        },
        "recipe": model.recipe and asdict(model.recipe),
        "card": model.card,
    }


def from_plain(saved: dict[str, Any], version: str) -> Model:
    """Raises KeyError, TypeError or ValueError if the parts do not fit together."""
    sentence_encoder = saved["encoder"]["sentence_encoder"] and SentenceEncoder(**saved["encoder"]["sentence_encoder"])
    blocks = [_block(block, sentence_encoder) for block in saved["encoder"]["blocks"]]
    encoder = Encoder(blocks, saved["encoder"]["weights"])
    familiar = saved["familiar"] and Familiar(**saved["familiar"])
    support = _matrix(saved.get("support"), encoder.width)
    scorer = Scorer(
        Kernel(**saved["kernel"]),
        support,
        saved["coef"],
        saved["intercept"],
        familiar,
        saved.get("single_index", False),
    )
    single, columns = saved["single_precision"], saved["schema"]["features"]
    features = [Feature(*values) for values in zip(*columns.values(), strict=True)]  # format 1 has the first four
    model = Model(
        label_names=saved["label_names"],
        schema=Schema(**saved["schema"] | {"features": features}),
        reading=reading_of(saved),
        encoder=encoder,
        scorer=scorer,
        single_precision=single and SinglePrecision(**single),
        wording=_part(Wording, saved, "wording"),
        spread=_part(Spread, saved, "spread"),
        calibration=Calibration(**saved["calibration"]),
        policy=Policy(
            _part(Promise, saved, "promise"),
            _part(Dependence, saved, "conditional"),
            _part(Constraints, saved, "rules"),
        ),
        alpha=saved["weights" if support is None else "alpha"],
        S=saved["S"],
        b=saved["b"],
        cooccurrence=saved["cooccurrence"],
        residual=saved["residual"],
        support_ids=saved["support_ids"],
        support_labels=saved.get("support_labels"),
        trained_keys=saved.get("trained_keys"),
        card=saved["card"],
        recipe=Recipe.from_plain(saved["recipe"]) if saved.get("recipe") else None,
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
    promise, dependence = model.policy.promise, model.policy.dependence
    learned: list[tuple[Array, tuple[int, ...]]] = [(promise.cuts, (len(TARGETS), labels))] if promise else []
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
