import pytest

from tests.data.examples import label_sets, read
from tests.support import refused, told


@pytest.fixture
def lists(write):
    return lambda cells, name="data.csv": write([{"x": at / 2, "tags": cell} for at, cell in enumerate(cells)], name)


@pytest.mark.parametrize(
    ("yes", "no"),
    [
        ("1", "0"),
        ("1", "-1"),
        ("+1", "-1"),
        ("1.0", "0.0"),
        ("1.00", "0.00"),
        ("TRUE", "False"),
        ("Yes", " no"),
        ("x", ""),
        ("X", " "),
        ("✓", ""),
        ("1", ""),
    ],
)
def test_a_column_for_each_label(write, yes, no):
    dataset = read(write(f"f,b,a\n1,{yes},{no}\n2,{yes},{yes}\n3,{no},{no}\n"), "a,b")
    assert label_sets(dataset) == [["b"], ["b", "a"], []]


@pytest.mark.parametrize(
    "cell",
    [
        "hip hop;rock",
        "hip hop|rock",
        "hip hop, rock",
        "rock ; hip hop ; rock;",
        "hip hop\nrock",
        '["hip hop","rock"]',
        "['hip hop', 'rock']",
        "('hip hop', 'rock')",
        "{'hip hop', 'rock'}",
        "['hip hop' 'rock']",
        "[hip hop, rock]",
        "[hip hop; rock]",
        "[hip hop] [rock]",
        '{"hip hop",rock}',
        "{hip hop,rock}",
        'c("hip hop", "rock")',
        '{"hip hop": true, "jazz": false, "rock": 1}',
    ],
)
def test_a_column_of_lists(lists, cell):
    assert label_sets(read(lists([cell, "hip hop", ""]), "tags")) == [["hip hop", "rock"], ["hip hop"], []]


@pytest.mark.parametrize(
    ("cell", "names"),
    [
        ("NA;None;007", ["007", "NA", "None"]),
        ("None", ["None"]),
        ("[007, 8]", ["007", "8"]),
        ("[1 2 3]", ["1", "2", "3"]),
        ("['a, b' 'c']", ["a, b", "c"]),
        ("[children's, b]", ["b", "children's"]),
        ("(none)", ["(none)"]),
        *((empty, []) for empty in ["[]", "{}", "()", "set()", " "]),
    ],
)
def test_names(lists, cell, names):
    assert label_sets(read(lists([cell, "other"]), "tags"))[0] == names


@pytest.mark.parametrize("format", ["jsonl", "json", "parquet"])
def test_real_lists_are_never_split(lists, format):
    dataset = read(lists([["a;b", "c, d"], [], None, ["NA"]], f"data.{format}"), "tags")
    assert label_sets(dataset) == [["a;b", "c, d"], [], [], ["NA"]]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("['a', 'b]", "quotes do not pair up"),
        ("[0, 1, 0]", "vector of flags"),
        ("1;0;1", "vector of flags"),
        ('[[0, 4, "bug"]]', "list of lists"),
        ('{"bug": 0.3}', "not all true or false"),
    ],
)
def test_cells_that_are_not_lists_of_names(lists, cell, message):
    with refused(f"line 3, column 'tags'.*{message}"):
        read(lists(["a", cell]), "tags")


def test_two_separators_need_the_option(lists):
    path = lists(["a;b", "food, drink"])
    with refused(r"line 3.*line 2.*--label-separator"):
        read(path, "tags")
    assert label_sets(read(path, "tags", label_separator=";")) == [["a", "b"], ["food, drink"]]


def test_unlabelled_rows(lists):
    path = lists(["a", "", "b", ""])
    kept, dropped = read(path, "tags"), read(path, "tags", unlabelled="drop")
    assert kept.size == 4
    assert told(kept.notes) == ["2 rows have no labels. Pass --unlabelled drop if nobody has tagged them yet."]
    assert (label_sets(dropped), told(dropped.notes)) == ([["a"], ["b"]], ["Left out 2 rows with no labels."])


def test_a_blank_among_explicit_values(write):
    path = write("f,a,b\n1,1,0\n2,,1\n3,0,1\n")
    with refused(r"line 3, column 'a'.*--blank-labels no.*--blank-labels drop"):
        read(path, "a,b")
    assert label_sets(read(path, "a,b", blank_labels="no")) == [["a"], ["b"], ["b"]]
    assert label_sets(read(path, "a,b", blank_labels="drop")) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1,1,0\n2,2,1", "line 3, column 'a': '2' is not a label value"),
        ("1,1,0\n2,0,-1", "'b' has both 0 and -1"),
        ("1,0,0\n2,0,0", "no row has any label"),
        ("1,1,0", "at least 2 rows"),
    ],
)
def test_faulty_label_columns(write, rows, message):
    with refused(message):
        read(write("f,a,b\n" + rows), "a,b")


@pytest.mark.parametrize(("cells", "name"), [([0, 1], "data.csv"), ([0, 1], "data.jsonl"), (["no", "Yes"], "data.csv")])
def test_a_lone_column_of_flags_is_one_label(lists, cells, name):
    assert label_sets(read(lists(cells, name), "tags")) == [[], ["tags"]]
    with refused("is not a label value"):
        read(lists([*cells * 10, 2], name), "tags")


def test_one_warning_for_case_twins_and_one_for_rare_labels(lists):
    path = lists(["Bug;bug"] * 5 + ["odd", "rare"])
    twins, rare = told(read(path, "tags").warnings)
    assert "letter case" in twins
    assert "'Bug', 'bug'" in twins
    assert "'odd', 'rare'. Pass --min-label-count" in rare
    assert read(path, "tags", min_label_count=2).label_names == ["Bug", "bug"]


def test_the_limit_on_labels(lists):
    path = lists([f"common;label {at}" for at in range(2000)])
    with refused("2,001 labels, and the limit is 2,000"):
        read(path, "tags")
    assert read(path, "tags", min_label_count=2).label_names == ["common"]


@pytest.mark.parametrize(("yes", "no"), [("ja", "Nein"), ("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("sí", "no")])
def test_flags_in_a_spreadsheets_own_language(write, yes, no):
    assert label_sets(read(write(f"x,a,b\n1,{yes},{no}\n2,{no},{yes}\n"), "a,b")) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("cells", "hint"), [(["a", "N/A"], "mean no label"), (["a", "b", "a b"], "if spaces separate")]
)
def test_names_that_may_mean_something_else_are_kept_with_a_warning(lists, cells, hint):
    dataset = read(lists(cells * 5), "tags")
    assert dataset.label_names == sorted(cells)
    assert [hint in warning for warning in told(dataset.warnings)] == [True]
