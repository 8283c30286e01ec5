"""Explain why a row got its scores, and which columns make rows unfamiliar."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from jmllc.core.arrays import Array, as_dense, as_sparse, is_sparse, slices
from jmllc.core.targets import Targets
from jmllc.errors import listed
from jmllc.model.cells import JOINER, LONGEST_TEXT
from jmllc.model.decisions import Decisions
from jmllc.model.encoding import Block, CategoryBlock, GapBlock, NumberBlock
from jmllc.model.predictor import Model, Predictor
from jmllc.model.schema import Rows, Schema
from jmllc.model.scorer import Scores
from jmllc.model.words import UNSPACED, TextBlock, folded, word_pattern

MEANING = (
    "An effect is this row's score minus its score with that one feature at its typical value, or that one word "
    "taken out. Positive effects push towards the label. Effects describe the model, not causes in the world, and "
    "need not add up to the score. Similarity is the kernel's value: 1 for an identical training row, 0 for an "
    "unrelated one. A known label's effect is how far the log-odds would move back if it were not known."
)
MOST_EXPLAINED_NUMBERS = 2000
MOST_WORDS = 200
MOST_KNOWN = 100
WIDEST_LOGIT = 20  # a label that the constraints imply has no finite one
SIMILAR_ROWS = 5

Variants = tuple[list[dict[str, Any]], Rows]

EXAMINED_ROWS = 50
LEAST_BLAME = 0.25  # of a column that is named, as a share of the most that any has


# Effects: what changes when one feature is made typical, or one word is taken out.


def _with_typical_numbers(model: Model, row: Rows) -> Iterator[Variants]:
    block = model.encoder.blocks[0]
    if not isinstance(block, NumberBlock) or not model.schema.numeric:
        return
    values = as_dense(row.numbers)[0]
    changed = np.flatnonzero(values != block.fill)
    deviations = np.nan_to_num(np.abs(values - block.fill) * block.factor, nan=np.inf)
    changed = changed[np.argsort(-deviations[changed], kind="stable")[:MOST_EXPLAINED_NUMBERS]]
    for part in slices(len(changed), 2**20 // len(values)):
        columns = changed[part]
        numbers = np.tile(values, (len(columns), 1))
        numbers[np.arange(len(columns)), columns] = block.fill[columns]
        copies = replace(row, numbers=np.zeros((1, 0)))[np.zeros(len(columns), int)]
        variants = replace(copies, numbers=as_sparse(numbers) if is_sparse(row.numbers) else numbers)
        yield [{"feature": model.schema.numeric[column].name} for column in columns], variants


def _with_typical_vectors(model: Model, row: Rows) -> Iterator[Variants]:
    for feature, span in model.schema.vectors:
        vectors = np.array(row.vectors)
        vectors[:, span] = feature.typical
        yield [{"feature": feature.name}], replace(row, vectors=vectors)


@dataclass(frozen=True)
class _Text:
    written: str
    pattern: re.Pattern[str]  # of its words

    @cached_property
    def read(self) -> str:
        return folded(self.written)

    @cached_property
    def found(self) -> list[re.Match[str]]:
        return list(self.pattern.finditer(self.read))

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(match[0] for match in self.found)

    @cached_property
    def tried(self) -> list[str]:
        """The commonest words, to take out in turn. Each variant is encoded whole, so a long text gets fewer."""
        return [word for word, _ in self.counts.most_common(min(MOST_WORDS, 1_000_000 // max(1, len(self.read))))]

    def spellings(self) -> list[str]:
        """Return the tried words as they were first written."""
        spans = (match.span() for match in self.pattern.finditer(self.written[:LONGEST_TEXT].replace("’", "'")))
        words = [self.written[start:stop] for start, stop in spans]
        first = {folded(word): word for word in reversed(words)}
        return [first.get(word, word) for word in self.tried]

    def without(self, word: str) -> str:
        spans = [match.span() for match in self.found if match[0] == word]
        starts = [0, *(stop for _, stop in spans)]
        stops = [*(start for start, _ in spans), len(self.read)]
        return "".join(self.read[start:stop] for start, stop in zip(starts, stops, strict=True))


def _pattern_with(words: Sequence[str]) -> re.Pattern[str]:
    """Return the pattern of words, extended so that it matches these words of unspaced scripts whole.

    Where a script has no spaces, only a dictionary tells its words, and the caller's browser has one.
    """
    spelt = sorted({spelling for word in words for spelling in (word, folded(word))}, key=len, reverse=True)
    whole = [re.escape(word) for word in spelt if re.match(f"[{UNSPACED}]", word)]
    return re.compile("|".join([*whole, word_pattern().pattern]))


def _with_other_strings(model: Model, row: Rows, texts: dict[int, _Text]) -> Iterator[Variants]:
    for column, feature in enumerate(model.schema.textual):
        causes = [{"feature": feature.name}]
        values = [feature.typical or ""]
        if text := texts.get(column):
            causes = [{"feature": feature.name, "word": word} for word in text.spellings()]
            values = list(map(text.without, text.tried))
        elif feature.type == "set":
            members = row.strings[0, column].split(JOINER)[:MOST_WORDS]
            causes = [{"feature": feature.name, "word": member} for member in members if member]
            values = [JOINER.join(other for other in members if other != member) for member in members if member]
        if values:
            variants = row[np.zeros(len(values), int)]
            variants.strings[:, column] = values
            yield causes, variants


def _skipped(model: Model, texts: dict[int, _Text]) -> Iterator[dict[str, Any]]:
    for column, text in texts.items():
        words = {"words": len(text.counts), "tried": len(text.tried)}
        characters = {"characters": len(text.written), "read": min(len(text.written), LONGEST_TEXT)}
        if words["tried"] < words["words"] or characters["read"] < characters["characters"]:
            yield {"feature": model.schema.textual[column].name, **words, **characters}


def _has_no_known_word(model: Model, texts: dict[int, _Text]) -> bool:
    """Return whether no word of the row's texts is in the model's vocabulary.

    Such a text lies near the origin, and so is fairly close to every row without being like any.
    """
    blocks = [block for block in model.encoder.blocks if isinstance(block, TextBlock)]
    found = {column: word_pattern().findall(text.read) for column, text in texts.items()}
    words = {column: {word for word in some if any(map(str.isalnum, word))} for column, some in found.items()}
    if not blocks or (len(texts) < len(model.schema.features) and not any(words.values())):
        return False  # a blank beside a table is ordinary
    return all(words[block.column].isdisjoint(block.words) for block in blocks)


def _similar_rows(model: Model, row: Rows, texts: dict[int, _Text]) -> list[dict[str, Any]] | None:
    scorer = model.scorer
    if scorer.support is None:
        return None
    if _has_no_known_word(model, texts):
        return []
    similarity = scorer.kernel.overwrite(scorer.separations(model.encoder.encode(row)))[0]
    key = "id" if model.schema.id_column else "row"
    similar = []
    for at in np.argsort(-similarity, kind="stable")[:SIMILAR_ROWS]:
        similar.append({key: model.support_ids[at], "similarity": float(similarity[at])})
        if model.support_labels is not None:
            places = np.flatnonzero(np.unpackbits(model.support_labels[at]))
            similar[-1]["labels"] = [model.label_names[label] for label in places]
    return similar


def _known_effects(model: Model, decisions: Decisions, known: Targets) -> tuple[list[dict[str, Any]], Array]:
    """Return the known labels, and how far each moves the log-odds (known, L), by making it unknown in turn.

    The true labels come first, then the false ones that the model expected.
    """
    scores = decisions.scores
    labels = np.flatnonzero(known.known[0])
    priority = np.where(known.positive, np.inf, model.decide(scores).logits)[0, labels]
    labels = labels[np.argsort(-priority, kind="stable")[:MOST_KNOWN]]
    kept = known.known & (labels[:, None] != np.arange(known.labels))
    copies = Scores(scores.values.repeat(len(labels), axis=0), None)
    without_each = model.decide(copies, known=Targets.of(known.positive, kept))
    now, before = (np.clip(one.logits, -WIDEST_LOGIT, WIDEST_LOGIT) for one in (decisions, without_each))
    causes = [{"label": model.label_names[label], "known": bool(known.positive[0, label])} for label in labels]
    return causes, now - before


def _strongest(causes: list[dict[str, Any]], effects: Array, top: int) -> list[dict[str, Any]]:
    order = np.argsort(-np.abs(effects))[:top]
    return [{**causes[at], "effect": float(effects[at])} for at in order if abs(effects[at]) > 1e-5]


def explain(
    model: Model, row: Rows, labels: list[str] | None, top: int, known: Targets | None = None, words: Sequence[str] = ()
) -> dict[str, Any]:
    """Explain one row: the `top` strongest effects on each label, and the most similar training rows.

    Without `labels`, it explains those that are predicted and were not known. `words` says how to split a text in a
    script that has no spaces.
    """
    row = row.without_html(model.encoder.html_columns)
    scores = model.score(row)
    pattern = _pattern_with(words)
    texts = {at: _Text(row.strings[0, at], pattern) for at in model.schema.text_columns}
    causes: list[dict[str, Any]] = []
    effects: list[Array] = [np.zeros((0, len(model.label_names)))]
    for named, variants in chain(
        _with_typical_numbers(model, row), _with_typical_vectors(model, row), _with_other_strings(model, row, texts)
    ):
        causes += named
        effects.append(scores.values - model.score(variants).values)
    table = np.vstack(effects)
    decisions = model.decide(scores, known=known)
    moves = None if known is None else _known_effects(model, decisions, known)
    if labels is None:
        listed = model.labels(decisions)[0]
        labels = [name for name in listed if known is None or not known.known[0, model.label_places[name]]]
    explained = []
    for name in labels:
        label = model.label_places[name]
        entry = {
            "label": name,
            "predicted": bool(decisions.listed[0, label]),
            "score": float(scores.values[0, label]),
            "probability": float(decisions.probabilities[0, label]),
            "effects": _strongest(causes, table[:, label], top),
        }
        if moves:
            known_causes, known_table = moves
            entry["known_effects"] = _strongest(known_causes, known_table[:, label], top)
        explained.append(entry)
    return {
        "labels": explained,
        "similar": _similar_rows(model, row, texts),
        "skipped": list(_skipped(model, texts)),
        "no_known_word": _has_no_known_word(model, texts),
        "unfamiliar": None if scores.unfamiliar is None else bool(scores.unfamiliar[0]),
    }


# Count the unfamiliar rows of a file, and name the columns that make them so.


def encoded_names(schema: Schema, block: Block) -> list[str]:
    """Return the feature that each of a block's columns comes from."""
    if isinstance(block, NumberBlock):
        start = 0 if block.vector is None else len(schema.numeric) + block.vector
        return schema.number_owners[start : start + block.width]
    if isinstance(block, GapBlock):
        return [schema.numeric[at].name for at in block.columns]
    if isinstance(block, CategoryBlock):
        pairs = zip(block.columns, block.categories, strict=True)
        return [schema.textual[at].name for at, categories in pairs for _ in categories]
    return [schema.textual[vars(block)["column"]].name] * block.width


def _farthest(names: list[str], differences: Array) -> set[str]:
    """Return the features that account for much of a distance."""
    distinct, places = np.unique(names, return_inverse=True)
    squares = np.bincount(places, np.nan_to_num(differences).ravel().clip(-1e100, 1e100) ** 2)
    return set(distinct[squares >= LEAST_BLAME * squares.max()].tolist())


def _causes(model: Predictor, row: Rows) -> Iterator[str]:
    """Yield the features that make one row unfamiliar. A distance counts only where no plainer check objects."""
    schema, scorer = model.schema, model.scorer
    if model.gaps and (odd := model.gaps.odd_cells(row)[0]).any():
        names = schema.number_owners + [feature.name for feature in schema.textual]
        yield from {names[at] for at in np.flatnonzero(odd)}
    elif model.wording and model.wording.unfamiliar(row)[0]:
        yield from (schema.textual[at].name for at in model.wording.columns)
    elif model.spread:
        deviations = (as_dense(row.all_numbers) - model.spread.means) * model.spread.factors
        yield from _farthest(schema.number_owners, deviations)
    elif scorer.support is not None:
        X = model.encoder.encode(row)
        nearest = scorer.support[[scorer.separations(X).argmin()]]
        names = [name for block in model.encoder.blocks for name in encoded_names(schema, block)]
        yield from _farthest(names, as_dense(X) - as_dense(nearest))


@dataclass
class UnfamiliarRows:
    """How many of a file's rows are unfamiliar, and the first few of them."""

    count: int = 0
    examples: list[Rows] = field(default_factory=list)  # of one row each

    @classmethod
    def among(cls, rows: Rows, scores: Scores) -> "UnfamiliarRows":
        """Count the unfamiliar rows among some that have been scored, and keep the first few."""
        places = np.zeros(0, int) if scores.unfamiliar is None else np.flatnonzero(scores.unfamiliar)
        return cls(len(places), [rows[one] for one in places[:EXAMINED_ROWS, None]])

    def __add__(self, later: "UnfamiliarRows") -> "UnfamiliarRows":
        return UnfamiliarRows(self.count + later.count, (self.examples + later.examples)[:EXAMINED_ROWS])

    def warnings(self, model: Predictor, rows: int) -> list[str]:
        """Return a warning that names the columns to blame, if far more of `rows` are unfamiliar than is usual."""
        if self.count <= 2 + 0.05 * rows:
            return []
        examples = (row.without_html(model.encoder.html_columns) for row in self.examples)
        blame = Counter(name for row in examples for name in sorted(_causes(model, row)))
        names = [name for name, count in blame.most_common() if count >= LEAST_BLAME * max(blame.values())]
        return [
            f"{self.count:,} rows are unlike any in training, where 1% is usual, because of {listed(names)}. "
            "Check their units or subject."
        ]
