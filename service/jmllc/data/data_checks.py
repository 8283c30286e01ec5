"""Choose the labels that a model gets, and warn of signs that a table was misread."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from jmllc.core.arrays import Array, as_dense, is_sparse
from jmllc.core.targets import Targets
from jmllc.data.dataset import Batch
from jmllc.data.label_cells import CUT_SHARES
from jmllc.data.label_readers import split
from jmllc.data.read_options import ReadOptions
from jmllc.data.statements import OTHER_COLUMNS, LabelCensus
from jmllc.data.table import Table
from jmllc.errors import Hint, InputError, Message, NoTagsError, Problem, WarningNote, having, listed, quoted, use
from jmllc.model import cells
from jmllc.model.catalogue import Catalogue, changes
from jmllc.model.cells import likeness
from jmllc.model.reading import LabelLayout
from jmllc.model.results import NONE
from jmllc.model.schema import MOST_LABELS, Schema, content_keys, cut_text_warnings
from jmllc.model.words import word_count
from jmllc.options import spec_of

_JOINT = re.compile(r" (?:and|or|AND|OR) |\W+|_+")
NAMES_CONSULTED = 5000

FEW_POSITIVES = 5
DROP_RARE = use("to drop the rare labels", min_label_count=None)

ROWS_CONSULTED = 3000
NUMBERS_CONSULTED = 100  # with more numeric features, none is checked for a leak


# Warnings about the labels.


def lookalike_warning(what: str, names: Iterable[str], *hints: Hint) -> list[Message]:
    """Warn of names that differ only in case, spacing or a full stop. `what` says what they are names of.

    They are not merged unasked, since `US` and `us` can be two things.
    """
    spellings = defaultdict(list)
    for name in names:
        spellings[likeness(name)].append(name)
    twins = [name for alike in spellings.values() if len(alike) > 1 for name in alike]
    problem = f"These {what} differ only in letter case, spacing or a full stop, and are kept apart: {listed(twins)}."
    return [WarningNote(problem, *hints)] if twins else []


def _joined_by(mark: str, counts: Mapping[str, int], has_separator: bool) -> list[str]:
    """Return the names that hold the mark, if the pieces between marks look more like labels than they do."""
    pieces = {name: list(filter(None, split(name, mark))) for name in counts}
    joined = [name for name in counts if len(pieces[name]) > 1]
    are_codes = all(piece[-1].isdigit() for name in joined for piece in pieces[name])
    if mark == "." and are_codes and (has_separator or not any(pieces[name][0] in counts for name in joined)):
        return []  # codes with levels, such as 1.10 or E11.9
    firsts = {pieces[name][0] for name in counts if pieces[name]}
    later = {piece for name in joined for piece in pieces[name][1:]}
    if not firsts & later:  # in `price:good` and `food:bad`, each piece keeps its place
        return []
    recurrence = Counter(piece for some in pieces.values() for piece in set(some))
    of_known = sum(all(piece in counts for piece in pieces[name]) for name in joined)
    # In a long tail most combinations occur once, and yet most of their pieces recur.
    rows = sum(counts.values())
    lone = sum(counts[name] == 1 for name in joined)
    long_tail = lone > max(10, rows / 2) and sum(n for n in recurrence.values() if n > 1) > recurrence.total() / 2
    return joined if of_known >= len(counts) / 4 or len(recurrence) <= 0.8 * len(counts) or long_tail else []


def _wrapped_combinations(names: Collection[str]) -> list[str]:
    """Return the names whose words are those of several shorter names, as Tags(a, b) beside Tags(a) and Tags(b)."""
    words = {name: frozenset(re.findall(r"\d+(?:\.\d+)+|[^\W_]+", name)) for name in names}
    common = frozenset.intersection(*words.values()) if words else frozenset()
    alone = {word for some in words.values() if len(some - common) == 1 for word in some - common}
    return [
        name for name, some in words.items() if len(some - common) > 1 and some - common <= alone and not name.isalnum()
    ]


def combination_warning(positives: Mapping[str, int], in_use: str | None) -> list[WarningNote]:
    """Warn of labels that look like several labels joined by a separator that was not recognised.

    If another separator is `in_use`, naming the new one would undo it, so the hint is to edit the file instead.
    """
    counts = dict(Counter(positives).most_common(NAMES_CONSULTED))
    marks = Counter(
        mark if mark.strip().isalpha() else mark.strip() or mark[0]
        for name in counts
        for mark in set(_JOINT.findall(name))
    )
    for mark in sorted((mark for mark, _ in marks.most_common(4)), key=str.isspace):
        if joined := _joined_by(mark, counts, bool(in_use)):
            what = "spaces separate" if mark == " " else f"{mark!r} separates"
            when = f"if {what} them"
            hint = f"{when}, replace it by {in_use!r} in the file" if in_use else use(when, label_separator=mark)
            guess = f"Took {listed(joined, 3)} for single labels, but they look like combinations of shorter ones."
            return [WarningNote(guess, hint)]
    fused = [
        name
        for name in counts
        if not name.isdigit()
        and any(name[:at] in counts and name[at:] in counts for at in range(1, min(80, len(name))))
    ]
    fused = fused or _wrapped_combinations(counts)
    if fused and len(fused) >= len(counts) / 4:
        hint = "if they are combinations, put a ; between their parts"
        return [WarningNote(f"Took {listed(fused, 3)} for single labels.", hint)]
    return []


def name_warnings(names: list[str]) -> list[WarningNote]:
    """Warn of label names that look like missing values, shares of votes, or answers such as `urgent=yes`."""
    warnings = []
    if placeholders := list(filter(cells.is_missing, names)):
        warnings.append(
            WarningNote(f"Took {listed(placeholders)} for labels.", "if such cells mean no label, empty them")
        )
    shares = [name for name in names if re.fullmatch(r"0?\.\d+", name)]
    if len(shares) > len(names) / 2:
        warnings.append(WarningNote(f"Took {listed(shares, 3)} for names of labels.", CUT_SHARES))
    if len(names) > 3 and all(re.search(r"(?i)\w ?[:=] ?(0|1|true|false|yes|no)$", name) for name in names):
        hint = "if each says whether a label applies, give each label a column, or list only those that do"
        warnings.append(WarningNote(f"Took {listed(names, 3)} for names of labels.", hint))
    return warnings


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _differ_by_a_typo(one: str, other: str) -> bool:
    """Return whether two names differ by one letter or one swap, in a word that is too long to be a code.

    People seldom mistype the first letter, so `heat` is not `wheat`.
    """
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    own, others = one[start : len(one) - end], other[start : len(other) - end]
    word = re.findall(r"[^\W\d_]*$", one[:start])[0] + own + re.findall(r"^[^\W\d_]*", one[len(one) - end :])[0]
    is_typo = max(len(own), len(others)) == 1 or (len(own) == 2 and own == others[::-1])
    return is_typo and start > 0 and (own + others).isalpha() and len(word) >= 4 and word_count(word) == 1


def likely_slips(positives: Mapping[str, int], meant: Collection[str]) -> dict[str, str]:
    """Map each rare label that is one typo away from a common one to that label, unless it is among the `meant`."""
    by_remainder: dict[str, list[str]] = defaultdict(list)  # names, by what is left when at most one letter is deleted
    slips: dict[str, str] = {}
    for name in sorted(positives, key=lambda name: -positives[name]):
        text = name[:100].casefold()
        remainders = {text, *(text[:at] + text[at + 1 :] for at in range(len(text)))}
        for other in (other for remainder in sorted(remainders) for other in by_remainder[remainder][:5]):
            if (
                name not in meant
                and 3 * positives[name] <= positives[other]
                and _differ_by_a_typo(other.casefold(), name.casefold())
            ):
                slips.setdefault(name, other)
        for remainder in remainders:
            by_remainder[remainder].append(name)
    return slips


def pattern_warnings(
    names: list[str], targets: Targets, separator: str | None, catalogue: Catalogue
) -> list[WarningNote]:
    """Warn of labels that are always true, and of labels that only occur together and so may be one split name."""
    warnings = []
    counts = targets.positive.sum(axis=0)
    if always := [names[at] for at in np.flatnonzero((counts >= 5) & ~targets.negative.any(axis=0))]:
        which = "All the" if len(always) == len(names) else "These"
        cause = f"{which} labels are always true, so nothing can be learned about them: {listed(always)}."
        warnings.append(WarningNote(cause, "add rows that say no to each", OTHER_COLUMNS))
    if separator not in (",", " "):
        return warnings
    together = defaultdict(list)
    parents = {catalogue.implied_parent(name) for name in names}  # one with an only child always comes with it
    for at in np.flatnonzero((counts >= 5) & (counts < len(targets))):
        if names[at] not in parents:
            together[np.packbits(targets.positive[:, at]).tobytes()].append(names[at])
    if pieces := next((group for group in together.values() if len(group) > 1), None):
        when = f"if they are pieces of one name that holds {separator!r}, with that name as written"
        cause = f"The labels {listed(pieces)} only ever occur together."
        warnings.append(WarningNote(cause, use(when, label_names='"NAME"')))
    return warnings


# Choosing the labels.


class RareLabels(Problem):
    """A warning that some labels have few rows. It does not hold where other rows have weak labels."""


@dataclass(frozen=True)
class LabelSet:
    """The labels that a model gets, those dropped as too rare, and the notes and warnings about them."""

    names: list[str]
    dropped: list[str]
    notes: list[Message]
    warnings: list[Message]


def too_many_labels(count: int, hint: Hint | str = DROP_RARE, warnings: Sequence[WarningNote] = ()) -> InputError:
    """Return the error for more labels than the limit allows.

    Any `warnings` replace the hint, since they are the likelier cause and dropping rare labels would hide it.
    """
    cause = f"there are {count:,} labels, and the limit is {MOST_LABELS:,}."
    return InputError(cause, notes=warnings) if warnings else InputError(cause, hint)


class UnknownRows(WarningNote):
    """A note on rows with no known label. They are to be expected in a file with both checked and weak labels."""


def row_notes(census: LabelCensus, options: ReadOptions) -> list[Message]:
    """Return notes on the rows that were left out, and on those that have no labels."""
    notes: list[Message] = []
    if census.unchecked and options.blank_labels == "drop":
        notes.append(f"Left out {census.unchecked:,} rows with a blank label.")
    elif census.unchecked:
        notes.append(UnknownRows(f"Left out {census.unchecked:,} rows in which no label is known."))
    if census.unanswered:
        cause = f"Left out {census.unanswered:,} rows that nobody has checked."
        notes.append(
            Problem(cause, f"for a row that has no labels, write {NONE} in its cell, or 0 in a label's column")
        )
    if census.unlabelled and options.unlabelled == "drop":
        notes.append(f"Left out {census.unlabelled:,} rows with no labels.")
    elif census.unlabelled:
        hint = use("if nobody has tagged them yet", unlabelled="drop")
        notes.append(Problem(f"{having(census.unlabelled, 'row')} no labels.", hint))
    return notes


def _merged(positives: dict[str, int], preferred: Collection[str]) -> dict[str, int]:
    """Add up the counts of labels that are spelt alike, under the `preferred` spelling or else the commonest."""
    commonest = sorted(positives, key=lambda name: (-positives[name], name))
    spellings = {likeness(name): name for name in (*reversed(commonest), *preferred)}  # the last one wins
    merged = Counter[str]()
    for name, count in positives.items():
        merged[spellings[likeness(name)]] += count
    return merged


def label_set(
    table: Table, layout: LabelLayout, census: LabelCensus, options: ReadOptions, earlier: Collection[str]
) -> LabelSet:
    """Choose a model's labels from the census, merging and dropping as the options say, and check their names.

    The names in lists come first, sorted, and then the label columns in their own order. `earlier` are the previous
    model's labels, whose spellings are preferred.
    """
    by_number = table.dialect.format == "libsvm"
    ids = {name: at for at, name in enumerate(layout.numbered)}
    in_lists = sorted(
        set(census.positives) - set(census.flagged),
        key=lambda name: (ids.get(name, 0), len(name) if by_number else 0, name),
    )
    positives = {name: census.positives[name] for name in (*in_lists, *census.flagged)}
    catalogue = options.catalogue
    levels = catalogue.levels
    # What the catalogue lists, or says is a path, is one label on purpose.
    plain = [
        name for name in in_lists if name not in ids and name not in catalogue.live and not (levels and levels in name)
    ]
    combinations = combination_warning({name: positives[name] for name in plain}, layout.separator)
    notes: list[Message] = []
    if census.changed:
        notes.append(f"By the catalogue, {changes(catalogue, sorted(census.changed))}.")
    if options.merge_labels:
        merged = _merged(positives, earlier)
        if len(merged) < len(positives):
            gone = [name for name in positives if name not in merged]
            notes.append(f"Merged into labels that are spelt alike: {listed(gone)}.")
        positives = merged
    least = options.min_label_count
    if dropped := [name for name, count in positives.items() if count < least]:
        notes.append(f"Dropped {len(dropped):,} labels with under {least} positive rows: {listed(dropped)}.")
    names = [name for name, count in positives.items() if count >= least]
    if not any(positives[name] for name in names):
        hint = use("with a lower number", min_label_count=None) if least else OTHER_COLUMNS
        kind = InputError if any(census.positives.values()) or census.changed else NoTagsError
        raise kind(
            f"no row has any label left in {listed(layout.columns)}.", hint, place=table.place(), notes=table.notes
        )
    if len(names) > MOST_LABELS:
        raise too_many_labels(len(names), warnings=combinations)
    warnings = lookalike_warning("labels", names, use("to merge them", merge_labels=True))
    typed = {name: positives[name] for name in names if name not in census.flagged}
    warnings += name_warnings(list(typed)) + combinations
    if slips := likely_slips(typed, catalogue.live):
        pairs = ", ".join(f"{quoted(slip)} for {quoted(name)}" for slip, name in list(slips.items())[:8])
        cause = f"Some labels may be slips of the keyboard, and are kept apart: {pairs}."
        warnings.append(WarningNote(cause, "correct them", use("with such a name under `was`", catalogue=None)))
    if rare := [name for name in names if positives[name] < FEW_POSITIVES]:
        cause = f"{having(len(rare), 'label')} under {FEW_POSITIVES} positive rows, too few to learn: {listed(rare)}."
        hints = [] if combinations or len(rare) == len(names) else [use("to drop them", min_label_count=FEW_POSITIVES)]
        warnings.append(RareLabels(cause, *hints))
    return LabelSet(names, dropped, notes, warnings)


# Warnings about the rows.


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text[:500].casefold()))


def _spells_labels(values: Array, label_names: list[str]) -> bool:
    """Return whether nearly all of a feature's cells are made of words from the labels' names."""
    vocabulary = {word for name in label_names for word in _words(name) if len(word) > 1 and not word.isdigit()}
    filled = [words for words in map(_words, values) if words]
    made_of_names = [words for words in filled if len(words & vocabulary) > 0.75 * len(words)]
    return len(made_of_names) >= max(5, 0.8 * len(filled)) and len(set().union(*made_of_names)) > 1


def _encodes_labels(values: Array, sets: Array) -> bool:
    """Return whether a feature's value tells a row's whole set of labels, judged on values that several rows have."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    shared = counts[codes] >= 3
    if shared.sum() < max(30, len(values) / 2) or len(np.unique(sets[shared])) < 4:
        return False
    pairs = Counter(zip(codes[shared].tolist(), sets[shared].tolist(), strict=True))
    commonest = {code: count for (code, _), count in reversed(pairs.most_common())}
    return bool(sum(commonest.values()) >= 0.98 * shared.sum() and np.bincount(sets[shared]).max() < 0.8 * shared.sum())


class Leak(WarningNote):
    """A warning that a feature gives the labels away, so that a model which uses it would fail on untagged rows."""

    def __init__(self, feature: str, finding: str, *hints: Hint) -> None:
        hint = use("if it will not be known in time", ignore=spec_of([feature]))
        super().__init__(f"The feature {quoted(feature)} {finding}.", *hints, hint)
        self.feature = feature


def _leak_warnings(schema: Schema, label_names: list[str], batch: Batch) -> list[Message]:
    """Warn of features that repeat the labels' names, or whose value tells a row's whole set of labels."""
    batch = batch.sampled(ROWS_CONSULTED, 0)
    batch = batch[np.sort(np.unique(content_keys(batch.rows), return_index=True)[1])]  # Copies agree on everything.
    sets = np.unique(np.packbits(batch.Y, axis=1), axis=0, return_inverse=True)[1].ravel()
    found = []
    warnings: list[Message] = []
    for feature, values in zip(schema.textual, batch.rows.strings.T, strict=True):
        if _spells_labels(values, label_names):
            hint = use("with this column too if it holds more labels", labels=None)
            warnings.append(Leak(feature.name, "restates the labels' names, which would be a leak", hint))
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
    rows = len(set(contents))
    pairs = len(set(zip(contents, batch.Y.argmax(axis=1).tolist(), strict=True)))
    if pairs - rows < max(5, len(batch) / 10):
        return []
    hints = use("if there is a line for each tag", repeated="merge"), use("if for each rater", repeated="vote")
    return [WarningNote("Many texts come again with another label.", *hints)]


def _continuation_warning(batch: Batch) -> list[Message]:
    rows = batch.sampled(ROWS_CONSULTED, 0)
    if is_sparse(rows.rows.numbers) or rows.rows.vectors is not None:
        return []
    bare = rows.rows.blank & rows.Y.any(axis=1)
    if bare.sum() < max(5, len(rows) / 10) or rows.Y.sum(axis=1).max() > 1:
        return []
    hint = use("if such a line adds a tag to the row above", repeated="merge")
    return [WarningNote(f"{bare.mean():.0%} of the rows have a label and nothing else.", hint)]


def _late_label_warning(label_names: list[str], batch: Batch) -> list[Message]:
    """Warn of a tag that seems to have been introduced midway, so that the rows before it wrongly say no to it."""
    order = np.argsort(batch.positions if batch.times is None else batch.times, kind="stable")
    Y = batch.Y[order]
    rows = len(batch)
    starts = Y.argmax(axis=0)
    counts = Y.sum(axis=0)
    is_late = (starts >= rows / 4) & (counts >= 10) & ((1 - starts / rows) ** counts < 1e-4 / len(label_names))
    late = [at for at in np.flatnonzero(is_late) if batch.targets.known[order[: starts[at]], at].mean() > 0.5]
    if not late or len(late) > max(1, len(label_names) / 3):
        return []
    # In a file that is sorted by tag, the other tags end where this one starts.
    start = starts[late].min()
    others = Y[:, ~is_late].sum(axis=1) > 0
    if others[start:].mean() <= others[:start].mean() / 2:
        return []
    cause = (
        f"Only the later rows have {listed([label_names[at] for at in late])}. "
        f"The first {start / rows:.0%} are learned as lacking {'it' if len(late) == 1 else 'them'}."
    )
    how = "if nobody looked for such a tag then, after moving it to a column of 1s and 0s that is blank in those rows"
    return [Problem(cause, use(how, labels="TAGS,COLUMN", blank_labels="unknown"))]


def row_warnings(schema: Schema, label_names: list[str], batch: Batch, may_be_long: bool) -> list[Message]:
    """Return the warnings that a sample of rows calls for, such as of leaks, late labels and look-alike categories.

    `may_be_long` says whether the file could have a line for each tag without that having been noticed.
    """
    warnings = _leak_warnings(schema, label_names, batch)
    if may_be_long:
        warnings += _long_format_warning(schema, batch)
    warnings += _late_label_warning(label_names, batch)
    warnings += _continuation_warning(batch) + cut_text_warnings(schema.long_texts(batch.rows))
    for feature, values in zip(schema.textual, batch.rows.strings.T, strict=True):
        if feature.type == "category":
            warnings += lookalike_warning(f"categories of {quoted(feature.name)}", sorted(set(values)))
    return warnings


def ends_in_totals(batch: Batch) -> bool:
    """Return whether the last row has no labels, and over a third of its numbers are the sums of their columns."""
    numbers = batch.rows.numbers
    if is_sparse(numbers) or batch.Y[-1].any():
        return False
    above, last = numbers[:-1], numbers[-1]
    sums = np.isclose(np.nansum(above, axis=0), last, rtol=1e-4) & (np.sum(np.abs(above) > 0, axis=0) >= 5)
    is_largest = np.abs(last) > np.nanmax(np.abs(above), axis=0, initial=0)
    return bool(np.sum(sums & is_largest) > np.sum(~np.isnan(last)) / 3)
