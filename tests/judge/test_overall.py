"""The promise for all tags together, and the rows that pass without review."""

import json

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from scipy.special import expit

import jmllc
from jmllc.core.targets import Targets
from jmllc.model.decisions import SCOPES, TARGETS
from jmllc.server.app import create_app
from jmllc.server.settings import Settings
from jmllc.training.cuts import fit_promise
from tests.generated import frame, tickets
from tests.judge.shop import products, sets
from tests.support import ROOT, cli

FORMAT_2 = ROOT / "tests/release/models/format-2/text"


def rare_labels(random, rows, labels=40):
    """Calibrated logits. A label has too few rows to prove itself alone."""
    logits = np.where(random.random((rows, labels)) < 0.04, random.normal(3, 2, (rows, labels)), -8)
    return logits, random.random(logits.shape) < expit(logits)


def fitted(logits, truth, groups=None, known=None):
    return fit_promise(
        logits, logits > 0, Targets.of(truth, known), np.arange(len(truth)) if groups is None else groups
    )


@pytest.mark.parametrize("target", [0.8, 0.9, 0.95])
def test_labels_that_cannot_prove_themselves_alone_keep_the_promise_together(target, random):
    later, _ = rare_labels(random, 20_000)
    shares, short = {scope: [] for scope in SCOPES}, 0
    for _ in range(20):
        promise = fitted(*rare_labels(random, 200))
        for scope in SCOPES:
            accepted = later >= promise.cuts_for(target, scope)
            shares[scope].append(expit(later[accepted]).sum() / expit(later).sum())
        short += accepted.any() and expit(later[accepted]).mean() < target - 0.01
    assert short <= 2
    assert np.mean(shares["overall"]) > np.mean(shares["each"]) + 0.4


def test_a_bad_label_is_not_carried_and_one_with_no_row_is_never_accepted(random):
    logits, truth = rare_labels(random, 600)
    truth[:, 0] &= random.random(600) < 0.5
    truth[:, 1], logits[:, 1] = False, -8
    promise = fitted(logits, truth)
    assert np.isinf(promise.cuts_for(0.9, "overall")[:2]).all()
    assert np.isfinite(promise.cuts_for(0.9, "overall")[2:]).mean() > 0.9
    assert np.isinf(promise.overall_cuts[:, 1]).all()


def test_a_higher_target_accepts_no_more(random):
    promise = fitted(*rare_labels(random, 400))
    assert promise.overall_cuts.shape == (len(TARGETS), 40)
    assert (promise.overall_cuts[1:] >= promise.overall_cuts[:-1]).all()
    assert (promise.row_cuts[:, 1:] >= promise.row_cuts[:, :-1]).all()


def test_copies_of_a_row_and_unchecked_cells_are_no_evidence(random):
    logits, truth = rare_labels(random, 15)
    copies = np.tile(np.arange(15), 30)
    assert np.isinf(fitted(logits[copies], truth[copies], groups=copies).cuts_for(0.95, "overall")).all()
    logits, truth = rare_labels(random, 400)
    known = np.broadcast_to(np.arange(400)[:, None] < 15, truth.shape)
    assert np.isinf(fitted(logits, truth, known=known).cuts_for(0.95, "overall")).all()


@pytest.mark.parametrize(("missed", "passes"), [(0.0, True), (0.3, False)])
def test_a_row_with_no_tag_passes_only_where_such_rows_had_none(missed, passes, random):
    logits = np.where(np.arange(400)[:, None] < 200, 6.0, -6.0) + random.normal(0, 0.5, (400, 1))
    promise = fitted(logits, (logits > 0) | (random.random((400, 1)) < missed))
    new = np.array([[6.0], [-6.0]])
    for scope in SCOPES:
        assert promise.passes(new, new > 0, 0.9, scope).tolist() == [True, passes]


@pytest.mark.parametrize("rows", [60, 300])
@pytest.mark.parametrize("scope", SCOPES)
def test_passed_rows_are_entirely_right_and_the_card_agrees_with_the_service(rows, scope):
    model, fresh = jmllc.train(tickets(rows), labels="tags"), tickets(1500, seed=1)
    for line in model.card["promise"]["overall" if scope == "overall" else "targets"][:3]:
        said = model.tag(fresh, precision=line["precision"], promise=scope)
        truth, passed = np.array(sets(fresh["tags"])), ~said["needs_review"].to_numpy()
        accepted = np.array(list(map(set, said["accepted"])))
        assert (said["accepted"] == said["labels"])[passed].all()
        assert np.sum((accepted == truth) & passed) >= line["precision"] * passed.sum()
        assert passed.mean() == pytest.approx(line["unreviewed"], abs=0.1)
        assert sum(map(len, accepted & truth)) / sum(map(len, truth)) == pytest.approx(line["recall"], abs=0.1)
        assert set().union(*accepted) == {label["label"] for label in line["accepted_labels"]}
    assert rows == 60 or passed.mean() > 0.7


def test_a_row_that_may_lack_a_tag_needs_review_though_all_its_tags_are_accepted(plain):
    """No feature shows `gift`, which a third of the rows have."""
    said = plain.tag(products(500, 5), precision=0.9, promise="overall", threshold=0.5)
    assert (said["accepted"] == said["labels"]).mean() > 0.5
    assert said["needs_review"].all()


@pytest.mark.parametrize("rows", [50, 200])
def test_noise_is_never_accepted(rows):
    for seed in range(4):
        random = np.random.default_rng(seed)
        noise = frame(random.standard_normal((rows + 300, 8)), (random.random((rows + 300, 6)) < 0.35) * 1)
        said = jmllc.train(noise[:rows], labels="y*").tag(noise[rows:], precision=0.8, promise="overall")
        assert not any(said["accepted"])
        assert said["needs_review"].all()


@pytest.mark.parametrize("known", [False, True])
def test_the_promise_holds_with_rules_and_known_labels(ruled, shop, known):
    found = jmllc.evaluate(ruled, shop / "test.csv", precision=0.9, promise="overall", known=known)["promise"]
    assert found["reached"] >= 0.9
    each = jmllc.evaluate(ruled, shop / "test.csv", precision=0.9, promise="each", known=known)["promise"]
    assert found["recall"] > each["recall"]


def test_the_route_kserve_and_the_command_agree(ruled_server, ruled, shop, tmp_path):
    rows, choice = products(40, 6), {"precision": 0.9, "promise": "overall"}
    rows.to_csv(tmp_path / "rows.csv", index=False)
    flags = "--model", "v2", "--precision", 0.9, "--promise", "overall", "--output-format", "jsonl"
    written = list(
        map(json.loads, cli("predict", tmp_path / "rows.csv", "--store", shop / "store", *flags).out.splitlines())
    )
    numbers = rows.filter(like="x").to_numpy().tolist()
    served = ruled_server.client.post("/predict", json={"instances": numbers, **choice}).json()["predictions"]
    assert [one["accepted"] for one in served] == [one["accepted"] for one in written]
    assert [one["accepted"] for one in served] != ruled.tag(rows, precision=0.9, promise="each")["accepted"].tolist()
    tensor = {"name": "features", "datatype": "FP64", "shape": [40, 6], "data": numbers}
    answer = ruled_server.client.post("/v2/models/jmllc/infer", json={"inputs": [tensor], "parameters": choice})
    outputs = {one["name"]: np.reshape(one["data"], one["shape"]) for one in answer.json()["outputs"]}
    assert outputs["accepted"].tolist() == [[name in one["accepted"] for name in ruled.label_names] for one in served]
    assert outputs["needs_review"].ravel().tolist() == [one["needs_review"] for one in served]


@pytest.mark.parametrize("choice", [{"promise": "overall"}, {"promise": "all", "precision": 0.9}])
def test_a_promise_that_means_nothing_is_refused(ruled_server, choice):
    answer = ruled_server.client.post("/predict", json={"instances": [[0] * 6], **choice})
    assert (answer.status_code, answer.json()["detail"][0]["type"]) == (422, "invalid_option")


def test_a_model_in_format_2_keeps_the_overall_promise_with_its_cuts_for_each_label():
    expected = json.loads((FORMAT_2 / "expected-trust.json").read_text())["accepted"]
    assert jmllc.load(FORMAT_2).tag(FORMAT_2 / "rows.csv", precision=0.5)["accepted"].tolist() == expected
    with TestClient(create_app(Settings(FORMAT_2))) as client:
        assert client.get("/model").json()["supports"] == {"precision": True, "overall": False, "known": True}


def test_every_interface_promises_overall_unless_it_is_told_otherwise(tmp_path):
    table, store = pd.read_csv(ROOT / "examples/pumps.csv"), tmp_path / "store"
    model = jmllc.train(table[:200], labels="faults", store=store)
    (rows := table[200:]).to_csv(file := tmp_path / "rows.csv", index=False)

    def accepted(**options):
        return model.tag(rows, precision=0.9, fields=["accepted"], **options)["accepted"].tolist()

    assert accepted() == accepted(promise="overall") != accepted(promise="each")
    printed = cli("predict", file, "--precision", 0.9, "--store", store, "--output-format", "jsonl").out
    assert [json.loads(line)["accepted"] for line in printed.splitlines()] == accepted()
    with TestClient(create_app(Settings(store))) as client:
        served = client.post("/predict?precision=0.9", content=file.read_bytes(), headers={"Content-Type": "text/csv"})
    assert [row["accepted"] for row in served.json()["predictions"]] == accepted()
    assert jmllc.evaluate(model, rows, precision=0.9)["promise"]["accepted"] == sum(map(len, accepted()))


@pytest.mark.parametrize("flipped", [0, 0.25])
def test_a_model_accepts_nothing_at_a_target_that_its_test_rows_contradict(flipped, random, tmp_path):
    X = random.normal(size=(800, 4))
    Y = X[:, :3] + 0.2 * random.normal(size=(800, 3)) > 0
    Y[400:] ^= random.random((400, 3)) < flipped
    table, train, test = frame(X, Y), tmp_path / "train.csv", tmp_path / "test.csv"
    table[:400].to_csv(train, index=False)
    table[400:].to_csv(test, index=False)
    cli("train", train, "--labels", "y*", "--store", tmp_path / "untested")
    judged = cli("evaluate", test, "--precision", 0.9, "--store", tmp_path / "untested").out
    trained = cli("train", train, "--labels", "y*", "--test", test, "--store", tmp_path / "tested").out
    summary = trained[: trained.index("Model v1")]
    assert judged.startswith("The promise does not hold") == ("The promise does not hold" in summary) == bool(flipped)
    assert ("On the test rows it applied" in trained) != bool(flipped)

    model = jmllc.load(tmp_path / "tested")
    usual, low = (model.tag(table[400:], precision=at, fields=["accepted", "needs_review"]) for at in (0.9, 0.6))
    assert any(low["accepted"])
    assert any(usual["accepted"]) != bool(flipped)
    assert usual["needs_review"].all() == bool(flipped)
    assert (model.card["promise"]["overall"][1]["recall"] == 0) == bool(flipped)
    before = jmllc.evaluate(jmllc.load(tmp_path / "untested"), test, precision=0.9)["promise"]
    assert model.card["test"]["promise"]["reached"] == before["reached"]
