import pytest

from tests.data.examples import read, tickets
from tests.support import cli, refused

TABLE = "is_a,is_b,size, Is C \n1,0,2.5,1\n0,1,3.5,0\n"


@pytest.mark.parametrize(
    ("spec", "names"),
    [
        ("is_b, is_a", ["is_a", "is_b"]),
        ("is_*", ["is_a", "is_b"]),
        ("IS*", ["is_a", "is_b", "Is C"]),
        ("is_c", ["Is C"]),
        ("first:2", ["is_a", "is_b"]),
        ("last:1", ["Is C"]),
    ],
)
def test_ways_to_name_labels(write, spec, names):
    assert read(write(TABLE), spec).label_names == names


@pytest.mark.parametrize(
    ("spec", "options", "message"),
    [
        ("is_aa", {}, "--labels names 'is_aa'.*Did you mean 'is_a'"),
        ("last:4", {}, "leave at least one"),
        ("absent.xml", {}, "cannot read the label file"),
        ("is_a", {"ignore": "zzz"}, "--ignore names 'zzz'.*The columns are"),
        ("is_a", {"id": "is_*"}, "--id takes one column"),
        ("IS*", {"ignore": "size"}, "no column is left"),
    ],
)
def test_faulty_names(write, spec, options, message):
    with refused(message):
        read(write(TABLE), spec, **options)


@pytest.mark.parametrize(("content", "spec"), [(tickets(), "tags"), (TABLE, "'is_a,is_b,Is C'")], ids=["list", "flags"])
def test_without_labels_the_likely_option_is_shown(write, content, spec):
    path = write(content)
    assert f"Pass --labels {spec}" in cli("train", path, "--store", path.parent / "store", code=2).err
