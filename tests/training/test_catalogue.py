"""Labels that are described, renamed, merged, split and retired."""

import json

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc.data.catalogue_files import read_catalogue
from jmllc.errors import InputError
from jmllc.model.catalogue import Catalogue, Entry, checked
from tests.data.examples import read
from tests.data.test_advice import SAMPLES, counts
from tests.feedback.clients import exported, local_client, send
from tests.generated import tickets
from tests.support import cli, refused, told

RENAME = {"access": {"was": "login", "description": "passwords and accounts"}}
CHANGES = {
    "ab": {"was": "a;b"},
    "c1": {"was": "c"},
    "c2": {"was": "c"},
    "d": {"retired": True},
    "e": {"was": "e/*", "parent": "top"},
}
N = np.nan


def renamed(rows):
    return rows.assign(tags=rows["tags"].str.replace("login", "access"))


def truth(dataset):
    return pd.DataFrame(np.where(dataset.sample.targets.known, dataset.sample.Y, np.nan), columns=dataset.label_names)


@pytest.mark.parametrize("as_columns", [False, True])
def test_every_kind_of_change_in_lists_and_in_columns(as_columns):
    table = pd.DataFrame({"tags": ["a;b;d", "b;c", "c;c1", "c2;e/x", "d;e"], "x": np.arange(5) / 3})
    if as_columns:
        table = table[["x"]].join(table["tags"].str.get_dummies(";").replace({"c1": {0: N}, "c2": {0: N}}))
    options = {"labels": "last:8", "blank_labels": "unknown"} if as_columns else {"labels": "tags"}
    expected = {
        "ab": [1, 1, 0, 0, 0],
        "c1": [0, N, 1, 0, 0],
        "c2": [0, N, N, 1, 0],
        "e": [0, 0, 0, 1, 1],
        "top": [0, 0, 0, 1, 1],
    }
    found = truth(read(table, catalogue=read_catalogue(CHANGES), **options))
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected, dtype=float), check_like=True)


def test_the_most_particular_glob_wins_and_a_listed_label_is_no_old_name():
    catalogue = read_catalogue(
        {"Cancer": {"was": "Cancer*"}, "Renal": {"was": "Cancer, Renal*"}, "Cancer screening": {}}
    )
    names = ["Cancer/genetics", "Cancer, Renal/therapy", "Cancer screening", "Other"]
    assert [catalogue.current(name)[0] for name in names] == ["Cancer", "Renal", "Cancer screening", "Other"]


@pytest.mark.parametrize(
    "text",
    [
        "label,description,parent,was,retired\n<u:a>,Money,top,b;c,\nd,,,,yes\n",
        '\ufeffRetired;Old names;Parents;Tag;Description\r\nno;"b; c";top;u:a;Money\r\nx;;;d;\r\n;;;;\r\n',
        "Our tags\t\t\t\t\nlabel\twas\tparent\tdescription\tretired\n"
        "u:a\tb\ttop\tMoney\t\nu:a\tc\t\t\t\nd\t\t\t\tWAHR\n",
    ],
)
def test_a_catalogue_as_people_save_it(text, tmp_path):
    (tmp_path / "c.csv").write_text(text, "utf-8")
    expected = {"u:a": Entry("Money", ["top"], ["b", "c"], implies_parent=True), "d": Entry(retired=True)}
    assert read_catalogue(tmp_path / "c.csv").entries == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label,parent\na,b\nb,a\n", "cycle"),
        ("label,parent,was\nnew,old,old\n", "cycle"),
        ("label,parent,retired\na,b,\nb,,yes\n", "retires 'b', which is still the parent of 'a'"),
        ("label,was\na,b\nb,\n", "'b' both as a label and as an old name of 'a'"),
        ("label,retired\na,soon\n", "line 2.*neither yes nor no"),
        ("label,was,retird\na,b,yes\n", "'retired' is meant"),
        ("label,was\n,b\n", "has no label"),
        ("old,new\nlogin,access\n", "should be a table of label"),
        ("a,b,c\nd,e,f\n", "should be a table of label"),
    ],
)
def test_a_catalogue_that_cannot_be_meant_is_refused(text, words, tmp_path):
    (tmp_path / "c.csv").write_text(text)
    with refused(words):
        read_catalogue(tmp_path / "c.csv")


def test_a_column_that_is_not_understood_is_named():
    with pytest.warns(jmllc.ReadingWarning, match="Ignored the catalogue's columns 'comes from'"):
        jmllc.train(tickets(40), labels="tags", catalogue=pd.DataFrame({"label": ["access"], "comes from": "login"}))


def test_descriptions_and_a_hierarchy_are_ways_to_write_one():
    rows = tickets(80).assign(tags=lambda rows: rows["tags"].str.replace("login", "login;account"))
    apart = jmllc.train(rows, labels="tags", label_descriptions={"Login": "password"}, hierarchy={"login": "account"})
    whole = jmllc.train(rows, labels="tags", catalogue={"login": {"description": "password", "parent": "account"}})
    assert (apart.catalogue.descriptions, apart.card["rules"]["used"]) == (
        {"login": "password"},
        whole.card["rules"]["used"],
    )
    np.testing.assert_array_equal(apart.decision_function(rows), whole.decision_function(rows))


def test_names_are_read_alike_in_the_data_and_in_descriptions():
    model = jmllc.train(SAMPLES / "uris.csv", labels="subject_uris", label_descriptions=SAMPLES / "uris_vocabulary.tsv")
    assert list(model.catalogue.descriptions) == model.label_names


def test_paths_give_parents_and_rules():
    rows = tickets(60).replace({"tags": {"billing": "Help > Money > billing", "login": "Help > login"}}, regex=True)
    model = jmllc.train(rows, labels="tags", label_levels=">")
    parents = {"Help > Money": ["Help"], "Help > Money > billing": ["Help > Money"], "Help > login": ["Help"]}
    assert model.card["rules"]["used"]["parents"] == parents
    assert jmllc.evaluate(model, rows)["per_label"][0]["positives"] == rows["tags"].str.contains("Help").sum()


def test_a_table_of_numbers_may_have_descriptions(pumps):
    model = jmllc.train(pumps, labels="faults", preset="paper", catalogue={"leak": "fluid escapes", "rust": "brown"})
    assert "rust" not in model.label_names
    assert model.catalogue.descriptions["leak"] == "fluid escapes"


def test_a_rename_from_end_to_end(tmp_path):
    store, database = tmp_path / "store", tmp_path / "feedback.db"
    for name, rows in {"old": tickets(80), "new": renamed(tickets(80)), "test": renamed(tickets(80, 1))}.items():
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "c.csv").write_text("label,was,description\naccess,login,passwords\n")
    train = "train", tmp_path / "old.csv", "--labels", "tags", "--store", store
    cli(*train)
    with local_client(store, database) as client:
        send(client, ["my password is locked", "a parcel for me"], labels=[["login"], ["shipping"]])
    gate = "--test", tmp_path / "test.csv", "--promote-if-better"
    assert "labels removed" in cli("train", tmp_path / "new.csv", "--store", store, "--feedback", "", *gate, code=3).err
    assert "must change for v3: 'login' is now 'access'" in cli(*train, *gate, "--catalogue", tmp_path / "c.csv").err
    for pair in (("v1", "v3"), ("v3", "v1")):
        compared = json.loads(cli("compare", *pair, tmp_path / "test.csv", "--store", store, "--json").out)
        assert (compared["added_labels"], compared["removed_labels"]) == ([], [])
        assert compared["measures"]["micro_f1"]["difference"] == pytest.approx(0, abs=0.02)

    assert "--catalogue" in cli(*train, "--feedback", database, "--test", "").err
    model = jmllc.load(store)
    assert (model.label_names, model.card["data"]["unknown_cells"]) == (["access", "billing", "shipping"], 0)
    assert exported(database)[0]["labels"] == ["login"]
    assert (
        jmllc.evaluate(model, tickets(80, 1))["per_label"] == jmllc.evaluate(model, tmp_path / "test.csv")["per_label"]
    )
    assert "access" in model.tag(pd.DataFrame({"text": ["my parcel today"], "tags": "login"}), known=True)["labels"][0]
    with local_client(store, database) as client:
        [listed] = client.get("/model").json()["catalogue"]
        assert (listed["label"], listed["was"], listed["description"]) == ("access", ["login"], "passwords")
        answer = client.post("/predict", json={"instances": ["parcel"], "known": [{"login": True}]})
        assert answer.json()["predictions"][0]["labels"][0] == "access"
    assert "labels removed: 'access'" in cli(*train, "--catalogue", "", code=3).err


def test_the_gate_still_declines_a_worse_model_with_a_rename(tmp_path):
    job = {"labels": "tags", "store": tmp_path, "test": tickets(200, 1), "promote_if_better": True}
    jmllc.train(tickets(80), **job)
    with pytest.warns(UserWarning, match="clearly worse"):
        jmllc.train(tickets(80).assign(text=tickets(80, 2)["text"]), catalogue=RENAME, **job)
    assert jmllc.load(tmp_path).version == "v1"


@pytest.mark.parametrize(
    "catalogue",
    [{"billing": {"was": "shipping"}}, {"shipping": {"retired": True}}, {"a": {"was": "login"}, "b": {"was": "login"}}],
)
def test_a_merge_a_retirement_or_a_split_is_no_gain(catalogue):
    def in_parts(rows):
        return rows.assign(
            tags=[tags.replace("login", "a" if "password" in text else "b") for text, tags in rows.to_numpy()]
        )

    change = in_parts if "a" in catalogue else lambda rows: rows
    old, new = (
        jmllc.train(tickets(150), labels="tags"),
        jmllc.train(change(tickets(150)), labels="tags", catalogue=catalogue),
    )
    compared = jmllc.compare(old, new, change(tickets(150, 1)))
    assert (compared["added_labels"], compared["removed_labels"], len(compared["changed_labels"])) == ([], [], 1)
    assert compared["measures"]["micro_f1"]["difference"] == pytest.approx(0, abs=0.02)


def test_corrections_of_a_split_label_leave_its_parts_unknown(tmp_path):
    jmllc.train(SAMPLES / "plain.csv", labels="tags", store=tmp_path)
    with local_client(tmp_path, tmp_path / "feedback.db") as client:
        send(client, ["the money is gone", "the box is late"], labels=[["billing"], ["shipping"]])
    files, split = (
        [SAMPLES / "plain.csv", SAMPLES / "split_later.csv"],
        {n: {"was": "billing"} for n in ("invoice", "refund")},
    )
    data = jmllc.train(files, labels="tags", catalogue=split, feedback=tmp_path / "feedback.db").card["data"]
    assert (data["rows"], data["labels"], data["unknown_cells"]) == (106, 5, 2 * (19 + 1))


def test_a_renamed_label_column_stays_a_label(tmp_path):
    old = tickets(60)[["text"]].join(tickets(60)["tags"].str.get_dummies(";")[["billing", "login"]])
    jmllc.train(old, labels="billing,login", store=tmp_path)
    with pytest.warns(UserWarning, match="Clients of v1"):
        model = jmllc.train(old.rename(columns={"login": "access"}), store=tmp_path, catalogue=RENAME)
    assert (model.schema.names, model.label_names) == (["text"], ["billing", "access"])
    assert jmllc.evaluate(model, old)["per_label"][1]["positives"] == old["login"].sum()


@pytest.mark.parametrize(
    ("rare", "warned"), [("biling", True), ("billnig", True), ("billing2", False), ("shopping", True), ("bills", False)]
)
def test_a_slip_of_the_keyboard_gets_a_warning(rare, warned):
    rows = tickets(60)
    rows.loc[0, "tags"] = rare
    assert any("slips" in text for text in told(read(rows, "tags").warnings)) == warned
    assert rare in counts(read(rows, "tags"))


@pytest.mark.parametrize(
    ("catalogue", "expected"),
    [
        ({"billing": {"was": "fees"}}, {"billing": [1, 1, 0], "ui/a": [0, 0, 1]}),
        ({"fees": {"parent": "billing"}}, {"billing": [1, 1, 0], "fees": [0, 1, 0], "ui/a": [0, 0, 1]}),
        (
            {"fees": {"parent": "Top"}, "ui/a": {"parent": "top"}},
            {"Billing": [1, 0, 0], "Top": [0, 1, 1], "fees": [0, 1, 0], "ui/a": [0, 0, 1]},
        ),
        ({"ui": {"was": "UI/*"}, "fees": {"retired": "×"}}, {"Billing": [1, 0, 0], "ui": [0, 0, 1]}),
    ],
)
def test_a_catalogue_that_is_spelt_otherwise_than_the_data(catalogue, expected):
    table = pd.DataFrame({"tags": ["Billing", "fees", "ui/a"], "x": [0.5, 1.5, 2.5]})
    assert truth(read(table, "tags", catalogue=read_catalogue(catalogue))).to_dict("list") == expected


def test_the_cure_for_two_renames_keeps_the_first_name():
    with pytest.raises(InputError, match="add its old names to those of 'auth'"):
        read_catalogue({"access": {"was": "login"}, "auth": {"was": "access"}})


def test_a_derived_parent_is_no_gain():
    catalogue = {name: {"parent": "orders"} for name in ("billing", "shipping")}
    models = [jmllc.train(tickets(100), labels="tags", preset="paper", catalogue=one) for one in (None, catalogue)]
    for pair in (models, models[::-1]):
        compared = jmllc.compare(*pair, tickets(100, 1))
        assert compared["measures"]["micro_f1"]["difference"] == pytest.approx(0, abs=0.02)


def test_a_parent_with_no_entry_of_its_own_can_be_denied_in_another_spelling():
    catalogue = checked(Catalogue({"refund": Entry(parents=["billing"], was=["refunds"])}))
    assert catalogue.truths({"Billing": False}) == {"billing": False}
