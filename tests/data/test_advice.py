"""Files that were once misread give their right results, and every piece of advice that they draw can be followed."""

from pathlib import Path

import pytest

from jmllc.errors import FLAGS, InputError, Problem
from tests.data.examples import read
from tests.support import cli, refused

SAMPLES = Path(__file__).parent / "samples"
USUAL = {"billing": 19, "login": 14, "shipping": 15, "crash": 15}
OF_150 = {"billing": 49, "bug": 50, "login": 55, "shipping": 50}
WITHOUT_LABELS = {
    "one_decimal_comma.csv",
    "thai_strangers.csv",
    "to_tag_gap.csv",
    "to_tag_one_column.csv",
    "two_files.csv",
}
NO_TABLES = {"taxonomy.tsv", "two_files_tags.csv", "uris_vocabulary.tsv", "xc_labels.txt", "xc_texts.txt"}


def counts(dataset):
    return dict(zip(dataset.label_names, dataset.sample.Y.sum(axis=0).tolist(), strict=True))


@pytest.mark.parametrize(
    ("name", "options", "rows", "features", "labels"),
    [
        ("ls_three_annotators.json", {"labels": "annotations"}, 48, ["text"], USUAL),
        ("ls_skip.json", {"labels": "annotations"}, 100, ["text"], [31, 32, 36, 36]),
        ("ls_note.json", {"labels": "annotations"}, 150, ["text"], OF_150),
        ("ls_rating.json", {"labels": "annotations"}, 150, ["text"], OF_150),
        ("argilla_v2.parquet", {"labels": "topics.responses"}, 42, ["text"], [17, 9, 14, 15]),
        ("vote_shares.csv", {"labels": "last:4", "label_cut": 0.5}, 48, ["comment_text"], USUAL),
        ("ticks_crosses_blanks.csv", {"labels": "last:4", "blank_labels": "no"}, 48, ["text"], USUAL),
        (
            "zh_yes_no.csv",
            {"labels": "last:4", "true_value": "是", "false_value": "否"},
            48,
            ["内容"],
            [19, 14, 15, 15],
        ),
        ("zh_mixed_commas.csv", {"labels": "标签"}, 48, ["内容"], [17, 18, 19, 23]),
        ("fasttext_commas.txt", {}, 48, ["text"], USUAL),
        ("zendesk_page.json", {"labels": "tags"}, 48, ["description", "priority"], USUAL),
        ("nested_text.jsonl", {"labels": "labels", "text": "text.en"}, 48, ["year", "text.en"], USUAL),
        ("documents", {}, 24, ["text"], [8, 7, 8, 6]),
        ("xc_trn.json", {"labels": "target_ind"}, 48, ["title"], [19, 14, 15, 15]),
        ("paths_leaves.tsv", {"labels": "tags", "label_levels": "##"}, 48, ["text"], [31, 19, 14, 15, 15, 15, 15]),
        ("delta_ntz", {"labels": "tags"}, 150, ["text"], OF_150),
        ("hive", {"labels": "tags"}, 150, ["text"], OF_150),
    ],
)
def test_the_right_result(name, options, rows, features, labels):
    dataset = read(SAMPLES / name, **{"labels": None} | options)
    assert (dataset.size, dataset.schema.names, dataset.warnings) == (rows, features, [])
    assert (counts(dataset) if isinstance(labels, dict) else list(counts(dataset).values())) == labels


def said(path, options):
    """The error, or else the notes and warnings."""
    try:
        dataset = read(
            path, **{"labels": None} | {n: str(v) if n == "unknown_label" else v for n, v in options.items()}
        )
    except InputError as error:
        return True, [error.problem]
    return False, [one for one in (*dataset.notes, *dataset.warnings) if isinstance(one, Problem)]


def followed(path, options, seen):
    """Whether some advice leads to a data set. Each cure that gives its values must end the problem that it is for."""
    failed, problems = said(path, options)
    ends = [not failed]
    for problem in problems:
        if (cause := FLAGS.text(problem.cause)) not in seen:
            for cure in problem.hints:
                if cure.options and not {None, "COLUMN"} & set(cure.options.values()):
                    fails_now, left = said(path, cured := options | dict(cure.options))
                    assert cause not in [FLAGS.text(one.cause) for one in left], cured
                    assert failed or not fails_now, cured
                    ends.append(followed(path, cured, seen | {FLAGS.text(one.cause) for one in problems}))
    return any(ends)


@pytest.mark.parametrize("path", sorted(SAMPLES.iterdir()), ids=lambda path: path.name)
def test_advice_can_be_followed_from_no_options_to_a_data_set(path):
    needs_the_user = {"note_column.csv", "splits", "vote_shares.csv", "zh_gbk.csv", "zh_yes_no.csv"}
    assert followed(path, {}, set()) or path.name in WITHOUT_LABELS | NO_TABLES | needs_the_user


@pytest.mark.parametrize(
    ("name", "options", "offered", "not_offered"),
    [
        ("vote_shares.csv", {"labels": "last:4"}, "--label-cut 0.5", "--unknown-label"),
        ("zh_yes_no.csv", {"labels": "last:4"}, "--true-value '是' and --false-value '否'", "--unknown-label"),
        ("zh_gbk.csv", {"labels": "last:1"}, "gb18030", "--delimiter"),
        ("argilla_v2.parquet", {}, "topics.responses", "suggestion"),
        ("ls_skip.json", {}, "--labels annotations", "--labels text"),
        ("jira.csv", {"labels": "Labels"}, "--ignore Watchers,Comment", "Labels,"),
        ("note_column.csv", {"labels": "faults"}, "beyond the last column", "--delimiter"),
        ("xc_texts.txt", {"labels": str(SAMPLES / "xc_labels.txt")}, "paste ", "--id"),
    ],
)
def test_a_cure_is_offered_only_if_it_fits(name, options, offered, not_offered):
    failed, [problem] = said(SAMPLES / name, options)
    assert failed
    assert offered in FLAGS.sentence(problem)
    assert not_offered not in FLAGS.sentence(problem)


@pytest.mark.parametrize(
    ("name", "labels", "words"),
    [
        ("nested_text.jsonl", "labels", "--text text.en"),
        ("qualtrics_meta.csv", "Q2", "Qualtrics's own columns"),
        ("long.csv.gz", "tags", "24 texts were cut"),
    ],
)
def test_what_is_left_out_or_doubtful_is_named(name, labels, words):
    assert words in " ".join(FLAGS.sentences(said(SAMPLES / name, {"labels": labels})[1]))


def test_a_column_with_both_decimal_marks_is_a_question_and_a_word_is_not_blamed_on_them(pump_store, write):
    assert "both decimal marks" in cli("predict", SAMPLES / "one_decimal_comma.csv", "--store", pump_store, code=2).err
    rows = "pump,temperature,vibration,pressure,flow,hours_since_service\nA,62.5,high,5,117,900\n"
    assert "--" not in cli("predict", write(rows), "--store", pump_store, code=2).err
    assert len(cli("predict", SAMPLES / "mixed_decimals.xlsx", "--store", pump_store).out.splitlines()) == 22
    with refused("--categorical v or --ignore v"):
        read(write("v,tags\n1.5,a\n2.5,b\n3.5,a\nhigh,b\n"), "tags")
