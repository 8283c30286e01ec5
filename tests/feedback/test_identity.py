"""Files, corrections, `next` and `forget` agree on which row an id names."""

import pandas as pd
import pytest

import jmllc
from tests.feedback.clients import exported, local_client, send
from tests.generated import tickets
from tests.support import cli

FIXED = {"labels": "tags", "id": "id", "preset": "paper", "scale": "standard"}


def rows(spelling, start=1000, count=20):
    numbers = range(start, start + count)
    return pd.DataFrame(
        {"id": map(spelling.format, numbers), "x": [n / 8 for n in numbers], "tags": ["a", "b"] * (count // 2)}
    )


@pytest.mark.parametrize(("in_file", "sent"), [("{}.0", 1005), ("{}.0", "1005"), ("{},00", 1005.0), ("{}", "1005.0")])
def test_an_id_is_the_same_however_its_number_is_written(in_file, sent, database, tmp_path):
    rows(in_file).to_csv(path := tmp_path / "a.csv", index=False)
    jmllc.train(path, store=tmp_path / "store", **FIXED)
    with local_client(tmp_path / "store", database) as client:
        send(client, [{"id": sent, "x": 0.5}], labels=[["a"]])  # its cells have changed, so only the id can match
    data = jmllc.train(path, feedback=database, **FIXED).card["data"]
    assert (data["rows"], data["feedback"]["corrected_rows"], data["feedback"]["added_rows"]) == (20, 1, 0)
    left = jmllc.next_rows(None, path, feedback=database, ignore="tags")
    assert sorted(left["id"]) == [name for name in rows(in_file)["id"] if not name.startswith("1005")]
    cli("feedback", "forget", in_file.format(1005), "--feedback", database)
    assert exported(database) == []


def test_a_later_file_replaces_rows_by_such_ids_and_other_ids_stay_apart():
    assert jmllc.train([rows("{}.0"), rows("{},00", 1010)], **FIXED).card["data"]["rows"] == 30
    assert jmllc.train([rows("{}"), rows("{}.000"), rows("{}.5")], **FIXED).card["data"]["rows"] == 60
    assert jmllc.train(pd.concat([rows("{}"), rows("0{}")]), repeated="last", **FIXED).card["data"]["rows"] == 40


def test_one_row_has_one_stored_key_and_the_latest_correction_counts(database, tmp_path):
    jmllc.train(rows("{}"), store=tmp_path / "store", **FIXED)
    with local_client(tmp_path / "store", database) as client:
        for given, label in (("1005.0", "a"), (1005, "b"), ("1005.0", "a")):
            send(client, [{"id": given, "x": 0.5}], labels=[[label]])
        assert client.get("/feedback").json()["rows"] == 1
    # The key is the one that release 0.2.0 stored for "1005.0".
    assert [(one["key"], one["labels"]) for one in exported(database)] == [
        ("ace45e129d7d2e3de254995cb6537fc6", [name]) for name in "aba"
    ]


def test_the_test_file_and_evaluate_count_the_same_rows_as_seen():
    table = tickets(60)
    again = table[:20].assign(text=table["text"].str.upper())
    model = jmllc.train(table, labels="tags", preset="paper", test=again)
    assert jmllc.evaluate(model, again)["trained_on_rows"] == 20
    assert any(warning.startswith("20 rows of the frame are also") for warning in model.card["warnings"])
