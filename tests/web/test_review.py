"""The "Review" view, and corrections in "Try it"."""

import json
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.feedback.clients import exported, ok, send, upload
from tests.support import ROOT, eventually, free_port, serving
from tests.web.browsing import (
    FEEDBACK_KEY,
    PHONE,
    Held,
    add_tag,
    click,
    downloaded,
    drop,
    open_view,
    press,
    row_in_sight,
    table_in,
    ticked,
)

TEXTS = ["my parcel", "a refund please", "my password", "hello again"]


def sheet(texts=TEXTS, **columns):
    return pd.DataFrame({"ticket_id": [f"R{at}" for at in range(len(texts))], "text": texts, **columns}).to_csv(
        index=False
    )


@pytest.fixture
def review(visit, desk):
    def opened(content=None, server=desk, **settings):
        ok(upload(server.client, content or sheet()))
        page = visit(server.url + "/#review", **settings)
        row_in_sight(page)
        return page

    return opened


def stored(database):
    return {line["row"]["text"]: line["labels"] for line in exported(database)}


def confirm(page, key="Enter"):
    """Gives the row's text, once the next is in sight."""
    row, text = page.locator("#row").text_content(), page.locator("#row .passage").inner_text()
    press(page, key)
    row_in_sight(page, row)
    return text


def test_rows_are_checked_by_keyboard(review, desk):
    page, expected = review(), {}
    suggested = ticked(page).all_inner_texts()
    expected[confirm(page)] = sorted(suggested)
    press(page, *"n" * ticked(page).count())
    expected[confirm(page)] = []
    skipped = confirm(page, "s")
    expected[page.locator("#row .passage").inner_text()] = sorted([*ticked(page).all_inner_texts(), "data privacy"])
    add_tag(page, "data privacy")
    expect(page.get_by_role("button", name="Remove data privacy")).to_be_visible()
    press(page, "Enter")
    expect(page.get_by_text("No row is waiting")).to_be_visible()
    expect(page.locator("#tally")).to_have_text("3 checked · 0 waiting · 1 skipped")
    assert stored(desk.database) == expected
    click(page, "Skipped")
    click(page, "Bring back")
    expect(page.locator("#row .passage")).to_have_text(skipped)


@pytest.mark.parametrize("has_arrived", [True, False])
def test_an_undone_row_is_undone_in_the_database(review, desk, has_arrived):
    page = review()
    first, slow = row_in_sight(page), None if has_arrived else Held(page, "feedback")
    press(page, "Enter")
    slow.wait() if slow else eventually(lambda: stored(desk.database))
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        press(page, "u")
        slow and slow.release()
    assert row_in_sight(page) == first
    assert stored(desk.database) == {}
    expect(page.locator("#tally")).to_have_text("0 checked · 4 waiting")
    text = confirm(page)
    assert list(eventually(lambda: stored(desk.database))) == [text]


def test_a_second_tap_confirms_nothing_unseen(review, desk):
    page = review(viewport=PHONE, has_touch=True)
    first = row_in_sight(page)
    page.get_by_role("button", name="Confirm row").evaluate(
        """(button) => new Promise((resolve) => {
            const tap = () => button.dispatchEvent(new MouseEvent("click", { detail: 1, bubbles: true }));
            tap();
            setTimeout(() => resolve(tap()), 150);
        })"""
    )
    row_in_sight(page, first)
    assert len(eventually(lambda: stored(desk.database))) == 1
    expect(page.locator("#tally")).to_have_text("1 checked · 3 waiting")


def test_nothing_moves_after_a_choice_or_a_new_model_and_every_target_is_large(review, desk):
    page = review(viewport=PHONE, has_touch=True)
    targets = page.locator("#view-review :is(.tag, button, summary, input[role]):not(.chip):visible, #tabs button")

    def places():
        return targets.evaluate_all(
            "(all) => all.map((one) => [one.textContent, one.getBoundingClientRect().toJSON()])"
        )

    before, names = places(), page.locator(".listed .name").all_inner_texts()
    expected = set(ticked(page).all_inner_texts()) ^ {names[3], names[2]}
    assert min(min(box["width"], box["height"]) for _, box in before) >= 44
    press(page, "4")
    page.wait_for_timeout(400)
    press(page, "3")
    assert set(ticked(page).all_inner_texts()) == expected
    add_tag(page, "brand new")
    page.evaluate("scrollTo(0, 0)")
    desk.store.promote(desk.store.add(desk.store.load()))
    expect(page.locator("#summary")).to_contain_text("Model v2")
    assert places() == before


def test_a_later_export_asks_nothing_twice_and_replaces_nothing_unasked(review, desk):
    page = review(sheet(status="open"))
    confirm(page)
    drop(page, sheet([*TEXTS, "one more"], status="closed"))
    click(page, "Add these rows")
    expect(page.get_by_role("dialog")).to_contain_text("still has 3 unchecked rows")
    click(page, "Add this file to them")
    expect(page.locator("#tally")).to_have_text("1 checked · 4 waiting")
    drop(page, "ticket_id,text\nN1,another file\n")
    click(page, "Add these rows")
    click(page, "Replace them")
    expect(page.locator("#row .passage")).to_have_text("another file")
    expect(page.locator("#tally")).to_have_text("1 checked · 1 waiting")


def test_any_checked_row_can_be_found_and_changed_without_losing_later_ones(review, desk):
    texts = [f"parcel number{at}" for at in range(25)]
    send(desk.client, texts, labels=[["shipping"]] * 25)
    page = review()
    page.get_by_label("Find a row").fill("number0")
    expect(page.locator("#checked li")).to_have_count(1)
    click(page, "Change")
    dialog = page.get_by_role("dialog")
    dialog.get_by_text("All tags").click()
    dialog.locator(".all").get_by_label("vip").check()
    press(page, "1", "Enter")
    expect(page.locator("#checked .chip")).to_have_text(["vip"])
    assert stored(desk.database) == {text: ["shipping"] for text in texts} | {texts[0]: ["vip"]}
    click(page, "Take back")
    click(page, "Take them back")
    expect(page.locator("#checked .chip")).to_have_text(["shipping"])


def test_shortcuts_leave_typing_alone_and_a_close_name_asks_first(review):
    page = review()
    first = row_in_sight(page)
    press(page, "a")
    page.keyboard.type("sun 1")
    click(page, "Confirm row")
    expect(page.get_by_text("Add the tag that you typed, or clear it")).to_be_visible()
    press(page, "Escape")
    add_tag(page, "urgnet")
    expect(page.get_by_role("dialog")).to_contain_text("Do you mean “urgent”?")
    press(page, "Enter")
    expect(page.locator(".listed").get_by_label("urgent")).to_be_checked()
    assert row_in_sight(page) == first
    page.locator(":focus").dispatch_event("keydown", {"key": "ы", "code": "KeyS"})
    row_in_sight(page, first)


def test_work_survives_a_reload_and_an_outage_and_goes_only_to_its_own_database(review, ticket_store, tmp_path):
    port, database = free_port(), tmp_path / "own.db"
    store, other = (shutil.copytree(ticket_store, tmp_path / name) for name in ("own", "other"))
    with serving(store, "--feedback", database, port=port) as server:
        page = review(server=server)
        page.wait_for_timeout(300)
    text = confirm(page)
    expect(page.locator(".delivery:visible")).to_contain_text("keeps 1 row until the service is back")
    with serving(other, "--feedback", tmp_path / "other.db", port=port):
        page.reload()
        expect(page.locator(".delivery:visible")).to_contain_text("1 row cannot be sent")
        lines = downloaded(page, lambda: click(page, "Download the rows"), tmp_path).read_text().splitlines()
        assert [json.loads(line)["text"] for line in lines] == [text]
    with serving(store, "--feedback", database, port=port):
        expect(page.locator("#tally")).to_contain_text("1 checked")
        expect(page.locator(".delivery")).to_be_hidden()
    assert (list(stored(database)), stored(tmp_path / "other.db")) == ([text], {})
    assert page.evaluate("async () => (await import('/static/review/store.js')).store.startingWith('')") == []


def test_rows_that_a_closed_tab_held_are_free_at_once(review):
    page = review(sheet(TEXTS[:1]))
    page.reload()
    expect(page.locator("#row .passage")).to_have_text(TEXTS[0])


def test_the_key_is_asked_for_and_without_feedback_the_view_says_how_to_get_it(visit, ticket_server, pump_server):
    page = visit(ticket_server.url + "/#review")
    for key, words in (("wrong", "did not accept that key"), (FEEDBACK_KEY, "Add a file to check")):
        page.get_by_label("Feedback key").filter(visible=True).fill(key)
        press(page, "Enter")
        expect(page.get_by_text(words).filter(visible=True)).to_be_visible()
    expect(visit(pump_server.url + "/#review").locator("#view-review .note:visible")).to_contain_text("jmllc teach")


def test_a_correction_in_try_it_shows_in_quality_and_can_be_taken_back(visit, desk):
    page = visit(desk.url)
    page.locator("textarea").fill("a parcel to correct")
    expect(page.locator("#verdict .chip").first).to_have_text("shipping")
    click(page, "Correct this answer")
    press(page, *"n" * ticked(page).count())
    desk.store.promote(desk.store.add(desk.store.load()))
    expect(page.locator("#summary")).to_contain_text("Model v2")
    add_tag(page, "billing")
    press(page, "Enter")
    assert eventually(lambda: stored(desk.database)) == {"a parcel to correct": ["billing"]}
    open_view(page, "Quality")
    expect(page.locator("#overruling strong")).to_contain_text("1 of 1 row")
    open_view(page, "Try it")
    click(page, "Take it back")
    eventually(lambda: not stored(desk.database))


def test_texts_and_tags_stay_text(review):
    text, tag = "<img src=x onerror=alert(1)>\nmy, parcel", "<img src=x onerror=alert(2)>"
    page = review(sheet([text]), viewport=PHONE)
    assert page.locator(".passage").inner_text() == text
    add_tag(page, tag)
    press(page, "Enter")
    expect(page.locator("#checked")).to_contain_text(tag)
    open_view(page, "Tags")
    expect(page.locator("#tags")).to_contain_text(tag)
    assert page.locator("main img").count() == 0


@pytest.mark.parametrize("record", sorted((ROOT / "tests/release/browser").iterdir()), ids=lambda path: path.stem)
def test_work_that_a_release_left_in_the_browser_can_be_downloaded(visit, pump_server, record, tmp_path):
    page, left = visit(pump_server.url + "/#review"), json.loads(record.read_text("utf-8"))
    page.evaluate(
        """([name, records]) => new Promise((resolve) => {
            const opening = indexedDB.open(name);
            opening.onupgradeneeded = () => opening.result.createObjectStore("records");
            opening.onsuccess = () => {
                const transaction = opening.result.transaction("records", "readwrite");
                for (const [key, value] of records) transaction.objectStore("records").put(value, key);
                transaction.oncomplete = () => resolve();
            };
        })""",
        [f"jmllc:{pump_server.url}/", left["records"]],
    )
    page.reload()
    rows = table_in(downloaded(page, lambda: click(page, "Download training file"), tmp_path))
    # With that column, training would report a hand-made file as chosen by `jmllc next`.
    assert [row | {"jmllc_suggested": ""} for row in rows] == left["download"]
    assert "jmllc_suggested" not in rows[0]


def test_a_retired_tag_is_brought_back_before_it_is_given(review, desk):
    ok(desk.client.put("/catalogue", json={"catalogue": [{"label": "spam", "retired": True}]}))
    page = review(sheet(["hello"]))
    add_tag(page, "spam")
    click(page, "Bring it back")
    expect(page.get_by_role("button", name="Remove spam")).to_be_visible()
    press(page, "Enter")
    expect(page.locator("#checked")).to_contain_text("spam")
