import numpy as np
import pandas as pd
import pytest

from jmllc import load
from jmllc.model.explanation import explain
from tests.generated import tickets
from tests.support import cli


def trained(table, labels, folder, *options):
    table.to_csv(folder / "data.csv", index=False)
    cli("train", folder / "data.csv", "--labels", labels, "--store", folder / "store", "--force", *options)
    return load(folder / "store")


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_the_true_cause_comes_first(kernel, random, tmp_path):
    table = pd.DataFrame(random.standard_normal((500, 4)), columns=["heat", "level", "noise", "hum"])
    table["site"] = random.choice(["north", "south", "east"], 500, p=[0.5, 0.25, 0.25])
    table = table.assign(y_hot=table["heat"] > 0.8, y_dry=table["level"] < -0.8, y_east=table["site"] == "east")
    model = trained(table, "y_*", tmp_path, "--kernel", kernel)
    row = model.rows({"heat": 1.8, "level": -1.8, "noise": 1.8, "hum": -1.8, "site": "east"})
    strongest = {entry["label"]: entry["effects"][0] for entry in explain(model, row, None, 3)["labels"]}
    assert {label: effect["feature"] for label, effect in strongest.items()} == {
        "y_hot": "heat",
        "y_dry": "level",
        "y_east": "site",
    }
    typical = model.decision_function(
        {"heat": table["heat"].median(), "level": -1.8, "noise": 1.8, "hum": -1.8, "site": "east"}
    )
    assert strongest["y_hot"]["effect"] == pytest.approx((model.score(row).values - typical)[0, 0], abs=1e-4)
    similar = explain(model, model.rows(table[41:42]), [], 3)["similar"]
    labels = [name for name in model.label_names if table[name][41]]
    expected = {"row": 42, "similarity": pytest.approx(1), "labels": labels}
    assert similar is None if kernel == "linear" else similar[0] == expected


def test_the_telling_word_comes_first(tmp_path):
    model = trained(tickets(), "tags", tmp_path)
    found = explain(model, model.rows("Hello, my Parcel and my invoice again"), ["shipping", "billing"], 2)["labels"]
    assert [entry["effects"][0]["word"] for entry in found] == ["Parcel", "invoice"]
    assert np.all([entry["effects"][0]["effect"] > 0.3 for entry in found])
