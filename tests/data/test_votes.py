"""Several opinions of one row."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import jmllc
from tests.data.examples import read
from tests.generated import tickets
from tests.support import cli, told

NAMES = ["a", "b", "c"]
TEXTS = [f"{text} number {row}" for row, text in enumerate(tickets(40)["text"])]
OPINIONS = [
    [[name for name in NAMES if random.random() < 0.5] for _ in range(random.integers(1, 5))]
    for random in map(np.random.default_rng, range(40))
]


def majority(opinions):
    yeses = np.array([[name in one for name in NAMES] for one in opinions]).mean(axis=0)
    return np.where(yeses == 0.5, np.nan, yeses > 0.5)


def truth(dataset):
    return np.where(dataset.sample.targets.known, dataset.sample.Y, np.nan)


def annotation(names, **more):
    note = {"from_name": "note", "type": "textarea", "value": {"text": ["see later"]}}
    return {"result": [{"from_name": "topic", "type": "choices", "value": {"choices": names}}, note], **more}


def lines():
    rows = [
        (f"T{row}", TEXTS[row], f"r{who}", ";".join(one))
        for row, some in enumerate(OPINIONS)
        for who, one in enumerate(some)
    ]
    return pd.DataFrame(rows, columns=["ticket_id", "text", "annotator", "tags"])


def layouts():
    tasks = [[*map(annotation, some), annotation(["z"], was_cancelled=True)] for some in OPINIONS]
    yield pd.DataFrame({"text": TEXTS, "tags": tasks}), {"labels": "tags"}
    statuses = [["submitted"] * len(some) + ["discarded"] for some in OPINIONS]
    answers = [[*some, ["z"]] for some in OPINIONS]
    yield (
        pd.DataFrame({"text": TEXTS, "q.responses": answers, "q.responses.status": statuses}),
        {"labels": "q.responses"},
    )
    objects = [
        [{"value": v, "status": s} for v, s in zip(*pair, strict=True)] for pair in zip(answers, statuses, strict=True)
    ]
    yield pd.DataFrame({"text": TEXTS, "q": objects}), {"labels": "q"}
    voting = {"labels": "tags", "repeated": "vote"}
    yield lines(), voting
    yield lines().drop(columns="ticket_id"), voting
    yield lines().rename(columns={"annotator": "who"}), voting | {"id": "ticket_id"}
    yield lines().assign(tags=lambda f: f["tags"].str.split(";")).explode("tags"), voting
    flags = lines().drop(columns="tags").assign(**{name: lines()["tags"].str.contains(name) * 1 for name in NAMES})
    yield flags, voting | {"labels": "a,b,c"}
    dropped = lines().assign(status="discarded", annotator="late", tags="z")
    yield pd.concat([dropped, lines().assign(status="submitted")]), voting


@pytest.mark.parametrize(("table", "options"), list(layouts()))
def test_every_layout_gives_the_majority_and_how_often_people_agreed(table, options):
    dataset = read(table, **options)
    assert (dataset.label_names, dataset.schema.names) == (NAMES, ["text"])
    np.testing.assert_array_equal(truth(dataset), list(map(majority, OPINIONS)))
    pairs = [pair for some in OPINIONS for pair in permutations(some, 2)]
    agreed = {name: np.mean([name in other for one, other in pairs if name in one]) for name in NAMES}
    assert dataset.origin["agreement"]["per_label"] == pytest.approx(agreed)


def test_ground_truth_wins_and_a_row_with_no_opinion_is_left_out():
    tasks = [[annotation(["a"]), annotation(["b"], ground_truth=True), annotation(["a"])], [], [annotation(["a"])]]
    assert truth(read(pd.DataFrame({"x": [0.5, 1.5, 2.5], "tags": tasks}), "tags")).tolist() == [[0, 1], [1, 0]]
    rows = {"id": [1, 1, 1, 2], "x": [0.5, 0.5, 0.5, 2.5], "ground_truth": [0, 1, 0, 0], "tags": list("abaa")}
    assert truth(read(pd.DataFrame(rows), "tags", id="id", repeated="vote")).tolist() == [[0, 1], [1, 0]]


def test_each_rater_may_have_a_file(tmp_path):
    files = [some.drop(columns="annotator") for _, some in lines().groupby("annotator")]
    model = jmllc.train(files, labels="tags", id="ticket_id", repeated="vote", preset="paper")
    assert model.card["data"]["unknown_cells"] == np.isnan(list(map(majority, OPINIONS))).sum()
    assert model.card["data"]["rows"] == 40


@pytest.mark.parametrize("dropped", [[], ["ticket_id"]])
def test_a_line_for_each_rater_gets_a_warning_and_the_rater_is_no_feature(dropped):
    dataset = read(lines().drop(columns=dropped), "tags")
    assert "--repeated vote" in told(dataset.warnings)[0]
    assert dataset.schema.names == ["text"]


def test_a_reviewer_of_different_texts_stays_a_feature():
    table = tickets(60).assign(customer_id=np.arange(60) // 3, reviewer=["ann", "bo", "cy"] * 20)
    assert "reviewer" in read(table, "tags").schema.names


def test_the_card_and_a_later_file(trained, tmp_path):
    lines().to_csv(tmp_path / "a.csv", index=False)
    model = trained(tmp_path / "a.csv", "--labels", "tags", "--repeated", "vote")
    assert "people agreed" in cli("models", "show", "--store", tmp_path / "store").out
    assert jmllc.evaluate(model, tmp_path / "a.csv")["rows"] == 40


@pytest.mark.parametrize("spelt", [str, lambda share: f"{share:.0%}", lambda share: str(share).replace(".", ",")])
def test_shares_of_votes(spelt):
    shares = np.array([[0, 0.25], [0.5, 1], [0.75, 0.5], [1, 0]])
    table = pd.DataFrame(shares, columns=["a", "b"]).map(spelt).assign(x=[0.5, 1.5, 2.5, 3.5])
    assert ((shares >= 0.5) == read(table, "a,b", label_cut=0.5).sample.Y).all()


@pytest.mark.parametrize("as_columns", [False, True])
def test_votes_in_a_second_file(as_columns, tmp_path):
    votes = lines().drop(columns="text").rename(columns={"annotator": "tagged_by"})
    if as_columns:
        votes = votes.drop(columns="tags").assign(**{name: votes["tags"].str.contains(name) * 1 for name in NAMES})
    votes.to_csv(path := tmp_path / "votes.csv", index=False)
    rows = lines()[["ticket_id", "text"]].drop_duplicates()
    dataset = read(rows, str(path), id="ticket_id", repeated="vote")
    np.testing.assert_array_equal(truth(dataset), list(map(majority, OPINIONS)))
    dataset = read(rows, str(path), id="ticket_id")
    assert "--repeated vote" in " ".join(told([*dataset.notes, *dataset.warnings]))


def test_responses_without_a_status_are_votes():
    responses = [[{"value": one, "user_id": f"u{who}"} for who, one in enumerate(some)] for some in OPINIONS]
    dataset = read(pd.DataFrame({"text": TEXTS, "q": responses}), "q")
    np.testing.assert_array_equal(truth(dataset), list(map(majority, OPINIONS)))


@pytest.mark.parametrize("as_task", [False, True])
def test_a_span_gives_its_label_and_not_its_text(as_task):
    spans = [{"start": 0, "end": 4, "text": "Oslo", "labels": [name]} for name in "aba"]
    cells = [[{"result": [{"from_name": "s", "type": "labels", "value": one}]} if as_task else one] for one in spans]
    dataset = read(pd.DataFrame({"x": [0.5, 1.5, 2.5], "tags": cells}), "tags")
    assert (dataset.label_names, truth(dataset).tolist()) == (["a", "b"], [[1, 0], [0, 1], [1, 0]])


def test_two_questions_with_the_same_answers_get_a_warning():
    results = [{"from_name": name, "type": "choices", "value": {"choices": ["Yes"]}} for name in ("urgent", "spam")]
    dataset = read(pd.DataFrame({"x": [0.5, 1.5], "tags": [[{"result": [one]}] for one in results]}), "tags")
    assert "Several questions have the answers 'Yes'" in " ".join(told([*dataset.notes, *dataset.warnings]))
