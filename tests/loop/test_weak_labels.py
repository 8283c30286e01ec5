"""Weak labels over HTTP and in the loop: they help, and never pass for a person's."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.feedback.clients import exported, local_client, ok, refusal, review, send, tagged_file, take, upload
from tests.generated import weakly_tagged
from tests.loop.test_trainer import opened
from tests.support import cli, teaching

ROWS, FRESH = weakly_tagged(400), weakly_tagged(150, seed=1)
TEXTS = FRESH["text"].tolist()
TRUTH = dict(zip(ROWS["text"], ROWS["tags"], strict=True))


def lists(cells):
    return [[] if cell in ("", "[]") else cell.split(";") for cell in cells]


def table(rows):
    return rows[["text", "llm"]].to_csv(index=False)


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weak")
    ROWS[:60][["text", "tags"]].to_csv(folder / "checked.csv", index=False)
    (folder / "weak.csv").write_text(table(ROWS))
    files = {"data": folder / "checked.csv", "weak": folder / "weak.csv", "store": folder / "store"}
    jmllc.train(**files, labels="tags", weak_labels="llm", kernel="linear")
    return folder


@pytest.fixture
def loop(taught, tmp_path, database):
    with opened(shutil.copytree(taught, tmp_path / "copy") / "store", database) as loop:
        yield loop


def test_every_interface_gives_one_answer_for_a_row_with_weak_labels(loop):
    client, expected = loop.client, loop.model.tag(FRESH, precision=0.9, weak_labels="llm")
    assert expected["labels"].tolist() != loop.model.tag(FRESH)["labels"].tolist()
    body = {"instances": TEXTS, "weak": lists(FRESH["llm"]), "precision": 0.9}
    as_table = client.post(
        "/predict?precision=0.9&weak_labels=llm", content=table(FRESH), headers={"Content-Type": "text/csv"}
    )
    assert ok(upload(client, table(FRESH), "?weak_labels=llm")) == {"queued": 150}
    queued = {row["instance"]["text"]: row for row in take(client, 150)}
    downloaded = [{"labels": own["labels"], "accepted": own["accepted"]} for own in tagged_file(client)]
    for field in ("labels", "accepted"):
        for records in (ok(client.post("/predict", json=body))["predictions"], ok(as_table)["predictions"]):
            assert [record[field] for record in records] == expected[field].tolist()
        assert [queued[text][field] for text in TEXTS] == expected[field].tolist()
        assert lists(row[field].replace("none", "") for row in downloaded) == expected[field].tolist()
    one = ok(client.post("/predict", json={"instances": TEXTS[:2], "weak": [body["weak"][0], None]}))["predictions"]
    assert one[0]["probabilities"] == pytest.approx(expected.filter(like="probability:").iloc[0].tolist())
    assert one[1]["probabilities"] == pytest.approx(loop.model.predict_proba(TEXTS[1:2])[0].tolist())


def test_the_command_takes_the_separator_of_weak_labels(taught, tmp_path):
    FRESH.assign(llm=FRESH["llm"].str.replace(";", "+")).to_csv(file := tmp_path / "new.csv", index=False)
    options = "--weak-labels", "llm", "--label-separator", "+", "-o", tmp_path / "out.parquet"
    cli("predict", file, "--store", taught / "store", *options)
    expected = jmllc.load(taught / "store").tag(FRESH, weak_labels="llm").filter(like="probability:")
    assert np.allclose(np.stack(pd.read_parquet(tmp_path / "out.parquet")["probabilities"]), expected)


def test_the_queue_uses_the_weak_labels_that_training_was_given(loop):
    ok(loop.client.post("/queue", json={"instances": ROWS["text"][60:].tolist()}))
    expected = loop.model.tag(ROWS[60:], precision=0.9, weak_labels="llm")["accepted"].tolist()
    assert lists(row["accepted"].replace("none", "") for row in tagged_file(loop.client)) == expected


def test_bad_weak_labels_in_a_request_are_refused_or_warned_of(taught, trained_tickets):
    with local_client(taught / "store", None) as client:
        for weak in ([["bug"], ["bug"]], ["bug"], [[1]], {"bug": True}):
            assert refusal(client.post("/predict", json={"instances": TEXTS[:1], "weak": weak})) == (
                422,
                "invalid_option",
            )
        spelt, exact = (
            client.post("/predict", json={"instances": TEXTS[:1], "weak": [weak]})
            for weak in (["BUG", "made\r\nup"], ["bug"])
        )
        assert ok(spelt) == ok(exact)
        assert "the model lacks" in json.loads(spelt.headers["x-warnings"])[0]
        assert "x-warnings" not in exact.headers
    with local_client(trained_tickets, None) as client:
        said = client.post("/predict", json={"instances": TEXTS[:1], "weak": [["bug"]]})
        assert "were not used" in said.headers["x-warnings"]


def test_a_weak_label_never_overrides_a_persons_nor_counts_as_checked(loop):
    client = loop.client
    ok(client.post("/queue", json={"instances": TEXTS[:3]}))
    send(client, TEXTS[:1], labels=[["billing"]])
    send(client, TEXTS[:3], labels=[["bug", "made up"]] * 3, weak=True, source="llm")
    send(client, TEXTS[:3], labels=[["bug", "made up"]] * 3, weak=True, source="llm")
    assert [line.get("weak") for line in exported(loop.database)] == [None, True, True, True]
    assert (loop.progress["checked"], loop.progress["waiting"]) == (1, 2)
    assert [(row["checked"]) for row in tagged_file(client)] == ["true", "false", "false"]
    assert tagged_file(client)[0]["labels"] == "billing"
    assert ok(client.get("/feedback"))["corrections"] == 1
    assert "made up" not in ok(client.post("/queue/next", json={}))["offered"]
    assert (
        "bug"
        not in cli("feedback", "export", "--feedback", loop.database, "--output-format", "csv").out.splitlines()[1]
    )
    loop.learn()
    card = loop.model.card
    assert (card["data"]["rows"], card["weak"]["rows"], card["weak"]["compared_rows"]) == (61, 342, 61)


def test_weak_labels_can_be_taken_back_retracted_and_forgotten(loop):
    client, database = loop.client, ("--feedback", loop.database)
    send(client, TEXTS[:2], {"Idempotency-Key": "a"}, labels=[["bug"]] * 2, weak=True)
    assert ok(client.delete("/feedback", headers={"Idempotency-Key": "a"})) == {"withdrawn": 2}
    send(client, TEXTS[:2], known=[{"bug": True}] * 2, weak=True, source="rule")
    stored = exported(loop.database)
    cli("feedback", "retract", "--source", "rule", *database)
    assert not exported(loop.database)
    cli("feedback", "retract", "--undo", *database)
    assert exported(loop.database) == stored
    assert loop.progress["checked"] == 0
    loop.learn()
    cli("feedback", "forget", stored[0]["key"], *database)
    assert exported(loop.database) == stored[1:]
    loop.learn()
    assert loop.model.card["weak"]["rows"] == 341
    assert "which held rows that have been forgotten" in loop.said


def test_a_loop_starts_from_weak_labels_alone(tmp_path, database):
    with opened(tmp_path / "store", database) as loop:
        preview = ok(upload(loop.client, table(ROWS), "?weak_labels=llm&dry_run=true"))["preview"]
        assert ([column["role"] for column in preview["columns"]], preview["checked"]) == (["text", "weak_labels"], 0)
        assert ok(upload(loop.client, table(ROWS), "?weak_labels=llm")) == {"queued": 400}
        assert loop.learn("--kernel", "linear")["checked"] == 0
        assert "from the weak labels" in loop.said
        assert not any(row["accepted"] not in ("", "none") for row in tagged_file(loop.client))
        for count in (1, 59):
            review(loop.client, count, lambda text: lists([TRUTH[text]])[0])
            assert loop.learn()["trainer"]["outcome"] == "promoted"
        assert loop.progress["learned"] == loop.model.card["weak"]["compared_rows"] == 60
        unchecked = [row for row in tagged_file(loop.client) if row["checked"] == "false"]
        right = [tag in TRUTH[row["text"]] for row in unchecked for tag in lists([row["accepted"]])[0] if tag != "none"]
        assert len(right) > 300
        assert sum(right) >= 0.9 * len(right)
        assert ok(loop.client.get("/queue/counts"))["checked_rows"] == 60


def test_one_column_cannot_hold_both_kinds(loop):
    assert refusal(upload(loop.client, table(FRESH), "?weak_labels=llm&labels=llm")) == (422, "csv_invalid")
    assert refusal(upload(loop.client, table(FRESH), "?weak_labels=text")) == (422, "csv_invalid")
    assert refusal(upload(loop.client, table(FRESH), "?weak_labels=absent")) == (422, "csv_invalid")


def test_teach_remembers_that_a_column_of_tags_is_weak(tmp_path):
    pd.DataFrame({"text": ROWS["text"], "tags": ROWS["llm"]})[:100].to_csv(tmp_path / "inbox.csv", index=False)
    for options in (["--weak-labels", "tags", "--kernel", "linear"], []):
        with teaching(tmp_path / "store", tmp_path / "inbox.csv", *options) as (_, client):
            progress = ok(client.get("/progress"))
            assert (progress["checked"], progress["waiting"], progress["model_version"]) == (0, 100, "v1")


def test_a_weak_label_stays_when_its_only_checked_row_loses_it_and_a_catalogue_lacks_it(tmp_path):
    with opened(tmp_path / "store", str(tmp_path / "feedback.db")) as loop:
        ok(upload(loop.client, table(ROWS), "?weak_labels=llm"))
        ok(loop.edit("typed"))
        send(loop.client, TEXTS[:2], labels=[["praise"], ["bug"]])
        send(loop.client, TEXTS[:1], labels=[["login"]])
        loop.learn("--kernel", "linear")
        assert set(loop.model.label_names) == {"billing", "bug", "login", "praise", "shipping", "typed"}
