import pytest

from jmllc.data.later_data import ModelInput
from jmllc.model.reading import Dialect
from tests.data.examples import label_sets, read
from tests.support import refused, told


def later(dataset, path, **dialect):
    source = ModelInput.at(dataset, path, Dialect(**dialect))
    [chunk] = source.tables[0].chunks()
    return source.reader.read(chunk).numbers.toarray().tolist(), told(source.notes)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.libsvm", "2,10 1:0.5 3:2\n 2:1\n\n2\n\n\n"),
        ("data.svm", "# about\r\n2, 10\t3:2 1:.5 # first\r\n2:1\r\n \r\n2 \r\n"),
        ("data.libsvm", "2,10 0:0.5 2:2\n1:1\n\n2"),
        ("data.txt", "4 3 11\n2,10 0:0.5 2:2\n1:1\n\n2\n"),
    ],
)
def test_rows_may_have_no_labels_or_nothing_at_all(write, name, text):
    dataset = read(write(text, name))
    assert dataset.sample.rows.numbers.toarray().tolist() == [[0.5, 0, 2], [0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert label_sets(dataset) == [["2", "10"], [], [], ["2"]]


def test_the_header_gives_the_width_and_counts_empty_last_rows(write):
    numbers = read(write("3 4 1\n0 1:1\n\n\n", "data.libsvm")).sample.rows.numbers
    assert numbers.toarray().tolist() == [[0, 1, 0, 0], [0] * 4, [0] * 4]


def test_later_files_keep_the_base_and_the_width(write):
    dataset = read(write("0 0:1 2:1\n1 1:1\n", "train.libsvm"))
    assert later(dataset, write("0 1:5\n", "later.libsvm")) == ([[0, 5, 0]], [])
    rows, [note] = later(dataset, write("0 1:5 7:1\n", "later.libsvm"))
    assert rows == [[0, 5, 0]]
    assert "Indices above 2" in note


def test_an_index_below_the_base_is_refused(write):
    path, other = write("0 1:1\n1 2:1\n", "train.libsvm"), write("0 1:1\n0 0:5\n", "later.libsvm")
    with refused(r"line 2: index 0.*--index-base 0"):
        later(read(path), other)
    assert later(read(path, index_base=0), other)[0] == [[0, 1, 0], [5, 0, 0]]


def test_a_model_of_another_format_says_which_base_it_took(write):
    dataset, path = read(write("p,q,r,tags\n1,2,3,a\n4,5,6,b\n"), "tags"), write("1:5\n", "later.libsvm")
    source = ModelInput.at(dataset, path, Dialect())
    assert "count from 1. Pass --index-base 0" in told(source.notes)[0]
    assert ModelInput.at(dataset, path, Dialect(index_base=0)).reader.columns == {"p": "f0", "q": "f1", "r": "f2"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1:1\n0 2:x\n", "line 2: '2:x' is not index:value"),
        ("0 1:1 1:2\n", "line 1.*distinct"),
        ("0 -1:1\n", "line 1.*distinct"),
        ("3 2 1\n0 1:1\n", "promises 3 rows, but there are 1"),
        ("1 2 1\n0 5:1\n", "index 5.*promises 2 features"),
    ],
)
def test_faulty_files(write, text, message):
    with refused(message):
        read(write(text, "data.libsvm"))
