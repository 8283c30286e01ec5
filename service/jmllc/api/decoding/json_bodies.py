"""Parse a JSON body. A parser holds the GIL until it is done, so it is given a long one in pieces."""

import json
import math
import re
from typing import Any

import numpy as np
import orjson

from jmllc.api.decoding.outline import COMMA, OPENING, Outline
from jmllc.api.responses import RefusalError

PIECE_BYTES = 2**19
MOST_LEVELS = 8  # that are taken apart; nothing that a route reads is long and deeper
CONTAINER_BYTES = 32  # a long body needs this many for each list or object, or they alone would fill the memory
FREE_CONTAINERS = 500_000
_OPENING = re.compile(rb"[ \t\r\n]*+([\[{])")
_NAME = re.compile(rb'[ \t\r\n]*+("(?:[^"\\]++|\\.)*+")[ \t\r\n]*+:', re.DOTALL)


def parse_json(body: bytes) -> Any:
    """NaN and numbers that overflow come back as infinity, so that the error can name their row and feature."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        return _loads(body) if len(body) <= PIECE_BYTES else _LongText(body).value(0, len(body), 1)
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
    def __init__(self, text: bytes) -> None:
        self.text, outline, containers = text, Outline(), 0
        commas: list[list[Any]] = [[] for _ in range(MOST_LEVELS)]
        for start in range(0, len(text), PIECE_BYTES):
            places, kinds, depths = outline.read(text[start : start + PIECE_BYTES])
            containers += int(np.count_nonzero(kinds == OPENING))
            if containers > max(FREE_CONTAINERS, len(text) // CONTAINER_BYTES):
                raise _too_deep()
            places, depths = start + places[kinds == COMMA], depths[kinds == COMMA]
            for level, found in enumerate(commas, 1):
                found.append(places[depths == level].astype(np.min_scalar_type(len(text))))
        self.commas = [np.concatenate(found) for found in commas]  # between the members of each level

    def value(self, start: int, stop: int, level: int) -> Any:
        """The value in this span. A long list or object is parsed in runs of whole members."""
        opening = _OPENING.match(self.text, start, stop)
        if stop - start <= PIECE_BYTES or not opening:
            return self._parsed(start, stop)
        if level > MOST_LEVELS:
            raise _too_deep()
        is_list = opening[1] == b"["
        brackets = b"[]" if is_list else b"{}"
        first, end = opening.end(), start + len(self.text[start:stop].rstrip(b" \t\r\n")) - 1
        if end < first or self.text[end] != brackets[1]:
            raise self._error("a list or object is not closed", end + 1)
        whole: Any = [] if is_list else {}
        start = first
        while start <= end:
            stop = self._end_of_run(start, end, level)
            if stop - start <= PIECE_BYTES or (start == first and self.text[start:stop].isspace()):
                members = self._parsed(start, stop, brackets)
            elif is_list:
                members = [self.value(start, stop, level + 1)]
            elif name := _NAME.match(self.text, start, stop):
                members = {self._parsed(*name.span(1)): self.value(name.end(), stop, level + 1)}
            else:
                raise self._error("expected a name in quotes, and a colon", start)
            if not members and (start, stop) != (first, end):
                raise self._error("expected a value", stop)
            (whole.extend if is_list else whole.update)(members)
            start = stop + 1
        return whole

    def _end_of_run(self, start: int, end: int, level: int) -> int:
        """After as many members as fit in a piece, and at least one."""
        if end - start <= PIECE_BYTES:
            return end
        commas = self.commas[level - 1]
        nearest, beyond = commas.searchsorted(np.array([start, start + PIECE_BYTES], commas.dtype))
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
