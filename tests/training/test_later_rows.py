"""The card and the promise answer for rows that arrive later, and a later date is no reason for a review."""

import numpy as np
import pandas as pd
import pytest

import jmllc
from jmllc.store.versions import Store
from tests.generated import tickets
from tests.support import cli

pytestmark = pytest.mark.filterwarnings("ignore::jmllc.ReadingWarning")


def hours(count, start="2024-01-01"):
    return pd.date_range(start, periods=count, freq="h")


def heated(random, rows, **columns):
    heat = random.normal(size=rows)
    return pd.DataFrame({"heat": heat, "load": random.normal(size=rows), "hot": heat > 0.3, **columns})


def precision_and_recall(model, later, target=0.9):
    found = jmllc.evaluate(model, later, precision=target)["promise"]
    return found["reached"], found["recall"]


@pytest.mark.parametrize(
    ("name", "cells", "is_shuffled", "is_time"),
    [
        ("created_at", hours(90).astype(str), True, True),
        ("DateReceived", hours(90).strftime("%d %b %Y %H:%M"), True, True),
        ("Erstellt am", hours(90).astype(str), True, True),
        ("updated", hours(90).astype(str), True, True),
        ("created_utc", 1_700_000_000 + np.arange(90) ** 2, True, True),
        ("timestamp", 1_700_000_000_000 + np.arange(90) ** 2, False, True),
        ("hetki", hours(90).astype(str), False, True),
        ("hetki", hours(90).astype(str)[::-1], False, True),
        ("hetki", hours(90).astype(str), True, False),
        ("date_of_birth", hours(90).astype(str), False, False),
        ("due", hours(90).astype(str), False, False),
        ("time", np.arange(90) ** 1.5, True, False),
        ("order_total", 40_000.5 + np.arange(90) ** 2, True, False),
    ],
)
def test_an_arrival_time_is_found_by_its_name_or_its_order(random, name, cells, is_shuffled, is_time):
    table = heated(random, 90, **{name: cells})
    model = jmllc.train(table.sample(frac=1, random_state=0) if is_shuffled else table, labels="hot", preset="paper")
    assert model.card["data"]["time_column"] == (name if is_time else None)
    assert model.schema.names == ["heat", "load"] + [name] * (not is_time)
    assert len(model.predict(table.drop(columns="hot").to_dict("records"))) == 90


def test_the_times_of_later_steps_are_no_features_and_a_blank_time_counts_as_old(random):
    dates = {name: hours(300).astype(str) for name in ("updated_at", "created_at", "closed_at")}
    table = heated(random, 300, **dates)
    table.loc[290:, "created_at"] = None
    model = jmllc.train(table, labels="hot", preset="paper")
    assert (model.card["data"]["time_column"], model.schema.names) == ("created_at", ["heat", "load"])
    assert model.card["estimate"]["per_label"][0]["positives"] == table.hot[230:290].sum()


def test_a_store_keeps_the_date_that_its_callers_send_and_the_choice_to_have_no_time(random, tmp_path):
    table = heated(random, 90, created=hours(90).astype(str))
    jmllc.train(table, labels="hot", preset="paper", time="", store=tmp_path / "told")
    assert jmllc.train(table, store=tmp_path / "told").card["data"]["time_column"] is None
    model, older = jmllc.load(tmp_path / "told"), Store(tmp_path / "older")
    del model.reading.options["time"]  # as a release that looked for no time has saved it
    with older.writing():
        older.promote(older.add(model))
    later = jmllc.train(table, store=tmp_path / "older")
    assert (later.card["data"]["time_column"], later.schema.names) == ("created", ["heat", "load", "created"])


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_a_later_date_makes_no_row_unfamiliar(random, kernel):
    table = heated(random, 300, due=random.permutation(hours(300).astype(str)))
    table.loc[0, "due"] = "2030-01-01"  # Later rows count as of this day, far from all the others.
    model, later = jmllc.train(table, labels="hot", kernel=kernel), heated(random, 300, due="2031-01-01")
    assert model.tag(later)["unfamiliar"].mean() < 0.04
    with pytest.warns(UserWarning, match="300 rows are unlike any in training.* because of 'heat'\\."):
        model.tag(later.assign(heat=1000))


def test_short_texts_beside_a_date_keep_their_promise():
    table = tickets(500).assign(created_at=hours(500).astype(str))
    model = jmllc.train(table[:300].sample(frac=1, random_state=0), labels="tags")
    precision, recall = precision_and_recall(model, table[300:])
    assert precision >= 0.9
    assert recall > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_episodes_that_drifting_sensors_say_nothing_of_are_not_promised(seed):
    random = np.random.default_rng(seed)
    sensors = pd.DataFrame(random.normal(size=(500, 4)).cumsum(axis=0), columns=list("pqrs"))
    table = sensors.assign(**{name: np.repeat(random.random(25) < 0.3, 20) for name in ("leak", "wear")})
    unordered, ordered = (
        jmllc.train(some, labels="leak,wear").card for some in (table, table.assign(timestamp=hours(500)))
    )
    assert unordered["promise"]["overall"][0]["recall"] > 0.5
    assert [line["accepted"] for line in ordered["promise"]["overall"]] == [0] * 4
    assert not ordered["estimate"]["beats_baseline"]


def test_a_cut_must_hold_on_the_newest_period(random):
    """From the last fifth on, only hotter rows get the tag. Over all periods, a low cut still reaches the target."""
    table = heated(random, 5000, timestamp=hours(5000))
    table.loc[2400:, "hot"] = table.heat > 0.7
    model, unordered = (
        jmllc.train(table[:3000], labels="hot", preset="paper", kernel="linear", **options)
        for options in ({}, {"ignore": "timestamp"})
    )
    precision, recall = precision_and_recall(model, table[3000:], 0.8)
    assert precision > 0.75
    assert recall > 0.9
    assert precision_and_recall(unordered, table[3000:], 0.8)[0] < 0.75


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("cells", "named"),
    [
        ({"heat": 1e4}, "'heat'"),
        ({"heat": 1e4, "load": -1e4}, "'heat', 'load'"),
        ({"load": None}, "'load'"),
        ({"site": "Oslo"}, "'site'"),
        ({"text": "Meine Lieferung ist nicht angekommen"}, "'text'"),
    ],
)
def test_the_warning_names_the_columns_that_make_rows_unfamiliar(random, tmp_path, kernel, cells, named):
    table = heated(random, 200, site=random.choice(["Rome", "Bonn"], 200), text=tickets(200).text)
    jmllc.train(table, labels="hot", kernel=kernel, preset="paper", scale="standard", store=tmp_path)
    table[:40].assign(**cells).to_csv(later := tmp_path / "later.csv", index=False)
    for command in ("predict", "evaluate"):
        assert f"because of {named}." in " ".join(cli(command, later, "--store", tmp_path).err.split())
