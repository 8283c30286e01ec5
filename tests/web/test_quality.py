"""The "Quality" view."""

import pytest
from playwright.sync_api import expect

from jmllc import load, train
from tests.generated import tickets
from tests.support import ROOT, cli, serving
from tests.web.browsing import PHONE, open_view, press


def test_the_card_stands_beside_its_baseline_and_labels_can_be_sorted(visit, pump_server, pump_store):
    page, card = visit(pump_server.url + "/#quality"), load(pump_store).card
    estimate = card["estimate"]
    figures = [f"{estimate[name]['micro_f1']:.3f}" for name in ("measures", "baseline", "without_S")]
    expect(page.get_by_role("row", name="Micro-F1").locator("td")).to_have_text(figures)
    labels = page.get_by_role("table", name="Labels")
    by_recall = [row["label"] for row in sorted(estimate["per_label"], key=lambda row: row["recall"])]
    for expected in (by_recall[::-1], by_recall):
        labels.get_by_role("button", name="Recall").click()
        expect(labels.locator("tbody th")).to_have_text(expected)
    expect(page.get_by_text(card["data"]["digest"])).to_be_visible()
    expect(page.get_by_text("rbf kernel, squared loss")).to_be_visible()
    expect(page.locator("#judgement")).to_contain_text("this model beats the baseline")


def test_a_model_that_loses_to_the_baseline_is_said_to(visit, tmp_path):
    cli("train", ROOT / "examples/pumps.csv", "--labels", "faults", "--preset", "paper", "--store", tmp_path)
    with serving(tmp_path) as server:
        page = visit(server.url + "/#quality")
        expect(page.locator("#judgement")).to_contain_text("Do not rely on its tags: on 3 of the 4 main measures")
        expect(page.locator(".tiles .card", has_text="not beaten")).to_have_count(3)


def test_zeros_are_counted_and_sorted_by_rows_and_a_label_on_no_row_is_unmeasured(visit, catalogue_server):
    page = visit(catalogue_server.url + "/#quality")
    figures = catalogue_server.client.get("/model").json()["card"]["estimate"]["per_label"]
    zeros = [row["positives"] for row in figures if row["positives"] and row["f1"] == 0]
    assert zeros != sorted(zeros, reverse=True)  # or the file's order would pass
    expect(page.locator("#zeros")).to_contain_text(f"{len(zeros)} of 40 labels have an F1 of 0")
    expect(page.locator("#zeros")).to_contain_text("1 label is unmeasured")
    table = page.get_by_role("table", name="Labels")
    table.get_by_role("button", name="F1").dblclick()
    rows = table.locator("tbody td:nth-child(2)").all_inner_texts()
    assert list(map(int, rows[: len(zeros)])) == sorted(zeros, reverse=True)
    expect(page.locator("#judgement.warning")).to_contain_text(f"never finds {len(zeros)} of its 39 labels")
    page.get_by_label("Find a label").fill("phones_0")
    expect(table.locator("tbody th")).to_contain_text("unmeasured")
    expect(table.locator("td")).to_have_text(["0", "–", "–", "–"])


def test_the_target_chooses_its_line_of_the_precision_table(visit, pump_server, pump_store):
    page, targets = visit(pump_server.url + "/#quality"), load(pump_store).card["promise"]["overall"]
    table = page.get_by_role("table", name="Precision")
    expect(table.locator("tbody th")).to_have_text(["80%", "90%", "95%", "99%"])
    page.get_by_role("button", name="80%").click()
    shares = [f"{targets[0][name]:.0%}" for name in ("reached", "recall", "unreviewed", "unreviewed_right")]
    expect(table.locator("[aria-current=true] td")).to_have_text(shares)
    expect(page.locator("#promise strong")).to_have_text(shares[1:3])
    press(page, "Tab", "Tab", "Tab", "Enter")
    expect(page.locator("#promise")).to_contain_text("No tag can be promised to be right 99% of the time")


def test_the_applied_labels_are_named_under_either_promise(visit, pump_server, pump_store):
    page, promise = visit(pump_server.url + "/#quality"), load(pump_store).card["promise"]
    for title, scope in (("All tags together", "overall"), ("Each tag", "targets")):
        page.get_by_role("button", name=title).click()
        names = [label["label"] for label in promise[scope][1]["accepted_labels"]]
        assert sorted(page.get_by_role("table", name="Applied tags").locator("tbody th").all_inner_texts()) == sorted(
            names
        )


def test_a_released_model_shows_what_it_has(visit):
    with serving(ROOT / "tests/release/models/format-1/mixed") as server:
        page = visit(server.url + "/#quality")
        expect(page.get_by_text("Train it again to see it")).to_be_visible()
        expect(page.get_by_text("does not collect feedback")).to_be_visible()
        open_view(page, "Correlations")
        expect(page.locator(".segments:visible button")).to_have_text(["Co-occurrence", "Residual", "Learned S"])
        open_view(page, "Try it")
        page.get_by_role("button", name="Correct this answer").click()
        expect(page.get_by_text("does not collect corrections")).to_be_visible()


def test_a_code_has_its_description_beside_it_as_text(visit, tmp_path):
    rows = tickets(60).replace({"tags": {"login": "K-17"}}, regex=True)
    train(rows, labels="tags", store=tmp_path, catalogue={"K-17": "<b>passwords</b>", "billing": "money"})
    with serving(tmp_path) as server:
        labels = visit(server.url + "/#quality").get_by_role("table", name="Labels").locator("tbody th")
        expect(labels).to_have_text(["K-17 <b>passwords</b>", "billing", "shipping"])


def test_labels_that_are_left_to_a_person_can_be_searched(visit, catalogue_server):
    page = visit(catalogue_server.url + "/#quality")
    page.get_by_role("button", name="Each tag").click()
    page.get_by_role("button", name="99%").click()
    page.get_by_text("for want of examples").click()
    page.locator("details[open]").get_by_label("Find a tag").fill("phones 0")
    expect(page.locator("#never-applied .chip:visible bdi")).to_have_text(["product_category_electronics_phones_0"])


def test_one_label_is_singular_and_a_change_of_model_is_announced_in_sight(visit, tmp_path):
    rows = tickets(80)
    train(rows, labels="tags", store=tmp_path)
    with serving(tmp_path) as server:
        page = visit(server.url + "/#quality", viewport=PHONE)
        page.get_by_text("Version and data").scroll_into_view_if_needed()
        train(rows.assign(tags=[*rows["tags"][:-1], "rare"]), labels="tags", store=tmp_path)
        expect(page.locator("#notice")).to_be_in_viewport()
        expect(page.get_by_text("1 label has under 5 positive rows")).not_to_contain_text("--")


def with_card(page, server, change):
    model = server.client.get("/model").json()
    change(model["card"])
    page.route("**/model", lambda route: route.fulfill(json=model))
    page.reload()


@pytest.mark.parametrize(
    ("rows", "micro_f1", "kind", "said"),
    [(500, 0.9, "good", "beats"), (80, 0.9, "warning", "only 80 rows"), (500, 0.6, "warning", "mistakes many tags")],
)
def test_only_a_good_and_well_measured_model_is_green(visit, pump_server, rows, micro_f1, kind, said):
    def change(card):
        card["estimate"]["rows"], card["estimate"]["measures"]["micro_f1"] = rows, micro_f1

    with_card(page := visit(pump_server.url + "/#quality"), pump_server, change)
    expect(page.locator(f"#judgement.{kind}")).to_contain_text(said)


def test_a_label_that_the_folds_never_accepted_is_untested_and_not_unapplied(visit, pump_server):
    def change(card):
        card["promise"]["overall"][1]["accepted_labels"] = [{"label": "leak", "accepted": 0, "reached": None}]

    with_card(page := visit(pump_server.url + "/#quality"), pump_server, change)
    table = page.get_by_role("table", name="Applied tags")
    expect(table.locator("td")).to_have_text(["not yet", "–"])
    expect(table).not_to_contain_text("Applied")


def test_the_weakest_labels_are_listed_and_the_target_outlasts_a_reload(visit, catalogue_server):
    page = visit(catalogue_server.url + "/#quality")
    figures = catalogue_server.client.get("/model").json()["card"]["estimate"]["per_label"]
    worst = sorted((row for row in figures if row["positives"]), key=lambda row: (row["f1"], -row["positives"]))
    names = page.get_by_role("table", name="Weakest").locator("tbody th")
    expect(names).to_have_text([row["label"] for row in worst[:5]])
    page.get_by_role("button", name="95%").click()
    page.reload()
    expect(page.get_by_role("table", name="Precision").locator("[aria-current=true] th")).to_have_text("95%")
