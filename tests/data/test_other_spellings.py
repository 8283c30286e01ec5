"""Marks, shares, paths and folders, spelt otherwise than in the samples."""

import pandas as pd
import pytest

from jmllc.errors import InputError
from tests.data.examples import label_sets, read, saved

X = [0.5, 1.5, 2.5]


@pytest.mark.parametrize(
    ("yes", "no", "options"), [("O", "X", {}), ("1", "×", {}), ("yes", "✗", {}), ("2/3", "1/3", {"label_cut": 0.5})]
)
def test_a_yes_and_a_no(yes, no, options):
    table = pd.DataFrame({"x": X, "a": [yes, no, yes], "b": [no, yes, yes]})
    assert label_sets(read(table, "a,b", **options)) == [["a"], ["b"], ["a", "b"]]


def test_a_hashtag_is_no_failed_formula():
    assert label_sets(read(pd.DataFrame({"x": X, "tags": ["#NV", "#CA", "#REF!"]}), "tags")) == [["#NV"], ["#CA"], []]


def test_a_mistyped_path_is_told_the_right_one():
    table = pd.DataFrame({"x": X, "fields": [{"labels": ["a"], "summary": "b"}] * 3})
    with pytest.raises(InputError, match=r"Did you mean 'fields\.labels'"):
        read(table, "fields.lables")


@pytest.mark.parametrize("ending", [".tags", ".txt.labels"])
def test_the_lines_beside_a_document_take_a_separator(ending, tmp_path):
    for name, tags in enumerate(["a, b", "b\nc", "a"]):
        saved(tmp_path / f"{name}.txt", f"the text of document {name}")
        saved(tmp_path / f"{name}{ending}", tags)
    assert label_sets(read(tmp_path, label_separator=",")) == [["a", "b"], ["b", "c"], ["a"]]
