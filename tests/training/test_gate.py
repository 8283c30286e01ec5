"""What keeps a new model from becoming the current one, under each way of training."""

import copy
import os
import pty
import shutil
import subprocess
from dataclasses import replace

import pandas as pd
import pytest

import jmllc
from jmllc.commands import TrainOptions
from jmllc.data.read_options import ReadOptions
from jmllc.data.training_data import open_data, read_dataset
from jmllc.store.versions import Store
from jmllc.training.gate import _clearly_worse
from jmllc.training.pipeline import train
from tests.feedback.clients import INBOX, TICKETS, local_client, review, upload
from tests.generated import frame, problem
from tests.support import JMLLC, ROOT, clean_environment, cli, teaching

PUMPS = ROOT / "examples/pumps.csv", "--labels", "faults", "--preset", "paper"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    cli(
        "train", TICKETS, "--labels", "tags", "--kernel", "linear", "--store", store := tmp_path_factory.mktemp("store")
    )
    return store


@pytest.fixture
def store(trained, tmp_path):
    return Store(shutil.copytree(trained, tmp_path / "store"))


def check_rows(store, database, count):
    with local_client(store.root, database) as client:
        upload(client, INBOX.read_bytes())
        review(client, count)


def test_a_model_that_would_break_clients_is_stored_and_needs_force(store):
    assert "would break the clients of v1" in cli("train", *PUMPS, "--store", store.root, code=3).err
    with pytest.raises(jmllc.DeclinedError, match=r"Did not promote v3.*`force=True`") as declined:
        jmllc.train(PUMPS[0], labels="faults", preset="paper", store=store.root)
    assert "leak" in jmllc.load(store.root, declined.value.version).label_names
    with pytest.raises(jmllc.DeclinedError):
        jmllc.save(jmllc.JMLLC().fit(*problem()), store.root)
    cli("train", *PUMPS, "--store", store.root, "--skip-unchanged", code=3)
    assert (store.current(), store.versions()) == ("v1", ["v1", "v2", "v3", "v4"])
    cli("train", *PUMPS, "--store", store.root, "--skip-unchanged", "--force")
    assert store.current() == "v3"


@pytest.mark.parametrize(("answer", "code", "current"), [(b"y\n", 0, "v2"), (b"\n", 3, "v1")])
def test_at_a_terminal_it_asks(store, answer, code, current):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, answer)
    command = [*JMLLC, "train", *PUMPS, "--store", store.root]
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=clean_environment()
    ) as process:
        os.close(terminal)
        shown = b""
        try:
            while piece := os.read(keyboard, 4096):
                shown += piece
        except OSError:  # which is how Linux says that the program has closed its terminal
            pass
    os.close(keyboard)
    assert (b"[y/N]" in shown, process.returncode, store.current()) == (True, code, current)


def test_the_bundled_sample_never_blocks(tmp_path):
    cli("train", "--or-sample", "--preset", "paper", "--store", tmp_path)
    cli("train", TICKETS, "--labels", "tags", "--store", tmp_path)
    assert jmllc.load(tmp_path).card["settings"]["preset"] == "auto"


def test_a_plain_train_keeps_the_corrections_and_dropping_them_needs_force(store, tmp_path):
    check_rows(store, tmp_path / "f.db", 20)
    train = "train", TICKETS, "--store", store.root
    cli(*train)
    assert store.load().card["data"]["feedback"]["corrections"] == 20
    for options in (["--feedback", ""], ["--fresh", "--labels", "tags"]):
        assert "would forget 20 corrections" in cli(*train, *options, code=3).err
    cli(*train, "--feedback", "", "--force")
    cli(*train)
    assert "feedback" not in store.load().card["data"]


def test_an_older_copy_of_the_database_is_noticed_however_it_has_grown(store, tmp_path):
    database, learn = tmp_path / "f.db", ("learn", "--once", "--store", store.root)
    check_rows(store, database, 60)
    shutil.copy(database, tmp_path / "backup.db")
    check_rows(store, database, 20)
    cli(*learn)
    shutil.copy(tmp_path / "backup.db", database)
    for count in (1, 20):
        check_rows(store, database, count)
        assert "would forget 20 corrections" in cli(*learn, code=3).err
    assert store.current() == "v2"
    cli(*learn, "--force")
    check_rows(store, database, 1)
    cli(*learn)
    assert store.load().card["data"]["feedback"]["corrections"] == 82


def test_learn_may_not_lose_rows_unless_people_have_withdrawn_them(tmp_path):
    table, store, database = pd.read_csv(TICKETS), Store(tmp_path / "store"), tmp_path / "f.db"
    table[:20].to_csv(tmp_path / "a.csv", index=False)
    table[20:].to_csv(tmp_path / "b.csv", index=False)
    cli(
        "train", tmp_path / "a.csv", tmp_path / "b.csv", "--labels", "tags", "--kernel", "linear", "--store", store.root
    )
    check_rows(store, database, 150)
    learn = "learn", "--once", "--store", store.root
    assert "rows that v1 learned from a.csv, b.csv" in cli(*learn, tmp_path / "a.csv", code=3).err
    cli(*learn)
    assert store.load().card["data"]["rows"] == 300
    cli("feedback", "retract", "--source", "", "--feedback", database)
    cli(*learn)
    assert store.load().card["data"]["rows"] == 150


def test_a_feature_that_copies_a_label_blocks_until_a_person_accepts_it(tmp_path):
    table, options = frame(*problem()), {"labels": "y*", "preset": "paper", "store": tmp_path}
    with pytest.warns(jmllc.ReadingWarning, match="copies the label"):  # noqa: PT031
        with pytest.raises(jmllc.DeclinedError, match="rests on 'copy'"):
            jmllc.train(table.assign(copy=table["y0"]), **options)
        assert Store(tmp_path).current() is None
        jmllc.train(table.assign(copy=table["y0"]), **options, force=True)
        jmllc.train(table.assign(copy=table["y0"])[1:], **options)
    assert Store(tmp_path).current() == "v3"


def test_the_test_rows_that_a_model_has_learned_do_not_win_it_a_promotion(tmp_path):
    table = frame(*problem(rows=200))
    options = {"labels": "y*", "preset": "paper", "store": tmp_path, "test": table[100:]}
    jmllc.train(table[:100], **options)
    with pytest.raises(jmllc.DeclinedError, match="neither has learned"):
        jmllc.train(table, **options, promote_if_better=True)


def test_a_current_model_that_cannot_be_read_needs_force_everywhere(store):
    check_rows(store, store.root / "feedback.db", 5)
    (store.root / "v1/model.joblib").write_bytes(b"damaged")
    for command in (["train"], ["learn", "--once"]):
        assert "v1, which cannot be read" in cli(*command, "--store", store.root, code=3).err
    teach = [*JMLLC, "teach", "--store", store.root, "--port", "0", "--no-browser"]
    refused = subprocess.run(teach, env=clean_environment(), capture_output=True, text=True, timeout=100)
    assert (refused.returncode, "--force" in refused.stderr) == (3, True), refused.stderr
    with teaching(store.root, "--force") as (_, client):
        assert client.get("/model").json()["card"]["data"]["rows"] == 155


def test_neither_copies_of_rows_nor_a_telling_word_count_as_a_leak(tmp_path):
    jmllc.train(pd.concat([frame(*problem(rows=60))] * 4), labels="y*", preset="paper", store=tmp_path / "copies")
    (file := tmp_path / "words.svm").write_text(
        "".join(f"{at % 2} {1 + at % 2}:1 {3 + at % 7}:1\n" for at in range(40))
    )
    assert "copies the label" in cli("train", file, "--preset", "paper", "--store", tmp_path / "words").err


def test_starting_over_does_not_drop_corrections_that_no_model_has_learned_yet(store, tmp_path):
    check_rows(store, database := tmp_path / "f.db", 3)
    train = "train", TICKETS, "--labels", "tags", "--fresh", "--store", store.root
    assert "leave the store's database behind" in cli(*train, code=3).err
    cli(*train, "--feedback", database)
    assert store.load().card["data"]["feedback"]["corrections"] == 3


@pytest.mark.parametrize(("method", "is_declined"), [("leave-one-out", False), ("5 stratified folds", True)])
def test_folds_may_fall_a_little_below_an_earlier_leave_one_out_figure(method, is_declined, tmp_path):
    rows = frame(*problem(rows=1500))
    rows.assign(y0=rows["y0"].where(rows.index % 9 > 0)).to_csv(tmp_path / "rows.csv", index=False)
    dataset = read_dataset(
        open_data([tmp_path / "rows.csv"], options := ReadOptions(labels="y*", blank_labels="unknown")), options
    )
    trained = train(dataset, TrainOptions(kernel="linear"))
    earlier = replace(trained.model(), card=copy.deepcopy(trained.card))
    earlier.card["estimate"]["method"] = method
    earlier.card["estimate"]["measures"]["micro_f1"] += 0.035
    assert bool(_clearly_worse(trained, earlier)) == is_declined
