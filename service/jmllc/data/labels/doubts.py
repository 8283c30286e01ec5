"""Labels that are legal, but more often a sign that the cells mean something else."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.labels.census import OTHER_COLUMNS
from jmllc.data.labels.names import split
from jmllc.errors import listed
from jmllc.model.inputs import cells
from jmllc.problems import Doubt, use

_JOINT = re.compile(r" (?:and|or|AND|OR) |\W+|_+")
NAMES_CONSULTED = 5000


def _joined_by(mark: str, counts: Mapping[str, int]) -> list[str]:
    """The names that hold the mark, if the pieces between marks look more like labels than they do."""
    pieces = {name: list(filter(None, split(name, mark))) for name in counts}
    joined = [name for name in counts if len(pieces[name]) > 1]
    firsts, later = {pieces[name][0] for name in counts if pieces[name]}, {p for n in joined for p in pieces[n][1:]}
    if not firsts & later:  # in `price:good` and `food:bad`, each piece keeps its place
        return []
    recurrence = Counter(piece for some in pieces.values() for piece in set(some))
    of_known = sum(all(piece in counts for piece in pieces[name]) for name in joined)
    # In a long tail most combinations occur once, and yet most of their pieces recur.
    rows, lone = sum(counts.values()), sum(counts[name] == 1 for name in joined)
    long_tail = lone > max(10, rows / 2) and sum(n for n in recurrence.values() if n > 1) > recurrence.total() / 2
    return joined if of_known >= len(counts) / 4 or len(recurrence) <= 0.8 * len(counts) or long_tail else []


def _wrapped_combinations(names: Collection[str]) -> list[str]:
    """Names such as Tags(a, b) beside Tags(a) and Tags(b): their words are those of several shorter names."""
    words = {name: frozenset(re.findall(r"[^\W_]+", name)) for name in names}
    common = frozenset.intersection(*words.values()) if words else frozenset()
    alone = {word for some in words.values() if len(some - common) == 1 for word in some - common}
    return [
        name for name, some in words.items() if len(some - common) > 1 and some - common <= alone and not name.isalnum()
    ]


def combination_warning(positives: Mapping[str, int], in_use: str | None) -> list[Doubt]:
    """The safety net for a separator that nobody foresaw. To name it would undo the one that is `in_use`."""
    counts = dict(Counter(positives).most_common(NAMES_CONSULTED))
    marks = Counter(
        mark if mark.strip().isalpha() else mark.strip() or mark[0]
        for name in counts
        for mark in set(_JOINT.findall(name))
    )
    for mark in sorted((mark for mark, _ in marks.most_common(4)), key=str.isspace):
        if joined := _joined_by(mark, counts):
            what = "spaces separate" if mark == " " else f"{mark!r} separates"
            when = f"if {what} them"
            cure = f"{when}, replace it by {in_use!r} in the file" if in_use else use(when, label_separator=mark)
            guess = f"Took {listed(joined, 3)} for single labels, but they look like combinations of shorter ones."
            return [Doubt(guess, cure)]
    fused = [
        name
        for name in counts
        if not name.isdigit()
        and any(name[:at] in counts and name[at:] in counts for at in range(1, min(80, len(name))))
    ]
    fused = fused or _wrapped_combinations(counts)
    if fused and len(fused) >= len(counts) / 4:
        return [
            Doubt(
                f"Took {listed(fused, 3)} for single labels.", "if they are combinations, put a ; between their parts"
            )
        ]
    return []


def name_warnings(names: list[str]) -> list[Doubt]:
    warnings = []
    if placeholders := [name for name in names if cells.is_missing(name)]:
        warnings.append(Doubt(f"Took {listed(placeholders)} for labels.", "if such cells mean no label, empty them"))
    if len(shares := [name for name in names if re.fullmatch(r"0?\.\d+", name)]) > len(names) / 2:
        cure = "if they are scores, round them to 0 or 1"
        warnings.append(Doubt(f"Took {listed(shares, 3)} for names of labels.", cure))
    answered = [name for name in names if re.search(r"(?i)\w ?[:=] ?(0|1|true|false|yes|no)$", name)]
    if len(answered) == len(names) > 3:
        cure = "if each says whether a label applies, give each label a column, or list only those that do"
        warnings.append(Doubt(f"Took {listed(answered, 3)} for names of labels.", cure))
    return warnings


def pattern_warnings(names: list[str], targets: Targets, separator: str | None) -> list[Doubt]:
    warnings, counts = [], targets.positive.sum(axis=0)
    if always := [names[at] for at in np.flatnonzero((counts >= 5) & ~targets.negative.any(axis=0))]:
        which = "All the" if len(always) == len(names) else "These"
        cause = f"{which} labels are always true, so nothing can be learned about them: {listed(always)}."
        warnings.append(Doubt(cause, "add rows that say no to each", OTHER_COLUMNS))
    together: dict[bytes, list[str]] = {}
    for at in np.flatnonzero((counts >= 5) & (counts < len(targets))) if separator in (",", " ") else ():
        together.setdefault(np.packbits(targets.positive[:, at]).tobytes(), []).append(names[at])
    if pieces := next((group for group in together.values() if len(group) > 1), None):
        when = f"if they are pieces of one name that holds {separator!r}, with that name as written"
        cause = f"The labels {listed(pieces)} only ever occur together."
        warnings.append(Doubt(cause, use(when, label_names='"NAME"')))
    return warnings
