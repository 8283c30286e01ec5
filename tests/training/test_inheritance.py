"""A store remembers its job: the files, the options and the database."""

import json
import shutil

import numpy as np
import pytest

import jmllc
from jmllc.store.versions import Store
from tests.generated import frame, problem, tickets
from tests.release.contract import HERE
from tests.release.record import tables
from tests.support import cli

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with two files of one table, a test file and the default store."""
    monkeypatch.chdir(tmp_path)
    table = frame(*problem(rows=200))
    for name, rows in {"a.csv": table[:100], "b.csv": table[100:150], "test.csv": table[150:]}.items():
        rows.to_csv(name, index=False)
    return tmp_path


def card(*arguments, code=0):
    return json.loads(cli("train", *arguments, "--json", code=code).out)


def test_a_bare_train_repeats_the_job_from_any_folder_and_says_so_once(folder, monkeypatch):
    options = [
        "--labels",
        "y*",
        "--ignore",
        "x0",
        "--optimize",
        "macro-f1",
        "--kernel",
        "rbf",
        "--lambda2",
        "3",
        "--seed",
        "4",
        "--test",
        "test.csv",
    ]
    first = card("a.csv", "b.csv", *options)
    assert card("--skip-unchanged")["skipped"]
    (folder / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    outcome = cli("train", "--store", "../model_store", "--json")
    [line] = [line for line in outcome.err.splitlines() if "v1" in line]
    assert all(word in line for word in ("a.csv", "b.csv", "--ignore x0", "--optimize macro-f1", "test.csv"))
    second = json.loads(outcome.out)
    assert all(second[part] == first[part] for part in ("data", "settings", "estimate", "test"))


def test_a_given_option_replaces_its_own_and_fresh_drops_all():
    card("a.csv", "--labels", "y*", "--optimize", "hamming", "--landmarks", 30, "--test", "test.csv")
    second = card("b.csv", "--solver", "eigen", "--test", "")
    assert (second["settings"]["optimize"], second["settings"]["landmarks"], second["test"]) == ("hamming", None, None)
    assert card()["data"]["name"] == "b.csv"
    assert "--labels" in cli("train", "a.csv", "--fresh", code=2).err
    assert "name the file" in cli("train", "--fresh", code=2).err
    assert card("a.csv", "--labels", "y*", "--fresh")["settings"]["optimize"] == "micro-f1"


def test_neither_a_declined_job_nor_one_that_was_rolled_back_is_inherited():
    card("a.csv", "--labels", "y*", "--kernel", "linear")
    card("b.csv", "--seed", 2)
    cli("models", "rollback")
    card("b.csv", "--ignore", "x0", "--seed", 3, code=3)
    third = card()
    assert (third["data"]["name"], third["settings"]["seed"]) == ("a.csv", 0)


@pytest.mark.parametrize("has_other_columns", [True, False])
def test_data_of_another_kind_inherits_nothing(has_other_columns):
    card("a.csv", "--labels", "y*", "--optimize", "hamming", "--test", "test.csv")
    other = tickets(60) if has_other_columns else frame(*problem()).rename(columns=lambda name: name.replace("y", "z"))
    other.to_csv("other.csv", index=False)
    found = card("other.csv", "--labels", "tags" if has_other_columns else "z*", "--force")
    assert (found["settings"]["optimize"], found["test"]) == ("micro-f1", None)


def test_a_file_that_has_gone_is_named_and_a_frame_is_not_remembered(folder):
    card("a.csv", "--labels", "y*", "--test", "test.csv", "--preset", "paper")
    (folder / "test.csv").unlink()
    assert "--test ''" in cli("train", code=2).err
    (folder / "a.csv").unlink()
    assert "a.csv, which has gone" in cli("train", code=2).err
    assert "the sample is not used" in cli("train", "--or-sample").err
    assert jmllc.train(frame(*problem()), store="model_store", test="").card["settings"]["preset"] == "paper"
    with pytest.raises(ValueError, match="v2 learned from the frame"):
        jmllc.train(store="model_store")


def test_an_edited_file_of_descriptions_is_read_again_and_a_file_of_labels_is_found(folder, monkeypatch):
    table = tickets(60).assign(id=[f"T{at}" for at in range(60)])
    table[["id", "text"]].to_csv("texts.csv", index=False)
    table[["id", "tags"]].to_csv("tags.csv", index=False)
    (folder / "words.csv").write_text("label,description\nlogin,password\n")
    card("texts.csv", "--labels", "tags.csv", "--id", "id", "--label-descriptions", "words.csv")
    (folder / "words.csv").write_text("label,description\nlogin,signing in\n")
    monkeypatch.chdir("model_store")
    assert jmllc.train(store=".").catalogue.descriptions == {"login": "signing in"}


@pytest.mark.parametrize("release", ["format-1", "format-2", "format-3"])
def test_an_earlier_releases_store_gives_what_its_model_records(release, folder):
    shutil.copytree(HERE / "models" / release / "linear", "model_store")
    assert "v1 learned from train.csv" in cli("train", code=2).err
    tables()["linear"][0].head(60).to_csv("train.csv", index=False)
    found = card()
    assert (found["data"]["name"], found["settings"]["loss"]) == ("train.csv", "logistic")


def test_skip_unchanged_promotes_the_match_unless_a_person_has_replaced_it(folder):
    def current_after_training():
        card("a.csv", "--labels", "y*", "--preset", "paper", "--skip-unchanged")
        return Store(folder / "model_store").current()

    good, bad = (folder / "a.csv").read_bytes(), frame(*problem(rows=100))
    bad[bad.columns[-1]] = np.random.default_rng(0).permutation(bad[bad.columns[-1]])
    assert current_after_training() == "v1"
    bad.to_csv("a.csv", index=False)
    assert current_after_training() == "v2"
    (folder / "a.csv").write_bytes(good)
    assert current_after_training() == "v1"
    for by_hand in (["rollback"], ["promote", "v2"]):
        cli("models", *by_hand)
        assert current_after_training() == "v2"
        cli("models", "promote", "v1")
    assert Store(folder / "model_store").versions() == ["v1", "v2"]


def test_a_copied_project_uses_its_own_files_and_a_store_that_is_moved_alone_keeps_the_old(folder, tmp_path_factory):
    card("a.csv", "--labels", "y*", "--preset", "paper", "--store", "store")
    copy = shutil.copytree(folder, tmp_path_factory.mktemp("copy") / "project")
    shutil.copy("b.csv", copy / "a.csv")
    assert card("--store", copy / "store")["data"]["rows"] == 50
    assert card("--store", shutil.move("store", tmp_path_factory.mktemp("alone")))["data"]["rows"] == 100
