"""Exports that a spreadsheet, a shop or a change of habits has shaped give their right results, or name the cause."""

import numpy as np
import pandas as pd
import pytest

from jmllc.errors import FLAGS
from tests.data.examples import read, saved
from tests.support import ROOT, cli, refused


@pytest.fixture
def table():
    return pd.read_csv(ROOT / "examples/tickets.csv", keep_default_na=False).rename(columns={"ticket_id": "id"})


@pytest.fixture
def write(tmp_path):
    return lambda table, name="a.csv": saved(tmp_path / name, table.to_csv(index=False))


def told(dataset):
    return " ".join(FLAGS.sentences([*dataset.notes, *dataset.warnings]))


def tags_of(dataset):
    return [set(np.array(dataset.label_names)[row]) for row in dataset.sample.Y]


def lists_of(table):
    return [list(filter(None, tags.split(";"))) for tags in table.tags]


@pytest.mark.parametrize("order", [1, -1])
def test_ids_that_differ_between_files_only_by_leading_zeros_are_refused(table, write, order):
    padded = table.assign(id=[f"{3 * at + 1:06}" for at in table.index])
    files = [write(padded), write(padded[:20].astype({"id": int}), "b.csv")][::order]
    with refused("differ only by leading zeros.*--id '' and --ignore id"):
        read(files, "tags", id="id")
    assert read(files, "tags", id="", ignore="id").size == 170
    assert read([write(padded), write(padded[:20], "b.csv")], "tags", id="id").size == 150


@pytest.mark.parametrize("spelling", ["1.294{:02}E+18", "1,294{:02}e+18", "12940301234567{:02}0000"])
def test_rounded_ids_never_merge_rows(table, write, spelling):
    file = write(table.assign(id=[spelling.format(at // 20 * 10) for at in table.index]))
    dataset = read(file, "tags", id="id")
    assert dataset.size == 150
    assert "spreadsheet has rounded the ids" in told(dataset)
    assert "--repeated" not in told(dataset)
    with refused("spreadsheet has rounded the ids"):
        read(file, "tags", id="id", repeated="last")


@pytest.mark.parametrize(
    "codes", [["1", "2", "3", "10"], ["1.1", "1.10", "2.1", "2.2"], ["E1.1", "E1.2", "E2.1", "E2.2"]]
)
def test_numeric_codes_are_labels_in_a_list_and_across_columns(table, write, codes):
    code_of = dict(zip(["billing", "bug", "login", "shipping"], codes, strict=True))
    lists = [[code_of[tag] for tag in tags] for tags in lists_of(table)]
    spread = pd.DataFrame(dict(enumerate(row)) for row in lists).add_prefix("code").assign(text=table.text)
    joined = table.assign(tags=list(map(";".join, lists)))
    for form, labels in ((spread, "code*"), (spread.iloc[:, ::-1], "code*"), (joined, "tags")):
        dataset = read(write(form), labels)
        assert tags_of(dataset) == list(map(set, lists))
        assert not dataset.warnings


@pytest.mark.parametrize("kind", ["ratings", "ranks"])
def test_ratings_and_ranks_are_not_taken_for_codes(table, write, random, kind):
    numbers = random.integers(1, 6, (150, 3)) if kind == "ratings" else random.random((150, 3)).argsort() + 1
    with refused("is not a label value"):
        read(write(pd.DataFrame(numbers).add_prefix("q").assign(text=table.text)), "q*")


def test_a_products_variant_lines_take_nothing_from_its_first(table, write):
    firsts = table.assign(size="S", price=table.index % 7 + 0.5)
    lines = pd.concat([firsts, firsts.assign(text="", tags="", size="L", price=99)]).sort_index(kind="stable")
    dataset = read(write(lines), "tags", id="id", repeated="merge")
    assert dataset.schema.names == ["text", "price"]
    assert list(dataset.sample.rows.strings[:, 0]) == list(table.text)
    assert tags_of(dataset) == list(map(set, lists_of(table)))


def test_a_tag_that_starts_late_is_named_and_the_advice_leaves_it_unknown(table, write):
    has_bug, is_early = table.tags.str.contains("bug"), table.index < 80
    others = pd.Series([";".join(tag for tag in tags if tag != "bug") for tags in lists_of(table)])
    assert "Only the later rows have 'bug'" in told(
        read(write(table.assign(tags=others.where(is_early, table.tags))), "tags")
    )
    for plain in (table, table.sort_values("tags")):
        assert "later rows" not in told(read(write(plain), "tags"))
    mended = table.assign(tags=others, bug=has_bug.astype(int).astype(str).where(~is_early, ""))
    dataset = read(write(mended), "tags,bug", blank_labels="unknown")
    assert dict(zip(dataset.label_names, dataset.sample.targets.known.sum(axis=0), strict=True)) == {
        "billing": 150,
        "bug": 70,
        "login": 150,
        "shipping": 150,
    }
    assert "later rows" not in told(dataset)


@pytest.mark.parametrize("units", [",°C,mm/s,bar,m3/h,h,", "-,[°C],[mm/s],(bar),1/min,%,-", ",K,,,,,", ",-,-,-,-,-,"])
def test_a_row_of_units_is_part_of_the_header(tmp_path, units):
    pumps = pd.read_csv(ROOT / "examples/pumps.csv")[:60]
    columns = ["pump", "temperature", "vibration", "pressure", "flow", "hours_since_service", "faults"]
    header, body = pumps[columns].to_csv(index=False).split("\n", 1)
    clean, dataset = (
        read(saved(tmp_path / "a.csv", f"{header}\n{line}{body}"), "faults") for line in ("", units + "\n")
    )
    np.testing.assert_array_equal(dataset.sample.rows.numbers, clean.sample.rows.numbers)
    assert "Took the row below the header" in told(dataset)
    with refused("line 2"):
        read(saved(tmp_path / "a.csv", f"{header}\nA,hot,2,5,120,900,\n{body}"), "faults")


def test_a_constant_column_is_no_feature_and_may_still_be_sent(table, write):
    dataset = read(write(table.assign(channel="mail", version=2, flag=["x", ""] * 75)), "tags")
    assert dataset.schema.names == ["text", "flag"]
    assert {"channel", "version"} <= dataset.schema.other_names


def test_a_nul_byte_is_named_with_its_line(table, write):
    lines = write(table).read_text().splitlines(keepends=True)
    lines[7] = lines[7].replace(" ", "\0", 1)
    with refused("line 8: it has a NUL byte"):
        read(saved(write(table), "".join(lines)), "tags")
    with refused("not UTF-8"):
        read(saved(write(table), table.to_csv(index=False).encode("utf-16-le", "ignore")), "tags")


def test_free_text_is_never_offered_as_the_labels(table, write):
    texts = [f"Hello, {text.rstrip('.?!')} for order {at}x, thanks" for at, text in enumerate(table.text)]
    assert "--labels topic_text" not in cli("train", write(table.assign(topic_text=texts)), code=2).err


@pytest.mark.parametrize("joints", [[", ", " and ", " & "], [" and ", " / "]])
def test_short_free_answers_are_text_and_names_are_not(write, random, joints):
    words = ["price", "high prices", "dirty", "dirty tables", "slow", "queues", "rude staff", "waiters"]
    picked = [random.choice(words, 1 + (random.random() < 0.3), replace=False) for _ in range(200)]
    table = pd.DataFrame({"answer": [random.choice(joints).join(some) for some in picked]})
    table["kinds"] = [", ".join(some) for some in picked]
    table["town"] = [f"{random.choice(['New', 'Old', 'Port'])} {random.choice(words).title()}"[:9] for _ in picked]
    dataset = read(write(table.assign(tags=random.choice(["a", "b"], 200))), "tags")
    assert [feature.type for feature in dataset.schema.features] == ["text", "set", "category"]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("within", ",;\t|")
@pytest.mark.parametrize("lines", [2, 6])
def test_cells_of_several_lines_that_hold_another_delimiter_are_read_whole(table, tmp_path, delimiter, within, lines):
    greetings = f"Hello{within} you\n" * (lines - 1)
    table = table.assign(text=greetings + table.text.str.replace(",", "") + f"{within} Sam")
    dataset = read(saved(tmp_path / "a.csv", table.to_csv(index=False, sep=delimiter)), "tags", id="id")
    assert dataset.reading.dialect.delimiter == delimiter
    assert tags_of(dataset) == list(map(set, lists_of(table)))
