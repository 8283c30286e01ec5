"""The fast parser must give what the general one gives, or leave the body to it."""

import json

import numpy as np
import pytest

from jmllc import JMLLC, load, save
from jmllc.server.json_bodies import number_rows
from tests.generated import problem
from tests.support import serving

X, Y = problem(rows=300)
ROWS = json.dumps(X.tolist())[1:-1]


def body(last="[1,2,3,4,5]", more=""):
    return f'{{"instances": [{ROWS}, {last}]{more}}}'.encode()


def test_plain_rows_are_read_exactly():
    numbers, options = number_rows(body("[-0, 1e-320, 18446744073709551615, 2E3, 0.1]", ', "top_k": 2'), 5)
    assert numbers.tolist() == [*X.tolist(), [0, 1e-320, 2.0**64, 2000, 0.1]]
    assert options == {"top_k": 2}


@pytest.mark.parametrize(
    "last",
    [
        *(f"[1,2,3,4,{cell}]" for cell in ("null", "true", '"5"', "[5]", "{}", "NaN", "1e101", "-1e999", "9" * 30)),
        *("[1,2,3,4],[1,2,3,4,5,6]", "[[],[1,2],3,4,5]", "1,[1,2,3,4]", '"abcde"', "[1,2,3,4,5", '{"a":1}'),
    ],
)
def test_anything_else_is_left_to_the_general_decoder(last):
    assert number_rows(body(last), 5) is None


def test_so_are_many_fields_which_it_would_take_quadratic_time_to_find():
    assert number_rows(body(more="".join(f', "u{at}": 1' for at in range(1000))), 5) is None


def test_batches_of_every_size_agree_with_float64_over_http(tmp_path):
    estimator = JMLLC().fit(X, Y)
    save(estimator, tmp_path)
    model = load(tmp_path)
    assert model.single_precision
    new = problem(rows=3000, seed=1)[0]
    new[0] = 1e99
    with serving(tmp_path) as server:
        for count in (1, 33, 256, 3000):
            found = server.client.post("/predict", json={"instances": new[:count].tolist()}).json()["predictions"]
            np.testing.assert_allclose(
                [one["scores"] for one in found], estimator.decision_function(new[:count]), atol=1e-4
            )
        flags = [one["unfamiliar"] for one in found]
        assert flags == model.scorer.score(model.encoder.encode(model.rows(new))).unfamiliar.tolist()
        assert flags[0]
        refusal = server.client.post("/predict", content=body(more=', "top_k": 0'))
        assert refusal.json()["detail"][0]["type"] == "invalid_option"
