"""The "Try it" view, in Chromium against a real server."""

import json
import re
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect

from jmllc import JMLLC, load, save, train
from jmllc.model.cells import LONGEST_TEXT
from tests.generated import problem
from tests.support import clean_environment, cli, program, serving
from tests.web.browsing import click, drop, enter, open_view, settled, table_in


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
    line = page.locator(".curl").inner_text()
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


@pytest.mark.parametrize(("typed", "advice"), [("2,5", "Type 2.5:"), ("1,250", "Type 1.250 or 1250:")])
def test_a_comma_in_a_number_is_told_what_to_type(visit, pump_server, typed, advice):
    page = visit(pump_server.url)
    enter(page, vibration=typed)
    expect(page.get_by_label("vibration")).to_have_accessible_description(re.compile(f"^{advice} a point for decimals"))


def test_a_text_box_starts_empty_and_its_words_are_explained_as_written(visit, ticket_server, ticket_file):
    page = visit(ticket_server.url)
    box = page.get_by_placeholder("Type or paste some text")
    expect(box).to_have_value("")
    expect(page.locator("#answers")).to_be_hidden()
    box.press_sequentially("my Straße")
    expect(page.locator("#verdict .chip").first).to_have_text("shipping")
    expect(page.locator("#explanation .name").first).to_have_text("“Straße”")
    tags = {row["ticket_id"]: set(row["tags"].split(";")) - {""} for row in table_in(ticket_file)}
    expect(page.locator("#similar li")).to_have_count(5)
    for row in page.locator("#similar li").all():
        assert set(row.locator(".chip").all_inner_texts()) == tags[row.locator("> bdi").inner_text()]
    box.fill("وصل طرد!")
    expect(box).to_have_css("direction", "rtl")
    expect(page.locator("#explanation .name bdi").first).to_have_css("direction", "rtl")


def test_an_explanation_says_what_it_left_out(visit, ticket_server):
    page = visit(ticket_server.url)
    page.locator("textarea").fill(" ".join(f"word{at}" for at in range(300)) + " refund")
    expect(page.locator("#explanation")).to_contain_text("Only 200 of the 301 different words")
    page.locator("textarea").fill("hello " * (LONGEST_TEXT // 6 + 1) + "refund")
    expect(page.locator("#explanation")).to_contain_text(f"reads only the first {LONGEST_TEXT:,} of")


def test_sets_and_vectors_are_typed_and_reviewed_as_lists(visit, tmp_path, random):
    X, Y = problem(features=8)
    colours = [sorted(random.choice(["red", "green", "dark, blue"], 2, replace=False).tolist()) for _ in X]
    table = pd.DataFrame({"colours": colours, "place": X.round(2).tolist(), "y0": Y[:, 0], "y1": Y[:, 1]})
    table.to_json(data := tmp_path / "rows.jsonl", orient="records", lines=True)
    cli(
        "train", data, "--labels", "y*", "--categorical", "colours", "--kernel", "linear", "--store", tmp_path / "store"
    )
    with serving(tmp_path / "store", "--feedback", tmp_path / "feedback.db") as server:
        page = visit(server.url)
        page.get_by_label("place").fill("[1, 2]")
        expect(page.get_by_label("place")).to_have_accessible_description("has 2 numbers, but this feature has 8")
        page.get_by_label("place").fill("1 2 3 4 5 6 7 8")
        enter(page, colours="red; dark, blue")
        settled(page)
        expect(page.locator(".curl")).to_contain_text('"colours":["red","dark, blue"]')
        open_view(page, "Review")
        drop(page, table[["colours", "place"]].head(1).to_csv(index=False))
        click(page, "Add these rows")
        expect(page.locator("#row dd")).to_contain_text([", ".join(colours[0]), "8 numbers"])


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


@pytest.mark.parametrize(
    ("words", "rest"),
    [(["退款", "快递"], "我的{}还没有到"), (["返金", "荷物"], "{}がまだ届きません"), (["เงิน", "พัสดุ"], "ฉันยังไม่ได้รับ{}")],
)
def test_a_script_with_no_spaces_is_explained_by_its_words(visit, tmp_path, words, rest):
    rows = pd.DataFrame(
        {"text": [f"{rest.format(word)} {at}" for at in range(20) for word in words], "tags": ["a", "b"] * 20}
    )
    train(rows, labels="tags", text="text", kernel="linear", store=tmp_path)
    with serving(tmp_path) as server:
        page = visit(server.url)
        page.locator("textarea").fill(rest.format(words[1]))
        expect(page.locator("#explanation .name").first).to_have_text(f"“{words[1]}”")
        page.locator("textarea").fill("zzz qqq")
        expect(page.locator("#explanation")).to_contain_text("has met none of these words")


def test_a_date_with_one_reading_is_taken_and_the_form_survives_a_reload(visit, tmp_path):
    days = pd.date_range("2025-01-01", periods=60, freq="5D")
    rows = pd.DataFrame({"day": days.astype(str), "x": days.day, "late": days.month > 6})
    train(rows, labels="late", time="", store=tmp_path)
    with serving(tmp_path) as server:
        page = visit(server.url)
        enter(page, day="01.10.2025")
        expect(page.get_by_label("day")).to_have_accessible_description(re.compile("unknown order"))
        enter(page, day="31.10.2025")
        page.reload()
        expect(page.get_by_label("day")).to_have_value("31.10.2025")
        expect(page.locator("#verdict .chip")).to_have_text(["late"])


def test_a_probability_just_below_its_threshold_gets_another_digit(visit, pump_server):
    def answer(route):
        body = (response := route.fetch()).json()
        body["predictions"][0] |= {"probabilities": [one - 0.0004 for one in thresholds], "vector": [-1] * 6}
        route.fulfill(response=response, json=body)

    page, thresholds = visit(pump_server.url), pump_server.client.get("/model").json()["thresholds"]
    settled(page)
    page.route("**/predict", answer)
    enter(page, temperature="70")
    settled(page)
    for bar in page.locator("#probabilities .bar").all():
        chance, threshold = map(float, re.findall(r"([\d.]+)%", bar.get_attribute("aria-label")))
        assert threshold - 1.1 < chance < threshold


def test_it_works_for_a_caller_who_is_shown_no_training_rows(visit, pump_server, pump_store):
    page, model = visit(pump_server.url, extra_http_headers={"X-Forwarded-For": "203.0.113.7"}), load(pump_store)
    enter(page, pump="B", temperature="90")
    row = model.schema.example() | {"pump": "B", "temperature": 90}
    expect(page.locator("#verdict .chip")).to_have_text(model.predict_labels(row)[0])
    expect(page.locator("#explanation h2")).to_have_text("Why “overheating”")
    expect(page.locator("#similar")).to_have_count(0)
    open_view(page, "Quality")
    expect(page.get_by_text("baseline").first).to_be_visible()
