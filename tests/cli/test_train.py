import hashlib
import json
import shlex
import subprocess

import pandas as pd
import pytest

from jmllc import load
from jmllc.store.versions import Store
from tests.generated import csv_file
from tests.support import JMLLC, clean_environment, cli


@pytest.fixture
def train(tmp_path):
    def run(data, *options, code=0):
        return cli(
            "train", data, "--labels", "y*", "--preset", "paper", "--store", tmp_path / "store", *options, code=code
        )

    return run


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def test_the_card_records_what_makes_a_result_citable(train, store, tmp_path):
    data, test = csv_file(tmp_path / "a.csv"), csv_file(tmp_path / "test.csv", seed=1)
    train(data, "--test", test, "--lambda2", 0.7)
    summary = cli("models", "show", "--store", store.root).out
    assert all(words in summary for words in ("leave-one-out", "with S = I", "base rates", "0/0", "test (120 rows)"))
    card = store.card("v1")
    assert card == json.loads(cli("models", "show", "--store", store.root, "--json").out)
    assert card["data"]["digest"] == hashlib.sha256(data.read_bytes()).hexdigest()
    assert (card["settings"]["lambda2"], card["libraries"]["jmllc"]) == (0.7, cli("--version").out.split()[1])
    evaluated = json.loads(cli("evaluate", test, "--store", store.root, "--json").out)
    assert (evaluated["model_version"], evaluated["micro_f1"]) == ("v1", card["test"]["micro_f1"])


def test_train_leads_with_the_answer_within_a_screen(train, tmp_path):
    said = train(csv_file(tmp_path / "a.csv", rows=400, features=60, labels=40))
    assert len((said.out + said.err).splitlines()) <= 24
    assert all(words in said.out for words in ("Features", "the baseline", "unaided", "Weakest labels", "Next, "))
    assert not any(words in said.out for words in ("lambda", "S = I"))


def test_skip_unchanged_neither_retrains_nor_undoes_a_rollback(train, store, tmp_path):
    data = csv_file(tmp_path / "a.csv")
    for options in ([], [], ["--lambda2", 2]):
        train(data, "--skip-unchanged", *options)
    cli("models", "rollback", "--store", store.root)
    assert "but is not current" in train(data, "--skip-unchanged", "--lambda2", 2).err
    assert (store.versions(), store.current()) == (["v1", "v2"], "v1")
    train(csv_file(data, seed=1), "--skip-unchanged")
    assert store.current() == "v3"


def test_the_gate_promotes_only_what_is_better_and_breaks_no_client(train, store, tmp_path):
    small, large = csv_file(tmp_path / "small.csv", rows=15), csv_file(tmp_path / "large.csv", rows=600)
    gate = "--test", csv_file(tmp_path / "test.csv", rows=500, seed=1), "--promote-if-better"
    train(small, *gate)
    assert "does not beat" in train(small, *gate, code=3).err
    table = pd.read_csv(large)
    for changed, cause in [
        (table.drop(columns="y3"), "labels removed"),
        (table[["x1", "x0", *table.columns[2:]]], "reordered"),
    ]:
        changed.to_csv(tmp_path / "changed.csv", index=False)
        assert cause in train(tmp_path / "changed.csv", *gate, code=3).err
    assert store.current() == "v1"
    train(large, *gate, "--optimize", "hamming")
    assert store.current() == "v5"
    assert "BREAKS THE CLIENTS" in cli("models", "promote", "v3", "--store", store.root).err


def test_rows_shared_with_the_test_file_are_reported(train, tmp_path):
    data = csv_file(tmp_path / "a.csv")
    pd.concat([pd.read_csv(data, dtype=str)[:7], pd.read_csv(csv_file(tmp_path / "b.csv", seed=1))]).to_csv(
        tmp_path / "b.csv", index=False
    )
    assert "7 rows of b.csv are also in the training data" in train(data, "--test", tmp_path / "b.csv").err


def test_a_faulty_test_file_stores_nothing(train, store, tmp_path):
    (tmp_path / "test.csv").write_text("x0,y0\n1,1\n")
    assert "missing" in train(csv_file(tmp_path / "a.csv"), "--test", tmp_path / "test.csv", code=2).err
    assert not store.versions()


def test_models_list_promote_and_prune(train, store, tmp_path):
    for options in ([], ["--no-promote"], ["--no-promote"]):
        train(csv_file(tmp_path / "a.csv"), *options)
    lines = cli("models", "list", "--store", store.root).out.splitlines()
    assert [line.split()[0] for line in lines[1:]] == ["*", "v2", "v3"]
    assert cli("models", "prune", "--keep", 1, "--store", store.root).out == "Removed v2.\n"
    assert "It has: v1, v3" in cli("models", "promote", "v2", "--store", store.root, code=2).err


def test_names_cannot_drive_the_terminal(train, tmp_path):
    pd.read_csv(csv_file(tmp_path / "a.csv")).rename(columns={"y0": "y\x1b[2J[bold]"}).to_csv(
        tmp_path / "a.csv", index=False
    )
    summary = train(tmp_path / "a.csv").out + cli("models", "show", "--store", tmp_path / "store").out
    assert "\x1b" not in summary
    assert "y\\x1b[2J[bold]" in summary


def test_names_that_the_terminal_cannot_spell_do_not_end_the_job(pumps, tmp_path):
    (tmp_path / "data.csv").write_text(pumps.read_text().replace("leak", "漏れ"), encoding="utf-8")
    command = [*JMLLC, "train", "data.csv", "--labels", "faults", "--preset", "paper"]
    done = subprocess.run(command, cwd=tmp_path, env=clean_environment(PYTHONIOENCODING="ascii"), capture_output=True)
    assert done.returncode == 0, done.stderr
    assert load(tmp_path / "model_store").label_names[-1] == "漏れ"


@pytest.mark.parametrize("redirect", ["", "2>&1"])
def test_a_reader_that_leaves_does_not_stop_the_job(redirect, store, tmp_path):
    job = shlex.join([*JMLLC, "train", str(csv_file(tmp_path / "a.csv")), "--labels", "y*", "--store", str(store.root)])
    subprocess.run(f"{job} {redirect} | true", shell=True, env=clean_environment(), check=True)
    assert store.current() == "v1"
