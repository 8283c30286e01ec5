"""Labels' names and descriptions as evidence, and labels that have nothing else."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc.data.catalogue_files import read_descriptions
from tests.generated import TOPICS, tickets
from tests.support import cli

MANY = {f"{word}_issue": [word] for word in ["invoice", "password", "parcel", "battery", "screen", "voucher", "cable"]}
DESCRIBED = {"billing": "invoice, refund or payment", "login": "password or account locked"}


def codes(table, topics):
    numbers = {name: f"Q{at}" for at, name in enumerate(topics)}
    return table.assign(tags=[";".join(numbers[tag] for tag in tags.split(";") if tag) for tags in table["tags"]])


def test_names_help_with_few_rows_and_codes_do_not():
    few, test = tickets(20, topics=MANY), tickets(300, 1, topics=MANY)
    named = jmllc.train(few, labels="tags", text="text", test=test).card
    coded = jmllc.train(codes(few, MANY), labels="tags", text="text", test=codes(test, MANY)).card
    assert (named["settings"]["name_strength"] > 0, coded["settings"]["name_strength"]) == (True, 0)
    assert named["test"]["micro_f1"] > coded["test"]["micro_f1"] + 0.03


def test_descriptions_stand_in_for_names():
    few, test = codes(tickets(20, topics=MANY), MANY), codes(tickets(300, 1, topics=MANY), MANY)
    described = {f"q{at}": f"about the {word}" for at, [word] in enumerate(MANY.values())}
    bare, told = (
        jmllc.train(few, labels="tags", text="text", test=test, label_descriptions=given) for given in (None, described)
    )
    assert told.label_names == bare.label_names
    assert told.card["test"]["micro_f1"] > bare.card["test"]["micro_f1"] + 0.03


def test_a_described_label_with_no_rows_is_suggested_unmeasured_and_never_accepted(tmp_path):
    table = tickets(topics={name: TOPICS[name] for name in DESCRIBED})
    table.to_csv(tmp_path / "data.csv", index=False)
    pd.Series(DESCRIBED | {"shipping": "parcel, courier or delivery"}).to_csv(tmp_path / "meanings.csv", header=False)
    job = "train", tmp_path / "data.csv", "--store", tmp_path / "store"
    assert "unmeasured" in cli(*job, "--labels", "tags", "--label-descriptions", tmp_path / "meanings.csv").err
    cli(*job, "--reuse-settings")
    for version in ("v1", "v2"):
        model, texts = jmllc.load(tmp_path / "store", version), ["the courier lost my parcel", "help with my invoice"]
        assert model.predict_labels(texts) == [["shipping"], ["billing"]]
        assert model.card["unmeasured_labels"] == ["shipping"]
        assert model.card["estimate"]["per_label"][2]["checked"] == 0
        assert np.isinf(model.postprocessing.promise.cuts_for(0.5, "each")).tolist() == [False, False, True]


def test_a_misspelt_label_is_queried_and_a_dropped_one_stays_dropped():
    table = tickets()
    table.loc[0, "tags"] = "rare"
    with pytest.warns(jmllc.ReadingWarning, match="biling"):
        model = jmllc.train(
            table, labels="tags", min_label_count=2, label_descriptions={"biling": "money", "rare": "odd"}
        )
    assert "rare" not in model.label_names
    assert any("If 'billing' is meant" in warning for warning in model.card["warnings"])


@pytest.mark.parametrize(
    "text",
    [
        'label,description\nbilling,"invoice, refund or payment"\nlogin,password or account locked\n',
        'billing,"invoice, refund or payment"\r\n\r\nlogin , password or account locked',
        "\ufeffTags;Descriptions\nbilling;invoice, refund or payment\nlogin;password or account locked\n;\n",
        "description\tlabel\ninvoice, refund or payment\tbilling\npassword or account locked\tlogin\n",
        'id,name,description\n1,billing,"invoice, refund or payment"\n2,login,password or account locked\n',
    ],
)
def test_a_file_of_descriptions_as_people_save_it(text, tmp_path):
    (tmp_path / "meanings.csv").write_bytes(text.encode())
    assert read_descriptions(tmp_path / "meanings.csv").descriptions == DESCRIBED


def test_a_frame_of_descriptions():
    assert (
        read_descriptions(pd.DataFrame({"description": DESCRIBED.values(), "label": DESCRIBED.keys()})).descriptions
        == DESCRIBED
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("label,description\nbilling,invoice, refund\nlogin,password\n", "quotes"),
        ("billing,invoice, refund\nlogin,password, account\n", "quotes"),
        ("label,description\nbilling,one\nbilling,two\n", "line 3: 'billing' is described twice"),
        ("label,description\n,one\n", "has no label"),
        ("label,description\n", "describes no label"),
    ],
)
def test_a_doubtful_file_of_descriptions_is_refused(text, words, tmp_path):
    (tmp_path / "meanings.csv").write_text(text)
    with pytest.raises(ValueError, match=words):
        read_descriptions(tmp_path / "meanings.csv")
