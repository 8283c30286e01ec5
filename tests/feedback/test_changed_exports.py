"""Corrections stay with their rows when a later export has other columns or other ids."""

from contextlib import closing

import pandas as pd
import pytest

import jmllc
from jmllc.feedback.database import Database
from jmllc.feedback.for_training import Stored
from jmllc.store.versions import Store, read_database
from jmllc.training.corrected import corrected
from tests.data.examples import label_sets, read, values
from tests.feedback.clients import exported, local_client, send
from tests.generated import tickets
from tests.support import cli, told

TABLE = tickets(40).assign(id=range(100, 140), channel=["web", "mail"] * 20, tags=["a", "b", "b", "a"] * 10)
VIP = list(TABLE["text"][:4])


@pytest.fixture
def correct(tmp_path):
    """Trains on a table, tags its first rows `vip` through the service, and gives the database."""

    def correct(table):
        jmllc.train(table, labels="tags", kernel="linear", store=tmp_path / "store")
        with local_client(tmp_path / "store", database := tmp_path / "f.db") as client:
            send(client, table[:4].drop(columns="tags").to_dict("records"), labels=[["vip"]] * 4)
        return database

    return correct


def learned(table, database, **options):
    with closing(Database(str(database))) as opened:
        return corrected(read(table, "tags", **options), Stored.of(opened), None, 0)


def vips(dataset, column="text"):
    return [cell for cell, tags in zip(values(dataset, column), label_sets(dataset), strict=True) if "vip" in tags]


@pytest.mark.parametrize("dropped", [[], ["id"]])
def test_corrected_rows_keep_their_cells_of_a_new_column(correct, dropped):
    table = TABLE.drop(columns=dropped)
    dataset = learned(table.assign(region=["N", "S", "S", "E"] * 10), correct(table))
    assert (dataset.size, vips(dataset), vips(dataset, "region")) == (40, VIP, ["N", "S", "S", "E"])


def test_corrected_rows_keep_a_text_whose_column_has_another_name(correct):
    dataset = learned(TABLE[1:].rename(columns={"text": "body"}), correct(TABLE))
    assert (dataset.size, vips(dataset, "body")) == (39, VIP[1:])
    assert any("Left out 1 corrections" in warning for warning in told(dataset.warnings))


def test_an_id_that_now_names_another_row_does_not_replace_it(correct):
    renumbered = TABLE[::-1].assign(id=range(100, 140))
    dataset = learned(renumbered, correct(TABLE), id="id")
    assert list(values(dataset, "text")) == list(renumbered["text"])
    assert vips(dataset) == VIP[::-1]


def test_the_same_rows_under_new_ids_get_a_warning(correct):
    dataset = learned(TABLE.assign(id=range(500, 540)), correct(TABLE), id="id")
    assert any("the same cells under other ids" in warning for warning in told(dataset.warnings))


def test_a_row_without_an_id_stays_forgotten_when_the_columns_change(correct):
    database = correct(table := TABLE.drop(columns="id"))
    cli("feedback", "forget", exported(database)[0]["key"], "--feedback", database)
    for later in (table.drop(columns="channel"), table.assign(region=["N", "S"] * 20)):
        assert list(values(learned(later, database), "text")) == list(TABLE["text"][1:])


def test_a_rollback_brings_back_the_database_that_was_left_behind(correct, tmp_path):
    database, store = correct(TABLE), Store(tmp_path / "store")
    jmllc.train(TABLE, feedback=database, store=store.root)
    paired = read_database(store.root)
    with pytest.warns(UserWarning, match="labels removed: 'vip'"):
        jmllc.train(TABLE, labels="tags", kernel="linear", fresh=True, force=True, store=store.root)
    assert read_database(store.root).address is None
    store.rollback()
    assert read_database(store.root) == paired


def test_a_later_exports_blank_takes_no_tags_away_where_blanks_are_untagged():
    later = pd.concat([TABLE[:10].assign(tags=""), TABLE[10:12].assign(tags="c")])
    dataset = read([TABLE, later], "tags", id="id", unlabelled="drop")
    tags = dict(zip(values(dataset, "text"), label_sets(dataset), strict=True))
    assert tags == {text: [tag] for text, tag in pd.concat([TABLE, later[10:]])[["text", "tags"]].to_numpy()}


@pytest.mark.parametrize(
    ("later", "warning"),
    [
        (TABLE.rename(columns={"id": "Ticket"}), "lacks 'id', so none of its rows replaces an earlier one"),
        (TABLE[::-1].assign(id=range(100, 140)), "differ in most of their cells"),
    ],
)
def test_a_later_file_whose_ids_do_not_line_up_gets_a_warning(later, warning):
    with pytest.warns(jmllc.ReadingWarning, match=warning):
        jmllc.train([TABLE, later], labels="tags", id="id", kernel="linear")
