"""Signs that a table is not quite what it was taken for."""

import re
from collections import Counter

import numpy as np

from jmllc.core.arrays import Array, as_dense, is_sparse
from jmllc.data.columns.lookalikes import lookalike_warning
from jmllc.data.dataset import Batch
from jmllc.errors import listed
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.schema import Schema, cut_text_warnings
from jmllc.options import spec_of
from jmllc.problems import Cure, Doubt, Message, Problem, quoted, use

ROWS_CONSULTED, NUMBERS_CONSULTED = 3000, 100


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text[:500].casefold()))


def _spells_labels(values: Array, label_names: list[str]) -> bool:
    """Whether nearly all of its cells are made of the labels' names."""
    vocabulary = {word for name in label_names for word in _words(name) if len(word) > 1 and not word.isdigit()}
    filled = [words for words in map(_words, values) if words]
    made_of_names = [words for words in filled if len(words & vocabulary) > 0.75 * len(words)]
    return len(made_of_names) >= max(5, 0.8 * len(filled)) and len(set().union(*made_of_names)) > 1


def _encodes_labels(values: Array, sets: Array) -> bool:
    """Whether a row's value tells its whole set of labels, judged on values that several rows have."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    shared = counts[codes] >= 3
    if shared.sum() < max(30, len(values) / 2) or len(np.unique(sets[shared])) < 4:
        return False
    commonest: dict[int, int] = {}
    for (code, _), count in Counter(zip(codes[shared].tolist(), sets[shared].tolist(), strict=True)).most_common():
        commonest.setdefault(code, count)
    return bool(sum(commonest.values()) >= 0.98 * shared.sum() and np.bincount(sets[shared]).max() < 0.8 * shared.sum())


class Leak(Doubt):
    """A feature gives the labels away, so a model that rests on it would fail on rows that are not tagged yet."""

    def __init__(self, feature: str, finding: str, *cures: Cure) -> None:
        cure = use("if it will not be known in time", ignore=spec_of([feature]))
        super().__init__(f"The feature {quoted(feature)} {finding}.", *cures, cure)
        self.feature = feature


def _restatements(schema: Schema, label_names: list[str], batch: Batch) -> list[Message]:
    batch = batch.sampled(ROWS_CONSULTED, 0)
    batch = batch[np.sort(np.unique(content_keys(batch.rows), return_index=True)[1])]  # Copies agree on everything.
    sets = np.unique(np.packbits(batch.Y, axis=1), axis=0, return_inverse=True)[1].ravel()
    found, warnings = [], list[Message]()
    for feature, values in zip(schema.textual, batch.rows.strings.T, strict=True):
        if _spells_labels(values, label_names):
            cure = use("with this column too if it holds more labels", labels=None)
            warnings.append(Leak(feature.name, "restates the labels' names, which would be a leak", cure))
        elif feature.type != "text" and _encodes_labels(values, sets):
            found.append(feature.name)
    if len(schema.numeric) <= NUMBERS_CONSULTED:
        numbers = zip(schema.numeric, as_dense(batch.rows.numbers).T, strict=True)
        found += [feature.name for feature, values in numbers if _encodes_labels(values, sets)]
    return warnings + [Leak(name, "restates the labels") for name in dict.fromkeys(found)]


def _long_format_warning(schema: Schema, batch: Batch) -> list[Message]:
    texts = schema.text_columns
    if not texts or batch.Y.sum(axis=1).max() > 1 or not batch.targets.complete:
        return []
    contents = list(map(tuple, batch.rows.strings[:, texts]))
    rows, pairs = len(set(contents)), len(set(zip(contents, batch.Y.argmax(axis=1).tolist(), strict=True)))
    if pairs - rows < max(5, len(batch) / 10):
        return []
    cures = use("if there is a line for each tag", repeated="merge"), use("if for each rater", repeated="vote")
    return [Doubt("Many texts come again with another label.", *cures)]


def _continuation_warning(batch: Batch) -> list[Message]:
    rows = batch.sampled(ROWS_CONSULTED, 0)
    if is_sparse(rows.rows.numbers) or rows.rows.vectors is not None:
        return []
    bare = rows.rows.blank & rows.Y.any(axis=1)
    if bare.sum() < max(5, len(rows) / 10) or rows.Y.sum(axis=1).max() > 1:
        return []
    cure = use("if such a line adds a tag to the row above", repeated="merge")
    return [Doubt(f"{bare.mean():.0%} of the rows have a label and nothing else.", cure)]


def _late_label_warning(label_names: list[str], batch: Batch) -> list[Message]:
    """Warn of a tag that seems to have been introduced midway, so that the rows before it wrongly say no to it."""
    order = np.argsort(batch.positions if batch.times is None else batch.times, kind="stable")
    Y, rows = batch.Y[order], len(batch)
    starts, counts = Y.argmax(axis=0), Y.sum(axis=0)
    is_late = (starts >= rows / 4) & (counts >= 10) & ((1 - starts / rows) ** counts < 1e-4 / len(label_names))
    late = [at for at in np.flatnonzero(is_late) if batch.targets.known[order[: starts[at]], at].mean() > 0.5]
    if not late or len(late) > max(1, len(label_names) / 3):
        return []
    # In a file that is sorted by tag, the other tags end where this one starts.
    start, others = starts[late].min(), Y[:, ~is_late].sum(axis=1) > 0
    if others[start:].mean() <= others[:start].mean() / 2:
        return []
    cause = (
        f"Only the later rows have {listed([label_names[at] for at in late])}. "
        f"The first {start / rows:.0%} are learned as lacking {'it' if len(late) == 1 else 'them'}."
    )
    how = "if nobody looked for such a tag then, after moving it to a column of 1s and 0s that is blank in those rows"
    return [Problem(cause, use(how, labels="TAGS,COLUMN", blank_labels="unknown"))]


def row_warnings(schema: Schema, label_names: list[str], batch: Batch, may_be_long: bool) -> list[Message]:
    warnings = _restatements(schema, label_names, batch) + (_long_format_warning(schema, batch) if may_be_long else [])
    warnings += _late_label_warning(label_names, batch)
    warnings += _continuation_warning(batch) + cut_text_warnings(schema.long_texts(batch.rows))
    for feature, values in zip(schema.textual, batch.rows.strings.T, strict=True):
        if feature.type == "category":
            warnings += lookalike_warning(f"categories of {quoted(feature.name)}", sorted(set(values)))
    return warnings


def ends_in_totals(batch: Batch) -> bool:
    """Whether the last row has no labels, and over a third of its numbers are the sums of their columns."""
    numbers = batch.rows.numbers
    if is_sparse(numbers) or batch.Y[-1].any():
        return False
    above, last = numbers[:-1], numbers[-1]
    sums = np.isclose(np.nansum(above, axis=0), last, rtol=1e-4) & (np.sum(np.abs(above) > 0, axis=0) >= 5)
    return bool(
        np.sum(sums & (np.abs(last) > np.nanmax(np.abs(above), axis=0, initial=0))) > np.sum(~np.isnan(last)) / 3
    )
