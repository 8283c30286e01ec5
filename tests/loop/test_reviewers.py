"""Several people on one queue, large uploads beside them, and earlier rows that lack an answer."""

import time

import pandas as pd
import pytest

from jmllc.feedback import queue
from jmllc.loop import intake
from tests.feedback.clients import exported, local_client, ok, refusal, send, tagged_file, take, upload
from tests.support import teaching


def sheet(*texts, **columns):
    return pd.DataFrame({"text": texts, **columns}).to_csv(index=False)


def renew(client, row):
    return ok(client.post("/queue/renew", json={"keys": [row["key"]]}))["checked"]


def test_a_renewed_row_goes_to_nobody_else_until_its_lease_ends(client, monkeypatch):
    ok(upload(client, sheet("my parcel is late")))
    [row], start = take(client, 1), time.time()
    for seconds, renews, is_free in ((200, True, False), (400, False, False), (600, False, True)):
        monkeypatch.setattr(queue.time, "time", lambda later=seconds: start + later)
        assert bool(take(client, 1)) == is_free
        assert not (renews and renew(client, row))


@pytest.mark.parametrize("step", ["answer", "skip"])
def test_an_undone_row_stays_with_the_person_who_renewed_it(client, step):
    ok(upload(client, sheet("my parcel is late")))
    [row], key = take(client, 1), {"Idempotency-Key": "a"}
    if step == "answer":
        send(client, [row["instance"]], key, labels=[["bug"]])
        assert renew(client, row) == [row["key"]]
        ok(client.delete("/feedback", headers=key))
    else:
        ok(client.post("/queue/skip", json={"keys": [row["key"]]}))
        renew(client, row)
        ok(client.post("/queue/release", json={"keys": [row["key"]]}))
    assert (ok(client.get("/progress"))["waiting"], take(client, 1)) == (1, [])
    ok(client.post("/queue/release", json={"keys": [row["key"]]}))
    assert len(take(client, 1)) == 1


def test_an_answer_can_refuse_to_overrule_another(client, database):
    def answer(**said):
        return client.post("/feedback", json={"instances": ["it is late"], "seen": 0, **said})

    ok(answer(labels=[["shipping"]], source="one"))
    for said in ({"labels": [[]]}, {"labels": [["shipping", "bug"]]}, {"known": [{"shipping": False}]}):
        assert refusal(late := answer(**said)) == (409, "already_checked")
        assert "'shipping'" in late.text
    ok(answer(labels=[["shipping"]], source="another"))
    ok(answer(known=[{"new": True}]))
    ok(answer(labels=[[]], seen=3))
    assert len(exported(database)) == 4


def test_a_refused_file_replaces_nothing(ticket_store, database):
    with local_client(ticket_store, database, queue_limit=2) as client:
        ok(upload(client, sheet("one", "two")))
        assert refusal(upload(client, sheet("a", "b", "c"), "?replace=true")) == (413, "queue_full")
        assert refusal(upload(client, "other\nx\n", "?replace=true")) == (422, "csv_invalid")
        ok(upload(client, sheet("three"), "?replace=true&dry_run=true"))
        assert [row["text"] for row in tagged_file(client)] == ["one", "two"]
        assert ok(upload(client, sheet("three", "two", town="Köln"), "?replace=true")) == {"queued": 2}
        assert [row["text"] for row in tagged_file(client)] == ["three", "two"]
        assert ok(client.get("/queue"))["columns"] == ["text", "town"]


def test_a_file_that_replaces_unchecked_rows_may_have_other_columns(tmp_path, database):
    with local_client(tmp_path, database, may_lack_model=True) as client:
        ok(upload(client, sheet("my parcel is very late", "I cannot sign in today")))
        ok(upload(client, "body\nthe app crashes on start\nI was charged twice today\n", "?replace=true"))
        assert ok(client.get("/queue"))["texts"] == ["body"]


def test_a_file_stored_in_parts_gives_the_same_queue_and_lets_others_write_between(client, database, monkeypatch):
    texts = [f"ticket number {at % 9}" for at in range(12)]
    content, query = sheet(*texts, llm="bug", tags=["login"] + [""] * 11), "?weak_labels=llm&labels=tags"
    sizes, add = [], queue.add
    monkeypatch.setattr(intake, "PART_ROWS", 5)
    monkeypatch.setattr(queue, "add", lambda *given: sizes.append(len(given[2])) or add(*given))
    said = ok(upload(client, content, query))
    assert (said["queued"], said["checked"], max(sizes)) == (8, 1, 5)
    assert [row["text"] for row in tagged_file(client)] == texts
    assert len({line["key"] for line in exported(database) if line.get("weak")}) == 9
    assert ok(upload(client, content, query))["queued"] == 0
    assert len(tagged_file(client)) == 12


def test_earlier_rows_without_an_answer_come_likeliest_first(client):
    rows = ["my parcel is late", "I was charged twice", "search hangs", "the invoice has the wrong amount"]

    def unanswered():
        counts = ok(client.get("/catalogue?counts=true"))["unanswered"]
        found = {name: ok(client.post("/queue/next", json={"label": name, "rows": 9}))["rows"] for name in counts}
        assert counts == {name: len(some) for name, some in found.items()}
        return {name: [row["instance"]["text"] for row in some] for name, some in found.items() if some}

    ok(client.put("/catalogue", json={"catalogue": [{"label": "billing", "retired": True}]}))
    send(client, rows, labels=[[]] * 4)
    ok(client.put("/catalogue", json={"catalogue": [{"label": "billing", "retired": False}, "new"]}))
    send(client, ["a later row"], labels=[[]])
    found = unanswered()
    assert found.keys() == {"billing", "new"}
    assert set(found["billing"][:2]) == set(rows[1::2])
    assert found["new"] == rows[::-1]
    send(client, rows[:2], known=[{"new": False, "billing": False}, {"billing": True}])
    assert {name: len(some) for name, some in unanswered().items()} == {"billing": 2, "new": 3}
    assert refusal(client.post("/queue/next", json={"label": "biling"})) == (422, "unknown_label")
    assert refusal(client.post("/queue/next", json={"label": 3})) == (422, "invalid_option")


def test_a_json_rows_column_names_have_the_limit_of_a_files(client):
    assert refusal(client.post("/queue", json={"instances": [{"text": "late", "x" * 2001: 1}]})) == (413, "queue_full")


def test_teachs_limit_is_on_unchecked_rows(tmp_path):
    rows = sheet(*(f"my parcel number {at} is late" for at in range(12)), tags=["shipping", "bug"] + [""] * 10)
    (tmp_path / "rows.csv").write_text(rows)
    with teaching(tmp_path / "store", tmp_path / "rows.csv", "--queue-limit", 10) as (_, client):
        assert ok(client.get("/progress"))["waiting"] == 10
        assert ok(upload(client, rows, "?labels=tags&replace=true"))["queued"] == 10
        assert refusal(upload(client, rows + "one more row that waits,\n", "?labels=tags&replace=true"))[0] == 413
