from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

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
        (pd.DataFrame([ROW]).drop(columns="vip"), "no column for 'vip'"),
        (pd.DataFrame([ROW]).rename(columns={"ticket": "city"}), "duplicate columns: 'city'"),
    ],
)
def test_faulty_rows(ticket_model, rows, message):
    with refused(message):
        ticket_model.predict(rows)
