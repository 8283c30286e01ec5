"""The same labels in each layout that tagging tools write."""

import json
import re
import shlex

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from jmllc.data.later_data import LabelledInput
from jmllc.data.read_options import ReadOptions
from tests.data.examples import label_sets, read, types
from tests.support import refused, told

NAMES = ["billing", "crash", "login"]
SETS = [[name for bit, name in enumerate(NAMES) if (1 + at % 7) >> bit & 1] for at in range(42)]


def rows(cells, sets=SETS):
    """`cells` gives a row's label columns, or its one cell."""
    made = [cells(tags) for tags in sets]
    return [{"x": at * 7 % 11 + at / 100, **(c if type(c) is Columns else {"tags": c})} for at, c in enumerate(made)]


class Columns(dict):
    pass


def flags(tags):
    return [int(name in tags) for name in NAMES]


def ids(tags):
    return [NAMES.index(name) for name in tags]


def later_sets(dataset, path, **options):
    batches = LabelledInput(dataset, path, ReadOptions(**options)).batches()
    return [[n for n, yes in zip(dataset.label_names, row, strict=True) if yes] for b in batches for row in b.Y]


NAMED = {"label_names": ",".join(NAMES)}
LAYOUTS = {
    "doccano": (lambda tags: "#".join(tags), {}),
    "Stack Exchange": (lambda tags: "".join(f"<{tag}>" for tag in tags), {}),
    "bars around": (lambda tags: f"|{'|'.join(tags)}|", {}),
    "prefixes": (lambda tags: " ".join(f"__label__{tag}" for tag in tags), {}),
    "SharePoint": (lambda tags: f";#{';#'.join(tags)};#", {}),
    "its lookups": (lambda tags: ";#".join(f"{tag};#{len(tag)}" for tag in tags), {}),
    "quoted": (lambda tags: ", ".join(map(repr, tags)), {}),
    "parentheses": (lambda tags: f"({', '.join(tags)})", {}),
    "wiki links": (lambda tags: " ".join(f"[[{tag}]]" for tag in tags), {}),
    "NumPy's array": (lambda tags: f"array({tags}, dtype=object)", {}),
    "NumPy's strings": (lambda tags: f"[{', '.join(f'np.str_({tag!r})' for tag in tags)}]", {}),
    "Spark": (lambda tags: f"WrappedArray({', '.join(tags)})", {}),
    "JSON twice": (lambda tags: json.dumps(json.dumps(tags)), {}),
    "tabs": (lambda tags: "\t".join(tags), {"label_separator": r"\t"}),
    "spaces in brackets": (lambda tags: f"[{' '.join(tags)}]", {"label_separator": " "}),
    "object of lists": (lambda tags: json.dumps({"id": ids(tags), "name": tags}), {}),
    "scores": (lambda t: json.dumps([{"key": name, "id": "a1", "score": float(name in t)} for name in NAMES]), {}),
    "NumPy's integers": (lambda tags: f"[{', '.join(f'np.int64({flag})' for flag in flags(tags))}]", NAMED),
    "Label Studio": (lambda tags: json.dumps({"choices": tags}) if tags[1:] else tags[0], {}),
    "its annotations": (lambda t: json.dumps([{"result": [{"from_name": "t", "value": {"choices": t}}]}]), {}),
    "no control": (lambda t: json.dumps([{"result": [{"to_name": "t", "value": {"choices": t}}]}]), {}),
    "GitHub": (lambda tags: str([{"id": 1, "name": tag, "color": "red", "default": False} for tag in tags]), {}),
    "Annif": (lambda tags: json.dumps([{"uri": tag} for tag in tags]), {}),
    "objects with verdicts": (lambda t: json.dumps([{"label": name, "value": name in t} for name in NAMES]), {}),
    "spaCy": (lambda tags: json.dumps({name: float(name in tags) for name in NAMES}), {}),
    "flags": (lambda tags: str(flags(tags)), NAMED),
    "NumPy's flags": (lambda tags: f"[{' '.join(f'{flag}.' for flag in flags(tags))}]", NAMED),
    "bits": (lambda tags: "".join(map(str, flags(tags))), NAMED),
    "ids": (lambda tags: str(ids(tags)), NAMED),
    "bare ids": (lambda tags: ",".join(map(str, ids(tags))), NAMED),
    "spread": (lambda tags: Columns({f"tags{at}": [*tags, "", "NA", ""][at] for at in range(4)}), {}),
    "list and column": (lambda t: Columns(tags=";".join(n for n in t if n != "login"), login=int("login" in t)), {}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_labels_now_and_later(write, layout):
    cells, options = LAYOUTS[layout]
    dataset = read(write(rows(cells)), "tags*,login" if "column" in layout else "tags*", **options)
    assert (label_sets(dataset), dataset.label_names, told(dataset.warnings)) == (SETS, NAMES, [])
    assert dataset.sample.targets.complete
    assert types(dataset) == {"x": "number"}
    assert later_sets(dataset, write(rows(cells, SETS[2:4]), "later.csv")) == SETS[2:4]


@pytest.mark.parametrize(("yes", "no"), [("Checked", "Unchecked"), (None, ""), ("Selected", "Not selected")])
def test_a_forms_boxes(write, yes, no):
    dataset = read(write(rows(lambda t: Columns({n: (yes or f"A {n}") if n in t else no for n in NAMES}))), "last:3")
    assert label_sets(dataset) == SETS


def test_answers_that_are_not_flags_are_not_taken_for_names(write):
    with refused("is not a label value"):
        read(write(rows(lambda t: Columns({n: "Agree" if n in t else "Disagree" for n in NAMES}))), "last:3")


def test_columns_that_share_a_header(write):
    lines = [f"{at / 3},{','.join([*tags, '', ''][:3])}" for at, tags in enumerate(SETS)]
    assert label_sets(read(write("\n".join(["x,Labels,Labels,Labels", *lines])), "Labels")) == SETS


@pytest.mark.parametrize("option", ["Money (fees, refunds)", "Money, fees or refunds"])
@pytest.mark.parametrize("joint", [", ", ","])
def test_options_that_hold_commas(write, option, joint):
    sets = [[option if tag == "login" else tag.title() for tag in tags] for tags in SETS]
    dataset = read(write(rows(joint.join, sets)), "tags")
    assert label_sets(dataset) == sets
    assert later_sets(dataset, write(rows(joint.join, sets[3:5]), "later.csv")) == sets[3:5]


def test_pieces_that_always_go_together_can_be_named_whole(write):
    sets = [[tag.replace("login", "sign in, out") for tag in tags] for tags in SETS]
    path = write(rows(", ".join, sets))
    assert "only ever occur together" in told(read(path, "tags").warnings)[0]
    assert label_sets(read(path, "tags", label_names='"sign in, out"')) == sets


@pytest.mark.parametrize("joint", [" ", "/", " + ", " and ", "::", "_", " - ", "~"])
def test_the_safety_net_names_a_separator_that_works(write, joint):
    path = write(rows(joint.join))
    [advice] = re.findall(r"--label-separator (.*) if ", "\n".join(told(read(path, "tags").warnings)), re.MULTILINE)
    assert label_sets(read(path, "tags", label_separator=shlex.split(advice)[0])) == SETS


@pytest.mark.parametrize("names", [["C#", "F#", "go"], ["disk/full", "disk/slow", "net/down"], ["hip hop", "rock"]])
def test_ordinary_names_pass_the_safety_net(write, names):
    dataset = read(write(rows(str, names * 10)), "tags")
    assert (dataset.label_names, told(dataset.warnings)) == (names, [])


def test_labels_that_are_always_true(write):
    assert "All the labels are always true" in told(read(write(rows(lambda _: "a;b")), "tags").warnings)[0]


def test_two_flags_are_not_two_ids(write):
    assert label_sets(read(write(rows(list, [[1, 0], [0, 1]]), "data.parquet"), "tags")) == [["0"], ["1"]]
    assert label_sets(read(write(rows(list, [[1], [0, 1]]), "data.parquet"), "tags")) == [["1"], ["0", "1"]]


def test_names_in_hugging_faces_metadata(tmp_path):
    features = {"tags": {"feature": {"names": NAMES, "_type": "ClassLabel"}, "_type": "Sequence"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist(rows(ids), metadata=metadata), tmp_path / "data.parquet")
    assert label_sets(read(tmp_path / "data.parquet", "tags")) == SETS


@pytest.mark.parametrize(("cells", "problem"), [(flags, "3 flags a row, but there are 2"), (ids, "an id beyond the 2")])
def test_too_few_names(write, cells, problem):
    with refused(problem):
        read(write(rows(cells), "data.jsonl"), "tags", label_names="a,b")


def test_fasttext(write):
    lines = [" ".join([*(f"__label__{tag}" for tag in tags), f"text {at}"]) for at, tags in enumerate(SETS)]
    dataset = read(write("\n".join(lines), "data.txt"))
    assert (label_sets(dataset), types(dataset)) == (SETS, {"text": "text"})


def test_names_spelt_alike_can_be_merged(write):
    path = write(rows(str, ["Sign in"] * 6 + ["sign  in", "ＳＩＧＮ ＩＮ;sign-in", "other"]))
    assert "--merge-labels" in told(read(path, "tags").warnings)[0]
    dataset = read(path, "tags", merge_labels=True)
    assert label_sets(dataset) == [["Sign in"]] * 8 + [["other"]]
    assert later_sets(dataset, write("x,tags\n1,SIGN IN\n", "later.csv")) == [["Sign in"]]


@pytest.mark.parametrize(
    "summary", [" ".join, lambda tags: sum(flags(tags)[at] * 2**at for at in range(3)), lambda t: str(ids(t))[1:-1]]
)
def test_a_column_that_restates_the_labels(write, summary):
    dataset = read(write(rows(lambda tags: Columns(tags=";".join(tags), summary=summary(tags)))), "tags")
    assert "'summary' restates the labels" in told(dataset.warnings)[0]


def test_the_likeliest_label_column_is_offered_first(write):
    def film(tags):
        return Columns(country="India, France" if len(tags) == 3 else "Peru", listed_in=", ".join(tags))

    with refused("Pass --labels listed_in"):
        read(write(rows(film)))
    with refused(r"Pass --labels 'tags\*'\.$"):
        read(write(rows(LAYOUTS["spread"][0])))


def test_a_missing_header(write):
    path = write("".join(f"some words {at}\t{';'.join(tags)}\n" for at, tags in enumerate(SETS)), "data.tsv")
    for labels in (None, "last:1"):
        with refused("--no-header"):
            read(path, labels)
    dataset = read(path, "last:1", no_header=True)
    assert label_sets(dataset) == later_sets(dataset, path) == SETS


def test_the_safety_net_names_no_separator_that_would_mislead(write):
    def warnings(cells):
        return " ".join(told(read(write(rows(cells)), "tags").warnings))

    assert "combinations" in warnings(lambda tags: f"Tags({', '.join(tags)})")
    assert "replace it by ';'" in warnings(lambda tags: "+".join(tags) + ";open" * (len(tags) == 1))
    assert "each label a column" in warnings(lambda tags: ";".join(f"{name}:{int(name in tags)}" for name in NAMES))
    assert not warnings(lambda tags: ";".join(f"{name}:{'good' if name in tags else 'bad'}" for name in NAMES))


def test_label_studios_own_columns_are_no_features(write):
    own = {"annotator": 1, "created_at": "2025-01-31", "lead_time": 3.5}
    dataset = read(
        write([{"annotation_id": at, "id": 7 * at, **own, **row} for at, row in enumerate(rows(list))]), "tags"
    )
    assert (dataset.schema.names, dataset.schema.id_column) == (["x"], "id")


def test_a_header_that_pandas_has_renumbered_is_offered_whole(write):
    path = write(rows(lambda tags: Columns(zip(["Labels", "Labels.1", "Labels.2"], [*tags, "", ""], strict=False))))
    with refused(r"Pass --labels 'Labels\*'"):
        read(path)


def test_a_file_of_labels_without_a_header_loses_no_line(write):
    labels = write("".join(f"{at},{tag}\n" for at, tags in enumerate(SETS) for tag in tags), "labels.csv")
    assert label_sets(read(write([{"key": at, "x": at % 5} for at in range(42)]), str(labels), id="key")) == SETS


@pytest.mark.parametrize("later_id", ["k{}", ""])
def test_later_lines_of_a_row_may_hold_only_a_tag(write, small_chunks, later_id):
    lines = (
        f"{later_id.format(at)},,{tag}\n" if place else f"k{at},{at % 5},{tag}\n"
        for at, tags in enumerate(SETS)
        for place, tag in enumerate(tags)
    )
    path = write("key,x,tag\n" + "".join(lines))
    assert "--repeated merge" in " ".join(told(read(path, "tag", id="key").warnings))
    dataset = read(path, "tag", id="key", repeated="merge")
    assert (label_sets(dataset), dataset.sample.rows.numbers[:, 0].tolist()) == (SETS, [at % 5 for at in range(42)])


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_rising_key_with_a_gap(write, name):
    keyed = [{"seq": None if at == 9 else 1000 + 3 * at + at % 2, **row} for at, row in enumerate(rows(list))]
    assert read(write(keyed, name), "tags").schema.names == ["x"]
