"""Two people on one queue, Undo, and the pass over earlier rows for one tag."""

import shutil

import pytest
from playwright.sync_api import expect

from tests.feedback.clients import exported, ok, send, take, upload
from tests.support import eventually, serving
from tests.web.browsing import PHONE, add_tag, click, open_view, press, row_in_sight, ticked
from tests.web.test_review import confirm, review, sheet, stored

__all__ = ["review"]


def passage(page):
    return page.locator("#row .passage").inner_text()


def instance(page):
    return {"ticket_id": page.locator("#row dd").first.inner_text(), "text": passage(page)}


def test_a_row_on_screen_goes_to_nobody_else_nor_does_one_that_is_undone(review, ticket_store, tmp_path):
    store = shutil.copytree(ticket_store, tmp_path / "own")
    with serving(store, "--feedback", tmp_path / "own.db", "--lease-seconds", 4) as server:
        page = review(sheet(["my parcel"]), server)
        page.wait_for_timeout(4500)
        assert not take(server.client, 1)
        press(page, "Enter")
        eventually(lambda: stored(tmp_path / "own.db"))
        with page.expect_response(lambda response: response.request.method == "DELETE"):
            press(page, "u")
        assert not take(server.client, 1)
        row_in_sight(page)
        send(server.client, [instance(page)], labels=[["vip"]])
        expect(page.get_by_text("Someone else has just checked this row")).to_be_visible()


@pytest.mark.parametrize(("choice", "expected"), [("Keep theirs", ["vip"]), ("Use mine", [])])
def test_a_later_answer_never_wins_unasked(review, desk, choice, expected):
    page = review()
    send(desk.client, [instance(page)], labels=[["vip"]])
    press(page, "0")
    expect(ticked(page)).to_have_count(0)
    text = confirm(page)
    page.reload()
    expect(page.get_by_text("gave it 'vip'. You said no tags")).to_be_visible()
    assert stored(desk.database) == {text: ["vip"]}
    click(page, choice)
    expect(page.get_by_text("You said")).to_be_hidden()
    eventually(lambda: stored(desk.database) == {text: expected})


def test_undo_takes_back_a_change_before_the_answer_that_it_changed(review, desk):
    page = review()
    suggested = sorted(ticked(page).all_inner_texts())
    text = confirm(page)
    click(page, "Change")
    add_tag(page, "changed")
    press(page, "Enter")
    eventually(lambda: "changed" in stored(desk.database)[text])
    press(page, "u")
    eventually(lambda: stored(desk.database) == {text: suggested})
    click(page, "Undo")
    eventually(lambda: not stored(desk.database))
    assert passage(page) == text


def test_a_change_does_not_overwrite_one_that_came_while_its_dialog_was_open(review, desk):
    send(desk.client, ["an earlier row"], labels=[["spam"]])
    page = review()
    click(page, "Change")
    send(desk.client, ["an earlier row"], labels=[["vip"]])
    press(page, "0", "Enter")
    expect(page.get_by_text("gave it 'vip'. You said no tags")).to_be_visible()
    assert stored(desk.database) == {"an earlier row": ["vip"]}


def test_enter_works_on_the_open_tab_and_a_press_counts_from_when_it_was_made(review, desk):
    page = review()
    open_view(page, "Review")
    confirm(page)
    page.evaluate(
        """() => {
            const enter = () => new KeyboardEvent("keydown", { key: "Enter", bubbles: true });
            const [first, second] = [enter(), enter()];
            document.body.dispatchEvent(first);
            for (const end = performance.now() + 600; performance.now() < end; );
            document.body.dispatchEvent(second);
        }"""
    )
    expect(page.locator("#tally")).to_have_text("2 checked · 2 waiting")
    page.wait_for_timeout(300)
    assert len(stored(desk.database)) == 2


def test_every_added_tag_is_in_sight_on_a_phone(review):
    page = review(viewport=PHONE, has_touch=True)
    for name in ("a rather long first tag", "quite another second one", "and then the third"):
        add_tag(page, name)
        expect(page.get_by_role("button", name=f"Remove {name}")).to_be_in_viewport(ratio=1)
    for chip in page.locator(".added .chip").all():
        expect(chip).to_be_in_viewport(ratio=1)


def test_a_rows_weak_labels_are_not_shown_beside_it(visit, desk):
    ok(upload(desk.client, sheet(llm="vip", town="Köln"), "?weak_labels=llm"))
    shown = row_in_sight(visit(desk.url + "/#review"))
    assert "Köln" in shown
    assert "vip" not in shown


def test_an_early_model_ticks_only_likely_tags(review):
    page = review()
    assert page.evaluate(
        """async () => {
            const [{ newDraft }, { loop }] = await Promise.all([
                import("/static/review/draft.js"), import("/static/loop/state.js"),
            ]);
            const names = Array.from({ length: 40 }, (_, at) => `tag ${at}`);
            const row = { labels: names, names, probabilities: names.map((_, at) => (at ? 0.05 : 0.8)) };
            loop.model.card.data.rows = 5;
            const { ticked, listed } = newDraft(row);
            return [[...ticked], listed.length];
        }"""
    ) == [["tag 0"], 6]


def test_review_hands_out_random_rows_on_request(review, desk):
    page = review(sheet([f"parcel {at}" for at in range(9)]))
    with page.expect_request(lambda request: "queue/next" in request.url and request.post_data_json.get("random")):
        page.evaluate("async () => (await import('/static/loop/state.js')).update({ pass: { random: true } })")
    row_in_sight(page)
    confirm(page)
    eventually(lambda: ok(desk.client.get("/progress"))["random_checks"]["rows"] == 1)
    click(page, "Go back to the most useful rows")
    expect(page.get_by_text("drawn at random")).to_be_hidden()


def test_earlier_rows_are_checked_for_a_tag_that_is_brought_back(visit, desk):
    texts = [*(f"hello number{at}" for at in range(34)), *(f"parcel Straße {at}" for at in range(3))]
    ok(upload(desk.client, sheet()))
    ok(desk.client.put("/catalogue", json={"catalogue": [{"label": "shipping", "retired": True}]}))
    send(desk.client, texts[::-1], labels=[["vip"]] * 37)
    page = visit(desk.url + "/#tags")
    click(page, "Bring back shipping")
    expect(page.get_by_text("37 checked rows have no answer for it.")).to_be_visible()
    click(page, "Check earlier rows for shipping")
    row, seen = page.locator("#earlier-row .passage"), [""]

    def answer(key):
        expect(row).not_to_have_text(seen[-1])
        seen.append(row.inner_text())
        page.wait_for_timeout(410)
        press(page, key)

    answer("n")
    press(page, "u")
    expect(row).to_have_text(seen.pop())
    for key in "yyy" + "n" * 29:
        answer(key)
    expect(page.get_by_text("leave the rest to the model")).to_be_hidden()
    answer("n")
    expect(page.get_by_text("leave the rest to the model")).to_be_visible()
    click(page, "Close")
    expect(page.get_by_text("4 checked rows have no answer for it.")).to_be_visible()
    said = {line["row"]["text"]: line["known"] for line in exported(desk.database) if "known" in line}
    assert said == {text: {"shipping": "parcel" in text} for text in seen[1:]}


def test_tags_shows_what_was_added_renamed_or_merged(visit, desk):
    ok(desk.client.put("/catalogue", json={"catalogue": [f"a{at}" for at in range(30)]}))
    page = visit(desk.url + "/#tags")
    expect(page.get_by_text("The trainer is not running")).to_be_visible()
    page.get_by_label("Find a tag").fill("nothing like it")
    expect(page.locator("#tags")).to_have_text("No tag matches that.")
    page.get_by_label("New tags").fill("zebra")
    click(page, "Add these tags")
    click(page, "Edit zebra")
    page.get_by_label("Name").fill("aardvark")
    press(page, "Enter")
    click(page, "Rename")
    expect(page.get_by_role("button", name="Edit aardvark")).to_be_focused()
    press(page, "Enter")
    page.get_by_label("Description").fill("typed here")
    page.get_by_label("Merge into").select_option("vip")
    click(page, "Merge…")
    page.get_by_role("button", name="Merge", exact=True).click()
    expect(page.locator("#tags li").filter(has_text="was ")).to_contain_text("viptyped here")
