"""Memory follows the content, and what is past a limit is refused with a cure that works."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter
from scipy.sparse import csr_array

from jmllc import load
from tests.data.examples import delimited, label_sets, read, tickets, values
from tests.support import cli, refused

HASHED = "".join(f"{at % 2} {1 + at % 2}:1 {2**20 - 997 * (at % 7)}:2\n" for at in range(40))


def zipped(content, *others):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in ("export/data.csv", *others):
            archive.writestr(name, content)
    return file.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped(content, "__MACOSX/._data.csv", "README.md"),
}


@pytest.fixture
def spare(monkeypatch):
    """Sets the bytes that any limit leaves."""
    return lambda count: monkeypatch.setattr("jmllc.resources.spare_memory", lambda _: count)


def peak_of(work):
    tracemalloc.start()
    try:
        return work(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ending", PACKERS)
def test_an_archive_is_read_as_unpacked_up_to_a_limit(write, tmp_path, monkeypatch, ending):
    path, content = tmp_path / f"data.csv.{ending}", delimited(tickets()).encode()
    path.write_bytes(PACKERS[ending](content))
    assert label_sets(read(path, "tags")) == [row["tags"] for row in tickets()]
    monkeypatch.setattr("jmllc.data.files.FREE_BYTES", 10**5)
    path.write_bytes(PACKERS[ending](content + b"\n" * 2 * 10**6))
    with refused(r"over 200 times its size.*Unpack it"):
        read(path, "tags")


def test_an_archive_of_several_files(write):
    with refused(r"it holds 'data\.csv', 'test\.csv'"):
        read(write(zipped(b"x,tags\n", "test.csv"), "all.zip"), "tags")


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "x," * 100_000 + "tags\n"), ("a.jsonl", json.dumps(dict.fromkeys(range(100_001), 1)))],
    ids=["csv", "jsonl"],
)
def test_too_many_columns(write, name, content):
    with refused(r"100,001 columns, and the limit is 100,000\. Save the numbers as one column"):
        read(write(content, name), "tags")


def test_a_wide_table_has_the_values_that_were_written(write, random, small_chunks):
    X = random.integers(1, 999, (30, 2100)) / 8
    rows = [
        {"id": f"r{at}", **{f"f{k}": x for k, x in enumerate(row)}, "tags": "ab"[at % 2]} for at, row in enumerate(X)
    ]
    rows[25]["f1000"], X[25, 1000] = "", np.nan
    np.testing.assert_array_equal(read(write(rows), "tags").sample.rows.numbers, X)


def test_a_stray_cell_far_from_a_sheets_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["x", "tags"], [1.5, "a"], [2.5, "b"]]):
            sheet.write_row(at, 0, row)
        sheet.write(2**20 - 1, 9, " ")
    dataset, peak = peak_of(lambda: read(tmp_path / "a.xlsx", "tags"))
    assert values(dataset, "x") == [1.5, 2.5]
    assert peak < 30e6


def test_hashed_indices_cost_only_those_in_use(write, trained):
    model = trained(write(HASHED, "a.svm"))
    assert len(model.schema.features) == 9
    X = csr_array(([1.0, 2.0, 5.0], ([0, 0, 0], [1, 2**20 - 1, 4000])), shape=(1, 2**20))
    expected = model.score(model.rows([{"f2": 1, f"f{2**20}": 2}])).values
    for rows in (X, [{"f2": 1, "f4001": 5, f"f{2**20}": 2}]):
        np.testing.assert_array_equal(model.score(model.rows(rows)).values, expected)
    with refused("no such feature"):
        model.rows([{f"f{2**21}": 1}])


def test_later_and_further_files_of_hashed_indices(write, trained, tmp_path):
    more = write("0 1:1 77:3\n1 2:1 500000:4\n", "b.svm")
    both = read([write(HASHED, "a.svm"), more])
    assert (values(both, "f77")[-2:], values(both, "f500000")[-2:], values(both, "f1")[:2]) == ([3, 0], [0, 4], [1, 0])
    trained(tmp_path / "a.svm")
    out = cli("predict", more, "--store", tmp_path / "store", "--fields", "labels").out
    assert out.split() == ["labels", "0", "1"]


@pytest.mark.parametrize(("name", "cure"), [("a.json", "JSON Lines"), ("a.xlsx", "CSV"), ("a.csv", "Pass")])
def test_a_file_that_does_not_fit_is_refused(write, spare, name, cure):
    spare(2**25 + 1000)
    with refused(rf"reading .*{name} needs about .*{cure}.*--memory-limit"):
        read(write(tickets(), name), "tags")


def test_the_sample_shrinks_to_fit_and_no_row_is_lost(write, spare):
    spare(2**25 + 100_000)
    dataset = read(write(rows := tickets(1000)), "tags")
    assert 200 <= len(dataset.sample) < 500
    assert label_sets(dataset) == [row["tags"] for row in rows]


def test_pieces_of_words_give_way_before_a_job_is_refused(write, spare, random, tmp_path):
    words = ["".join(random.choice(list("abcdefgh"), 9)) for _ in range(3000)]
    path = write([{"text": " ".join([tag, *random.choice(words, 300)]), "tags": tag} for tag in ["up", "down"] * 50])
    command = "train", path, "--labels", "tags", "--preset", "paper", "--store", tmp_path
    spare(100 * 2**20)
    cli(*command)
    model = load(tmp_path)
    assert not model.encoder.blocks[0].pieces
    assert any("whole words" in warning and "--memory-limit" in warning for warning in model.card["warnings"])
    assert model.score(model.rows(["up", "down"])).values.argmax(axis=1).tolist() == [1, 0]
    spare(2**25 + 1_280_000)
    assert "encoding the texts of 100 rows needs about" in cli(*command, code=2).err
