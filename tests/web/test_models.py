"""The list of models, and the picker on each one's page."""

import shutil

from playwright.sync_api import expect

from tests.support import serving
from tests.web.browsing import enter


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


def test_one_store_has_no_picker(visit, pump_server):
    page = visit(pump_server.url)
    expect(page.locator("#summary")).to_contain_text("Model v1")
    expect(page.get_by_role("navigation")).to_have_count(0)
