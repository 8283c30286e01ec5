import json

import pytest

from tests.data.examples import assert_holds, label_sets, read, tickets, values
from tests.support import refused


def test_an_absent_key_is_a_missing_value(write):
    dataset = read(write('{"x": 1, "tags": ["a"]}\n\n{"y": 2}\n', "data.jsonl"), "tags")
    assert (values(dataset, "x"), values(dataset, "y"), label_sets(dataset)) == ([1, None], [None, 2], [["a"], []])


def test_a_saved_request(write):
    assert_holds(read(write(json.dumps({"instances": tickets()}), "data.json"), "tags"), tickets())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("data.jsonl", '{"x": 1}\n{"x": }\n', "invalid JSON at line 2, column 7"),
        ("data.jsonl", '{"x": 1}\n[1]\n', "line 2: each row must be a JSON object"),
        ("data.jsonl", '{"x": 1, "x": 2}\n', "line 1.*duplicate key 'x'"),
        ("data.jsonl", '{"x": "\\ud800"}\n', "surrogate"),
        ("data.json", '{"x": {"0": 1}, "tags": {"0": "a"}}', "orient='records'"),
    ],
)
def test_faulty_files(write, name, text, message):
    with refused(message):
        read(write(text, name), "tags")
