"""`jmllc learn`, one round at a time, beside a service in this process."""

import contextlib
import io
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from starlette.testclient import TestClient

import jmllc
from jmllc.commands import Listener, Pace, Training
from jmllc.loop.choosing import choose
from jmllc.loop.trainer import Trainer
from jmllc.model.schema import content_keys
from jmllc.store.versions import Store
from tests.feedback.clients import (
    ALL_COMPLAINTS,
    INBOX,
    TICKETS,
    exported,
    local_client,
    ok,
    refusal,
    review,
    send,
    tagged_file,
    take,
    true_tags,
    upload,
)
from tests.processes import run
from tests.support import ROOT, cli, eventually


@dataclass
class Loop:
    client: TestClient
    store: Path
    database: str

    def learn(self, *options, code=0):
        """Gives the progress, once the service has caught up."""
        self.said = cli("learn", *options, "--once", "--store", self.store, "--feedback", self.database, code=code).err
        eventually(lambda: self.progress["model_version"] == Store(self.store).current())
        return self.progress

    @property
    def progress(self):
        return ok(self.client.get("/progress"))

    @property
    def model(self):
        return jmllc.load(self.store)

    def edit(self, *entries, **more):
        return self.client.put("/catalogue", json={"catalogue": list(entries), **more})


@contextlib.contextmanager
def opened(store, database):
    store.mkdir(exist_ok=True)
    with local_client(store, database, may_lack_model=True, reload_interval=0.02) as client:
        yield Loop(client, store, str(database))


@pytest.fixture
def loop(tmp_path):
    with opened(tmp_path / "store", tmp_path / "f.db") as loop:
        yield loop


@pytest.fixture
def taught(loop):
    """100 of the inbox's rows are checked and learned."""
    upload(loop.client, INBOX.read_bytes())
    review(loop.client, 100, source="desk")
    loop.learn()
    return loop


def test_from_names_alone_to_tags_that_can_be_applied(database, tmp_path):
    with opened(tmp_path / "store", database) as loop:
        assert loop.learn()["trainer"]["outcome"] == "waiting"
        assert refusal(loop.client.post("/predict", json={"instances": ["a"]})) == (503, "no_model")
        upload(loop.client, INBOX.read_bytes())
        ok(loop.edit(*({"label": tag, "description": " ".join(words)} for tag, words in ALL_COMPLAINTS.items())))
        assert loop.learn()["expected"]["tags"] is None
        assert all(set(row["labels"]) & set(true_tags(row["instance"]["text"])) for row in review(loop.client, 5))
        for count in (5, 30, 60):
            review(loop.client, count)
            assert loop.progress["learned"] < loop.progress["checked"]
            progress = loop.learn()
            assert progress["learned"] == progress["checked"]
        rest = [row for row in tagged_file(loop.client) if row["checked"] == "false"]
    right = [tag in true_tags(row["text"]) for row in rest for tag in row["accepted"].split(";") if tag]
    share = sum(right) / sum(len(true_tags(row["text"])) for row in rest)
    assert (len(rest), share > 0.8, sum(right) > 0.9 * len(right)) == (500, True, True)
    assert progress["expected"]["tags"] == pytest.approx(share, abs=0.15)


def test_on_noise_nothing_is_expected_or_accepted(loop, random):
    upload(loop.client, INBOX.read_bytes())
    for _ in range(3):
        review(loop.client, 40, lambda text: [tag for tag in "abc" if random.random() < 0.3])
        progress = loop.learn()
    assert (progress["expected"]["tags"] or 0) < 0.02
    assert sum(bool(row["accepted"]) for row in tagged_file(loop.client) if row["checked"] == "false") < 10


@pytest.mark.parametrize("kind", ["texts", "numbers"])
def test_it_learns_from_the_first_rows_one_by_one(loop, kind):
    table = pd.read_csv(TICKETS if kind == "texts" else ROOT / "examples/pumps.csv", keep_default_na=False)
    table = table[table.iloc[:, -1] != ""]
    tags = dict(zip(table.iloc[:, 0], table.iloc[:, -1].str.split(";"), strict=True))
    upload(loop.client, table.iloc[:, :-1].to_csv(index=False))
    for checked in range(1, 13):
        [row] = take(loop.client, 1)
        send(loop.client, [row["instance"]], labels=[tags[row["row"][table.columns[0]]]])
        assert loop.learn()["learned"] == (checked if checked > 1 else 0), loop.said


def test_it_refits_searches_when_the_rows_have_doubled_and_prunes_only_its_own(store, tmp_path):
    with opened(store, tmp_path / "f.db") as loop:
        upload(loop.client, INBOX.read_bytes())
        searched = []
        for count in (30, 30, 30, 30, 40, 30):
            review(loop.client, count, lambda text: [tag for tag in true_tags(text) if tag != "privacy"])
            loop.learn(TICKETS, "--keep", 1)
            searched.append(bool(loop.model.card["search"]))
        assert searched == [False, False, False, False, True, False]
        assert Store(store).versions() == ["v1", "v6", "v7"]
        assert loop.learn(TICKETS)["model_version"] == "v7"


def test_the_queue_gets_the_rows_that_teach_most_first(store, tmp_path):
    """The model has never met the tickets about privacy."""
    with opened(store, tmp_path / "f.db") as loop:
        upload(loop.client, INBOX.read_bytes())
        loop.learn(TICKETS)
        assert sum("privacy" in true_tags(row["instance"]["text"]) for row in take(loop.client, 9)) >= 6


def test_a_bad_source_is_declined_shown_and_retracted(taught):
    client, feedback = taught.client, ("--feedback", taught.database)
    good = [row["instance"] for row in ok(client.get("/queue/rows?limit=40"))["rows"]]
    send(client, good, labels=[["privacy"]] * 40, source="script")
    review(client, 60, lambda text: ["privacy"], source="script")
    progress = taught.learn(code=3)
    assert (progress["model_version"], progress["trainer"]["outcome"]) == ("v1", "declined")
    assert [entry["checked"] for entry in progress["history"]] == [100]
    assert "checked before" in progress["trainer"]["reason"]
    assert "retract --source script" in taught.said
    worst, _ = ok(client.get("/feedback"))["sources"]
    assert (worst["source"], worst["corrections"], worst["shared_rows"]) == ("script", 100, 40)
    assert worst["agreement"] < 0.4

    retract = "feedback", "retract", "--source", "script", *feedback
    assert "Would retract 100 corrections" in cli(*retract, "--dry-run").out
    cli(*retract, "--until", "2020-01-01", code=2)
    assert len(exported(taught.database)) == 200
    cli(*retract, "--since", "2020-01-01")
    progress = taught.learn()
    assert [progress[name] for name in ("checked", "learned", "waiting")] == [100, 100, 500]
    assert progress["trainer"]["outcome"] == "promoted"
    for row in tagged_file(client):
        assert row["checked"] == "false" or row["labels"].split(";") == sorted(true_tags(row["text"]))
    cli(*retract, "--undo")
    assert len(exported(taught.database)) == 200


def test_a_rollback_stands_until_there_is_more_to_learn(taught):
    review(taught.client, 5)
    taught.learn()
    cli("models", "rollback", "--store", taught.store)
    eventually(lambda: taught.progress["model_version"] == "v1")
    assert [taught.progress["expected"][name] for name in ("checked", "model_version")] == [100, "v1"]
    assert taught.learn()["model_version"] == "v1"
    review(taught.client, 5)
    assert taught.learn()["learned"] == 110


def test_a_slip_is_not_learned_and_a_withdrawn_label_does_not_block_the_gate(store, tmp_path):
    gated = "--test", ROOT / "examples/first-50.csv", "--promote-if-better"
    with opened(store, tmp_path / "f.db") as loop:
        rows = [{"ticket_id": at, "text": text} for at, text in enumerate(["the van is late", "thank you so much"])]
        send(loop.client, rows, labels=[["shiping"], ["praise"]])
        loop.learn(TICKETS)
        assert "'shiping' for 'shipping'" in loop.said
        assert set(loop.model.label_names) == {"billing", "bug", "login", "shipping", "praise"}
    cli("feedback", "forget", "1", "--feedback", loop.database)
    cli("train", TICKETS, "--reuse-settings", "--feedback", loop.database, "--store", store, *gated)
    assert "praise" not in loop.model.label_names


def test_a_label_in_another_letter_case_is_a_slip_until_three_rows_have_it(store, tmp_path):
    with opened(store, tmp_path / "f.db") as loop:
        rows = [{"ticket_id": at, "text": f"van number {at} is late"} for at in range(3)]
        send(loop.client, rows[:2], labels=[["Shipping"]] * 2)
        loop.learn(TICKETS)
        assert "'Shipping' for 'shipping'" in loop.said
        assert "Shipping" not in loop.model.label_names
        send(loop.client, rows[2:], labels=[["Shipping"]])
        loop.learn()
        assert "Shipping" in loop.model.label_names
        assert "--merge-labels" in loop.said
        loop.learn()
        assert "Nothing to do" in loop.said


@pytest.mark.parametrize(("in_file", "sent"), [("{:05}", "{}"), ("{}", "{:05}")])
def test_a_correction_whose_id_differs_by_leading_zeros_is_matched_only_with_the_same_cells(tmp_path, in_file, sent):
    table = pd.read_csv(TICKETS)
    table["ticket_id"] = [in_file.format(7 * at + 1) for at in table.index]
    table.to_csv(file := tmp_path / "data.csv", index=False)
    cli("train", file, "--labels", "tags", "--id", "ticket_id", "--store", tmp_path / "store")
    with opened(tmp_path / "store", tmp_path / "f.db") as loop:
        send(loop.client, [{"ticket_id": sent.format(8), "text": table["text"][1]}], known=[{"bug": True}])
        loop.learn()
        learned = loop.model.card["data"]
        assert (learned["rows"], learned["feedback"]["corrected_rows"]) == (len(table), 1)
        assert "leading zeros" not in loop.said
        send(loop.client, [{"ticket_id": sent.format(15), "text": "another ticket altogether"}], labels=[["bug"]])
        loop.learn("--force")
        assert loop.model.card["data"]["rows"] == len(table) + 1
        assert f"corrections of '{sent.format(15)}' were added as new rows" in loop.said


@pytest.mark.parametrize(("other_id", "is_kept"), [("00900", False), ("8", True)])
def test_a_row_is_forgotten_by_its_id_without_leading_zeros_unless_another_row_has_that(tmp_path, other_id, is_kept):
    table = pd.read_csv(TICKETS)
    table["ticket_id"] = [f"{7 * at + 1001:05}" if at else "00008" for at in table.index]
    table.loc[0, "text"] = "please delete all that you know of me"
    table.loc[len(table)] = table.iloc[1].to_dict() | {"ticket_id": other_id, "text": "my card was charged twice over"}
    table.to_csv(file := tmp_path / "data.csv", index=False)
    cli("train", file, "--labels", "tags", "--id", "ticket_id", "--store", tmp_path / "store")
    with opened(tmp_path / "store", tmp_path / "f.db") as loop:
        send(loop.client, [{"ticket_id": 8, "text": table["text"][0]}], known=[{"bug": True}])
        cli("feedback", "forget", "8", "--feedback", loop.database)
        loop.learn("--force")
        assert loop.model.card["data"]["rows"] == len(table) - 1
        assert loop.model.was_trained_on(content_keys(loop.model.rows(table[:1]), loose=True))[0] == is_kept


def test_rules_follow_new_labels(random, tmp_path):
    data = pd.DataFrame({"x": random.normal(size=80)})
    data["tags"] = ["size-s;small" if x < 0 else "size-l" for x in data["x"]]
    data.loc[0, "tags"] = "size-m;small"  # so rare that the hierarchy may well have a label with no rows
    data.to_csv(file := tmp_path / "data.csv", index=False)
    (tmp_path / "tree.csv").write_text("child,parent\nsize-s,small\nsize-l,\nsize-m,small\nsize-xxl,\n")
    rules = "--exclusive", "size-*", "--hierarchy", tmp_path / "tree.csv"
    cli("train", file, "--labels", "tags", *rules, "--store", tmp_path / "store")
    with opened(tmp_path / "store", tmp_path / "f.db") as loop:
        send(loop.client, [{"x": 5 + at} for at in range(5)], labels=[["size-xl"]] * 5)
    for options in ((), rules):
        cli("train", file, "--reuse-settings", *options, "--feedback", loop.database, "--store", loop.store)
        [group] = loop.model.postprocessing.constraints.named(loop.model.label_names)["exclusive"]
        assert sorted(group["labels"]) == ["size-l", "size-m", "size-s", "size-xl"]


def test_edits_of_the_catalogue_show_at_once_and_are_learned(taught):
    def tags():
        return {tag for row in tagged_file(taught.client) for tag in row["labels"].split(";") if tag}

    edits = {"label": "access", "was": ["login", "privacy"]}, {"label": "bug", "retired": True}
    ok(taught.edit(*edits, {"label": "praise", "description": "thanks"}))
    assert tags() == {"access", "billing", "shipping"}
    assert taught.learn()["trainer"]["outcome"] == "promoted", taught.said
    assert set(taught.model.label_names) == {"access", "billing", "shipping", "praise"}
    assert taught.model.predict_labels(["I cannot sign in", "please delete my data"], top_k=1) == [["access"]] * 2
    ok(taught.edit({"label": "bug", "retired": False}))
    taught.learn()
    assert taught.model.predict_labels(["the app crashes on start"]) == [["bug"]]


def test_rows_that_are_checked_while_a_tag_is_retired_say_nothing_of_it(taught):
    def without_bug(text):
        return [tag for tag in true_tags(text) if tag != "bug"]

    client = taught.client
    earlier = [row["instance"] for row in ok(client.get("/queue/rows?label=bug"))["rows"]]
    ok(taught.edit({"label": "bug", "retired": True}))
    send(client, earlier, labels=[[*without_bug(row["text"]), "login"] for row in earlier])
    meanwhile = {row["instance"]["ticket_id"] for row in review(client, 300, without_bug)}
    ok(taught.edit({"label": "bug", "retired": False}))
    taught.learn("--force")
    assert taught.model.card["data"]["unknown_cells"] == 300
    assert ok(client.get("/catalogue?counts=true"))["rows"]["bug"] == len(earlier)
    rows = [row for row in tagged_file(client) if row["ticket_id"] in meanwhile]
    assert {(row["checked"], row["needs_review"], row["jmllc_unanswered"]) for row in rows} == {
        ("false", "true", "bug")
    }
    found = ["bug" in row["labels"] for row in rows if "bug" in true_tags(row["text"])]
    assert sum(found) > 0.9 * len(found) > 20


def test_a_labels_name_is_never_a_glob(loop):
    names = ["bug?", "bugs", "5* review", "5 star review"]
    send(loop.client, [f"this is text number {at}" for at in range(8)], labels=[[name] for name in names * 2])
    ok(loop.edit({"label": "bug?", "retired": True}, {"label": "top", "was": ["5* review"]}))
    assert ok(loop.client.get("/catalogue?counts=true"))["rows"] == {"bugs": 2, "top": 2, "5 star review": 2}
    loop.learn()
    assert sorted(loop.model.label_names) == ["5 star review", "bugs", "top"]
    table = pd.DataFrame({"x": range(10), "tags": [*names, "old-1"] * 2})
    catalogue = {"bug?": {"retired": True}, "top": {"was": "5* review"}, "new": {"was": "old-*"}}
    model = jmllc.train(table, labels="tags", numeric="x", catalogue=catalogue, preset="paper")
    assert model.label_names == ["5 star review", "bugs", "new", "top"]


@pytest.mark.parametrize("has_model", [False, True])
def test_or_sample_learns_from_a_store_that_was_taught(loop, has_model):
    upload(loop.client, INBOX.read_bytes())
    review(loop.client, 20)
    if has_model:
        loop.learn()
        review(loop.client, 5)
    progress = loop.learn("--or-sample")
    assert progress["learned"] == progress["checked"] == loop.model.card["data"]["rows"]


def test_it_says_what_it_inherits_and_that_test_rows_are_in_training(store, tmp_path):
    test = ROOT / "examples/first-50.csv"
    with opened(store, tmp_path / "f.db") as loop:
        send(loop.client, pd.read_csv(test)[:3].to_dict("records"), labels=[["bug"]] * 3)
    said = cli("learn", "--once", "--store", store, "--test", test).err
    assert all(words in said for words in ("As for v1:", "tickets.csv", "3 rows of first-50.csv have been corrected"))


def test_two_edits_at_once_do_not_overwrite_each_other(client):
    loop = Loop(client, None, None)
    seen = ok(client.get("/catalogue"))
    ok(loop.edit({"label": "bug", "description": "the first"}, revision=seen["revision"]))
    ok(loop.edit({"label": "login", "description": "the second"}, revision=seen["revision"]))
    late = loop.edit({"label": "bug", "description": "too late"}, revision=seen["revision"])
    assert refusal(late) == refusal(client.put("/catalogue", json=seen)) == (409, "edited_meanwhile")
    described = {one["label"]: one["description"] for one in ok(client.get("/catalogue"))["catalogue"]}
    assert (described["bug"], described["login"]) == ("the first", "the second")
    for entries in (
        [{"label": "Bug"}],
        [{"label": "bug", "parent": "login"}, {"label": "login", "parent": "bug"}],
        [{"label": "bug", "retired": "yes"}],
        [{"label": "bug", "descripton": ""}],
        [{"description": "no name"}],
    ):
        assert refusal(loop.edit(*entries)) == (422, "invalid_catalogue")
    assert ok(client.get("/catalogue"))["revision"] == 2


def test_a_failed_round_harms_nothing_and_says_why(taught, tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n1\n")
    progress = taught.learn(tmp_path / "other.csv", code=2)
    assert (progress["model_version"], progress["trainer"]["outcome"]) == ("v1", "failed")
    assert "other.csv" in progress["trainer"]["reason"]
    assert taught.learn()["trainer"]["reason"] is None


def test_an_export_that_comes_back_brings_only_peoples_tags(taught, tmp_path):
    table = taught.client.get("/queue/export").content
    with opened(tmp_path / "other", tmp_path / "other.db") as loop:
        assert ok(upload(loop.client, table, "?labels=labels")).items() >= {"queued": 500, "checked": 100}.items()
        assert list(pd.read_csv(io.BytesIO(loop.client.get("/queue/export").content))) == list(
            tagged_file(taught.client)[0]
        )


@pytest.mark.parametrize("as_table", [False, True])
def test_a_few_first_rows_are_read_as_many_would_be(loop, as_table):
    rows = pd.read_csv(INBOX).head(2).assign(plan=["free", "pro"], seats=[1, 2])
    ok(
        upload(loop.client, rows.to_csv(index=False))
        if as_table
        else loop.client.post("/queue", json={"instances": rows.to_dict("records")})
    )
    assert ok(loop.client.get("/queue")).items() >= {"texts": ["text"], "id_column": "ticket_id"}.items()
    assert list(take(loop.client, 1)[0]["instance"]) == list(rows)


def test_a_sigterm_that_lands_in_a_finaliser_still_ends_it():
    script = """
import signal, time
from jmllc.cli.console import exiting_on_sigterm
class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)
with exiting_on_sigterm():
    Garbage()
    for _ in range(200):
        time.sleep(0.05)
    print("went on")
"""
    assert run(sys.executable, "-c", script) == ""


def test_an_answer_is_learned_while_the_queue_is_being_ordered(store, tmp_path, monkeypatch):
    database, seen = str(tmp_path / "feedback.db"), []

    def slow_choice(*given):
        send(loop.client, ["a row that comes meanwhile"], labels=[["bug"]])
        chosen = choose(*given)
        seen.append(loop.model.card["data"].get("feedback", {}).get("corrections"))
        return chosen

    monkeypatch.setattr("jmllc.loop.trainer.choose", slow_choice)
    monkeypatch.setattr("jmllc.loop.trainer.ORDERING_SECONDS", 0)
    with opened(store, database) as loop:
        ok(upload(loop.client, INBOX.read_bytes()))
        trainer = Trainer([], Training.of({"feedback": database}), store, Pace(), Listener())
        with trainer.opened():
            trainer.step()
    assert seen == [1]
