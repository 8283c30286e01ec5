"""Labels that are legal, but more often a sign that the cells mean something else."""

import re
import shlex
from collections import Counter
from collections.abc import Mapping

import numpy as np

from jmllc.core.targets import Targets
from jmllc.errors import listed
from jmllc.model.inputs import cells

_JOINT = re.compile(r" (?:and|or|AND|OR) |\W+|_+")
NAMES_CONSULTED = 5000


def _joined_by(mark: str, counts: Mapping[str, int]) -> list[str]:
    """The names that hold the mark, if the pieces between marks look more like labels than they do."""
    pieces = {name: [piece.strip() for piece in name.split(mark) if piece.strip()] for name in counts}
    joined = [name for name in counts if len(pieces[name]) > 1]
    recurrence = Counter(piece for some in pieces.values() for piece in set(some))
    of_known = sum(all(piece in counts for piece in pieces[name]) for name in joined)
    # In a long tail most combinations occur once, and yet most of their pieces recur.
    rows, lone = sum(counts.values()), sum(counts[name] == 1 for name in joined)
    long_tail = lone > max(10, rows / 2) and sum(n for n in recurrence.values() if n > 1) > recurrence.total() / 2
    return joined if of_known >= len(counts) / 4 or len(recurrence) <= 0.8 * len(counts) or long_tail else []


def combination_warning(positives: Mapping[str, int]) -> list[str]:
    """The safety net for a separator that nobody foresaw."""
    counts = dict(Counter(positives).most_common(NAMES_CONSULTED))
    marks = Counter(
        mark if mark.strip().isalpha() else mark.strip() or mark[0]
        for name in counts
        for mark in set(_JOINT.findall(name))
    )
    for mark in sorted((mark for mark, _ in marks.most_common(4)), key=str.isspace):
        if joined := _joined_by(mark, counts):
            what = "spaces separate" if mark == " " else f"{mark!r} separates"
            return [
                f"Took {listed(joined, 3)} for single labels, but they look like combinations of shorter ones. "
                f"If {what} them, pass --label-separator {shlex.quote(mark) if mark.isprintable() else repr(mark)}."
            ]
    fused = [
        name
        for name in counts
        if not name.isdigit()
        and any(name[:at] in counts and name[at:] in counts for at in range(1, min(80, len(name))))
    ]
    if fused and len(fused) >= len(counts) / 4:
        return [f"Took {listed(fused, 3)} for single labels. If they are combinations, put a ; between their parts."]
    return []


def name_warnings(names: list[str]) -> list[str]:
    warnings = []
    if placeholders := [name for name in names if cells.is_missing(name)]:
        warnings.append(f"Took {listed(placeholders)} for labels. If such cells mean no label, empty them.")
    if len(shares := [name for name in names if re.fullmatch(r"0?\.\d+", name)]) > len(names) / 2:
        warnings.append(f"Took {listed(shares, 3)} for names of labels. If they are scores, round them to 0 or 1.")
    return warnings


def pattern_warnings(names: list[str], targets: Targets, separator: str | None) -> list[str]:
    warnings, counts = [], targets.positive.sum(axis=0)
    if always := [names[at] for at in np.flatnonzero((counts >= 5) & ~targets.negative.any(axis=0))]:
        warnings.append(
            f"{'All the' if len(always) == len(names) else 'These'} labels are always true, so nothing can be learned "
            f"about them: {listed(always)}. Check --labels, and that some rows say no to each."
        )
    together: dict[bytes, list[str]] = {}
    for at in np.flatnonzero((counts >= 5) & (counts < len(targets))) if separator in (",", " ") else ():
        together.setdefault(np.packbits(targets.positive[:, at]).tobytes(), []).append(names[at])
    if pieces := next((group for group in together.values() if len(group) > 1), None):
        warnings.append(
            f"The labels {listed(pieces)} only ever occur together. If they are pieces of one name that holds "
            f"{separator!r}, give it as written, within double quotes, in --label-names '\"NAME\"'."
        )
    return warnings
