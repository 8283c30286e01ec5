import gzip
import json
import shlex
import subprocess

import joblib
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from jmllc import JMLLC, load, save
from tests.generated import problem
from tests.support import program, serving

ROW = {"pump": "A", "temperature": 92.5, "vibration": 5.1, "pressure": 5.5, "flow": None, "hours_since_service": 2000}
X, Y = problem()


@pytest.fixture(scope="module")
def numeric(tmp_path_factory):
    store = tmp_path_factory.mktemp("numeric")
    save(JMLLC().fit(X, Y), store, label_names=["=cmd()", 'a"b\n', "<script>", "é"])
    with serving(store, "--max-rows", 1000, "--max-body-bytes", "1MB") as server:
        server.store = store
        yield server


@pytest.mark.parametrize("rows", [1, 30, 1000])
def test_the_vector_is_the_sign_of_f_computed_from_the_saved_arrays(numeric, rows):
    new, saved = problem(rows, seed=1)[0], joblib.load(numeric.store / "v1" / "model.joblib")
    K = np.exp(-cdist(new, X, "sqeuclidean") / (2 * saved["kernel"]["sigma"] ** 2))
    expected = (K @ saved["alpha"] + saved["b"]) @ saved["S"]
    for instances in (new.tolist(), [{f"x{at}": row[at] for at in (4, 2, 0, 1, 3)} for row in new]):
        answer = numeric.client.post("/predict", json={"instances": instances, "include_correlations": True}).json()
        scores = np.array([one["scores"] for one in answer["predictions"]])
        np.testing.assert_allclose(scores, expected, atol=1e-4)
        assert [one["vector"] for one in answer["predictions"]] == np.sign(scores).tolist()
        assert answer["correlations"] == saved["S"].tolist()


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        ('{"instances": [[1, 2, 3, 4, 5], [1, 2]]}', "wrong_width", "row 1: has 2 values"),
        ('{"instances": [{"X1": 1}]}', "unknown_feature", "Did you mean 'x1'"),
        ('{"instances": [{"x0": 1}]}', "missing_feature", "'x1'"),
        ('{"instances": [[1, NaN, 3, 4, 5]]}', "number_range", "'x1'"),
        ('{"instances": [[1, 2, -Infinity, 4, 5]]}', "number_range", "'x2'"),
        ('{"instances": [[1, 2, 3, 1e999, 5]]}', "number_range", "'x3'"),
        ('{"instances": [[1, 2, 3, 4, 1e200]]}', "number_range", "'x4'"),
        ('{"instances": [[1, 2, 3, 4, %s]]}' % ("9" * 5000), "number_range", "'x4'"),
        ('{"instances": [[1, 2, "secret", 4, 5]]}', "value_type", "'x2'"),
        ('{"instances": [[1, 2, true, 4, 5]]}', "value_type", "'x2'"),
        ('{"instances": [[1, 2, [3], 4, 5]]}', "value_type", "'x2'"),
        ('{"instances": [1, 2, 3, 4, 5]}', "row_type", "row 0"),
        ('{"instances": []}', "empty_instances", "at least one"),
        ("[[1, 2, 3, 4, 5]]", "missing_instances", "instances"),
        ('{"instances": [[1, 2', "json_invalid", "line 1"),
        ('{"instances": [{"\\ud800": NaN}]}', "json_invalid", "JSON"),
        ("", "json_invalid", "JSON"),
        ('{"instances": ' + "[" * 5000 + "]" * 5000 + "}", "json_too_deep", "nested"),
        ('{"instances": [[1, 2, 3, 4, 5]], "topk": 1}', "unknown_field", "top_k"),
        ('{"instances": [[1, 2, 3, 4, 5]], "threshold": NaN}', "invalid_option", "threshold"),
        ('{"instances": [[1, 2, 3, 4, 5]], "top_k": 0}', "invalid_option", "top_k"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_requests_name_their_cause_and_echo_no_value(numeric, body, kind, cause):
    response = numeric.client.post("/predict", content=body)
    [detail] = response.json()["detail"]
    assert (response.status_code, detail["type"]) == (422, kind)
    assert cause in detail["msg"]
    assert "secret" not in response.text + numeric.log


def test_huge_but_legal_numbers_are_scored_and_flagged(numeric):
    [prediction] = numeric.client.post("/predict", json={"instances": [[1e99, -1e99, 0, 0, 1e39]]}).json()[
        "predictions"
    ]
    assert prediction["unfamiliar"] is True
    assert np.isfinite(prediction["scores"]).all()


def pieces(body):
    yield from (body[at : at + 1000] for at in range(0, len(body), 1000))


@pytest.mark.parametrize("sent", [bytes, pieces])
def test_limits_hold_with_and_without_a_content_length(numeric, sent):
    def refusal(body, **headers):
        response = numeric.client.post("/predict", content=sent(body), headers=headers)
        return response.status_code, response.json()["detail"][0]["type"]

    assert refusal(b" " * 1_000_001) == (413, "body_too_large")
    assert refusal(json.dumps({"instances": [[1] * 5] * 1001}).encode()) == (413, "too_many_rows")
    assert refusal(b"x0,x1,x2,x3,x4\n" + b"1,1,1,1,1\n" * 1001, **{"content-type": "text/csv"}) == (
        413,
        "too_many_rows",
    )
    assert refusal(gzip.compress(b"{}"), **{"content-encoding": "gzip"}) == (415, "compressed_body")


def test_brackets_inside_strings_are_not_rows(pump_server):
    rows = [ROW | {"pump": '["],[' * 10_000}] * 2
    assert len(pump_server.client.post("/predict", json={"instances": rows}).json()["predictions"]) == 2


def test_plain_curl_works_with_the_models_own_example(pump_server):
    example = json.dumps(pump_server.client.get("/model").json()["example"])
    command = f"{program('curl')} -sf --noproxy '*' {pump_server.url}/predict -d {shlex.quote(example)}"
    assert json.loads(subprocess.check_output(shlex.split(command)))["predictions"][0]["unfamiliar"] is False


def test_ids_are_echoed_and_options_change_only_the_labels(pump_server, pump_store):
    rows = [ROW | {"reading": "R1", "faults": ["leak"]}, list(ROW.values())]
    plain, capped = (
        pump_server.client.post("/predict", json={"instances": rows, **more}).json() for more in ({}, {"top_k": 1})
    )
    first, second = plain["predictions"]
    assert first == {"id": "R1", **second}
    assert {"overheating", "bearing wear"} <= set(first["labels"])
    assert first["labels"] == load(pump_store).predict_labels(ROW)[0]
    assert capped["predictions"][0] == first | {"labels": first["labels"][:1]}
    thresholds = pump_server.client.get("/model").json()["thresholds"]
    assert np.sign(np.subtract(first["probabilities"], thresholds)).tolist() == first["vector"]


def test_explain(pump_server):
    answer = pump_server.client.post("/explain", json={"instances": [ROW], "labels": ["overheating"], "top": 2}).json()
    [explanation] = answer["explanations"]
    assert explanation["labels"][0]["effects"][0]["feature"] == "temperature"
    assert [set(row) for row in explanation["similar"]] == [{"id", "similarity", "labels"}] * 5
    assert pump_server.client.post("/explain", json={"instances": [ROW] * 11}).status_code == 413
    assert (
        "Did you mean 'leak'" in pump_server.client.post("/explain", json={"instances": [ROW], "labels": ["leek"]}).text
    )


def test_correlations(numeric):
    learned, together = (
        numeric.client.get("/correlations", params=kind).json() for kind in ({}, {"kind": "cooccurrence"})
    )
    assert (learned["kind"], learned["matrix"]) == ("learned", load(numeric.store).S.tolist())
    np.testing.assert_allclose(together["matrix"], np.corrcoef(Y.T))
    assert numeric.client.get("/correlations?kind=other").status_code == 422
    table = numeric.client.get("/correlations?kind=residual", headers={"accept": "text/csv"}).text
    assert table.startswith("residual,'=cmd(),")
    partners = numeric.client.get("/correlations/partners", params={"label": "é", "kind": "cooccurrence"}).json()[
        "partners"
    ]
    expected = sorted(np.corrcoef(Y.T)[3, :3], key=abs, reverse=True)
    assert [partner["value"] for partner in partners] == pytest.approx(expected)
    assert [partner["direction"] for partner in partners] == [
        "together" if value > 0 else "apart" for value in expected
    ]


@pytest.mark.parametrize(
    ("accept", "given"),
    [
        ("Text/CSV; charset=utf-8", "text/csv"),
        ("text/csv, application/json", "text/csv"),
        ("*/*; q=.2, text/csv", "text/csv"),
        ("text/csv;q=0.5, application/json", "application/json"),
        ("text/csv;q=0", "application/json"),
        ("application/json, text/plain, */*", "application/json"),
        (";q=,,", "application/json"),
    ],
)
def test_the_answer_has_the_type_that_accept_ranks_highest(pump_server, accept, given):
    client, headers = pump_server.client, {"Accept": accept}
    tagged = client.post("/predict", json={"instances": [ROW]}, headers=headers)
    for response in (tagged, client.get("/correlations", headers=headers)):
        assert (response.status_code, response.headers["content-type"].partition(";")[0]) == (200, given)


def test_label_names_stay_text_in_metrics(numeric):
    from prometheus_client.parser import text_string_to_metric_families

    families = {family.name: family for family in text_string_to_metric_families(numeric.client.get("/metrics").text)}
    rates = {sample.labels["label"]: sample.value for sample in families["jmllc_label_training_rate"].samples}
    assert rates == pytest.approx(dict(zip(load(numeric.store).label_names, Y.mean(axis=0), strict=True)))


def test_a_body_of_empty_lists_is_refused_unparsed_but_brackets_in_texts_are_not_counted(pump_server):
    def refusal(rows):
        response = pump_server.client.post("/predict", content=b'{"instances": [' + rows)
        return response.status_code, response.json()["detail"][0]["type"]

    assert refusal(b"[]," * 600_000) == (413, "too_many_rows")
    assert refusal(b'"\\"' + b"[]," * 600_000 + b'"') == (422, "json_invalid")
