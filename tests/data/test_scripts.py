"""Labels and texts in other scripts, and cells that a spreadsheet has had."""

from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jmllc
from jmllc.model.schema import Rows
from jmllc.model.words import TextBlock
from tests.data.examples import read
from tests.data.test_advice import SAMPLES, counts
from tests.feedback.clients import local_client
from tests.support import cli, refused

TRUTH = np.random.default_rng(0).random((30, 3)) < 0.3


def marked(yes, no):
    return pd.DataFrame(np.where(TRUTH, yes, no), columns=list("abc")).assign(x=np.arange(30) % 7 / 2)


@pytest.mark.parametrize(
    ("yes", "no"), [("✓", "✗"), ("○", "×"), ("✔\ufe0f", "❌"), ("〇", "✕"), ("✓", "x"), ("×", ""), ("✗", ""), ("○", "")]
)
def test_a_cross_is_a_no_only_beside_ticks_or_circles(yes, no):
    assert (read(marked(yes, no), "a,b,c").sample.Y == TRUTH).all()


def test_a_later_file_of_crosses_alone_is_read_as_in_training():
    model = jmllc.train(marked("✓", "✗"), labels="a,b,c", preset="paper")
    assert [label["positives"] for label in jmllc.evaluate(model, marked("✗", "✗"))["per_label"]] == [0, 0, 0]


def test_a_tick_far_below_crosses_that_meant_yes_is_refused(write, small_chunks):
    with refused("first tick"):
        read(write("x,a,b\n" + "1.5,✗,\n2.5,,✗\n" * 400 + "1.5,✓,✗\n"), "a,b")


@pytest.mark.parametrize(("yes", "no"), [("да", "нет"), ("نعم", "لا"), ("2", "1"), ("0", "1"), ("x", "o")])
def test_any_two_words_can_be_named_and_are_remembered(yes, no):
    model = jmllc.train(marked(yes, no), labels="a,b,c", true_value=yes, false_value=no, preset="paper")
    assert [label["positives"] for label in jmllc.evaluate(model, marked(yes, no))["per_label"]] == TRUTH.sum(
        axis=0
    ).tolist()


@pytest.mark.parametrize(
    ("cells", "options", "labels"),
    [
        (["أ، ب", "ب", "أ"], {}, {"أ", "ب"}),
        (["甲；乙", "乙;丙", "甲"], {}, {"甲", "乙", "丙"}),
        (["甲、乙;丙", "丙", "甲、乙"], {}, {"甲、乙", "丙"}),
        (["甲（子，丑），乙", "乙"], {}, {"甲（子，丑）", "乙"}),
        (["甲、乙,丙", "丙"], {"label_separator": ","}, {"甲、乙", "丙"}),
    ],
)
def test_other_commas_separate_unless_something_else_does(cells, options, labels):
    assert (
        set(counts(read(pd.DataFrame({"tags": cells * 4}).assign(x=lambda f: f.index / 3), "tags", **options)))
        == labels
    )


def test_strangers_are_unfamiliar_to_a_thai_model_and_its_own_rows_are_not():
    rows = pd.read_csv(SAMPLES / "thai.csv")
    model = jmllc.train(rows[:40], labels="tags")
    assert not model.tag(rows[40:])["unfamiliar"].any()
    with pytest.warns(UserWarning, match="unlike"):
        assert model.tag(SAMPLES / "thai_strangers.csv")["unfamiliar"].all()


def test_a_model_from_before_still_takes_a_run_of_thai_for_one_word():
    rows = Rows(np.zeros((1, 0)), np.array([["ขอคืนเงิน"]], object))
    assert TextBlock(0, ["ขอคืนเงิน"], [], np.ones(1)).encode(rows).nnz == 1


def test_a_formulas_error_is_missing_and_a_translated_yes_is_a_yes(write):
    dataset = read(write("v;on;kind;tags\n" + "1,5;WAHR;a;p\n#DIV/0!;FALSCH;#REF!;q\n2,5;WAHR;b;#VALUE!\n" * 2), "tags")
    assert [feature.type for feature in dataset.schema.features] == ["number", "boolean", "category"]
    np.testing.assert_array_equal(dataset.sample.rows.numbers[:3], [[1.5, 1], [np.nan, 0], [2.5, 1]])
    assert (dataset.sample.rows.strings[:3, 0].tolist(), dataset.label_names) == (["a", "", "b"], ["p", "q"])


def test_a_date_before_1900_stays_readable_in_a_workbook(trained, tmp_path):
    rows = marked(1, 0).assign(born=[date(1850, 3, 1), date(1950, 3, 1)] * 15)
    rows.to_parquet(tmp_path / "a.parquet")
    trained(tmp_path / "a.parquet", "--labels", "a,b,c").tag(rows, keep="born", output=tmp_path / "out.xlsx")
    cells = [row[0].value for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active.iter_rows(2, 3)]
    assert [str(cell)[:10] for cell in cells] == ["1850-03-01", "1950-03-01"]


def test_a_text_that_is_cut_is_reported_wherever_it_is_read(trained, tmp_path):
    trained(SAMPLES / "plain.csv", "--labels", "tags")
    for command in ("predict", "evaluate"):
        assert "24 texts were cut" in cli(command, SAMPLES / "long.csv.gz", "--store", tmp_path / "store").err
    with local_client(tmp_path / "store", None) as client:
        assert "were cut" in client.post("/predict", json={"instances": ["word " * 10_001]}).headers["X-Warnings"]
        assert "X-Warnings" not in client.post("/predict", json={"instances": ["word " * 9_999]}).headers


def test_a_code_for_yes_alone_does_not_make_two_of_them():
    with refused("--true-value 2 and --false-value 1"):
        read(marked(2, 1), "a,b,c", true_value="2")
