"""Labels that are legal, but more often a sign that the cells mean something else."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import takewhile

import numpy as np

from jmllc.core.targets import Targets
from jmllc.data.labels.census import OTHER_COLUMNS
from jmllc.data.labels.names import split
from jmllc.errors import listed
from jmllc.model.blocks.words import word_count
from jmllc.model.catalogue import Catalogue
from jmllc.model.inputs import cells
from jmllc.problems import Doubt, quoted, use

_JOINT = re.compile(r" (?:and|or|AND|OR) |\W+|_+")
NAMES_CONSULTED = 5000


def _joined_by(mark: str, counts: Mapping[str, int], has_separator: bool) -> list[str]:
    """The names that hold the mark, if the pieces between marks look more like labels than they do."""
    pieces = {name: list(filter(None, split(name, mark))) for name in counts}
    joined = [name for name in counts if len(pieces[name]) > 1]
    are_codes = all(piece[-1].isdigit() for name in joined for piece in pieces[name])
    if mark == "." and are_codes and (has_separator or not any(pieces[name][0] in counts for name in joined)):
        return []  # codes with levels, such as 1.10 or E11.9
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
    words = {name: frozenset(re.findall(r"\d+(?:\.\d+)+|[^\W_]+", name)) for name in names}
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
        if joined := _joined_by(mark, counts, bool(in_use)):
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
        cut = use("if they are shares of votes, and that much is a yes", label_cut=0.5)
        warnings.append(Doubt(f"Took {listed(shares, 3)} for names of labels.", cut))
    answered = [name for name in names if re.search(r"(?i)\w ?[:=] ?(0|1|true|false|yes|no)$", name)]
    if len(answered) == len(names) > 3:
        cure = "if each says whether a label applies, give each label a column, or list only those that do"
        warnings.append(Doubt(f"Took {listed(answered, 3)} for names of labels.", cure))
    return warnings


def _shared_start(one: str, other: str) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))


def _are_a_slip_apart(one: str, other: str) -> bool:
    """By a letter too many, too few or wrong, or two swapped, in a word that is long enough to be no code.

    People seldom slip on the first letter, so `heat` is not `wheat`.
    """
    start = _shared_start(one, other)
    end = _shared_start(one[start:][::-1], other[start:][::-1])
    own, others = one[start : len(one) - end], other[start : len(other) - end]
    word = re.findall(r"[^\W\d_]*$", one[:start])[0] + own + re.findall(r"^[^\W\d_]*", one[len(one) - end :])[0]
    is_slip = max(len(own), len(others)) == 1 or (len(own) == 2 and own == others[::-1])
    return is_slip and start > 0 and (own + others).isalpha() and len(word) >= 4 and word_count(word) == 1


def likely_slips(positives: Mapping[str, int], meant: Collection[str]) -> dict[str, str]:
    """The rare labels that are one slip of the keyboard from a common one. Those that are `meant` are no slips."""
    by_remainder, slips = defaultdict[str, list[str]](list), dict[str, str]()
    for name in sorted(positives, key=lambda name: -positives[name]):
        text = name[:100].casefold()
        remainders = {text, *(text[:at] + text[at + 1 :] for at in range(len(text)))}
        for other in (other for remainder in sorted(remainders) for other in by_remainder[remainder][:5]):
            if (
                name not in meant
                and 3 * positives[name] <= positives[other]
                and _are_a_slip_apart(other.casefold(), name.casefold())
            ):
                slips.setdefault(name, other)
        for remainder in remainders:
            by_remainder[remainder].append(name)
    return slips


def slip_warning(positives: Mapping[str, int], meant: Collection[str]) -> list[Doubt]:
    slips = likely_slips(positives, meant)
    pairs = ", ".join(f"{quoted(slip)} for {quoted(name)}" for slip, name in list(slips.items())[:8])
    cure = use("with such a name under `was`", catalogue=None)
    return (
        [Doubt(f"Some labels may be slips of the keyboard, and are kept apart: {pairs}.", "correct them", cure)]
        if slips
        else []
    )


def pattern_warnings(names: list[str], targets: Targets, separator: str | None, catalogue: Catalogue) -> list[Doubt]:
    warnings, counts = [], targets.positive.sum(axis=0)
    if always := [names[at] for at in np.flatnonzero((counts >= 5) & ~targets.negative.any(axis=0))]:
        which = "All the" if len(always) == len(names) else "These"
        cause = f"{which} labels are always true, so nothing can be learned about them: {listed(always)}."
        warnings.append(Doubt(cause, "add rows that say no to each", OTHER_COLUMNS))
    together: dict[bytes, list[str]] = {}
    parents = {catalogue.implied_parent(name) for name in names}  # one with an only child always comes with it
    for at in np.flatnonzero((counts >= 5) & (counts < len(targets))) if separator in (",", " ") else ():
        if names[at] not in parents:
            together.setdefault(np.packbits(targets.positive[:, at]).tobytes(), []).append(names[at])
    if pieces := next((group for group in together.values() if len(group) > 1), None):
        when = f"if they are pieces of one name that holds {separator!r}, with that name as written"
        cause = f"The labels {listed(pieces)} only ever occur together."
        warnings.append(Doubt(cause, use(when, label_names='"NAME"')))
    return warnings
