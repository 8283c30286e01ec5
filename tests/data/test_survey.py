import pytest

from tests.data.examples import assert_holds, label_sets, read, tickets, values
from tests.support import refused


@pytest.mark.parametrize("format", ["csv", "parquet", "jsonl", "xlsx"])
def test_a_file_longer_than_the_sample(write, monkeypatch, request, format):
    monkeypatch.setattr("jmllc.data.labelled.SAMPLE_ROWS", 50)
    records = tickets(300)
    path, reference = write(records, f"data.{format}"), read(write(records, "whole.tsv"), "tags")
    request.getfixturevalue("small_chunks")
    dataset = read(path, "tags")
    assert (dataset.size, len(dataset.sample)) == (300, 50)
    assert len(list(dataset.batches())) > 3
    assert_holds(dataset, records)
    assert dataset.sample.ids.tolist() == reference.sample.ids.tolist()
    assert dataset.sample.ids.tolist() != read(path, "tags", seed=1).sample.ids.tolist()


@pytest.fixture
def long_file(write, monkeypatch, small_chunks):
    monkeypatch.setattr("jmllc.data.labelled.SAMPLE_ROWS", 20)
    return lambda last: write("x,tags\n" + "".join(f"{row}.5,a\n" for row in range(999)) + last)


def test_a_label_outside_the_sample_is_found(long_file):
    dataset = read(long_file("1,z\n"), "tags")
    assert not dataset.sample.Y[:, 1].any()
    assert label_sets(dataset)[-1] == ["z"]


def test_a_stray_cell_outside_the_sample_is_an_error_at_its_line(long_file):
    with refused("line 1001, column 'x': '12x'"):
        read(long_file("12x,a\n"), "tags").loaded()


def test_a_quoted_line_break_may_span_blocks(write, small_chunks):
    notes = [f"line one of {row}\n" + "and some more\n" * 20 + "end" for row in range(30)]
    assert values(read(write([{"note": note, "tags": "a"} for note in notes]), "tags"), "note") == notes


def test_a_column_may_change_its_json_type_between_chunks(write, small_chunks):
    cells = [None] * 64 + [7] * 64 + [1.234] * 64 + ["2.5"] * 10
    dataset = read(write([{"x": cell, "tags": ["a"]} for cell in cells], "data.jsonl"), "tags")
    assert values(dataset, "x") == [cell and float(cell) for cell in cells]
