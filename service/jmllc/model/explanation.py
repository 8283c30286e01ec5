"""Why a row got its scores: what changes when one feature is made typical, or one word is taken out."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, as_dense, as_sparse, is_sparse, slices
from jmllc.model.blocks.numbers import NumberBlock
from jmllc.model.blocks.text import WORD, folded
from jmllc.model.inputs.schema import Rows
from jmllc.model.model import Model

MEANING = (
    "An effect is this row's score minus its score with that one feature at its typical value, or that one word "
    "taken out. Positive effects push towards the label. Effects describe the model, not causes in the world, and "
    "need not add up to the score. Similarity is the kernel's value: 1 for an identical training row, 0 for an "
    "unrelated one."
)
MOST_NUMBERS = 2000
MOST_WORDS = 200
SIMILAR_ROWS = 5

Variants = tuple[list[dict[str, Any]], Rows]


def _with_typical_numbers(model: Model, row: Rows) -> Iterator[Variants]:
    block = model.encoder.blocks[0]
    if not isinstance(block, NumberBlock):
        return
    values = as_dense(row.numbers)[0]
    changed = np.flatnonzero(values != block.fill)
    deviations = np.nan_to_num(np.abs(values - block.fill) * block.factor, nan=np.inf)
    changed = changed[np.argsort(-deviations[changed], kind="stable")[:MOST_NUMBERS]]
    for part in slices(len(changed), 2**20 // len(values)):
        columns = changed[part]
        numbers = np.tile(values, (len(columns), 1))
        numbers[np.arange(len(columns)), columns] = block.fill[columns]
        variants = Rows(as_sparse(numbers) if is_sparse(row.numbers) else numbers, row.strings[[0] * len(columns)])
        yield [{"feature": model.schema.numeric[column].name} for column in columns], variants


def _with_other_strings(model: Model, row: Rows) -> Iterator[Variants]:
    for column, feature in enumerate(model.schema.textual):
        causes, values = [{"feature": feature.name}], [feature.typical or ""]
        if feature.type == "text":
            text = folded(row.strings[0, column])
            found = list(WORD.finditer(text))
            # Each variant is encoded whole, so long texts get fewer of them.
            most = min(MOST_WORDS, 1_000_000 // max(1, len(text)))
            words = [word for word, _ in Counter(match[0] for match in found).most_common(most)]
            causes = [{"feature": feature.name, "word": word} for word in words]
            values = [_without(text, [match.span() for match in found if match[0] == word]) for word in words]
        if values:
            variants = row[np.zeros(len(values), int)]
            variants.strings[:, column] = values
            yield causes, variants


def _without(text: str, spans: list[tuple[int, int]]) -> str:
    starts, stops = [0, *(stop for _, stop in spans)], [*(start for start, _ in spans), len(text)]
    return "".join(text[start:stop] for start, stop in zip(starts, stops, strict=True))


def _similar_rows(model: Model, row: Rows) -> list[dict[str, Any]] | None:
    scorer = model.scorer
    if scorer.support is None:
        return None
    similarity = scorer.kernel.overwrite(scorer.separations(model.encoder.encode(row)))[0]
    key = "id" if model.schema.id_column else "row"
    nearest = np.argsort(-similarity, kind="stable")[:SIMILAR_ROWS]
    return [{key: model.support_ids[at], "similarity": float(similarity[at])} for at in nearest]


def explain(model: Model, row: Rows, labels: list[str] | None, top: int) -> dict[str, Any]:
    """For one row, the `top` strongest effects on each label asked for, or else on each predicted label."""
    scores = model.score(row)
    causes: list[dict[str, Any]] = []
    effects: list[Array] = [np.zeros((0, len(model.label_names)))]
    for named, variants in (*_with_typical_numbers(model, row), *_with_other_strings(model, row)):
        causes += named
        effects.append(scores.values - model.score(variants).values)
    table, decisions = np.vstack(effects), model.decide(scores)
    explained = []
    for name in model.labels(decisions)[0] if labels is None else labels:
        label = model.label_names.index(name)
        strongest = [at for at in np.argsort(-np.abs(table[:, label]))[:top] if abs(table[at, label]) > 1e-5]
        explained.append(
            {
                "label": name,
                "predicted": bool(decisions.positive[0, label]),
                "score": float(scores.values[0, label]),
                "probability": float(decisions.probabilities[0, label]),
                "effects": [{**causes[at], "effect": float(table[at, label])} for at in strongest],
            }
        )
    unfamiliar = None if scores.unfamiliar is None else bool(scores.unfamiliar[0])
    return {"labels": explained, "similar": _similar_rows(model, row), "unfamiliar": unfamiliar}
