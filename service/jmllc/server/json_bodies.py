"""Parse JSON bodies of any size without holding up other requests."""

import json
import math
import re
import sys
from typing import Any

import numpy as np
import orjson

from jmllc.core.arrays import Array
from jmllc.model.records import all_ordinary
from jmllc.server.responses import RefusalError, too_many_rows

OPENING, CLOSING, COMMA, QUOTE = range(1, 5)
_MARK_OF = dict(zip(b'[{]},"', (OPENING, OPENING, CLOSING, CLOSING, COMMA, QUOTE), strict=True))
_MARKS = bytes(_MARK_OF.get(byte, 0) for byte in range(256))

PARSED_PIECE_BYTES = 2**19
MOST_LEVELS = 8  # of nesting that are parsed in pieces; no route reads a long value that is deeper
CONTAINER_BYTES = 32  # a long body needs this many for each list or object, or they alone would fill the memory
FREE_CONTAINERS = 500_000
_OPENING = re.compile(rb"[ \t\r\n]*+([\[{])")
_NAME = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]++|\\.)*+")[ \t\r\n]*+:', re.DOTALL)

LEAST_BYTES = 2**13
MOST_NUMBERS = 1_500_000  # the parser takes 40 bytes for each, and holds the GIL until it has read them all
MOST_FIELDS = 32  # the parser finds each field by a search from the first


# Find the structure of a JSON text without parsing it, and without a Python step for each value.


def containers(text: bytes) -> int:
    """Count the `[` and `{` in a text, including those inside strings. The two characters differ in one bit."""
    return int(np.count_nonzero((np.frombuffer(text, np.uint8) | 0x20) == ord("{")))


def commas(text: bytes) -> int:
    """Count the commas in a text, including those inside strings."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(",")))


class Outline:
    """Finds the structure of one JSON text from consecutive pieces, which may end anywhere."""

    def __init__(self) -> None:
        self.depth = 0
        self.in_string = self.escaping = False

    def read(self, piece: bytes) -> tuple[Array, Array, Array]:
        """Return the places and kinds of a piece's brackets, commas and opening quotes, and the depth after each."""
        if self.escaping and piece:
            piece = b"_" + piece[1:]
            self.escaping = False
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            self.escaping = piece.endswith(b"\\")
        marks = np.frombuffer(piece.translate(_MARKS), np.uint8)
        places = np.flatnonzero(marks != 0)
        kinds = marks[places]
        quotes = kinds == QUOTE
        in_string = np.logical_xor.accumulate(quotes) ^ self.in_string
        structural = in_string == quotes
        places, kinds = places[structural], kinds[structural]
        depths = self.depth + np.cumsum((kinds == OPENING).astype(np.int8) - (kinds == CLOSING), dtype=np.int32)
        self.in_string ^= bool(np.count_nonzero(quotes) % 2)
        self.depth = int(depths[-1]) if len(depths) else self.depth
        return places, kinds, depths


class RowCounter:
    """Refuses a body with too many rows while it is still arriving."""

    def __init__(self, limit: int, rows_may_be_strings: bool) -> None:
        self.limit, self.rows_may_be_strings = limit, rows_may_be_strings
        self.outline: Outline | None = None
        self.glanced = self.at_most = 0  # the pieces counted cheaply, and the most rows that they can hold
        self.read = self.rows = 0  # the pieces read in full, and the rows of the top-level field that is open

    def catch_up(self, pieces: list[bytes]) -> bool:
        """Count the rows of one more piece, and return whether others remain. Raise a 413 error beyond the limit.

        No piece is read in full until a cheap upper bound says that there may be too many rows.
        """
        for piece in pieces[self.glanced :]:
            self.at_most += containers(piece) + (piece.count(b'"') if self.rows_may_be_strings else 0)
        self.glanced = len(pieces)
        if self.at_most <= self.limit + 2:
            return False
        self.outline = self.outline or Outline()
        _, kinds, depths = self.outline.read(pieces[self.read])
        self.read += 1
        is_row = (kinds == OPENING) & (depths == 3) | (kinds == QUOTE) & (depths == 2) & self.rows_may_be_strings
        field = np.cumsum((kinds == COMMA) & (depths == 1))  # others, such as `known`, are as long as `instances`
        counts = np.bincount(field[is_row], minlength=1 + field.max(initial=0))
        counts[0] += self.rows
        self.rows = int(counts[-1])
        if counts.max() > self.limit:
            raise too_many_rows(self.limit)
        return self.read < len(pieces)


# Parse a JSON body. A parser holds the GIL until it is done, so it is given a long one in pieces.


def parse_json(body: bytes) -> Any:
    """Parse a JSON body, or raise a 422 error.

    NaN and numbers that overflow come back as infinity, so that a later error can name their row and feature.
    """
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        return _loads(body) if len(body) <= PARSED_PIECE_BYTES else _LongText(body).value(0, len(body), 1)
    except json.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        problem = f"The body is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        raise RefusalError(
            422, "json_invalid", f"{problem} Only /predict takes CSV, with Content-Type: text/csv."
        ) from None


def _too_deep() -> RefusalError:
    return RefusalError(422, "json_too_deep", "The JSON is nested too deeply: a row is a flat object or array.")


def _loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        at_number = re.match(r"[-+]?(NaN|Infinity|[0-9.eE+-]+)", error.doc[error.pos : error.pos + 9])
        if at_number and b"\\ud" not in text.lower():
            try:
                return json.loads(text, parse_constant=lambda _: math.inf, parse_int=_whole_number)
            except (ValueError, RecursionError):
                pass
        raise


def _whole_number(digits: str) -> float:
    return int(digits) if len(digits) < 19 else float(digits)


class _LongText:
    """A long JSON text that is parsed in pieces, which are cut at the commas between members."""

    def __init__(self, text: bytes) -> None:
        self.text = text
        outline = Outline()
        containers = 0
        commas: list[list[Any]] = [[] for _ in range(MOST_LEVELS)]
        for start in range(0, len(text), PARSED_PIECE_BYTES):
            places, kinds, depths = outline.read(text[start : start + PARSED_PIECE_BYTES])
            containers += int(np.count_nonzero(kinds == OPENING))
            if containers > max(FREE_CONTAINERS, len(text) // CONTAINER_BYTES):
                raise _too_deep()
            places, depths = start + places[kinds == COMMA], depths[kinds == COMMA]
            for level, found in enumerate(commas, 1):
                found.append(places[depths == level].astype(np.min_scalar_type(len(text))))
        self.commas = [np.concatenate(found) for found in commas]  # between the members of each level

    def value(self, start: int, stop: int, level: int) -> Any:
        """Parse the value in this span. A long list or object is parsed in runs of whole members."""
        opening = _OPENING.match(self.text, start, stop)
        if stop - start <= PARSED_PIECE_BYTES or not opening:
            return self._parsed(start, stop)
        if level > MOST_LEVELS:
            raise _too_deep()
        is_list = opening[1] == b"["
        brackets = b"[]" if is_list else b"{}"
        first = opening.end()
        end = start + len(self.text[start:stop].rstrip(b" \t\r\n")) - 1
        if end < first or self.text[end] != brackets[1]:
            raise self._error("a list or object is not closed", end + 1)
        whole: Any = [] if is_list else {}
        start = first
        while start <= end:
            stop = self._end_of_run(start, end, level)
            if stop - start <= PARSED_PIECE_BYTES or (start == first and self.text[start:stop].isspace()):
                members = self._parsed(start, stop, brackets)
            elif is_list:
                members = [self.value(start, stop, level + 1)]
            elif name := _NAME.match(self.text, start, stop):
                members = {self._parsed(*name.span(1)): self.value(name.end(), stop, level + 1)}
            else:
                raise self._error("expected a name in quotes, and a colon", start)
            if not members and (start, stop) != (first, end):
                raise self._error("expected a value", stop)
            if is_list:
                whole.extend(members)
            else:
                whole.update(members)
            start = stop + 1
        return whole

    def _end_of_run(self, start: int, end: int, level: int) -> int:
        """Return the position after as many members as fit in a piece, and at least one."""
        if end - start <= PARSED_PIECE_BYTES:
            return end
        commas = self.commas[level - 1]
        nearest, beyond = commas.searchsorted(np.array([start, start + PARSED_PIECE_BYTES], commas.dtype))
        cut = max(nearest, beyond - 1)
        return min(end, int(commas[cut])) if cut < len(commas) else end

    def _parsed(self, start: int, stop: int, brackets: bytes = b"") -> Any:
        try:
            return _loads(brackets[:1] + self.text[start:stop] + brackets[1:])
        except json.JSONDecodeError as error:
            offset = len(error.doc[: error.pos].encode()) - len(brackets[:1])
            raise self._error(error.msg, start + offset) from None

    def _error(self, problem: str, place: int) -> json.JSONDecodeError:
        before = self.text[:place].decode(errors="replace")
        return json.JSONDecodeError(problem, before, len(before))


# Parse a large body of plain numbers straight into an array, with no Python object for each number.


def number_rows(body: bytes, width: int) -> tuple[Array, dict[str, Any]] | None:
    """Return a body's rows as a matrix of `width` columns, with its other fields.

    Return None for a small body, anything unusual and every error, which are left to the general decoder.
    """
    if len(body) < LEAST_BYTES or sys.version_info >= (3, 14):  # pysimdjson has no wheel for that yet
        return None
    if len(body) > 2 * MOST_NUMBERS and commas(body) > MOST_NUMBERS:
        return None
    import simdjson

    try:
        document: Any = simdjson.Parser().parse(body)
        if len(document) > MOST_FIELDS:
            return None
        rows, names = document["instances"], list(document.keys())
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
        # The buffer is flattened, so the shape is checked apart.
        if containers(body) != len(rows) + 2 or set(map(len, rows)) != {width} or len(set(names)) < len(names):
            return None
    except (AttributeError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    if not all_ordinary(numbers):
        return None
    return numbers.reshape(-1, width), {name: document[name] for name in names if name != "instances"}
