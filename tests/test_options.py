"""An option is declared once, and means the same in every front end."""

import inspect
import json
import shlex

import pandas as pd
import pytest

import jmllc
from jmllc.errors import FLAGS
from jmllc.model.reading import FileOptions
from jmllc.options import declared
from tests.generated import frame, problem
from tests.release.contract import flags
from tests.support import cli

TABLE = "a,b,pump,temperature,vibration,pressure,flow,hours_since_service\n1,2,B,90,2.5,5.5,120,900\n"
AS_CSV = {"Content-Type": "text/csv"}
UNUSUAL = {"loss": "logistic", "optimize": "hamming", "seed": 3, "solver": "landmarks", "preset": "paper"}
FIXED = {"kernel": "rbf", "scale": "standard", "sigma": 2.0, "lambda1": 0.1, "lambda2": 0.1, "lambda3": 50.0}


def train(front_end, table, store, **options):
    if front_end == "python":
        return jmllc.train(table, store=store, **options)
    table.to_csv(path := store / "rows.csv", index=False)
    spelt = [
        FLAGS.spelt(name, value) if value is not False else f"--no-{name.replace('_', '-')}"
        for name, value in options.items()
    ]
    cli("train", path, "--store", store, *shlex.split(" ".join(spelt)))
    return jmllc.load(store)


@pytest.mark.parametrize("front_end", ["command line", "python"])
@pytest.mark.parametrize("name", UNUSUAL)
def test_a_given_default_overrides_a_reused_setting(front_end, name, tmp_path):
    table, default = frame(*problem(rows=60)), inspect.signature(jmllc.train).parameters[name].default
    train(front_end, table, tmp_path, labels="y*", **FIXED, **UNUSUAL)
    method = train(front_end, table, tmp_path, reuse_settings=True, **FIXED, **{name: default}).recipe.method
    assert {key: getattr(method, key) for key in UNUSUAL} == UNUSUAL | {name: default}


@pytest.mark.filterwarnings("ignore::jmllc.ReadingWarning")
@pytest.mark.parametrize("front_end", ["command line", "python"])
@pytest.mark.parametrize(
    ("remembered", "undoing"),
    [({"min_label_count": 5}, {"min_label_count": 0}), ({"merge_labels": True}, {"merge_labels": False})],
)
def test_a_given_default_overrides_a_remembered_reading_even_if_the_data_is_unchanged(
    front_end, remembered, undoing, tmp_path
):
    table = pd.DataFrame({"x": [at % 7 / 4 for at in range(30)], "tags": ["a", "b"] * 14 + ["A", "A"]})
    job = {"labels": "tags", "preset": "paper", "skip_unchanged": True}
    found = [train(front_end, table, tmp_path, **job, **more).label_names for more in (remembered, {}, undoing)]
    assert found == [["a", "b"], ["a", "b"], ["A", "a", "b"]]


def test_the_reading_options_are_the_same_everywhere(pump_server):
    options, client = declared(FileOptions), pump_server.client
    for command in ("train", "evaluate", "compare", "predict", "next"):
        assert {FLAGS.spelt(name, None) for name in options} <= flags()[f"jmllc {command}"].keys()
    documented = {one["name"] for one in client.get("/openapi.json").json()["paths"]["/predict"]["post"]["parameters"]}
    on_page = client.get("/model").json()["reading_options"]
    assert {one["name"] for one in on_page} == options.keys() - {"format", "index_base", "encoding"} | {"charset"}
    for control in on_page:
        assert control["name"] in documented
        for value in control["choices"] or ["1"]:
            response = client.post("/predict", params={control["name"]: value}, content=TABLE, headers=AS_CSV)
            assert response.is_success or response.json()["detail"][0]["type"] == "csv_invalid"


def test_next_rows_reads_and_writes_as_its_command_does(tmp_path):
    (pool := tmp_path / "pool.csv").write_text(
        "".join(f'"{at} inch pipe from the yard,{at % 5 / 4}\n' for at in range(30))
    )
    chosen = jmllc.next_rows(
        None, pool, 5, no_header=True, no_quotes=True, output=tmp_path / "a", output_format="jsonl"
    )
    printed = cli(
        "next", pool, "-n", 5, "--no-header", "--no-quotes", "--output-format", "jsonl", "--store", tmp_path
    ).out
    assert (tmp_path / "a").read_text() == printed
    assert chosen["column 1"].tolist() == [json.loads(line)["column 1"] for line in printed.splitlines()]


def test_a_repeated_list_adds_up_and_any_other_repeat_must_agree(pump_server, pump_store, tmp_path):
    def answer(query):
        return pump_server.client.post(f"/predict?{query}", content=TABLE, headers=AS_CSV).json()

    [row] = answer("keep=a&keep=b&fields=labels&fields=vector&top_k=1&top_k=1")["predictions"]
    assert (row["row"], list(row)) == ({"a": "1", "b": "2"}, ["row", "labels", "vector"])
    [error] = answer("decimal=.&decimal=,")["detail"]
    assert (error["type"], error["loc"]) == ("invalid_option", ["query", "decimal"])
    (tmp_path / "a.csv").write_text(TABLE)
    printed = cli(
        "predict", tmp_path / "a.csv", "--store", pump_store, "--keep", "a", "--keep", "b", "--fields", "labels"
    ).out
    assert printed.splitlines()[0] == "a,b,labels"


def test_a_misspelt_keyword_is_a_type_error(pump_store):
    with pytest.raises(TypeError, match=r"compare\(\) got an unexpected keyword argument 'no_heder'"):
        jmllc.compare(pump_store, pump_store, "a.csv", no_heder=True)
