"""Columns whose cells hold several values: vectors, sets of categories and lists of words."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jmllc import load
from tests.data.examples import read, types, values
from tests.support import cli, refused, told

VECTORS = np.random.default_rng(0).standard_normal((60, 5)).round(3)
TAGS = [["up"] if vector[0] > 0 else ["down"] for vector in VECTORS]
COUNTRIES = [["India"], ["France", "India"], ["United States"], ["India", "United States"], ["France"], []] * 10
WORDS = [f"the {tag} pump isn't running at level {at % 7}".split() for at, [tag] in enumerate(TAGS)]


def table(**columns):
    return [dict(zip([*columns, "tags"], row, strict=True)) for row in zip(*columns.values(), TAGS, strict=True)]


def scores(model, rows):
    return model.score(model.rows(rows)).values


@pytest.mark.parametrize(
    "printed",
    [
        lambda vector: json.dumps(vector.tolist()),
        lambda vector: np.array2string(vector, max_line_width=20),
        lambda vector: repr(vector),
        lambda vector: str(list(vector)),
        lambda vector: str(tuple(vector.tolist())),
        lambda vector: str([vector.tolist()]),
        lambda vector: f"tensor({vector.tolist()}, dtype=torch.float64)",
        lambda vector: "{" + ",".join(map(str, vector)) + "}",
        lambda vector: ",".join(map(str, vector)),
        lambda vector: " ".join(map(str, vector)),
        lambda vector: ";".join(map(str, vector)).replace(".", ","),
    ],
)
def test_a_vector_as_programs_print_it(write, printed):
    dataset = read(write(table(v=["", *map(printed, VECTORS[1:])])), "tags")
    assert [feature.kind for feature in dataset.schema.features] == [("vector", 5)]
    np.testing.assert_array_equal(dataset.sample.rows.vectors, [[np.nan] * 5, *VECTORS[1:]])


@pytest.mark.parametrize("kind", [pa.list_(pa.float32()), pa.list_(pa.float64(), 5), pa.large_list(pa.float64())])
def test_vectors_in_parquet_and_in_a_second_file(write, tmp_path, small_chunks, kind):
    pq.write_table(pa.table({"v": pa.array(VECTORS.tolist(), kind), "tags": TAGS}), tmp_path / "a.parquet")
    dataset = read([tmp_path / "a.parquet", write(table(v=[None, *VECTORS[1:].tolist()]), "b.jsonl")], "tags")
    np.testing.assert_allclose(dataset.sample.rows.vectors, [*VECTORS, [np.nan] * 5, *VECTORS[1:]], rtol=1e-6)


@pytest.mark.parametrize(
    ("odd", "problem"),
    [
        ("[0.5, 1.5]", "has 2 numbers, but this feature has 5"),
        ("[1, 2, 3, 4, inf]", "finite"),
        ("[0.1 ... 0.2]", "cut"),
    ],
)
def test_a_vector_that_does_not_fit(write, odd, problem):
    with refused(f"line 61, column 'v'.*{problem}"):
        read(write(table(v=[*map(str, VECTORS[1:].tolist()), odd])), "tags")


def test_vectors_that_numpy_cut_short(write):
    with refused(r"line 2.*cut short.*tolist"):
        read(write(table(v=[str(np.tile(vector, 300)) for vector in VECTORS])), "tags")


def test_a_vector_scores_as_its_numbers_do_in_columns(write, trained):
    whole = trained(write(table(v=VECTORS.tolist()), "a.jsonl"), "--labels", "tags")
    apart = trained(write(table(**dict(zip("abcde", VECTORS.T, strict=True)))), "--labels", "tags")
    expected = scores(apart, VECTORS)
    for rows in (VECTORS, VECTORS.tolist(), [{"v": v} for v in VECTORS], pd.DataFrame({"v": list(VECTORS)})):
        np.testing.assert_allclose(scores(whole, rows), expected, atol=1e-4)


def test_a_long_vector_does_not_drown_a_number(write, tmp_path):
    random = np.random.default_rng(1)
    rows = [
        {"v": random.random(300).tolist(), "x": x, "tags": ["up"] * (x > 0)} for x in random.normal(size=300).tolist()
    ]
    cli("train", write(rows[:200], "a.jsonl"), "--labels", "tags", "--store", tmp_path)
    found = scores(load(tmp_path), rows[200:])[:, 0] > 0
    assert np.mean(found == [row["x"] > 0 for row in rows[200:]]) > 0.9


@pytest.mark.parametrize(
    "printed",
    [", ".join, ";".join, " | ".join, json.dumps, str, lambda names: str(np.array(names)), lambda n: ",".join(n[::-1])],
)
def test_a_set_as_people_write_it(write, printed):
    dataset = read(write(table(v=list(map(printed, COUNTRIES)))), "tags")
    assert types(dataset) == {"v": "set"}
    assert values(dataset, "v") == ["\x1f".join(names) for names in COUNTRIES]


@pytest.mark.parametrize(
    ("cells", "options", "kind"),
    [
        (["Paris, TX", "Paris", "Austin, TX", "Reno, NV"], {}, "category"),
        (["Smith, Ann", "Jones, Ann", "Smith, Bo"], {}, "category"),
        (["020 7946 0001", "020 7946 0002"], {}, "category"),
        (["[3, 17]", "[3]", "[17, 4, 9]"], {}, "set"),
        (["1;2", "2", "2;3", "3"], {}, "set"),
        (["[3, 17]", "[4, 1]"], {}, "vector"),
        (["48.85, 2.35", "51.5, -0.12"], {}, "vector"),
        (["[3, 17]", "[4, 1]"], {"categorical": "v"}, "set"),
        (["a, b", "b", "a"], {"categorical": "v"}, "category"),
        (["a, b", "b", "a"], {"text": "v"}, "text"),
        (['["It broke on the way here.", "Please send me another one."]', '["Thanks a lot for that."]'], {}, "text"),
    ],
)
def test_what_only_looks_like_another_kind(write, cells, options, kind):
    assert types(read(write(table(v=(cells * 30)[:60])), "tags", **options)) == {"v": kind}


@pytest.mark.parametrize("cell", [{"source": "web"}, [{"start": 1}], [[1, 4, "NAME"]], {"a": {"b": [1, 2]}}])
def test_objects_are_set_aside(write, cell):
    dataset = read(write(table(meta=[cell] * 60, x=VECTORS[:, 0]), "data.jsonl"), "tags")
    assert dataset.schema.names == ["x"]
    assert any(note.startswith("Set aside 'meta': objects") for note in told(dataset.notes))


@pytest.mark.parametrize(("name", "printed"), [("a.jsonl", list), ("a.parquet", list), ("a.csv", str)])
def test_a_list_of_words_is_a_text(write, name, printed):
    dataset = read(write(table(v=list(map(printed, WORDS))), name), "tags")
    assert (types(dataset), values(dataset, "v")) == ({"v": "text"}, list(map(" ".join, WORDS)))


def test_a_new_combination_is_known_by_its_members(write, trained):
    model = trained(write(table(v=list(map(", ".join, COUNTRIES)))), "--labels", "tags")
    assert model.schema.features[0].categories == ["France", "India", "United States"]
    spellings = [
        ["United States", "France"],
        "France, United States",
        "france;United States",
        "France,Peru,United States",
    ]
    encoded = model.encoder.encode(model.rows([{"v": cell} for cell in spellings]))
    np.testing.assert_allclose(encoded, [[0, 0.5**0.5, 0, 0.5**0.5]] * 4)


@pytest.mark.parametrize("restated", [lambda up: [int(up), 1 - up], lambda up: [7, 9] if up else [9]])
def test_a_list_that_restates_the_labels(write, trained, restated):
    rows = table(x=VECTORS[:, 1], v=[restated(tags == ["up"]) for tags in TAGS])
    assert any("'v' copies" in text for text in trained(write(rows, "a.jsonl"), "--labels", "tags").card["warnings"])
