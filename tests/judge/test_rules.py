import shlex
import shutil

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc import load
from jmllc.core.targets import Targets
from jmllc.data.catalogue_files import read_hierarchy
from jmllc.training.rules import Discovery
from tests.judge.shop import DEPARTMENTS, PARENTS, lawful, products
from tests.support import cli

RULES = {
    "parents": {child: [parent] for child, parent in PARENTS.items()},
    "exclusive": [{"labels": DEPARTMENTS, "exactly_one": True}],
}
XML = """<labels xmlns="http://mulan.sourceforge.net/labels"><label name="food"><label name="tea"/></label>
<label name="pets"><label name="cats"/></label><label name="toys"><label name="kites"/></label></labels>"""


def trained(frame, **options):
    return jmllc.train(frame, labels="tags", id="id", kernel="linear", preset="paper", **options)


@pytest.mark.parametrize("choice", [{}, {"top_k": 1}, {"top_k": 2}, {"min_labels": 5}, {"threshold": 0.02}])
def test_no_answer_breaks_a_rule(plain, ruled, choice):
    rows = products(400, 1)
    assert not all(map(lawful, plain.predict_labels(rows, **choice)))
    found = ruled.predict_labels(rows, **choice)
    assert all(lawful(tags) and choice.get("min_labels", 0) <= len(tags) <= choice.get("top_k", 99) for tags in found)
    assert np.allclose(ruled.decision_function(rows), plain.decision_function(rows))


def test_rules_make_more_rows_entirely_right(plain, ruled, shop):
    assert ruled.card["rules"]["used"] == RULES
    assert jmllc.compare(plain, ruled, shop / "test.csv")["measures"]["subset_accuracy"]["verdict"] == "better"


def test_the_card_lists_the_rules_that_the_rows_obey_with_flags_that_use_them(plain, shop, tmp_path):
    assert plain.card["rules"]["found"] == RULES
    options = shlex.split(plain.card["rules"]["options"])
    cli("train", shop / "train.csv", "--labels", "tags", "--preset", "paper", "--store", tmp_path, *options)
    assert jmllc.load(tmp_path).card["rules"]["used"] == RULES


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.9])
def test_chance_is_no_rule(rate, random):
    discovery = Discovery(Targets.of(random.random((200, 60)) < rate))
    assert (discovery.parents, discovery.groups()) == ({}, [])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("h.csv", "child,parent\ntea,food\ncats,pets\nkites,toys\n"),
        ("h.csv", "tea,food\ncats,pets\nkites,toys\ntea,food"),
        ("h.csv", "\ufeffParent;Child\r\nfood;tea\r\n\r\npets; cats\r\ntoys;kites\r\n;food\r\n"),
        ("h.csv", "Our catalogue,\n,\nchild,parent\ntea,food\ncats,pets\nkites,toys\n"),
        ("h.xml", XML),
    ],
)
def test_a_hierarchy_is_read_however_it_is_written(name, text, tmp_path):
    (tmp_path / name).write_text(text, "utf-8")
    assert read_hierarchy(tmp_path / name).parents == RULES["parents"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hierarchy": {"tea": "food", "food": "sale", "sale": "tea"}}, "cycle"),
        ({"hierarchy": {"tea": "tea"}}, "cycle"),
        ({"hierarchy": {"tea": "foods"}}, "does not have: 'foods'.*'food'"),
        ({"hierarchy": {"teas": "food"}}, "does not have: 'teas'.*'tea'"),
        ({"exclusive": "food,pets,toy"}, "does not have: 'toy'.*'toys'"),
        ({"exclusive": "food"}, "two labels or more"),
        ({"hierarchy": PARENTS, "exclusive": "tea,food"}, "no row could have 'tea'"),
    ],
)
def test_rules_that_make_no_sense_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        trained(products(100, 0), **options)


def test_rows_that_break_a_rule_are_counted_and_named():
    rows = products(100, 0)
    rows.loc[[4, 8], "tags"] = ["tea;pets", "food;toys"]
    card = trained(rows, hierarchy=PARENTS, exclusive=DEPARTMENTS).card
    assert card["rules"]["broken_rows"] == 2
    assert [(row["row"], row["id"]) for row in card["rules"]["breaking"]] == [(5, "P0-4"), (9, "P0-8")]
    assert any("'tea' without 'food'" in text and "P0-8" in text for text in card["warnings"])


def test_a_group_that_a_training_row_leaves_empty_may_stay_empty():
    rows = products(100, 0)
    rows.loc[4, "tags"] = "sale"
    model = trained(rows, exclusive=DEPARTMENTS)
    assert model.card["rules"]["broken_rows"] == 0
    assert model.predict_labels(rows[:1], threshold=1) == [[]]


def test_a_child_needs_only_one_of_its_parents():
    model = trained(products(100, 0), hierarchy=pd.DataFrame({"child": "gift", "parent": DEPARTMENTS}))
    assert model.card["rules"]["broken_rows"] == 0
    [labels] = model.predict_labels(products(1, 1), threshold=1, known=[{"gift": True}])
    assert len(set(labels) - {"gift"}) == 1


def test_later_trainings_keep_the_rules_until_they_are_dropped(shop, tmp_path):
    store = shutil.copytree(shop / "store", tmp_path / "store")
    cli("models", "promote", "v2", "--store", store)
    assert jmllc.train(shop / "train.csv", store=store, reuse_settings=True).card["rules"]["used"] == RULES
    cli("train", shop / "train.csv", "--store", store, "--preset", "paper")
    before, after = (load(store, version).card["rules"]["used"] for version in ("v3", "v4"))
    assert before == after
    cli("train", shop / "train.csv", "--store", store, "--hierarchy", "", "--exclusive", "")
    assert load(store).card["rules"]["used"] is None
