"""The "Correlations" view."""

import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from jmllc import JMLLC, load, save
from jmllc.store.versions import Store
from tests.generated import problem
from tests.support import serving
from tests.web.browsing import LAPTOP, PHONE, cell_position, press, settled, signed


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        ("cooccurrence", "Co-occurrence"),
        ("residual", "Residual"),
        ("conditional", "Conditional"),
        ("learned", "Learned S"),
    ],
)
def test_each_map_shows_its_own_matrix_the_right_way_round(visit, ticket_server, ticket_store, kind, title):
    page, model = visit(ticket_server.url + "/#correlations"), load(ticket_store)
    page.get_by_role("button", name=title).click()
    expect(page.locator(".correlations")).to_have_attribute("data-kind", kind)
    expect(page.get_by_text("S is not co-occurrence")).to_have_count(int(kind == "learned"))
    names, matrix = page.locator(".row-names span").all_inner_texts(), model.correlations(kind)
    row, column = model.label_names.index("spam"), model.label_names.index("vip")
    down, across = names.index("spam"), names.index("vip")
    assert matrix[row, column] != 0
    page.locator("canvas").click(position=cell_position(page, down, across, 6))
    expect(page.locator("#readout strong")).to_have_text(signed(matrix[row, column]))
    others = [at for at in np.argsort(-np.abs(matrix[row]), kind="stable") if at != row]
    expect(page.locator("#partners .name")).to_have_text([model.label_names[at] for at in others])
    expect(page.locator("#partners [aria-current] .value")).to_have_text(signed(matrix[row, column]))
    press(page, *(["ArrowUp", "ArrowRight"] if down > across else ["ArrowDown", "ArrowLeft"]) * abs(down - across))
    expect(page.locator("#readout strong")).to_have_text(signed(matrix[column, row]))


def test_983_labels_are_ordered_by_family_and_can_be_zoomed_to_their_names(visit, tmp_path, random):
    family = random.permutation(983) % 10
    X, _ = problem(rows=60)
    save(
        JMLLC(lambda3=1e9).fit(X, random.random((60, 983)) < 0.3), tmp_path, [f"{f}-{n}" for n, f in enumerate(family)]
    )
    store = Store(tmp_path)
    store.promote(store.add(replace(store.load(), cooccurrence=np.where(family == family[:, None], 0.6, -0.1))))
    with serving(tmp_path) as server:
        page = visit(server.url + "/#correlations")
        expect(page.locator("#extent")).to_have_text("983 of 983 labels. Zoom in for names.")
        for _ in range(4):
            page.get_by_role("button", name="Zoom in").click()
        names = page.locator(".row-names span").all_inner_texts()
        assert len(names) == 12
        assert sum(one[0] != other[0] for one, other in pairwise(names)) <= 1  # at most one family ends here
        assert page.get_by_label("Partners of").input_value() in names


def test_enter_chooses_the_cell_that_is_read_out(visit, pump_server):
    page = visit(pump_server.url + "/#correlations")
    expect(page.locator(".row-names span")).to_have_count(6)
    names = page.locator(".row-names span").all_inner_texts()
    page.locator("canvas").click(position=cell_position(page, 0, 1, 6))
    page.locator("canvas").hover(position=cell_position(page, 4, 2, 6))
    page.keyboard.press("Enter")
    expect(page.locator("#readout bdi")).to_have_text([names[4], names[2]])
    expect(page.get_by_label("Partners of")).to_have_value(names[4])
    expect(page.locator("#partners [aria-current] .name")).to_have_text(names[2])


def test_the_readout_and_the_marker_stay_in_sight_on_a_short_screen(visit, catalogue_server):
    page = visit(catalogue_server.url + "/#correlations", viewport=LAPTOP)
    settled(page)
    page.locator("canvas").focus()
    for key in ("Shift+ArrowDown", "Shift+ArrowUp"):
        press(page, *[key] * 4)
        for part in ("#readout", ".marker"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        readout, marker = (page.locator(part).bounding_box() for part in ("#readout", ".marker"))
        assert marker["y"] >= readout["y"] + readout["height"]


def test_zooming_goes_to_the_chosen_label_and_a_drag_moves_the_map(visit, catalogue_server):
    page, label = visit(catalogue_server.url + "/#correlations"), "product_category_electronics_phones_3"
    rows = page.locator(".row-names div")
    settled(page)
    page.get_by_label("Partners of").select_option(label)
    for _ in range(2):
        page.get_by_role("button", name="Zoom in").click()
    expect(rows).to_have_count(6)
    assert label in rows.all_inner_texts()
    page.locator("canvas").focus()
    press(page, *["Shift+ArrowUp"] * 4)
    before, canvas = rows.all_inner_texts(), page.locator("canvas")
    canvas.drag_to(canvas, source_position=cell_position(page, 4, 1, 6), target_position=cell_position(page, 2, 1, 6))
    expect(rows.first).to_have_text(before[2])
    expect(page.get_by_label("Partners of")).to_have_value(label)  # a drag is no click


def test_partners_start_at_the_top_in_sight_with_the_clicked_pair_pinned(visit, catalogue_server):
    page = visit(catalogue_server.url + "/#correlations", viewport=PHONE)
    settled(page)
    for column in (5, 17, 33):
        page.locator("canvas").click(position=cell_position(page, 20, column, 40))
        expect(page.locator("#pinned .name")).to_have_text(page.locator("#readout bdi").last.inner_text())
        expect(page.locator("#pinned")).to_be_in_viewport()
        expect(page.get_by_text(re.compile(r"^1.15 of"))).to_be_visible()
    page.get_by_label("Find a partner").fill("electronics phones 22")
    page.locator("#partners .bar").click()
    expect(page.get_by_label("Partners of")).to_have_value("product_category_electronics_phones_22")
    expect(page.get_by_label("Find a partner")).to_have_value("")
    assert page.locator(".map button").evaluate_all("all => all.every((one) => one.scrollWidth <= one.clientWidth)")
    for _ in range(2):
        page.get_by_role("button", name="Zoom in").click()
    (name := page.locator(".row-names div").first).click()
    expect(page.get_by_label("Partners of")).to_have_value(name.get_attribute("title"))
