"""The "Review" view, and corrections in "Try it"."""

import json
import shlex
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from jmllc import load
from jmllc.model.inputs.identity import content_keys
from jmllc.model.inputs.schema import Rows
from tests.generated import csv_file, tickets
from tests.support import cli, eventually, free_port, serving
from tests.web.browsing import FEEDBACK_KEY, LAPTOP, PHONE, downloaded, drop, open_view, press, settled, table_in

TEXTS = ["my parcel", "a refund please", "my password", "hello again"]


def sheet(prefix, texts=TEXTS):
    """Tests that share a database tell their rows apart by the prefix of the ids."""
    ids = [f"{prefix}{at}" for at in range(1, len(texts) + 1)]
    return pd.DataFrame({"ticket_id": ids, "text": texts}).to_csv(index=False)


@pytest.fixture
def review(visit, ticket_server):
    def opened(content, url=ticket_server.url, **settings):
        page = visit(url + "/#review", **settings)
        drop(page, content)
        at_row(page, 1)
        return page

    return opened


def at_row(page, number):
    expect(page.locator("#position")).to_contain_text(f"Row {number} of")
    settled(page)


def ticked(page):
    return page.locator(".tag.ticked:visible .name")


def add_tag(page, name):
    press(page, "a")
    page.keyboard.type(name)
    press(page, "Enter")


def give_key(page, key=FEEDBACK_KEY):
    page.get_by_label("Feedback key").filter(visible=True).fill(key)
    press(page, "Enter")


def stored(database, prefix=""):
    lines = map(json.loads, cli("feedback", "export", "--feedback", database).out.splitlines())
    return [(line["id"], line["labels"]) for line in lines if (line["id"] or "").startswith(prefix)]


def training_file(page, folder):
    return downloaded(page, page.get_by_role("button", name="Download training file").first.click, folder)


def train_as_advised(page, earlier, reviewed, store):
    words = shlex.split(page.locator("#view-review pre").inner_text())[1:]
    cli(*({"EARLIER_DATA": earlier, reviewed.name: reviewed}.get(word, word) for word in words), "--store", store)
    return load(store)


def test_a_sheet_from_next_is_checked_by_keyboard_and_trained_on(
    visit, ticket_server, ticket_store, ticket_file, tmp_path
):
    pool = tickets(30, seed=5).drop(columns="tags").assign(ticket_id=[f"N{at}" for at in range(30)])
    pool.to_csv(tmp_path / "pool.csv", index=False)
    cli("next", tmp_path / "pool.csv", "-n", 3, "--store", ticket_store, "-o", tmp_path / "sheet.csv")
    rows, model = table_in(tmp_path / "sheet.csv"), load(ticket_store)
    suggested = model.predict_labels([row["text"] for row in rows])
    page = visit(ticket_server.url + "/#review")
    expect(page.locator(".drop")).to_be_visible()
    with page.expect_file_chooser() as chooser:
        press(page, "Tab", "Tab", "Tab", "Enter")
    chooser.value.set_files(tmp_path / "sheet.csv")
    at_row(page, 1)
    expect(page.locator(".passage")).to_have_text(rows[0]["text"])
    expect(ticked(page)).to_have_text(suggested[0])
    press(page, "Enter")
    at_row(page, 2)
    press(page, *"n" * len(suggested[1]), "Enter")
    at_row(page, 3)
    add_tag(page, "data privacy")
    press(page, "Enter")
    expect(page.get_by_text("All done: 3 rows checked")).to_be_visible()

    reviewed = training_file(page, tmp_path)
    assert [(row["ticket_id"], row["tags"]) for row in table_in(reviewed)] == [
        (rows[0]["ticket_id"], ";".join(suggested[0]) or "[]"),
        (rows[1]["ticket_id"], "[]"),
        (rows[2]["ticket_id"], ";".join([*suggested[2], "data privacy"])),
    ]
    trained = train_as_advised(page, ticket_file, reviewed, shutil.copytree(ticket_store, tmp_path / "store"))
    assert (trained.card["data"]["rows"], set(trained.label_names)) == (303, {*model.label_names, "data privacy"})


def test_each_choice_reorders_the_other_suggestions(review, ticket_server):
    def likeliest(known):
        answer = ticket_server.client.post("/predict", json={"instances": ["my parcel"], "known": [known]}).json()
        chances = dict(zip(answer["label_names"], answer["predictions"][0]["probabilities"], strict=True))
        return [name for name in sorted(chances, key=chances.get, reverse=True) if name not in (*known, *suggested)]

    page = review(sheet("K"))
    others, suggested = page.locator(".others .name"), ticked(page).all_inner_texts()
    before = [name for name in others.all_inner_texts() if name != "urgent"]
    add_tag(page, "URG")
    expect(others).to_have_text(likeliest({"urgent": True}))
    assert likeliest({"urgent": True})[0] == "vip" != before[0]
    press(page, "u")
    expect(others).to_have_text(likeliest({}))


def test_rows_can_be_skipped_and_every_step_undone(review, tmp_path):
    page = review(sheet("S", TEXTS[:2]))
    press(page, "s")
    at_row(page, 2)
    suggested = ticked(page).all_inner_texts()
    press(page, "1", "Enter")
    expect(page.get_by_text("That was the last row")).to_be_visible()
    press(page, "u")
    at_row(page, 2)
    expect(ticked(page)).to_have_text(suggested[1:])
    expect(page.locator("#checked")).to_have_text("No row is checked yet.")
    press(page, "u")
    expect(ticked(page)).to_have_text(suggested)
    press(page, "Enter")
    page.get_by_role("button", name="Go back to the 1 skipped row").click()
    at_row(page, 1)
    assert [row["ticket_id"] for row in table_in(training_file(page, tmp_path))] == ["S2"]


def test_shortcuts_leave_typing_alone_and_work_on_a_cyrillic_keyboard(review):
    page = review(sheet("Y"))
    press(page, "a")
    page.keyboard.type("sun 1")
    page.get_by_role("button", name="Confirm row").click()
    expect(page.get_by_text("Add the tag that you typed, or clear it")).to_be_visible()
    press(page, "Escape")
    at_row(page, 1)
    page.locator(":focus").dispatch_event("keydown", {"key": "ы", "code": "KeyS"})
    at_row(page, 2)


def test_work_goes_to_feedback_once_its_key_is_given_and_shows_in_quality(review, ticket_server, ticket_feedback):
    page = review(sheet("F"), viewport=LAPTOP)
    first = ticked(page).all_inner_texts()
    add_tag(page, "vip")
    press(page, "Enter", "Enter", "u")  # the second row is taken back in time
    expect(page.get_by_role("button", name="Enter the key to send your work")).to_be_in_viewport()
    give_key(page, "wrong")
    expect(page.get_by_text("did not accept that key").filter(visible=True)).to_be_visible()
    assert stored(ticket_feedback, "F") == []
    give_key(page)
    expect(page.locator(".delivery:visible")).to_contain_text("1 sent to the service.")
    assert stored(ticket_feedback, "F") == [("F1", sorted([*first, "vip"]))]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#news")).to_contain_text("Confirm this row again to replace it")

    open_view(page, "Quality")
    [figures] = ticket_server.client.get("/feedback").json()["versions"]
    assert figures["overruled"] >= 1
    expect(page.locator("#overruling strong")).to_contain_text(f"{figures['overruled']} of {figures['rows']} row")
    expect(page.get_by_role("table", name="Overruled labels")).to_contain_text("vip")


def test_the_last_row_is_sent_when_the_page_is_left(review, ticket_feedback):
    page = review(sheet("L"))
    give_key(page)
    expect(page.locator(".tag input").first).to_be_focused()
    press(page, "Enter")
    page.goto("about:blank")
    assert [name for name, _ in eventually(lambda: stored(ticket_feedback, "L"), 20)] == ["L1"]


def test_work_survives_a_reload_and_an_outage_and_is_stored_once(review, ticket_store, pump_store, tmp_path):
    port, database = free_port(), tmp_path / "feedback.db"
    with serving(ticket_store, "--feedback", database, port=port) as server:
        page = review(sheet("O"), server.url)
        press(page, "Enter")
        at_row(page, 2)
        add_tag(page, "novel")
        page.reload()
        at_row(page, 2)
        expect(ticked(page).last).to_have_text("novel")
    press(page, "Enter")
    expect(page.get_by_text("The suggestions are not being updated")).to_be_visible()
    expect(ticked(page).first).to_have_text("login")
    press(page, "Enter")
    expect(page.locator("#reminder")).to_contain_text("rows not sent")
    assert [row["ticket_id"] for row in table_in(training_file(page, tmp_path))] == ["O1", "O2", "O3"]

    with serving(pump_store, "--feedback", tmp_path / "other.db", port=port):
        expect(page.get_by_text("3 rows checked for a different model")).to_be_visible()
        expect(page.locator("#checked")).to_have_text("No row is checked yet.")
    with serving(ticket_store, "--feedback", database, port=port):
        expect(page.locator(".delivery")).to_contain_text("3 sent to the service.")
        at_row(page, 4)
    assert [name for name, _ in stored(database)] == ["O1", "O2", "O3"]
    assert "novel" in stored(database)[1][1]


def test_a_browser_that_keeps_nothing_says_so(visit, ticket_server, tmp_path):
    page = visit(ticket_server.url + "/#review")
    page.add_init_script("indexedDB.open = () => { throw new Error('blocked'); }")
    page.reload()
    drop(page, sheet("B"))
    at_row(page, 1)
    press(page, "Enter")
    expect(page.locator("#reminder")).to_have_text("This browser cannot keep your work")
    assert len(table_in(training_file(page, tmp_path))) == 1


def test_an_answer_in_try_it_can_be_corrected(visit, ticket_server, ticket_feedback, tmp_path):
    page = visit(ticket_server.url)
    page.locator("textarea").fill("a parcel to correct")
    expect(page.locator("#verdict .chip").first).to_have_text("shipping")
    page.get_by_role("button", name="Correct this answer").click()
    press(page, *"n" * ticked(page).count())
    add_tag(page, "billing")
    press(page, "Enter")
    give_key(page)
    expect(page.locator("#corrected")).to_contain_text("1 sent to the service.")
    assert (None, ["billing"]) in stored(ticket_feedback)
    page.locator("textarea").fill("another parcel")
    expect(page.locator("#corrected")).to_be_hidden()
    open_view(page, "Review")
    [row] = table_in(training_file(page, tmp_path))
    assert (row["text"], row["tags"]) == ("a parcel to correct", "billing")


def test_texts_and_tags_stay_text_on_the_page_and_in_the_file(review, tmp_path):
    texts, tag = ['=HYPERLINK("x") <img src=x onerror=alert(1)>\nmy, parcel', "وصل طرد"], "=a;<b>"
    page = review(sheet("H", texts), viewport=PHONE)
    assert page.locator(".passage").inner_text() == texts[0]
    add_tag(page, tag)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    press(page, "Enter")
    expect(page.locator(".passage")).to_have_css("direction", "rtl")
    [row] = table_in(training_file(page, tmp_path))
    assert (row["text"], json.loads(row["tags"])[-1]) == ("'" + texts[0], tag)

    drop(page, sheet("-H"))  # an apostrophe would make these other ids
    expect(page.locator("#row")).to_contain_text("-H1")
    press(page, "Enter")
    lines = list(map(json.loads, training_file(page, tmp_path).read_text().splitlines()))
    assert [(line["ticket_id"], line["text"]) for line in lines] == [("H1", texts[0]), ("-H1", TEXTS[0])]


def test_a_european_table_with_flags_and_groups_comes_round_to_training(review, tmp_path):
    table, store = pd.read_csv(csv_file(tmp_path / "all.csv", features=2, labels=2)).round(3), tmp_path / "store"
    table["site"] = [f"site {at % 12}" for at in table.index]
    table[2:].to_csv(earlier := tmp_path / "earlier.csv", sep=";", decimal=",", index=False)
    cli("train", earlier, "--labels", "y*", "--group", "site", "--kernel", "linear", "--store", store)
    with serving(store, "--feedback", tmp_path / "feedback.db") as server:
        page = review("x0;x1;Site\n1,234;2,5;north\n;;\n-1,125;;south\n", server.url)
        add_tag(page, "y new, *")
        with page.expect_request("**/feedback") as sent:
            press(page, "Enter", "Enter")
        assert sent.value.post_data_json["instances"] == [{"x0": 1.234, "x1": 2.5, "site": "north"}]
        reviewed = training_file(page, tmp_path)
    assert [(row["x0"], row["x1"], row["y new, *"]) for row in table_in(reviewed)] == [
        ("1.234", "2.5", "1"),
        ("-1.125", "", "0"),
    ]
    trained = train_as_advised(page, earlier, reviewed, store)
    assert (trained.card["data"]["rows"], trained.label_names) == (120, ["y0", "y1", "y new, *"])
    assert trained.was_trained_on(content_keys(Rows.of_numbers(np.array([[1.234, 2.5]])), loose=True)).all()


@pytest.mark.parametrize("layout", ["spread", "second file"])
def test_a_correction_replaces_a_rows_tags_wherever_they_were_kept(review, tmp_path, layout):
    table = tickets(60).assign(key=[f"K{at}" for at in range(60)])
    table.loc[0, "tags"] = "billing;login;shipping"
    rows, labels = table[["key", "text"]], tmp_path / "labels.csv"
    table[["key", "tags"]].to_csv(labels, index=False)
    if layout == "spread":
        rows, labels = rows.join(table["tags"].str.split(";", expand=True).add_prefix("tag")), "tag*"
    rows.to_csv(earlier := tmp_path / "rows.csv", index=False)
    cli(
        "train",
        earlier,
        "--labels",
        labels,
        "--id",
        "key",
        "--kernel",
        "linear",
        "--store",
        store := tmp_path / "store",
    )
    with serving(store) as server:
        page = review(rows.head(1).to_csv(index=False), server.url)
        press(page, *"n" * ticked(page).count())
        for tag in ("login", "novel"):
            add_tag(page, tag)
        press(page, "Enter")
        reviewed = training_file(page, tmp_path)
    trained = train_as_advised(page, earlier, reviewed, store)
    table.loc[0, "tags"] = "login;novel"
    rates = dict(zip(trained.label_names, trained.card["training_rates"], strict=True))
    assert rates == pytest.approx(table["tags"].str.get_dummies(";").drop(columns="", errors="ignore").mean().to_dict())
