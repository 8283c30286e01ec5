"""Start: whose the file's tags are, replacing the queue, and the advice about a file."""

import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.feedback.clients import TICKETS, ok, upload
from tests.support import serving, teaching
from tests.web.browsing import PHONE, click, drop, row_in_sight

TAGGED = pd.read_csv(TICKETS).head(40)


@pytest.fixture
def small_desk(ticket_store, tmp_path):
    store = shutil.copytree(ticket_store, tmp_path / "store")
    with serving(store, "--feedback", tmp_path / "feedback.db", "--queue-limit", 5) as server:
        ok(upload(server.client, "ticket_id,text\nA,my parcel\nB,a refund\n"))
        yield server


def test_tags_count_as_nothing_until_someone_says_who_made_them(visit, tmp_path):
    with teaching(tmp_path / "store") as (_, client):
        page = visit(str(client.base_url).rstrip("/"), viewport=PHONE)
        drop(page, TAGGED.to_csv(index=False))
        expect(page.get_by_role("radiogroup")).to_contain_text("Who made the tags in “tags”?")
        click(page, "Start tagging")
        expect(page.locator("#starting")).to_have_text("First say who made the tags.")
        assert ok(client.get("/queue"))["texts"] is None
        page.get_by_label("People checked them").check()
        expect(page.locator("#opening")).to_contain_text("40 of them count as checked")
        page.get_by_label("A machine made them").check()
        expect(page.get_by_role("combobox", name="tags", exact=True)).to_have_value("weak_labels")
        expect(page.get_by_text("you need not type them")).to_be_visible()
        click(page, "Start tagging")
        row_in_sight(page)
        expect(page.locator("#tally")).to_have_text("0 checked · 40 waiting")
        assert sorted(page.locator(".listed .name").all_inner_texts()) == ["billing", "bug", "login", "shipping"]

        # While no row is checked, a replacement is read anew, and that is shown before it is stored.
        drop(
            page,
            TAGGED.assign(llm=TAGGED["tags"], tags=TAGGED["tags"].head(10), size=[1.5, 2.5] * 20).to_csv(index=False),
        )
        page.get_by_label("People checked them").check()
        expect(page.locator("#opening")).to_contain_text("10 of them count as checked")
        page.get_by_label("llm").select_option("weak_labels")
        expect(page.get_by_label("size")).to_have_value("ignored")
        click(page, "Add these rows")
        click(page, "Replace them")
        expect(page.get_by_label("size")).to_have_value("number")
        click(page, "Replace the queue with these rows")
        expect(page.locator("#tally")).to_have_text("10 checked · 30 waiting")


def test_a_failed_replace_keeps_the_queue_and_says_what_happened(visit, small_desk):
    page = visit(small_desk.url + "/#review")
    drop(page, TAGGED.drop(columns="tags").to_csv(index=False))
    expect(page.locator("#opening")).to_contain_text("40 rows")
    page.route("**/queue?*", lambda route: route.abort(), times=1)
    for words in ("cannot be reached. The file may not have been stored", "the queue is as it was"):
        click(page, "Add these rows")
        click(page, "Replace them")
        expect(page.locator("#starting")).to_contain_text(words)
        assert "Trying again" not in page.locator(".start").inner_text()
        assert ok(small_desk.client.get("/progress"))["waiting"] == 2
    expect(page.locator("#opening")).to_contain_text("at most 5 unchecked rows")


def test_advice_keeps_its_condition_and_names_its_effect(visit, small_desk):
    page = visit(small_desk.url + "/#review")
    drop(page, "ticket_id,text,tags\nA,my password,\nB,the app hangs,\n")
    expect(page.get_by_text("of a different row")).to_contain_text(
        "If they are the same rows, edited, tick “Overwrite rows that have the same id”."
    )
    expect(page.get_by_label("Overwrite rows")).not_to_be_checked()
    expect(page.get_by_role("radiogroup")).to_have_count(0)  # Nobody is asked about an empty column.
