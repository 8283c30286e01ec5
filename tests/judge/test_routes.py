import json

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

import jmllc
from jmllc.model.card import predicted_rates
from jmllc.model.explanation import explain
from tests.generated import tickets
from tests.judge.shop import LABELS, products, sets
from tests.support import ROOT, cli, serving

ROWS = products(80, 4)
INSTANCES = ROWS.drop(columns="tags").to_dict("records")
RELEASED = min((ROOT / "tests/release/models").glob("format-1*/**/model.joblib"))


def counted(server, name):
    families = text_string_to_metric_families(server.client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return {next(iter(sample.labels.values())): sample.value for sample in samples}


@pytest.mark.parametrize("rows", [1, 80])
def test_the_route_and_the_command_agree(ruled_server, shop, tmp_path, rows):
    first = [min(tags) for tags in sets(ROWS.tags[:rows])]
    ROWS[:rows].assign(tags=first).to_csv(tmp_path / "part.csv", index=False)
    body = {"instances": INSTANCES[:rows], "precision": 0.9, "top_k": 3, "known": [{tag: True} for tag in first]}
    served = ruled_server.client.post("/predict", json=body).json()["predictions"]
    options = "--model", "v2", "--known", "--precision", 0.9, "--top-k", 3, "--output-format", "jsonl"
    written = cli("predict", tmp_path / "part.csv", "--store", shop / "store", *options).out.splitlines()
    for one, other, tag in zip(served, map(json.loads, written), first, strict=True):
        assert one == {
            name: pytest.approx(value, abs=1e-4) if name in ("scores", "probabilities") else value
            for name, value in other.items()
        }
        assert tag in one["accepted"]


@pytest.mark.parametrize(
    ("option", "kind"),
    [
        ({"precision": 0.49}, "invalid_option"),
        ({"precision": 95}, "invalid_option"),
        ({"known": {"gift": True}}, "invalid_option"),
        ({"known": [{}, {}]}, "invalid_option"),
        ({"known": [["gift"]]}, "invalid_option"),
        ({"known": [{"gift": "yes"}]}, "invalid_option"),
        ({"known": [{"gifts": True}]}, "unknown_label"),
    ],
)
def test_bad_options_are_refused(ruled_server, option, kind):
    response = ruled_server.client.post("/predict", json={"instances": INSTANCES[:1], **option})
    assert (response.status_code, response.json()["detail"][0]["type"]) == (422, kind)


def test_explain_says_which_known_tag_moved_a_label(ruled_server):
    body = {"instances": INSTANCES[:1], "labels": ["wrapped"], "known": [{"sale": False, "gift": True}]}
    [explained] = ruled_server.client.post("/explain", json=body).json()["explanations"][0]["labels"]
    strongest = explained["known_effects"][0]
    assert (strongest["label"], strongest["known"], explained["predicted"]) == ("gift", True, True)
    assert strongest["effect"] > 1


def test_the_dependence_is_served(ruled_server, ruled):
    answer = ruled_server.client.get("/correlations", params={"kind": "conditional"}).json()
    assert np.allclose(answer["matrix"], ruled.correlations("conditional"))
    query = {"kind": "conditional", "label": "wrapped"}
    first = ruled_server.client.get("/correlations/partners", params=query).json()["partners"][0]
    assert (first["label"], first["direction"]) == ("gift", "together")


def test_accepted_tags_and_rows_for_review_are_counted(ruled_server):
    names = "jmllc_accepted_tags_total", "jmllc_review_rows_total"
    tags, rows = (counted(ruled_server, name) for name in names)
    ruled_server.client.post("/predict", json={"instances": INSTANCES})
    said = ruled_server.client.post("/predict", json={"instances": INSTANCES, "precision": 0.9}).json()["predictions"]
    for name in LABELS:
        tags[name] += sum(name in one["accepted"] for one in said)
    for one in said:
        rows["needed" if one["needs_review"] else "not_needed"] += 1
    assert [counted(ruled_server, name) for name in names] == [tags, rows]


def test_the_expected_rates_are_those_of_new_rows(ruled_server, ruled):
    expected = counted(ruled_server, "jmllc_label_expected_rate")
    assert list(expected.values()) == pytest.approx((ruled.predict(products(2500, 1)) > 0).mean(axis=0), abs=0.06)


def test_the_expected_rates_follow_from_a_card_that_lacks_them(plain):
    older = {name: value for name, value in plain.card.items() if name != "predicted_rates"}
    sale = LABELS.index("sale")
    assert predicted_rates(older)[sale] == pytest.approx(plain.card["predicted_rates"][sale], abs=0.02)
    assert predicted_rates(older)[LABELS.index("rare")] == 0


def test_a_released_model_asks_to_be_retrained():
    store = RELEASED.parent.parent
    body = {"instances": [jmllc.load(store).schema.example()]}
    with serving(store) as server:
        answers = [server.client.post("/predict", json=body | more) for more in ({"precision": 0.9}, {"known": [{}]})]
        answers.append(server.client.get("/correlations?kind=conditional"))
    assert all(answer.status_code == 422 and "retrain" in answer.text.lower() for answer in answers)
    assert "retrain" in cli("predict", "rows.csv", "--store", store, "--precision", 0.9, code=2).err.lower()


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_texts_on_another_subject_are_unfamiliar(kernel):
    model = jmllc.train(tickets(300), labels="tags", kernel=kernel, preset="paper")
    assert model.score(model.rows(tickets(500, seed=1))).unfamiliar_rows <= 15
    strange = ["Simmer the onions until golden", "ложка сахара", "", "?!"]
    assert model.score(model.rows(strange)).unfamiliar.all()
    assert not explain(model, model.rows(["zxqv wkjh"]), None, 5)["similar"]


def test_a_linear_model_notices_the_wrong_units(plain):
    rows = products(2500, 1)
    assert 5 < plain.score(plain.rows(rows)).unfamiliar_rows < 60
    assert plain.score(plain.rows(rows.assign(x0=rows.x0 + 32))).unfamiliar.all()
