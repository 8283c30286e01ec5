"""The paper's settings on public data, against the figures that a correct solver gives."""

import json

import pandas as pd
import pytest

from tests.support import cli, public_data


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize(("name", "ending", "scale"), [("emotions", "arff", "minmax"), ("yeast", "arff.gz", "none")])
def test_reference_figures(name, ending, scale, loss, tmp_path):
    expected = pd.read_csv(public_data("measured.csv"), index_col=[0, 1]).loc[name, f"paper-preset-{loss}"]
    train, test = (public_data(f"{name}/{name}-{part}.{ending}") for part in ("train", "test"))
    options = "--preset", "paper", "--loss", loss, "--scale", scale, "--store", tmp_path, "--json"
    card = json.loads(cli("train", train, "--test", test, *options).out)
    if loss == "squared":
        assert card["objective"] == pytest.approx(expected["objective"], rel=1e-4)
    else:
        assert 0.99 * expected["objective"] < card["objective"] < 1.001 * expected["objective"]
    evaluated = json.loads(cli("evaluate", test, "--store", tmp_path, "--json").out)
    for measure, value in expected.drop("objective").items():
        assert (
            evaluated[measure]
            == card["test"][measure]
            == pytest.approx(value, rel=0.005 if loss == "squared" else 0.03)
        )
