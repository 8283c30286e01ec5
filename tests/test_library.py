"""jmllc.train and jmllc.evaluate, against the command line."""

import inspect
import io
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jmllc
from jmllc.tagger import Tagger
from tests.generated import frame, problem, tickets
from tests.release.contract import flags
from tests.support import cli

# These have no meaning in Python, or are positional there.
COMMAND_LINE_ONLY = {"train": {"may_decline", "json", "or_sample"}, "evaluate": {"json", "store", "model"}}
COMMAND_LINE_ONLY |= {"predict": {"store", "model"}, "next": {"store", "model"}, "compare": {"feedback", "json"}}


def mixed(rows=150, seed=0):
    random = np.random.default_rng(seed)
    table = tickets(rows, seed).assign(
        amount=np.where(random.random(rows) < 0.1, np.nan, random.normal(50, 10, rows).round(2)),
        plan=random.choice(["free", "pro", None], rows),
        opened=pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(0, 300, rows), "D"),
    )
    table["tags"] += np.where(table["amount"] > 55, ";large", "")
    return table.set_axis(np.arange(rows)[::-1] * 3)


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    mixed().to_csv(folder / "train.csv", index=False)
    mixed(seed=1).to_csv(folder / "test.csv", index=False)
    cli("train", folder / "train.csv", "--labels", "tags", "--store", folder / "store")
    return folder


@pytest.mark.parametrize(
    "convert", [lambda table: table, pl.from_pandas, lambda table: pa.table(pl.from_pandas(table))]
)
def test_a_frame_gives_the_model_and_the_figures_of_its_file_in_silence(
    convert, from_file, capfd, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model, test = jmllc.train(convert(mixed()), labels="tags"), mixed(seed=1)
    result = jmllc.evaluate(model, convert(test))
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])
    np.testing.assert_array_equal(
        model.decision_function(test), jmllc.load(from_file / "store").decision_function(test)
    )
    printed = json.loads(cli("evaluate", from_file / "test.csv", "--store", from_file / "store", "--json").out)
    assert jmllc.evaluate(from_file / "store", from_file / "test.csv") == printed
    assert (result["micro_f1"], result["per_label"]) == (printed["micro_f1"], printed["per_label"])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table], ids=["pandas", "polars", "arrow"])
def test_tag_gives_what_predict_writes_in_a_frame_of_the_same_kind(convert, from_file):
    rows, store = convert(mixed(seed=1).reset_index(drop=True)), from_file / "store"
    tagged = jmllc.load(store).tag(rows, precision=0.8, top_k=2)
    assert type(tagged) is type(rows)
    printed = cli("predict", from_file / "test.csv", "--store", store, "--precision", 0.8, "--top-k", 2).out
    expected = pd.read_csv(io.StringIO(printed), keep_default_na=False)
    found = pd.DataFrame(pa.table(tagged).to_pydict())
    for name in ("labels", "accepted"):
        found[name] = found[name].map(";".join)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-6)


def test_tag_keeps_the_index_and_gives_an_empty_row_its_answer(from_file):
    rows, model = mixed(20, seed=1).rename(index={3: 6}), jmllc.load(from_file / "store")
    rows.iloc[5] = None
    tagged = model.tag(rows, keep=["opened", "tags"], fields="labels")
    pd.testing.assert_frame_equal(tagged[["opened", "tags"]], rows[["opened", "tags"]], check_dtype=False)
    assert tagged["labels"].tolist() == model.predict_labels(rows)
    assert list(model.tag(rows[:0], fields="labels")) == ["labels"]


def test_tag_completes_the_tags_that_rows_have_and_can_write_a_file(from_file, tmp_path):
    rows, model = mixed(20, seed=1).assign(tags="login"), jmllc.load(from_file / "store")
    assert all("login" in labels for labels in model.tag(rows, known=True)["labels"])
    assert model.tag(rows, output=tmp_path / "tagged.parquet") is None
    assert pd.read_parquet(tmp_path / "tagged.parquet")["labels"].map(list).tolist() == model.predict_labels(rows)
    assert model.tag(from_file / "test.csv", keep="*").shape[0] == 150
    with pytest.raises(ValueError, match="needs `precision`"):
        model.tag(rows, fields="accepted")


def test_a_store_gets_the_model_and_the_gate_speaks_through_a_warning(tmp_path, capfd):
    table, test = frame(*problem()), frame(*problem(seed=1))
    job = {"labels": ["y0", "y1", "y2", "y3"], "store": tmp_path, "preset": "paper", "test": test}
    assert jmllc.train([table[:60], table[60:]], **job, verbose=True).card["data"]["rows"] == 120
    assert "Learning S" in capfd.readouterr().err
    assert jmllc.train([table[:60], table[60:]], **job, skip_unchanged=True).version == "v1"
    with pytest.warns(UserWarning, match="Did not promote v2"):
        assert jmllc.train(table[:10], **job, promote_if_better=True).version == "v2"
    assert jmllc.load(tmp_path).version == "v1"


def test_a_listed_column_may_hold_a_comma():
    table = frame(*problem()).rename(columns={"y0": "bent, or [broken]"})
    model = jmllc.train(table, labels=["bent, or [broken]", "y1"], ignore=table.columns[-2:], preset="paper")
    assert (model.label_names, len(model.schema.names)) == (["bent, or [broken]", "y1"], 5)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"labels": "y*", "ignore": "nothing"}, "`ignore` names 'nothing'"),
        ({"labels": "y*", "promote_if_better": True}, "`promote_if_better` needs a `store`"),
        ({"labels": "y*", "memory_limit": "1MB"}, "`memory_limit` to allow more"),
        ({"labels": "y*", "memory_limit": "plenty"}, "`memory_limit`: write a size"),
        ({"labels": "y*", "kernel": "cubic"}, "`kernel`: .*'laplacian'"),
        ({"labels": "y*", "header_row": 0}, "`header_row`"),
        ({}, "labels='y0,y1,y2,y3'"),
    ],
)
def test_errors_name_keywords(keywords, words):
    with pytest.raises(ValueError, match=words) as refusal:
        jmllc.train(frame(*problem()), **keywords)
    assert not re.search(r"--\w|jmllc train", str(refusal.value))


@pytest.mark.parametrize("command", COMMAND_LINE_ONLY)
def test_every_flag_is_a_keyword(command):
    names = {flag.removeprefix("--").replace("-", "_") for flag in flags()[f"jmllc {command}"] if flag.startswith("--")}
    function = {"predict": Tagger.tag, "next": jmllc.next_rows}.get(command) or getattr(jmllc, command)
    assert names - COMMAND_LINE_ONLY[command] <= set(re.findall(r"^\s+(\w+): ", function.__doc__, re.MULTILINE))
    assert command == "compare" or names - COMMAND_LINE_ONLY[command] <= set(inspect.signature(function).parameters)


def test_every_public_parameter_is_explained():
    public = [getattr(jmllc, name) for name in jmllc.__all__]
    for owner in (jmllc.JMLLC, jmllc.JMLLCCV):
        public += [getattr(owner, name) for name in ("fit", "predict", "decision_function", "score")]
    public += [getattr(Tagger, name) for name in dir(Tagger) if name.startswith(("predict_", "tag", "correlations"))]
    for function in public:
        explained = set(re.findall(r"^\s+(\w+): ", function.__doc__, re.MULTILINE))
        assert set(inspect.signature(function).parameters) - {"self"} <= explained, function


def test_a_notebook_shows_the_card_and_names_stay_text():
    model = jmllc.train(frame(*problem()).rename(columns={"y0": "y<b>"}), labels="y*", preset="paper")
    page = model._repr_html_()
    assert f"<td>micro_f1</td><td>{model.card['estimate']['measures']['micro_f1']:.3f}</td>" in page
    assert "<td>y&lt;b&gt;</td>" in page
