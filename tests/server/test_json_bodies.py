"""Reading JSON in pieces must give what the standard library gives for the whole."""

import json
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jmllc.server import json_bodies
from jmllc.server.json_bodies import RowCounter
from jmllc.server.responses import RefusalError

texts = st.text('\\"[]{},: aé\n', max_size=6)
values = st.recursive(
    st.none() | st.integers(-99, 99) | texts,
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=20,
)


def in_pieces(text, size):
    with mock.patch.multiple(json_bodies, PIECE_BYTES=size, MOST_LEVELS=30):
        return json_bodies.parse_json(text.encode())


@given(values, st.sampled_from([None, 0, 3]), st.integers(1, 30))
def test_pieces_of_any_size_give_the_same_value(value, indent, size):
    assert in_pieces(json.dumps(value, indent=indent, ensure_ascii=False), size) == value


@settings(max_examples=300)
@given(st.lists(values, min_size=2), st.integers(0, 999), st.sampled_from(["", *'[]{},:"1 ']), st.integers(1, 30))
def test_a_damaged_text_is_refused_exactly_when_it_is_not_json(value, place, character, size):
    text = json.dumps(value, ensure_ascii=False)
    place %= len(text)
    text = text[:place] + character + text[place + 1 :]
    try:
        expected = json.loads(text)
    except ValueError:
        with pytest.raises(RefusalError):
            in_pieces(text, size)
    else:
        assert in_pieces(text, size) == expected


def test_an_error_in_a_late_piece_names_its_place_in_the_whole():
    with pytest.raises(RefusalError, match=r"line 41, column 7\)"):
        in_pieces("[" + '"é",\n' * 40 + '"éé", ?, 1]', 20)


@given(st.lists(st.lists(values, max_size=3) | texts, min_size=2, max_size=8), st.integers(1, 20))
def test_rows_are_counted_exactly_however_the_body_is_cut(rows, size):
    body = json.dumps({"known": [{}] * (len(rows) - 1), "instances": rows, "more": {"a": 1}}).encode()

    def count(limit):
        counter, pieces = RowCounter(limit, rows_may_be_strings=True), []
        for start in range(0, len(body), size):
            pieces.append(body[start : start + size])
            while counter.catch_up(pieces):
                pass

    count(len(rows))
    with pytest.raises(RefusalError, match="at most"):
        count(len(rows) - 1)
