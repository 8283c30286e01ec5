"""The list of models, and the picker on each one's page."""

import shutil

from playwright.sync_api import expect

from tests.support import serving
from tests.web.browsing import enter, open_view, press


def test_a_key_opens_its_own_models_and_goes_with_the_picker(visit, pump_store, ticket_store, tmp_path):
    for name, store in {"Help désk": ticket_store, "pumps": pump_store, "private": pump_store}.items():
        shutil.copytree(store, tmp_path / name)
    with serving("unused", "--stores", tmp_path, JMLLC_API_KEYS="team pumps Help*, other private") as server:
        page = visit(server.url)
        enter(page, **{"API key": "team"})
        expect(page.get_by_role("rowheader")).to_have_text(["Help désk", "pumps"])
        page.get_by_role("link", name="pumps").click()
        expect(page.get_by_label("vibration", exact=True)).to_be_visible()
        picker = page.get_by_role("combobox", name="Model", exact=True)
        expect(picker.locator("option")).to_have_text(["Help désk", "pumps"])
        picker.select_option("Help désk")
        expect(page.locator("#summary")).to_contain_text("1 feature")
        expect(picker).to_have_value("Help désk")

        page.goto(f"{server.url}/models/private")
        enter(page, **{"API key": "team"})
        expect(page.locator("#key-error")).to_contain_text("did not accept")
        enter(page, **{"API key": "other"})
        expect(page.locator("#summary")).to_contain_text("6 features")


def test_keys_browse_the_picker_and_each_key_is_asked_for_once(visit, pump_store, tmp_path):
    for name in "abc":
        shutil.copytree(pump_store, tmp_path / "stores" / name)
    options = "--stores", tmp_path / "stores", "--feedback", tmp_path / "feedback.db"
    with serving("unused", *options, JMLLC_API_KEYS="team", JMLLC_FEEDBACK_KEYS="writer") as server:
        page = visit(f"{server.url}/models/a/")
        enter(page, **{"API key": "team"})
        open_view(page, "Tags")
        page.locator("#view-tags").get_by_label("Feedback key").fill("writer")
        press(page, "Enter")
        page.get_by_role("combobox", name="Model", exact=True).focus()
        press(page, "ArrowDown", "ArrowDown")
        expect(page.get_by_role("button", name="Open")).to_be_visible()
        press(page, "Enter")
        expect(page).to_have_url(f"{server.url}/models/c/#tags")
        expect(page.get_by_label("New tags")).to_be_visible()
        page.goto(f"{server.url}/models/b/#tags")
        expect(page.get_by_label("New tags")).to_be_visible()


def test_one_store_has_no_picker(visit, pump_server):
    page = visit(pump_server.url)
    expect(page.locator("#summary")).to_contain_text("Model v1")
    expect(page.get_by_role("navigation")).to_have_count(0)
