from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jmllc
from tests.data.examples import tickets
from tests.support import refused

ROW = tickets()[0] | {"code": "007", "count": 1}


@pytest.mark.parametrize(
    "change",
    [
        {"code": 7},
        {"code": 7.0},
        {"amount": Decimal(str(ROW["amount"]))},
        {"count": np.int8(1)},
        {"due": np.datetime64(ROW["due"], "ns")},
        {"due": pd.Timestamp(ROW["due"])},
    ],
    ids=str,
)
def test_other_python_types_mean_the_same(ticket_model, change):
    assert (ticket_model.decision_function(ROW | change) == ticket_model.decision_function(ROW)).all()


def test_a_frame_may_hold_booleans_for_a_number(ticket_model):
    frame = pd.DataFrame([ROW | {"count": True}])
    assert (ticket_model.decision_function(frame) == ticket_model.decision_function(ROW)).all()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROW | {"amuont": 1}, "Did you mean 'amount'"),
        ([{"city": "Köln"}], "feature 'code': is absent"),
        (ROW | {"amount": "many"}, "must be a number"),
        ([[1, 2]], "has 2 values, but the model takes 6"),
        (pd.DataFrame([ROW]).drop(columns="vip"), "missing: 'vip'"),
        (pd.DataFrame([ROW]).rename(columns={"ticket": "city"}), "duplicate column names: 'city'"),
    ],
)
def test_faulty_rows(ticket_model, rows, message):
    with refused(message):
        ticket_model.predict(rows)


@pytest.mark.parametrize("frame_of", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.Table.from_pylist])
def test_every_kind_of_frame_is_scored_as_its_records_are(ticket_model, frame_of):
    expected = ticket_model.predict_proba(tickets(5))
    np.testing.assert_array_equal(ticket_model.predict_proba(frame_of(tickets(5))), expected)
    as_text = [{name: str(cell) for name, cell in row.items()} for row in tickets(5)]
    np.testing.assert_array_equal(ticket_model.predict_proba(frame_of(as_text)), expected)


def test_an_empty_frame_has_no_predictions(ticket_model):
    assert ticket_model.predict_labels(pd.DataFrame([ROW])[:0]) == []


@pytest.mark.parametrize("names", [[2023, 2024], [1, 0], ["age", 2024]])
def test_columns_whose_names_are_numbers_are_matched_by_name(names):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=names)
    model = jmllc.train(X.assign(tags=np.where(X[names[0]] > 0, "up", "down")), labels="tags")
    np.testing.assert_array_equal(model.predict(X[names[::-1]]), model.predict(X.to_numpy()))
    if names != [1, 0]:
        np.testing.assert_array_equal(model.predict(pd.DataFrame(X.to_numpy())), model.predict(X))


@pytest.mark.parametrize("keep", [None, "*"])
def test_long_ids_beside_a_blank_one_come_back_unrounded(ticket_model, keep):
    ids = [2**60 + 1, 2**60 + 2, None]
    tagged = ticket_model.tag(pd.DataFrame(tickets(3)).assign(ticket=pd.array(ids, "Int64")), keep=keep)
    assert tagged["ticket" if keep else "id"].tolist() == ids


def test_a_frame_of_plain_numbers_is_scored_as_tag_scores_it():
    X = pd.DataFrame(np.random.default_rng(0).integers(0, 9, (60, 3)), columns=list("xyz"))
    model = jmllc.train(X.assign(tags=np.where(X["x"] > 4, "up", "down")), labels="tags")
    later = X.astype({"y": "Int64"})[["z", "y", "x"]].assign(y=lambda rows: rows["y"].mask(rows.index == 0), note="a")
    np.testing.assert_array_equal(model.decision_function(later), model.tag(later).filter(like="score:"))
