"""The "Try it" view, in Chromium against a real server."""

import csv
import json
import subprocess

import pytest
from playwright.sync_api import expect

from jmllc import JMLLC, load, save
from tests.generated import problem, tickets
from tests.support import clean_environment, cli, program, serving


def enter(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    page.keyboard.press("Enter")


def test_bars_and_thresholds_are_the_models(visit, pump_server, pump_store):
    page, model = visit(pump_server.url), load(pump_store)
    row = model.schema.example() | {"temperature": 90}
    enter(page, temperature="90")
    expect(page.locator("#verdict .chip")).to_have_text(model.predict_labels(row)[0])
    at = model.label_names.index("overheating")
    bar = page.locator("#probabilities .bar", has_text="overheating")
    track, level, tick = (bar.locator(part).bounding_box() for part in (".track", ".level", ".threshold"))
    assert level["width"] / track["width"] == pytest.approx(model.predict_proba(row)[0, at], abs=0.01)
    assert (tick["x"] - track["x"]) / track["width"] == pytest.approx(model.calibration.thresholds[at], abs=0.01)
    expect(page.locator("#explanation h2")).to_have_text("Why “overheating”")
    expect(page.locator("#explanation .name").first).to_have_text("temperature")
    page.locator("#probabilities .bar", has_text="leak").click()
    expect(page.locator("#explanation h2")).to_have_text("Why not “leak”")


def test_the_curl_line_gives_what_the_page_shows(visit, pump_server):
    program("curl")
    page = visit(pump_server.url)
    enter(page, temperature="90")
    expect(page.locator("#verdict")).to_contain_text("overheating")
    line = page.locator("#curl").inner_text()
    answer = subprocess.run(line, shell=True, capture_output=True, check=True, env=clean_environment(no_proxy="*"))
    expect(page.locator("#verdict .chip")).to_have_text(json.loads(answer.stdout)["predictions"][0]["labels"])


def test_an_error_stands_beside_its_field_and_wrong_units_are_flagged(visit, pump_server):
    page = visit(pump_server.url)
    field = page.get_by_label("pressure", exact=True)
    enter(page, pressure="5,5x")
    expect(field).to_have_attribute("aria-invalid", "true")
    expect(field).to_have_accessible_description("Type a number, such as 2.5, or leave it empty.")
    enter(page, pressure="550000")
    expect(page.locator("#unfamiliar")).to_be_visible()
    expect(field).to_have_attribute("aria-invalid", "false")
    page.get_by_role("button", name="Reset").click()
    expect(page.locator("#unfamiliar")).to_be_hidden()


def test_a_csv_comes_back_tagged(visit, pump_server, pump_store, pumps, tmp_path):
    page = visit(pump_server.url)
    with page.expect_download() as download:
        page.locator("input[type=file]").set_input_files(pumps)
    download.value.save_as(tmp_path / "tagged.csv")
    texts = (tmp_path / "tagged.csv").read_text(), cli("predict", pumps, "--store", pump_store, "--keep", "*").out
    ours, theirs = ([row[:9] for row in csv.reader(text.splitlines())] for text in texts)
    assert ours == theirs
    page.locator("input[type=file]").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"a,b\n1,2"})
    expect(page.locator("#tagging")).to_contain_text("columns that are missing")


def test_a_text_model_has_one_box_and_explains_by_words(visit, tmp_path):
    tickets().to_csv(tmp_path / "tickets.csv", index=False)
    cli("train", tmp_path / "tickets.csv", "--labels", "tags", "--store", tmp_path / "store")
    with serving(tmp_path / "store") as server:
        page = visit(server.url)
        page.locator("textarea").fill("hello, it's about my refund")
        page.get_by_role("button", name="Predict").click()
        expect(page.locator("#verdict .chip")).to_have_text(["billing"])
        expect(page.locator("#explanation .name").first).to_have_text("“refund”")


def test_any_of_1500_features_can_be_found_and_corrected(visit, tmp_path):
    save(JMLLC().fit(*problem(features=1500)), tmp_path)
    with serving(tmp_path) as server:
        page = visit(server.url)
        expect(page.locator(".field:visible")).to_have_count(12)
        page.get_by_label("Find a feature").fill("x1499")
        page.get_by_label("x1499").fill("many")
        page.get_by_label("Find a feature").fill("x1")
        page.get_by_role("button", name="Predict").click()
        expect(page.get_by_label("x1499")).to_have_attribute("aria-invalid", "true")
