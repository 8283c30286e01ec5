import gzip
import hashlib

import pytest

from tests.data.examples import FORMATS, assert_holds, delimited, encoded, read, tickets
from tests.support import refused


@pytest.mark.parametrize("packing", ["", ".gz"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_the_same_rows(write, format, packing):
    assert_holds(read(write(tickets(), f"data.{format}{packing}"), "tags"), tickets())


@pytest.mark.parametrize(
    ("name", "format", "options"),
    [
        ("DATA.CSV", "csv", {}),
        ("data.txt", "tsv", {}),
        ("data.csv", "tsv", {}),
        ("data.json", "jsonl", {}),
        ("data.ndjson", "jsonl", {}),
        ("data", "parquet", {"format": "parquet"}),
    ],
)
def test_other_names(write, name, format, options):
    assert_holds(read(write(encoded(tickets(), format), name), "tags", **options), tickets())


def test_gzip_is_known_by_its_bytes_and_digested_unpacked(write):
    plain = encoded(tickets(), "csv")
    assert read(write(gzip.compress(plain)), "tags").origin["digest"] == hashlib.sha256(plain).hexdigest()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data.doc", "a,b", "unknown format.*--format"),
        ("data.csv", gzip.compress(encoded(tickets(), "csv"))[:-30], "truncated archive"),
        ("data.xlsx", "a,b", "not a readable workbook"),
        ("data.parquet", "a,b", "not a readable Parquet"),
        ("data.mat", "a,b", "not a readable .mat"),
        *((f"data.{format}", "", "empty") for format in ["csv", "tsv", "jsonl", "json", "arff", "libsvm"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "bytes",
)
def test_unreadable_files(write, name, content, message):
    with refused(f"{name}.*{message}"):
        read(write(content, name), "tags")


def test_absent_file(tmp_path):
    with refused("does not exist"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_need_their_option(write, encoding):
    path = write(delimited(tickets()).encode(encoding))
    with refused(f"not UTF-8.*--encoding {encoding}"):
        read(path, "tags")
    assert_holds(read(path, "tags", encoding=encoding), tickets())


def test_unknown_encoding(write):
    with refused("not a text encoding"):
        read(write(tickets()), "tags", encoding="hex")


@pytest.mark.parametrize(
    ("ending", "format"), [*zip(*[["csv", "parquet", "jsonl"]] * 2, strict=True), ("json", "jsonl")]
)
def test_a_folder_is_its_parts_in_order(write, tmp_path, ending, format):
    records = tickets()
    for number, start in [(1, 0), (2, 10), (10, 20), (11, 30)]:
        write(encoded(records[start : start + 10], format), f"parts/part-{number}.{ending}")
    write(encoded(records, format), f"parts/.ipynb_checkpoints/part-1.{ending}")
    write("", f"parts/part-3.{ending}")
    write("", "parts/_SUCCESS")
    dataset = read(tmp_path / "parts", "tags")
    assert_holds(dataset, records)
    assert dataset.row_numbers(dataset.sample).tolist() == list(range(1, 41))


@pytest.mark.parametrize(("name", "message"), [("2.csv", "columns differ.*'y'"), ("2.tsv", "one format")])
def test_parts_must_agree(write, tmp_path, name, message):
    write("x,tags\n1,a\n", "parts/1.csv")
    write("y,tags\n1,a\n", f"parts/{name}")
    with refused(message):
        read(tmp_path / "parts", "tags")
