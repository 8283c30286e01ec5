"""The structure of a JSON text, found without parsing it and without a Python step for each value."""

import numpy as np

from jmllc.api.responses import too_many_rows
from jmllc.core.arrays import Array

OPENING, CLOSING, COMMA, QUOTE = range(1, 5)
_MARK_OF = dict(zip(b'[{]},"', (OPENING, OPENING, CLOSING, CLOSING, COMMA, QUOTE), strict=True))
_MARKS = bytes(_MARK_OF.get(byte, 0) for byte in range(256))


def containers(text: bytes) -> int:
    """The number of `[` and `{`, which differ in one bit. Those inside strings count too."""
    return int(np.count_nonzero((np.frombuffer(text, np.uint8) | 0x20) == ord("{")))


def commas(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord(",")))


class Outline:
    """Reads one text in consecutive pieces, which may end anywhere."""

    def __init__(self) -> None:
        self.depth, self.in_string, self.escaping = 0, False, False

    def read(self, piece: bytes) -> tuple[Array, Array, Array]:
        """The places and kinds of the brackets, commas and opening quotes, and the depth after each."""
        if self.escaping and piece:
            piece, self.escaping = b"_" + piece[1:], False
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
        """Look at one more piece, and say whether others are left."""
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
