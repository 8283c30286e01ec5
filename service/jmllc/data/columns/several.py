"""Recognise a column whose cells each hold several values: vectors, sets of categories, or lists of words."""

import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from statistics import fmean

import numpy as np

from jmllc.core.arrays import Array
from jmllc.data.columns.conversion import list_cells
from jmllc.data.formats.table import Chunk
from jmllc.model.inputs import lists
from jmllc.model.inputs.schema import Feature

NEARLY_ALL = 0.9
VECTORS_CONSULTED = 100
LONG_VECTOR = 8  # fewer whole numbers without brackets may be a telephone's
LARGE_VOCABULARY = 100
_OBJECTS = re.compile(r"""(\[\s*)*(\{\s*(["'][^"']*["']\s*:|\})|\[\s*[\[("']).*[\]}]|\[\s*\(.*\]""", re.DOTALL)


def _vectors(chunk: Chunk, name: str) -> list[Array]:
    """The first few, if nearly all the cells that say something are lists of numbers."""
    found, others = [], 0
    for cell in list_cells(chunk, name):
        others += 1
        with suppress(ValueError):
            values, others = lists.numbers(cell), others - 1
            found += [values] if len(values) else []
        if len(found) + others >= VECTORS_CONSULTED:
            break
    return found if len(found) >= NEARLY_ALL * (len(found) + others) else []


def vector_feature(chunk: Chunk, name: str, certain: bool = False) -> Feature | None:
    """Whole numbers are codes unless each row has as many. A row of another length is an error when it is read."""
    if not (found := _vectors(chunk, name)):
        return None
    [(width, rows)] = Counter(map(len, found)).most_common(1)
    first = next((cell for cell in islice(list_cells(chunk, name), VECTORS_CONSULTED) if len(str(cell)) > 4), "")
    enclosed = not isinstance(first, str) or first.rstrip().endswith(("]", ")", "}"))
    regular, measured = rows >= NEARLY_ALL * len(found), any(np.any(np.abs(np.modf(values)[0]) > 0) for values in found)
    likely = (measured or regular) if enclosed or width >= LONG_VECTOR else measured and regular
    return Feature(name, "vector", width=width) if width > 1 and (likely or certain) else None


def hold_objects(texts: list[str]) -> bool:
    nested = [text for text in texts if text != "[]"]
    return bool(nested) and fmean(bool(_OBJECTS.fullmatch(text)) for text in nested) >= NEARLY_ALL


def listed_items(texts: list[str]) -> list[list[str]]:
    """Those of each cell, if the column holds lists. `[bug]` is only a name, and a lone item may lack its brackets."""
    found = [items for items in map(lists.items, texts) if items is not None]
    plain = any(len(items) > 1 for items in found) or any(lists.quoted_items(text) for text in texts)
    return found if plain and len(found) > len(texts) / 2 else []


def are_words(listed: list[list[str]]) -> bool:
    """Or sentences. The members of a set are few, short, and not repeated within a row."""
    items = [item for some in listed for item in some]
    spaces = [item.strip().count(" ") for item in items]
    if not items or all(item.lstrip("-").isdigit() for item in items):
        return False
    if fmean(spaces) >= 3:
        return True
    repeating = fmean(len(set(some)) < len(some) for some in listed) > 0.1
    many = len(items) >= 4 * len(listed) or len(set(items)) > LARGE_VOCABULARY
    return fmean(map(bool, spaces)) < 0.05 and (repeating or many)


def set_separator(texts: list[str]) -> str | None:
    """Members are short, and turn up in any place. In `Paris, TX` and `Smith, Ann` each piece keeps its own."""
    if fmean(text.endswith((".", "?", "!")) for text in texts) > 0.2:
        return None
    for mark in sorted(lists.SEPARATORS, key=lambda mark: -sum(mark in text for text in texts)):
        split = [pieces for text in texts if (pieces := list(filter(None, map(str.strip, text.split(mark)))))]
        firsts, later = {pieces[0] for pieces in split}, [piece for pieces in split for piece in pieces[1:]]
        if not later or len(later) < len(texts) / 20:
            continue
        if fmean(piece in firsts for piece in later) >= 0.4 and fmean(len(piece.split()) for piece in later) <= 2.5:
            return mark
    return None


def are_free_answers(counts: dict[str, int]) -> bool:
    """Return whether people typed these cells. Many are then rare phrases, made of words that other cells have too.

    Names of places or people also share words, but they have capitals.
    """
    phrases = Counter[str]()
    for text, count in counts.items():
        phrases.update(dict.fromkeys(filter(None, map(str.strip, re.split(f"[{lists.SEPARATORS}]", text))), count))
    words = {phrase: re.findall(r"[^\W\d_]{2,}", phrase.casefold()) for phrase in phrases}
    uses = Counter(word for some in words.values() for word in set(some))
    typed = sum(
        count
        for phrase, count in phrases.items()
        if count <= 2
        and " " in phrase
        and phrase.split()[-1].islower()
        and sum(uses[word] > 1 for word in words[phrase]) > len(words[phrase]) / 2
    )
    return typed >= max(5, sum(counts.values()) / 20)
