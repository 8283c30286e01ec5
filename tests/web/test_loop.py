"""From a file to a tagged file with no terminal: Start, Tags, Progress and Finish."""

import json
import re
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

from jmllc import load
from tests.feedback.clients import ALL_COMPLAINTS, INBOX, TICKETS, exported, ok, review, send, true_tags, upload
from tests.support import clean_environment, eventually, minilm_folder, program, teaching
from tests.web.browsing import PHONE, click, downloaded, drop, open_view, press, row_in_sight, table_in, ticked

PASTED = "\n".join(f"{tag}: {', '.join(phrases)}" for tag, phrases in ALL_COMPLAINTS.items())
JARGON = re.compile(r"--\w|λ|S = I|F1|kernel")


@pytest.fixture
def blank(tmp_path):
    with teaching(tmp_path / "store") as (_, client):
        yield client


def address(client):
    return str(client.base_url).rstrip("/")


def test_from_an_inbox_to_a_tagged_file(visit, blank, tmp_path):
    page = visit(address(blank))
    drop(page, INBOX.read_bytes(), "inbox.csv")
    expect(page.get_by_label("text", exact=True)).to_have_value("text")
    expect(page.get_by_label("ticket_id")).to_have_value("id")
    page.get_by_label("Your tags").fill(PASTED)
    expect(page.locator(".understood .chip")).to_have_text(list(ALL_COMPLAINTS))
    click(page, "Start tagging")
    row = None
    for _ in range(3):
        row = row_in_sight(page, row)
        true, names = true_tags(row), page.locator(".listed .name").all_inner_texts()
        assert set(ticked(page).all_inner_texts()) & set(true)
        wrong = set(ticked(page).all_inner_texts()) ^ set(true)
        press(page, *(str(names.index(tag) + 1) for tag in wrong), "Enter")
    expect(page.locator("#tally")).to_have_text("3 checked · 597 waiting")
    for total in (63, 123):
        review(blank, 60)
        eventually(lambda total=total: (blank.get("/progress").json()["expected"] or {}).get("checked") == total)
    open_view(page, "Progress")
    progress = ok(blank.get("/progress"))
    expect(page.locator("#applied")).to_contain_text("After 123 checked rows, the model is expected to apply")
    expect(page.locator("#subject")).to_contain_text("Rows from inbox.csv: 123 checked")
    expect(page.locator("#random-checks")).to_contain_text(f"{progress['random_checks']['right']} of the")
    expect(page.locator(".trainer:visible")).to_have_text("The model has learned every checked row.")
    for name in ("Progress", "Review", "Tags", "Finish"):
        open_view(page, name)
        assert not JARGON.search(page.get_by_role("tabpanel").inner_text())
    rows = table_in(downloaded(page, lambda: click(page, "Download the tagged file"), tmp_path))
    assert [row["text"] for row in rows] == list(pd.read_csv(INBOX)["text"])
    assert sum(set(row["labels"].split(";")) == set(true_tags(row["text"])) for row in rows) > 550
    line, environment = page.locator(".curl:visible").inner_text(), clean_environment(no_proxy="*")
    answer = subprocess.check_output(line.replace("curl", f"{program('curl')} -s", 1), shell=True, env=environment)
    assert "needs_review" in json.loads(answer)["predictions"][0]


def test_columns_can_be_changed_and_the_files_tags_count(visit, blank, tmp_path):
    table = pd.read_csv(TICKETS).head(60).assign(**{"desk, or site": ["north", "south"] * 30, "size": range(60)})
    table = table.assign(tags=table["tags"].head(20), size=table["size"] % 7 + 0.5).rename(columns={"tags": "About"})
    page = visit(address(blank), viewport=PHONE, color_scheme="dark")
    drop(page, table.to_csv(index=False, sep=";"))
    page.get_by_label("About").select_option("labels")
    expect(page.locator("#opening")).to_contain_text("20 of them count as checked")
    page.get_by_label("desk, or site").select_option("ignored")
    page.get_by_label("Your tags").fill("Billing, shiping, praise")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    assert ok(blank.get("/queue"))["texts"] is None
    click(page, "Start tagging")
    click(page, "Use “shipping”")
    row_in_sight(page)
    expect(page.locator("#tally")).to_have_text("20 checked · 40 waiting")
    model = load(tmp_path / "store")
    assert (model.schema.names, set(model.label_names)) == (["text", "size"], {*ALL_COMPLAINTS, "praise"} - {"privacy"})


def test_the_encoder_is_offered_for_text_with_its_cost(visit, blank, tmp_path):
    minilm_folder()
    page = visit(address(blank))
    drop(page, "size,weight\n" + "".join(f"{at % 7}.5,{at % 5}.25\n" for at in range(40)))
    expect(page.get_by_label("size")).to_have_value("number")
    expect(page.get_by_label("Use a language model")).to_be_hidden()
    drop(page, "text\nmy parcel is late\nI was charged twice\nthe courier never came\n")
    expect(page.get_by_text("90 MB")).to_be_visible()
    page.get_by_label("Use a language model").check()
    page.get_by_label("Your tags").fill("delivery\npayment")
    click(page, "Start tagging")
    expect(page.locator("#row")).to_be_visible(timeout=90_000)
    assert load(tmp_path / "store").encoder.sentences


def test_tags_are_added_described_renamed_merged_and_retired(visit, desk):
    def answer(question, verb):
        expect(page.get_by_role("dialog").last).to_contain_text(question)
        page.get_by_role("button", name=verb, exact=True).click()
        expect(page.get_by_role("dialog")).to_have_count(0)

    def line(name):
        return page.locator("#tags li", has=page.get_by_role("button", name=re.compile(f" {name}$")))

    send(desk.client, ["a", "b", "c"], labels=[["thanks"], ["thanks", "kudos"], ["kudos"]])
    page = visit(desk.url + "/#tags")
    expect(line("thanks")).to_contain_text("2 checked rows · needs at least 3 more examples")
    expect(line("billing")).to_contain_text(re.compile(r"0 checked rows and about \d+ in its training files"))
    page.get_by_label("New tags").fill("legal - contracts\nbillings")
    click(page, "Add these tags")
    click(page, "Use “billing”")
    expect(line("legal")).to_contain_text("contracts")
    click(page, "Edit thanks")
    page.get_by_label("Description").fill("Kind words")
    page.get_by_label("Name", exact=True).fill("praise")
    press(page, "Enter")
    answer("That changes 2 checked rows", "Rename")
    click(page, "Edit kudos")
    page.get_by_label("Merge into").select_option("praise")
    click(page, "Merge…")
    answer("That changes 2 checked rows", "Merge")
    expect(line("praise")).to_contain_text(re.compile("Kind words3 checked rows.*was thanks and kudos"))
    page.get_by_label("New tags").fill("kudos - Something else")
    click(page, "Add these tags")
    answer("“kudos” is an old name of “praise”", "Leave it out")
    expect(page.get_by_label("New tags")).to_have_value("")
    expect(line("praise")).to_contain_text("Kind words")
    click(page, "Edit spam")
    click(page, "Retire…")
    answer("It goes from", "Retire")
    expect(line("spam")).to_contain_text("Retired")
    click(page, "Edit legal")
    ok(desk.client.put("/catalogue", json={"catalogue": [{"label": "legal", "description": "someone else's"}]}))
    page.get_by_label("Description").fill("mine")
    click(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("Someone else has just changed this tag")
    assert [one["labels"] for one in exported(desk.database)] == [["thanks"], ["kudos", "thanks"], ["kudos"]]


def progress_with(page, **changes):
    def answer(route):
        real = route.fetch().json()
        route.fulfill(
            json=real
            | {name: real[name] | new if name in ("trainer", "random_checks") else new for name, new in changes.items()}
        )

    page.unroute_all(behavior="wait")
    page.route("**/progress?*", answer)


def test_progress_says_when_the_trainer_is_absent_behind_or_has_declined_and_prints_on_one_page(visit, desk):
    upload(desk.client, INBOX.read_bytes())
    review(desk.client, 3)
    page = visit(desk.url + "/#progress")
    trainer = page.locator(".trainer")
    expect(trainer).to_contain_text("The trainer is not running, so the suggestions will not improve. 3 checked rows")

    def history(advice, *shares):
        points = [{"checked": 100 + 50 * at, "tags": share, "rows": 0} for at, share in enumerate(shares)]
        return {"history": points, "expected": points[-1], "advice": advice}

    progress_with(page, trainer={"state": "training"}, **history("go_on", 0.3, 0.45, 0.55, 0.62, 0.7))
    expect(trainer).to_have_text("The trainer is 3 checked rows behind, and is catching up.")
    expect(page.locator("#applied strong")).to_have_text("70% of the tags")
    expect(page.locator("#outlook")).to_contain_text("More tagging may still help")
    short = {"rows": 30, "accepted": 40, "right": 24, "interval": [0.45, 0.74], "falls_short": True}
    declined = {"state": "idle", "outcome": "declined", "reason": "its micro-F1 is lower"}
    progress_with(page, trainer=declined, random_checks=short, **history("levelled", 0.3, 0.6, 0.7, 0.7, 0.71))
    expect(trainer).to_contain_text("so the earlier one stays")
    expect(page.locator("#outlook")).to_contain_text("hardly improved")
    expect(page.locator("#random-checks")).to_contain_text("short of the target")
    assert len(page.locator("polyline.applied").get_attribute("points").split()) == 5
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter"))) == 1
    page.unroute_all(behavior="wait")


def test_the_loops_views_fit_a_phone_in_the_dark(visit, desk):
    upload(desk.client, INBOX.read_bytes())
    review(desk.client, 3)
    page = visit(desk.url, viewport=PHONE, color_scheme="dark", has_touch=True)
    for name, part in {"Review": ".tag", "Tags": "#tags li", "Progress": "svg", "Finish": ".curl:visible"}.items():
        open_view(page, name)
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_a_wrong_start_can_be_made_again(visit, blank, tmp_path):
    table = pd.read_csv(TICKETS).head(60).assign(a="x", b="y")
    table = table.assign(tags=table["tags"].str.replace(";", " ").head(40))
    content = table.to_csv(index=False, header=["id", "text", "Topics", "Watchers", "Watchers"])
    page = visit(address(blank))
    drop(page, content)
    expect(page.get_by_text("Columns that share a name are not read: 'Watchers'")).to_be_visible()
    page.get_by_label("Your tags").fill("billing")
    click(page, "Start tagging")
    row_in_sight(page)
    click(page, "Start again with")
    page.get_by_role("dialog").get_by_role("button", name="Start again").click()
    expect(page.get_by_text("Start with your file")).to_be_visible()
    drop(page, content)
    page.get_by_label("Topics").select_option("labels")
    expect(page.get_by_text("look like combinations")).to_be_visible()
    page.get_by_label("What stands between").select_option(" ")
    expect(page.get_by_text("look like combinations")).to_be_hidden()
    click(page, "Start tagging")
    row_in_sight(page)
    model = load(tmp_path / "store")
    assert (model.schema.names, sorted(model.label_names)) == (["text"], ["billing", "bug", "login", "shipping"])


def test_lists_of_tags_are_understood_as_people_paste_them(visit, desk):
    page = visit(desk.url + "/#tags")
    for pasted, names in {
        "type: bug\ntype: feature\narea: login": ["type: bug", "type: feature", "area: login"],
        "Billing - refund\nBilling - invoice": ["Billing - refund", "Billing - invoice"],
        "a\tb\tc": ["a", "b", "c"],
        "a, b, c\nd, e": ["a", "b", "c", "d", "e"],
        'label,description\nlate parcel,"Slow, or lost"\nbug,It crashes': ["late parcel", "bug"],
        "1. first\tIts meaning\n2. second": ["first", "second"],
        "billing, shipping\nlogin, bug": ["billing", "shipping", "login", "bug"],
        "Tags\nlate parcel, refund, login,\napp crash, bug": ["late parcel", "refund", "login", "app crash", "bug"],
        "Tags: a, b\nc": ["a", "b", "c"],
        "Category\tMeaning\nbug\tcrashes\nlogin\tpasswords": ["bug", "login"],
        "billing, charges and refunds\nshipping, late parcels": ["billing", "shipping"],
        "name\naddress": ["name", "address"],
    }.items():
        page.get_by_label("New tags").fill(pasted)
        expect(page.locator(".understood .chip")).to_have_text(names)
