"""One problem, as each front end words it."""

import ast
import json
import pickle
import re
import warnings

import pytest

import jmllc
from jmllc.commands import Comparison, Counting, Evaluation, NextRows, Pace, Prediction, Training
from jmllc.errors import FLAGS, KEYWORDS, CellError, InputError, Place, Problem, RetrainError, RowError, option, use
from jmllc.options import declared
from jmllc.server.settings import Settings
from tests.generated import tickets
from tests.support import ROOT, cli

HEADER = "pump,temperature,vibration,pressure,flow,hours_since_service\n"
ROW = "B,90,2.5,5.5,120,900\n"
SOURCE = ROOT / "service/jmllc"
AS_CSV = {"Content-Type": "text/csv"}


def test_cures_are_alternatives_in_each_front_ends_spelling():
    cures = "mend it", use("if so", no_quotes=True), use(sheet=None), use("if not", id="a b", top_k=3)
    problem = Problem(option("labels") + " is odd.", *cures, place=Place("a.csv", line=4, column="x"))
    assert FLAGS.sentence(problem) == (
        "a.csv, line 4, column 'x': --labels is odd. "
        "Mend it, or pass --no-quotes if so, --sheet or --id 'a b' and --top-k 3 if not."
    )
    assert KEYWORDS.sentence(problem) == (
        "a.csv, line 4, column 'x': `labels` is odd. "
        "Mend it, or pass `no_quotes=True` if so, `sheet` or `id='a b'` and `top_k=3` if not."
    )


def test_the_three_front_ends_offer_a_cure_that_works(pump_server, pump_store, tmp_path):
    (path := tmp_path / "a.csv").write_text(HEADER.replace(",", "\t") + "B\t90,125\t2\t5\t120\t900\n")
    assert "line 2, column 'temperature': '90,125' is ambiguous" in (
        said := cli("predict", path, "--store", pump_store, code=2).err
    )
    assert "--decimal . or --decimal ," in said
    with pytest.raises(ValueError, match=re.escape("`decimal='.'` or `decimal=','`")):
        jmllc.load(pump_store).tag(path)
    [error] = pump_server.client.post("/predict", content=path.read_bytes(), headers=AS_CSV).json()["detail"]
    assert (error["type"], error["place"]) == ("csv_invalid", {"line": 2, "column": "temperature"})
    assert error["cause"].startswith("the value is ambiguous")
    assert "decimal=. or decimal=," in error["msg"]
    read = [
        pump_server.client.post(
            "/predict", params={"echo": True, **cure["options"]}, content=path.read_bytes(), headers=AS_CSV
        )
        for cure in error["cures"]
    ]
    assert [answer.json()["predictions"][0]["instance"]["temperature"] for answer in read] == [90125, 90.125]


def test_http_offers_only_what_a_request_can_do(pump_server):
    def error(body):
        return pump_server.client.post("/predict", content=body, headers=AS_CSV).json()["detail"][0]

    assert error(HEADER + ROW.replace("90,", "hot,"))["cures"][0] == {"text": "correct it", "options": {}}
    assert "categorical" not in json.dumps(error(HEADER + ROW.replace("90,", "hot,")))
    assert {"charset": "cp1252"} in [cure["options"] for cure in error(("é" + HEADER).encode("cp1252"))["cures"]]
    [wrong] = pump_server.client.post("/predict", json={"instances": [["B", "hot", 1, 1, 1, 1]]}).json()["detail"]
    assert (wrong["place"], wrong["cause"]) == ({"row": 0, "feature": "temperature"}, "must be a number or null")


def test_warnings_over_http_are_sentences_unless_their_details_are_asked_for(pump_server):
    def header(query):
        response = pump_server.client.post(f"/predict{query}", content=f"Report\n{HEADER}{ROW}", headers=AS_CSV)
        return json.loads(response.headers["X-Warnings"])

    assert header("") == ["Took line 2 of the file as the header. Pass header_row if it is not."]
    assert header("?warning_details=true")[0]["cures"] == [{"text": "if it is not", "options": {"header_row": None}}]


def test_users_text_that_looks_like_a_flag_stays_as_it_is(pump_server):
    name = "it's --no-header {x}"
    with pytest.raises(ValueError, match=re.escape(repr(name))):
        jmllc.train(tickets(20), labels="tags", ignore=[name])
    body = (HEADER + ROW).replace("temperature", "temperature --sheet")
    assert "'temperature --sheet'" in pump_server.client.post("/predict", content=body, headers=AS_CSV).text


@pytest.mark.parametrize(
    "error", [RowError("value_type", "is odd", 3, "x"), RetrainError("fly"), CellError(Place("a"), "x", 1, "is odd.")]
)
def test_an_error_travels_between_processes(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), FLAGS.plain(copy.problem)) == (type(error), str(error), FLAGS.plain(error.problem))
    assert isinstance(copy, InputError)


def calls_and_strings(path):
    tree = ast.parse(path.read_text("utf-8"))
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call | ast.Constant)]


def test_only_the_command_line_spells_flags_and_every_cure_is_a_real_option():
    named, flags = set(), []
    for path in SOURCE.rglob("*.py"):
        for node in calls_and_strings(path) if "cli" not in path.relative_to(SOURCE).parts else ():
            if isinstance(node, ast.Constant):  # a whole command, in backticks, is the same everywhere
                flags += re.findall(r"(?<![\w-])--[a-z][\w-]*", re.sub(r"`[^`]*`", "", str(node.value)))
            elif getattr(node.func, "id", None) == "use":
                named.update(keyword.arg for keyword in node.keywords)
            elif getattr(node.func, "id", None) == "option" and isinstance(node.args[0], ast.Constant):
                named.add(node.args[0].value)
    assert flags == []
    groups = Training, Evaluation, Comparison, Counting, Prediction, NextRows, Pace, Settings
    assert len(named) > 30
    assert named <= {name for group in groups for name in declared(group)}


def doubts(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **keywords)
    assert {(one.category, one.filename) for one in caught} <= {(jmllc.ReadingWarning, __file__)}
    return " ".join(str(one.message) for one in caught)


def test_python_warns_of_a_doubtful_reading_and_of_nothing_else(tmp_path):
    table, job = tickets(80), {"labels": "tags", "preset": "paper"}
    assert doubts(jmllc.train, table, **job) == ""
    spaced = table.assign(tags=table["tags"].str.replace(";", " "))
    assert "`label_separator=' '`" in doubts(jmllc.train, spaced, **job)
    assert "no label is known" in doubts(
        jmllc.train, table.assign(tags=[*table["tags"][1:], "?"]), unknown_label="?", **job
    )

    (titled := tmp_path / "a.csv").write_text("Report\n" + table.to_csv(index=False))
    model = jmllc.train(table, **job)
    for function, *models in (
        (jmllc.evaluate, model),
        (jmllc.compare, model, model),
        (jmllc.next_rows, None),
        (model.tag,),
    ):
        assert "as the header. Pass `header_row`" in doubts(function, *models, titled)


def test_a_doubt_that_is_made_an_error_stores_nothing(tmp_path):
    table = tickets(80)
    with pytest.raises(jmllc.ReadingWarning):  # the tests turn warnings into errors
        jmllc.train(
            table.assign(tags=table["tags"].str.replace(";", " ")), labels="tags", preset="paper", store=tmp_path
        )
    assert not list(tmp_path.glob("v*"))


def test_the_card_keeps_flags_and_a_notebook_shows_keywords():
    table = tickets(80)
    model = jmllc.train(table.assign(tags=[*table["tags"][1:], "rare"]), labels="tags", preset="paper")
    assert "--min-label-count" in model.card["warnings"][0]
    assert model.card["problems"][0]["cures"][0]["options"] == {"min_label_count": 5}
    assert "`min_label_count=5`" in model._repr_html_()
