"""`exclude`, and a threshold for each label."""

import json

import numpy as np
import pytest

from tests.judge.shop import PARENTS, products
from tests.support import cli

ROWS = products(60, 7).drop(columns="tags")


def test_named_labels_get_their_thresholds_and_the_others_keep_theirs(plain):
    chances, expected = plain.predict_proba(ROWS), plain.predict(ROWS) > 0
    for name, threshold in {"sale": 0.95, "rare": 0.001}.items():
        expected[:, plain.label_names.index(name)] = chances[:, plain.label_names.index(name)] >= threshold
    found = plain.predict_labels(ROWS, threshold={"sale": 0.95, "rare": 0.001})
    assert list(map(set, found)) == [set(np.array(plain.label_names)[row]) for row in expected]
    assert plain.predict_labels(ROWS, threshold={"*": 0.2}) == plain.predict_labels(ROWS, threshold=0.2)


def test_the_counts_are_filled_from_labels_that_are_not_excluded(plain):
    ranked = plain.predict_labels(ROWS, min_labels=10)
    found = plain.predict_labels(ROWS, threshold=1, min_labels=2, exclude=["sale", "food"])
    assert found == [[name for name in row if name not in ("sale", "food")][:2] for row in ranked]


def test_what_is_left_obeys_the_rules(ruled):
    for tags in ruled.predict_labels(ROWS, exclude="food", known=[{"food": True}, *[None] * 59]):
        assert "food" not in tags
        assert all(PARENTS[tag] in tags for tag in tags if tag in PARENTS)


def test_the_route_the_command_and_python_agree(ruled_server, ruled, shop, tmp_path):
    options = {"threshold": {"sale": 0.9, "gift": 0.1}, "exclude": ["tea", "rare"]}
    expected, body = ruled.predict_labels(ROWS, **options), {"instances": ROWS.to_dict("records")}
    query = {"threshold": json.dumps(options["threshold"]), "exclude": ["tea", "rare"]}
    for answer in (
        ruled_server.client.post("/predict", json=body | options),
        ruled_server.client.post("/predict", json=body, params=query),
    ):
        assert [one["labels"] for one in answer.json()["predictions"]] == expected
    ROWS.to_csv(tmp_path / "a.csv", index=False)
    flags = "--threshold", "sale=0.9", "--threshold", "gift=0.1", "--exclude", "tea,rare", "--output-format", "jsonl"
    printed = cli("predict", tmp_path / "a.csv", "--store", shop / "store", "--model", "v2", *flags).out
    assert (
        [json.loads(line)["labels"] for line in printed.splitlines()]
        == expected
        == ruled.tag(ROWS, **options)["labels"].tolist()
    )


@pytest.mark.parametrize(
    ("option", "kind"),
    [
        ({"exclude": ["sales"]}, "unknown_label"),
        ({"threshold": {"sales": 0.5}}, "unknown_label"),
        ({"threshold": {"sale": 2}}, "invalid_option"),
        ({"threshold": {"sale": "0.5"}}, "invalid_option"),
        ({"threshold": [0.5]}, "invalid_option"),
        ({"exclude": [1]}, "invalid_option"),
    ],
)
def test_mistakes_are_refused(ruled_server, option, kind):
    answer = ruled_server.client.post("/predict", json={"instances": [[0] * 6], **option})
    assert (answer.status_code, answer.json()["detail"][0]["type"]) == (422, kind)
