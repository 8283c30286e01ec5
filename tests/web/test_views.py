"""The "Correlations" and "Quality" views."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from jmllc import JMLLC, load, save
from jmllc.store.versions import Store
from tests.generated import problem
from tests.support import serving


def signed(value):
    return f"{value:+.3f}".replace("-", "−")


def point_at(page, row, column, cells):
    box = page.locator("canvas").bounding_box()
    position = {"x": (column + 0.5) * box["width"] / cells, "y": (row + 0.5) * box["height"] / cells}
    page.locator("canvas").click(position=position)


@pytest.mark.parametrize(
    ("kind", "title"),
    [
        ("cooccurrence", "Co-occurrence"),
        ("residual", "Residual"),
        ("conditional", "Conditional"),
        ("learned", "Learned S"),
    ],
)
def test_each_map_shows_its_own_matrix_the_right_way_round(visit, pump_server, pump_store, kind, title):
    page, model = visit(pump_server.url + "/#correlations"), load(pump_store)
    page.get_by_role("button", name=title).click()
    expect(page.locator(".correlations")).to_have_attribute("data-kind", kind)
    expect(page.get_by_text("S is not co-occurrence")).to_have_count(int(kind == "learned"))
    names, matrix = page.locator(".row-names span").all_inner_texts(), model.correlations(kind)
    row, column = model.label_names.index(names[1]), model.label_names.index(names[0])
    point_at(page, 1, 0, 6)
    expect(page.locator("#readout strong")).to_have_text(signed(matrix[row, column]))
    others = [at for at in np.argsort(-np.abs(matrix[row]), kind="stable") if at != row]
    expect(page.locator("#partners .name")).to_have_text([model.label_names[at] for at in others])
    expect(page.locator("#partners [aria-current] .value")).to_have_text(signed(matrix[row, column]))
    page.keyboard.press("ArrowUp")
    page.keyboard.press("ArrowRight")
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
