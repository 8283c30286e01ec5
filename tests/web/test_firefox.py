"""The main path in an ordinary Firefox, which Playwright cannot drive."""

import time

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.feedback.clients import ALL_COMPLAINTS, INBOX, exported, review, true_tags
from tests.support import eventually, program, teaching
from tests.web.browsing import table_in


@pytest.fixture
def firefox(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr")
    options.add_argument("-headless")
    settings = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path), "network.proxy.type": 0}
    for name, value in settings.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver"))) as driver:
        driver.implicitly_wait(30)
        yield driver


def test_from_an_inbox_to_a_tagged_file(firefox, tmp_path):
    def find(selector):
        return eventually(lambda: (found := firefox.find_element(By.CSS_SELECTOR, selector)).is_displayed() and found)

    def texts(selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((one) => one.textContent)"
        return firefox.execute_script(script, selector)

    with teaching(tmp_path / "store") as (_, client):
        firefox.get(str(client.base_url))
        firefox.find_element(By.CSS_SELECTOR, "input[type=file]").send_keys(str(INBOX))
        find(".start textarea").send_keys("\n".join(f"{tag}: {words[0]}" for tag, words in ALL_COMPLAINTS.items()))
        find(".start .primary").click()
        for checked in range(1, 4):
            true, names = true_tags(find(".passage").text), texts(".listed .name")
            wrong = set(texts(".listed .tag:has(:checked) .name")) ^ set(true)
            time.sleep(0.5)
            ActionChains(firefox).send_keys(*(str(names.index(tag) + 1) for tag in wrong), Keys.ENTER).perform()
            eventually(lambda checked=checked: texts("#tally")[0].startswith(f"{checked} checked"))
        assert all(
            one["labels"] == sorted(true_tags(one["row"]["text"])) for one in exported(tmp_path / "store/feedback.db")
        )
        review(client, 120)
        find("#tab-progress").click()
        eventually(lambda: any("After 123 checked rows" in text for text in texts("#applied")))
        find(".chart circle")
        find("#tab-tags").click()
        eventually(lambda: texts("#tags strong") == sorted(ALL_COMPLAINTS))
        find("#tab-try").click()
        find("#view-try textarea").send_keys("my parcel is late")
        eventually(lambda: texts("#verdict .chip") == ["shipping"])
        find("#tab-finish").click()
        find("#view-finish .primary").click()
        eventually(lambda: (tmp_path / "tagged.csv").exists() and len(table_in(tmp_path / "tagged.csv")) == 600)
