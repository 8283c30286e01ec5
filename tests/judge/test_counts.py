"""Counts, against true labels that the model has not seen."""

import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import jmllc
from jmllc.core.shares import Moments, Sample, estimated_shares
from jmllc.errors import InputError
from tests.feedback.clients import local_client
from tests.support import JMLLC, ROOT, clean_environment, cli

NAMES = ["a", "b", "rare"]


def population(rows, seed, signal=3.0):
    """Three labels that rise with x, y and z."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 3))
    Y = random.random((rows, 3)) < expit(signal * X - np.array([0.5, 1, 2]) * max(signal, 1.5))
    return pd.DataFrame(X, columns=list("xyz")).assign(**dict(zip(NAMES, Y.T.astype(int), strict=True)))


def features(rows):
    return rows.drop(columns=NAMES)


def covers(counts, truth):
    return truth[NAMES].sum().between(*(counts.set_index("label")[bound][NAMES] for bound in ("low", "high")))


@pytest.fixture(scope="module")
def everything():
    return population(3000, 0)


@pytest.fixture(scope="module")
def store(everything, tmp_path_factory):
    store = tmp_path_factory.mktemp("counting")
    jmllc.train(everything[:200], labels=NAMES, store=store)
    return store


@pytest.mark.parametrize("size", [50, 200])
@pytest.mark.parametrize("signal", [0, 3])
def test_intervals_cover_the_truth_although_the_probabilities_are_too_high(size, signal):
    random, repeats = np.random.default_rng(0), 400
    offsets = np.repeat([-1, -3, -6], repeats)
    x = random.normal(size=(size + 1500, len(offsets)))
    y = random.random(x.shape) < expit(signal * x + offsets)
    p, known = expit(2 * x + offsets + 1.5), np.ones(x.shape, bool)
    unchecked = Moments.of(p[size:], known[size:], np.zeros(1500, int), 1)
    _, low, high = estimated_shares(unchecked, Sample(p[:size], y[:size], known[:size], np.zeros(size, int)))
    truth = y[size:].mean(axis=0)
    assert ((low <= truth) & (truth <= high)).reshape(3, repeats).mean(axis=1).min() >= 0.92
    assert (high - low).mean() < 2.5 / np.sqrt(size) / 2


@pytest.mark.filterwarnings("ignore:.*unlike any in training")
@pytest.mark.parametrize("signal", [0.0, 3.0])
def test_trained_models_count_fresh_rows_from_fifty_training_rows(signal):
    covered = []
    for seed in range(10):
        rows = population(1050, seed, signal)
        rows.loc[0, NAMES] = 1
        covered += list(covers(jmllc.count(jmllc.train(rows[:50], labels=NAMES), features(rows[50:])), rows[50:]))
    assert np.mean(covered) >= 0.9


@pytest.mark.filterwarnings("ignore:.*unlike any in training")
@pytest.mark.parametrize("values", [4, 20])
def test_new_rows_with_a_training_rows_features_are_not_taken_for_checked(values):
    def survey(rows, seed):
        random = np.random.default_rng(seed)
        x, y = random.integers(0, values, (2, rows))
        Y = random.random((3, rows)) < 0.1 + 0.7 * x / values
        return pd.DataFrame({"x": x, "y": y} | dict(zip(NAMES, Y.astype(int), strict=True)))

    model = jmllc.train(survey(300, 0), labels=NAMES)
    fresh = [survey(100, seed) for seed in range(1, 31)]
    counts = [jmllc.count(model, features(rows)) for rows in fresh]
    assert np.mean(list(map(covers, counts, fresh))) >= 0.92
    assert {one.attrs["checked_rows"] for one in counts} == {0}


def test_training_rows_and_tagged_rows_count_as_they_are(store, everything):
    for rows, data in ((everything[:200], features(everything[:200])), (everything, everything)):
        counts = jmllc.count(store, data)
        assert [list(counts[name]) for name in ("low", "count", "high")] == [list(rows[NAMES].sum())] * 3


def test_a_training_row_does_not_answer_for_its_copies(store, everything):
    counts = jmllc.count(store, pd.concat([features(everything[:1])] * 50))
    assert counts.attrs["checked_rows"] == 1


def test_the_stated_number_of_further_random_rows_halves_the_intervals(store, everything):
    before = jmllc.count(store, features(everything))
    tagged = everything.astype(float)
    tagged.loc[200 + before.attrs["random_rows_to_halve"] :, NAMES] = np.nan
    after = jmllc.count(store, tagged)
    assert covers(before, everything).all()
    assert covers(after, everything).all()
    assert (after.high - after.low).sum() / (before.high - before.low).sum() == pytest.approx(0.5, abs=0.1)


def test_a_month_in_which_a_rate_doubles_shows_it(store):
    usual, pool = population(2000, 1), population(9000, 2)
    tagged = round(2 * 1000 * usual.b.mean())
    march = pd.concat([pool[pool.b == 1][:tagged], pool[pool.b == 0][: 1000 - tagged]])
    rows = pd.concat([usual.assign(sent="13/02/2026"), march.assign(sent="01/03/2026")])
    before, after = jmllc.count(store, features(rows), by="sent:month").query("label == 'b'").itertuples()
    assert (before.group, after.group) == ("2026-02", "2026-03")
    assert after.low <= tagged <= after.high
    assert after.low / after.rows > before.share


@pytest.mark.parametrize(
    ("period", "groups"),
    [("week", ["2026-W14", "2026-W53"]), ("quarter", ["2026-Q1", "2027-Q1"]), ("year", ["2026", "2027"])],
)
def test_periods(store, everything, period, groups):
    rows = features(everything[:3]).assign(sent=["2027-01-01", "2026-03-31T23:00", None])
    assert list(jmllc.count(store, rows, by=f"sent:{period}").group[:3]) == ["", *groups]


@pytest.mark.parametrize(
    ("by", "cause"), [("x", "over 1,000 groups"), ("sent", "not a column"), ("word:month", "no date")]
)
def test_a_wrong_grouping_is_refused(store, everything, by, cause):
    with pytest.raises(InputError, match=cause):
        jmllc.count(store, features(everything).assign(word="soon"), by=by)


def test_a_blank_list_that_could_mean_no_labels_is_refused_until_it_is_explained():
    model = jmllc.train(ROOT / "examples/pumps.csv", labels="faults")
    rows = pd.read_csv(ROOT / "examples/pumps-test.csv")
    with pytest.raises(InputError, match="two things"):
        jmllc.count(model, rows)
    counts = jmllc.count(model, rows, blank_labels="no").set_index("label")
    assert counts["low"].to_dict() == counts["high"].to_dict() == rows.faults.str.get_dummies(";").sum().to_dict()
    unknown = jmllc.count(model, rows, blank_labels="unknown").attrs
    assert (unknown["checked_rows"], unknown["random_rows"]) == (rows.faults.count(), 450)


def test_rows_that_jmllc_chose_correct_nothing(everything):
    sheet = everything[:200].assign(jmllc_suggested="a")[[*"xyz", "jmllc_suggested", *NAMES]]
    with pytest.warns(UserWarning, match="checked at random"):
        counts = jmllc.count(jmllc.train(sheet, labels=NAMES), features(everything))
    assert list(counts.low) == list(sheet[NAMES].sum())
    assert list(counts.high - counts.low) == [2800] * 3


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_the_command_prints_and_writes_the_same_table(store, everything, tmp_path, ending):
    features(everything).assign(team=["=red", "blue"] * 1500).to_csv(data := tmp_path / "rows.csv", index=False)
    arguments = "count", data, "--store", store, "--by", "team"
    expected = pd.DataFrame(json.loads(cli(*arguments, "--json").out)["counts"])
    assert f"{expected['count'][0]:,}" in cli(*arguments).out
    cli(*arguments, "-o", output := tmp_path / f"counts.{ending}")
    read = {
        "csv": lambda: pd.read_csv(output).replace("'=red", "=red"),
        "xlsx": lambda: pd.read_excel(output, engine="calamine"),
        "parquet": lambda: pd.read_parquet(output),
        "jsonl": lambda: pd.read_json(output, lines=True),
    }
    pd.testing.assert_frame_equal(read[ending](), expected, check_dtype=False)


def test_only_the_queues_random_rows_correct_its_counts(everything, tmp_path):
    sheet = everything[:100].assign(jmllc_suggested="a")[[*"xyz", "jmllc_suggested", *NAMES]]
    jmllc.train(sheet, labels=NAMES, store=tmp_path / "store")
    rows = everything[100:1100].assign(team=["red", "blue"] * 500)
    truth = {row.x: [name for name in NAMES if getattr(row, name)] for row in rows.itertuples()}
    with local_client(tmp_path / "store", tmp_path / "feedback.db") as client:
        client.post("/queue", json={"instances": features(rows).to_dict("records")}).raise_for_status()

        def check(**options):
            taken = client.post("/queue/next", json=options).json()["rows"]
            instances = [row["instance"] for row in taken]
            labels = [truth[row["x"]] for row in instances]
            client.post("/feedback", json={"instances": instances, "labels": labels}).raise_for_status()
            return client.get("/queue/counts").json()

        first = check(rows=9)
        assert (first["checked_rows"], first["random_rows"]) == (9, 0)
        assert {line["high"] - line["low"] for line in first["counts"]} == {991}
        second = check(rows=300, random=True)
        assert (second["checked_rows"], second["random_rows"]) == (309, 300)
        assert max(line["high"] - line["low"] for line in second["counts"]) < 120
        # The queue draws unseeded, so the bound is wider than the interval.
        for line in second["counts"]:
            assert abs(line["count"] - rows[line["label"]].sum()) <= 1.5 * (line["high"] - line["low"])
        by_team = client.get("/queue/counts?by=team").json()["counts"]
        assert [(line["group"], line["rows"]) for line in by_team[:2]] == [("blue", 500), ("red", 500)]
        assert "'team'" in client.get("/queue/counts?by=teem").json()["detail"][0]["msg"]


def test_a_nightly_job_pipes_rows_in_and_asks_for_the_version(store, everything, tmp_path):
    rows = features(everything[:5])
    command = [*JMLLC, "predict", "-", "--store", store, "--fields", "labels,model_version", "--output-format", "jsonl"]
    done = subprocess.run(
        command, input=rows.to_csv(index=False).encode(), env=clean_environment(), capture_output=True
    )
    expected = [{"labels": labels, "model_version": "v1"} for labels in jmllc.load(store).predict_labels(rows)]
    assert list(map(json.loads, done.stdout.splitlines())) == expected, done.stderr
    assert jmllc.load(store).tag(rows, fields="labels,model_version").to_dict("records") == expected
    with local_client(store, tmp_path / "feedback.db") as client:
        for body in (
            {"json": {"instances": rows.to_dict("records")}},
            {"content": rows.to_csv(index=False), "headers": {"content-type": "text/csv"}},
        ):
            assert client.post("/predict?fields=labels,model_version", **body).json()["predictions"] == expected


@pytest.mark.parametrize("fields", ["labels", "labels,unfamiliar"])
def test_a_models_own_guesses_are_not_taken_for_checked_tags(fields):
    rows = pd.read_csv(ROOT / "examples/pumps.csv").rename(columns={"faults": "labels"})
    model = jmllc.train(rows[:200], labels="labels")
    guessed = model.tag(rows[200:].drop(columns="labels"), keep="*", fields=fields)
    with pytest.raises(InputError, match=r"predicts|guesses"):
        jmllc.count(model, guessed, blank_labels="no")
    assert jmllc.count(model, guessed, labels="labels", blank_labels="no").attrs["checked_rows"] == 250


def test_blank_rows_that_training_learned_as_having_no_labels_are_asked_about():
    model = jmllc.train(file := ROOT / "examples/pumps.csv", labels="faults")
    with pytest.raises(InputError, match="two things"):
        jmllc.count(model, file)
    with pytest.warns(UserWarning, match="135 blank rows are training rows"):
        jmllc.count(model, file, blank_labels="unknown")


def test_rows_with_no_known_label_are_no_sample(everything):
    rows = everything[:600].astype(float)
    rows.loc[200:, NAMES] = np.nan
    counts = jmllc.count(jmllc.train(rows, labels=NAMES, blank_labels="unknown"), rows)
    assert (counts.attrs["checked_rows"], counts.attrs["random_rows"]) == (200, 200)


def test_a_label_that_arrives_after_the_random_checks_is_not_denied_by_them():
    random = np.random.default_rng(0)
    sampled = random.beta(0.2, 3, (200, 1))
    y = np.repeat([False, True], [1400, 400])[:, None]
    p = np.where(y, random.beta(4, 2, y.shape), random.beta(0.2, 3, y.shape))
    sample = Sample(sampled, np.zeros((200, 1), bool), np.ones((200, 1), bool), np.zeros(200, int))
    _, low, high = estimated_shares(Moments.of(p, np.ones(y.shape, bool), np.zeros(1800, int), 1), sample)
    assert low <= y.mean() <= high
