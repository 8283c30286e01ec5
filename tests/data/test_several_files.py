"""Unknown labels, repeated ids, later files, and what retraining remembers."""

import json

import numpy as np
import pytest

from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from tests.data.conftest import QUICK
from tests.data.examples import read, tickets, types, values
from tests.support import cli, refused, told


def spelt(targets):
    return ["".join("0?1"[int(sign) + 1] for sign in row) for row in targets.signs]


def said(dataset):
    """Each row's labels, such as 10?. The sample and a second reading must agree."""
    again = [row for part in dataset.parts for batch in part() for row in spelt(batch.targets)]
    assert again == spelt(dataset.sample.targets)
    return again


def later(dataset, path, **options):
    return [
        row for batch in LabelledInput(dataset, path, ReadOptions(**options)).batches() for row in spelt(batch.targets)
    ]


@pytest.mark.parametrize(
    ("cell", "options"),
    [("", {"blank_labels": "unknown"}), ("-1.0", {"unknown_label": "-1"}), ("n.d.", {"unknown_label": "N.D."})],
)
def test_unknown_cells(write, cell, options):
    path = write(f"x,a,b\n1,1,{cell}\n2,{cell},0\n3,0,1\n")
    dataset = read(path, "a,b", **options)
    assert said(dataset) == later(dataset, path) == ["1?", "?0", "01"]
    assert later(dataset, write("x,b\n1,1\n", "later.csv")) == ["?1"]


def test_unknown_cells_in_other_layouts(write):
    def labels(cells, **options):
        return said(read(write([{"x": at, "y": cell} for at, cell in enumerate(cells)], "data.jsonl"), "y", **options))

    assert labels([[1, -1, 0], [0, 1, -1]], unknown_label="-1") == ["1?0", "01?"]
    assert labels([{"a": True}, {"a": False, "b": True}], blank_labels="unknown") == ["1?", "01"]
    assert labels([["a"], None, []], blank_labels="unknown") == ["1", "0"]


def test_a_list_beside_a_partly_checked_column(write):
    dataset = read(write("x,tags,urgent\n1,a,1\n2,,\n3,a;b,0\n"), "tags,urgent", blank_labels="unknown")
    assert said(dataset) == ["101", "00?", "110"]
    assert later(dataset, write("x,tags\n1,b\n", "later.csv")) == ["01?"]
    assert later(dataset, write("x,tags\n1,b\n2,urgent\n", "later.csv")) == ["010", "001"]
    assert said(dataset.with_labels(["a", "new"])) == ["101?", "00??", "110?"]


@pytest.mark.parametrize(
    ("second", "labels", "rows", "xs"),
    [
        ("id,x,tags\n2,20,a\n4,4,b\n", "tags", ["10", "11", "10", "01"], [1, 3, 20, 4]),
        ("TAGS;Id;X;remark\na;2.0;2,5;hi\n", "tags", ["10", "11", "10"], [1, 3, 2.5]),
        ("id,tags\n3,b\n", "tags", ["10", "01", "01"], [1, 2, 3]),
        ("id,urgent\n1,1\n2,0\n", "tags,urgent", ["101", "010", "11?"], [1, 2, 3]),
        ("id,x,urgent\n1,1,1\n9,9,0\n", "tags,urgent", ["01?", "11?", "101", "??0"], [2, 3, 1, 9]),
        ("id,b\n1,1\n3,0\n", "tags,b", ["11", "01", "10"], [1, 2, 3]),
    ],
)
def test_a_later_file_speaks_for_the_labels_that_it_has(write, second, labels, rows, xs):
    dataset = read([write("id,x,tags\n1,1,a\n2,2,b\n3,3,a;b\n"), write(second, "second.csv")], labels)
    assert (said(dataset), values(dataset, "x")) == (rows, xs)


def test_a_list_corrects_a_file_of_label_columns(write):
    files = [write("id,x,a,b\n1,1,1,1\n2,2,0,1\n"), write("id,x,tags\n1,1,a\n", "second.csv")]
    assert said(read(files, "a,b,tags")) == ["01", "10"]


def test_files_that_each_number_their_own_rows_are_not_merged_unasked(write):
    files = [write([{"id": at, "x": at + part / 4, "tags": "a"} for at in range(12)], f"{part}.csv") for part in (1, 2)]
    dataset = read(files, "tags")
    assert dataset.size == 24
    assert "--id id and --repeated last" in told(dataset.warnings)[0]
    assert read(files, "tags", id="id").size == 12


@pytest.mark.parametrize(
    ("mode", "rows"), [("merge", ["11", "01"]), ("last", ["1", "1"]), ("keep", ["10", "01", "01"])]
)
def test_repeated_ids(write, mode, rows):
    path = write("id,x,tags\n1,1,a\n1,1,b\n2,2,b\n")
    assert "--repeated merge" in told(read(path, "tags").warnings)[0]
    dataset = read(path, "tags", repeated=mode)
    assert said(dataset) == later(dataset, path) == rows
    assert not any("--repeated" in warning for warning in told(dataset.warnings))


def test_appended_corrections_are_noticed_under_any_id(write):
    rows = [{"ticket": 500 + 7 * at, "x": at * 5 % 13, "tags": "a"} for at in range(60)]
    dataset = read(write(rows + [row | {"tags": "b"} for row in rows[:30]]), "tags")
    assert (dataset.schema.id_column, dataset.schema.names) == ("ticket", ["x"])
    assert told(dataset.warnings)[0].startswith("30 lines")


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("mode", ["merge", "last"])
def test_many_repeats_against_a_plain_loop(write, random, monkeypatch, mode):
    monkeypatch.setattr("jmllc.data.labelled.SAMPLE_ROWS", 50)
    files, expected = [], {}
    for number in range(3):
        lines = [
            {"id": f"T{key}", "x": key / 2, "tags": random.choice(list("abc"))}
            for key in random.integers(300, size=250).tolist()
        ]
        files.append(write(lines, f"{number}.csv"))
        own = {}
        for line in lines:
            own[line["id"]] = {line["tags"], *(own.get(line["id"], ()) if mode == "merge" else ())}
        expected |= own
    batch = read(files, "tags", repeated=mode).loaded().sample
    assert len(batch) == len(expected)
    assert {key: set(np.array(list("abc"))[row]) for key, row in zip(batch.ids, batch.Y, strict=True)} == expected


def test_what_differs_from_line_to_line_is_no_feature(write):
    dataset = read(write("id,x,tag_no,tags\n1,1,7,a\n1,1,8,b\n2,2,8,b\n"), "tags", repeated="merge")
    assert dataset.schema.names == ["x"]


def test_labels_in_a_second_file(write):
    labels = write("Tag,question_id\na,1\nb,1\nb,3\nb,9\n", "tags.csv")
    dataset = read(write("id,x\n1,1\n2,2\n3,3\n"), str(labels))
    assert said(dataset) == ["11", "00", "01"]
    assert "Left out 1 ids" in told(dataset.warnings)[0]
    assert later(dataset, write("id,x\n9,1\n", "later.csv")) == ["01"]
    with refused("no id in 'question_id'"):
        read(write("id,x\n7,1\n8,2\n"), str(labels))


def test_prodigys_verdicts(write):
    lines = [
        (1, "a", "accept"),
        (1, "b", "reject"),
        (2, "a", "accept"),
        (2, "a", "reject"),
        (2, "b", "ignore"),
        (3, "b", "accept"),
    ]
    records = [
        {"text": f"t{key}", "label": label, "answer": answer, "_input_hash": key, "_task_hash": at}
        for at, (key, label, answer) in enumerate(lines)
    ]
    dataset = read(write(records, "data.jsonl"), "label")
    assert (said(dataset), dataset.schema.names) == (["10", "0?", "?1"], ["text"])


def test_a_sheet_from_next(write):
    def sheet(tags):
        return write(
            "x,jmllc_suggested,tags\n" + "".join(f"{at / 3},a,{tag}\n" for at, tag in enumerate(tags)), "sheet.csv"
        )

    base = write("x,tags\n1.5,a\n2.5,b\n")
    dataset = read([base, sheet(["a", "b"] + [""] * 5)], "tags")
    assert (dataset.schema.names, dataset.origin["chosen_rows"]) == (["x"], 2)
    assert told(dataset.notes)[0].startswith("Left out 5 rows that nobody has checked.")
    with refused("has been tagged yet"):
        read([base, sheet(["", ""])], "tags")


def test_retraining_remembers_how_the_data_was_read(write, trained):
    def export(**more):
        rows = [row | {"leak": len(row["tags"]), "größe": at % 7} | more for at, row in enumerate(tickets(80))]
        return write(write(rows).read_text().encode("cp1252"))

    options = "--ignore", "leak", "--group", "city", "--unlabelled", "drop", "--encoding", "cp1252"
    first = trained(export(), "--labels", "tags", *options, "--categorical", "count")
    second = trained(export(extra=""))
    assert "leak" not in second.schema.names
    assert (types(second), second.reading.labels) == (types(first), first.reading.labels)
    assert second.card["data"]["group_column"] == "city"
    assert "leak" in trained(export(), "--ignore", "").schema.names
    assert "leak" in trained(write("leak,tags\n1,a\n2,b\n3,a\n"), "--labels", "tags").schema.names


def test_dropping_unlabelled_rows_does_not_filter_a_test_file(write, tmp_path):
    path = write([row | {"tags": row["tags"] if at % 4 else []} for at, row in enumerate(tickets())])
    arguments = "--labels", "tags", "--unlabelled", "drop", "--test", path, "--store", tmp_path / "store", "--json"
    assert json.loads(cli("train", path, *arguments, *QUICK).out)["test"]["rows"] == 40
