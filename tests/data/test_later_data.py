import json

import numpy as np
import pytest

from jmllc.data.later_data import LabelledInput, ModelInput
from jmllc.data.read_options import ReadOptions
from jmllc.model.reading import Dialect
from jmllc.model.schema import Rows
from tests.data.examples import TAGS, moment, read, tickets
from tests.support import cli, refused


def later_rows(dataset, path):
    source = ModelInput.at(dataset, path, Dialect())
    return Rows.joined([source.reader.read(chunk) for chunk in source.tables[0].chunks()])


def later_labels(dataset, path, **options):
    source = LabelledInput(dataset, path, ReadOptions(**options))
    return np.vstack([batch.Y for batch in source.batches()]).astype(int).tolist(), source.unknown_labels


@pytest.fixture
def european(write):
    text = "Größe;due;tags\n1,5;13/01/2025;a\n2,5;14/01/2025;b\n"
    return read(write(text.encode("cp1252"), "train.csv"), "tags", encoding="cp1252")


@pytest.mark.parametrize(
    ("content", "name", "size", "day"),
    [
        ("Größe;due\n1.234;01/02/2025\n".encode("cp1252"), "later.csv", 1234, "2025-02-01"),
        ("Größe\tdue\n1,5\t01/02/2025\n".encode("cp1252"), "later.tsv", 1.5, "2025-02-01"),
        (" DUE ,größe\n01/25/2025,1.23\n", "later.csv", 1.23, "2025-01-25"),
        ('{"Größe": 1.234, "due": "01/02/2025"}', "later.jsonl", 1.234, "2025-02-01"),
    ],
)
def test_training_settles_only_what_the_file_cannot(write, european, content, name, size, day):
    assert later_rows(european, write(content, name)).numbers.tolist() == [[size, moment(day)]]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_point_may_mark_thousands_as_in_training_under_any_delimiter(write, european, delimiter):
    with refused("'2.500' is ambiguous: it has either thousands or decimals"):
        later_rows(european, write(f"Größe{delimiter}due\n2.500{delimiter}01/02/2025\n"))


def test_no_quotes_is_remembered_only_for_the_same_format(write):
    dataset = read(write('c\ttags\n"a\tp\nb\tq\n', "train.tsv"), "tags", no_quotes=True)
    assert later_rows(dataset, write('c\n"a\n', "later.tsv")).strings.tolist() == [['"a']]
    assert later_rows(dataset, write('c\n"b"\n', "later.csv")).strings.tolist() == [["b"]]


def test_a_missing_column_is_named(write, european):
    with refused(r"missing: 'due'\. If the column 'duee' is meant, rename it to 'due'"):
        later_rows(european, write("Größe,duee\n1,2025-01-01\n"))


def test_an_unseen_category_is_no_error_and_an_unknown_column_is_noted(write, ticket_store):
    outcome = cli("predict", write([tickets()[0] | {"city": "Oslo", "remark": "hi"}]), "--store", ticket_store)
    assert len(outcome.out.splitlines()) == 2
    assert "does not use: 'remark'" in outcome.err


@pytest.mark.parametrize(
    ("text", "options", "Y", "unknown"),
    [
        ('x,tags\n1,"a, b"\n2,c|new\n', {}, [[1, 0], [0, 1]], {"new": 1}),
        ('x,tags\n1,"d, c"\n', {"label_separator": ";"}, [[0, 0]], {"d, c": 1}),
        ("x,topics\n1,c\n", {"labels": "topics"}, [[0, 1]], {}),
        ('x,C,"a, b",new,remark\n1,1,0,1,\n2,0,1,0,\n', {}, [[0, 1], [1, 0]], {"new": 1}),
        ("x,tags\n1,c\n2,\n", {"unlabelled": "drop"}, [[0, 1]], {}),
    ],
)
def test_labels_of_a_later_file(write, text, options, Y, unknown):
    dataset = read(write('x,tags\n1,"a, b;c"\n2,c\n', "train.csv"), "tags", label_separator=";")
    assert later_labels(dataset, write(text), **options) == (Y, unknown)


@pytest.mark.parametrize(
    ("text", "message"), [("x\n1\n", "label columns are missing"), ("x,a\n1,1\n", "no column for the labels 'b'")]
)
def test_absent_labels(write, text, message):
    with refused(message):
        later_labels(read(write("x,a,b\n1,1,0\n2,0,1\n", "train.csv"), "a,b"), write(text))


def test_evaluate_reports_labels_that_the_model_lacks(write, ticket_store, ticket_model):
    records = tickets()
    Y = np.array([[tag in row["tags"] for tag in TAGS] for row in records])
    records[0]["tags"].append("polka")
    outcome = cli("evaluate", write(records, "data.parquet"), "--json", "--store", ticket_store)
    result = json.loads(outcome.out)
    assert (result["rows"], result["unknown_labels"]) == (40, {"polka": 1})
    assert result["hamming_loss"] == pytest.approx(np.mean((ticket_model.predict(records) > 0) != Y))
    assert "'polka'" in outcome.err


@pytest.mark.parametrize(
    ("rows", "problem"),
    [
        ("3.500;13/01/2025\n19.99;13/01/2025", r"'19\.99' is not a number.*--decimal \. if that is the decimal mark"),
        ("1;01/02/2025\n1;01/25/2025", "'01/25/2025' is not a date that exists, with the day first"),
    ],
)
def test_a_stray_cell_is_an_error_and_does_not_change_what_the_others_mean(write, european, rows, problem):
    with refused(f"line 3.*{problem}"):
        later_rows(european, write(f"Größe;due\n{rows}", "later.csv"))


def test_many_cells_overrule_what_the_model_remembers(write, european):
    rows = "".join(f"{size};2025-01-01\n" for size in (1.234, 1.5, 2.5, 3.5, 4.5, 5.5))
    assert later_rows(european, write(f"Größe;due\n{rows}", "later.csv")).numbers[0, 0] == 1.234


@pytest.mark.parametrize("sparse_columns", [0, 60])
def test_a_model_with_a_date_still_works_years_later(write, trained, random, sparse_columns):
    heat, zeros = random.standard_normal(200), {f"z{at}": 0 for at in range(sparse_columns)}
    rows = [{"day": f"2025-01-{1 + at % 28:02}", "heat": x, "hot": int(x > 0)} | zeros for at, x in enumerate(heat)]
    model = trained(write(rows), "--labels", "hot", "--time", "")
    last, later = ([row | {"day": day} for row in rows] for day in ("2025-01-28", "2035-06-01"))
    np.testing.assert_array_equal(model.decision_function(later), model.decision_function(last))
    assert np.mean((model.predict(later)[:, 0] > 0) == (heat > 0)) > 0.9


def test_evaluate_warns_of_rows_in_other_units(write, ticket_store):
    rows = [row | {"count": 1000 * row["count"]} for row in tickets()]
    assert "unlike any in training" in cli("evaluate", write(rows), "--store", ticket_store).err
