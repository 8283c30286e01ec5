"""Rows with an empty cell or a category that training never had are not tagged unaided."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.support import cli

SENSORS = ["heat", "speed", "load"]


def machines(random, rows):
    """Faults are rare, so a row of typical values looks safe. `oil` is often blank, and new fitters are common."""
    table = pd.DataFrame(random.normal(size=(rows, 3)), columns=SENSORS)
    table["oil"] = np.where(random.random(rows) < 0.2, np.nan, random.normal(size=rows))
    table["kind"] = random.choice(["Left", "Right"], rows)
    table["fitter"] = [f"f{number}" for number in random.zipf(1.7, rows)]
    return table.assign(hot=table.heat > 1.3, fast=table.speed > 1.3)


@pytest.mark.filterwarnings("ignore:.*(unlike any|empty in every row)")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_gap_or_a_category_needs_review_only_where_training_had_hardly_any(random, tmp_path, kernel):
    jmllc.train(machines(random, 600), labels="hot,fast", kernel=kernel, store=tmp_path)
    model, later = jmllc.load(tmp_path), machines(random, 500)

    def reviewed(**cells):
        return model.tag(later.assign(**cells), precision=0.9)["needs_review"].mean()

    for cells in (dict.fromkeys(SENSORS, np.nan), {"heat": np.nan}, {"kind": "Middle"}, {"kind": ""}):
        assert reviewed(**cells) == 1
    for cells in ({}, {"oil": np.nan}, {"fitter": "new"}, {"kind": "LEFT"}):
        assert reviewed(**cells) < 0.4
    assert model.tag(later)["unfamiliar"].mean() < 0.04


def test_a_column_that_is_empty_throughout_a_file_is_named(random, tmp_path):
    jmllc.train(machines(random, 100), labels="hot,fast", store=tmp_path)
    machines(random, 20).assign(load=np.nan, kind="").to_csv(file := tmp_path / "later.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "empty in every row: 'load', 'kind'." in cli(command, file, "--store", tmp_path).err
