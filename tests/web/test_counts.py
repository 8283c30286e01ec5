"""The "Counts" view."""

import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.feedback.clients import INBOX, ok, review, upload
from tests.support import serving
from tests.web.browsing import PHONE, click, downloaded, open_view, press, settled, table_in

DESKS = ["=1+1", "<img src=x>", 'Zoë, "east"', "", *(f"desk {at} {'far away ' * 9}".strip() for at in range(16))]


@pytest.fixture(scope="module")
def counting(ticket_store, tmp_path_factory):
    """A queue of tickets from twenty desks. They were opened in January, February and June, or have no date."""
    folder, rows = tmp_path_factory.mktemp("counts"), pd.read_csv(INBOX)
    rows = rows.assign(desk=DESKS * 30, opened=["2025-01-09", "2025-02-11", "2025-06-20", ""] * 150)
    with serving(shutil.copytree(ticket_store, folder / "store"), "--feedback", folder / "feedback.db") as server:
        ok(upload(server.client, rows.to_csv(index=False)))
        yield server


def split(page, column, period=""):
    page.get_by_label("Split by").select_option(column)
    page.get_by_role("combobox", name="Groups").select_option(period)
    page.get_by_role("button", name="Count", exact=True).press("Enter")
    settled(page)


def printed_pages(page):
    return len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter", margin={"top": "1cm", "bottom": "1cm"})))


def test_shares_are_drawn_to_scale_and_counted_only_on_demand(visit, counting):
    answer, page, asked = ok(counting.client.get("/queue/counts")), visit(counting.url + "/#counts"), []
    lines, table = sorted(answer["counts"], key=lambda line: -line["count"]), page.get_by_role("table", name="Counts")
    expect(table.locator("tbody th")).to_have_text([line["label"] for line in lines])
    expect(table.locator("td:last-child")).to_have_text([str(line["count"]) for line in lines])
    track, bar, interval = (table.locator(part).first.bounding_box() for part in (".track", ".level", ".interval"))
    ends = [interval["x"] - track["x"], interval["x"] + interval["width"] - track["x"]]
    assert bar["x"] == track["x"]
    assert ends == pytest.approx([lines[0][end] * bar["width"] / lines[0]["count"] for end in ("low", "high")], abs=1)
    expect(page.locator("#counts")).to_contain_text(answer["assumes"])
    expect(page.locator("#counts .warning")).to_have_text(answer["warnings"])
    expect(page.locator("#halving")).to_contain_text(f"About {answer['random_rows_to_halve']} more")

    page.on("request", lambda request: "queue/counts" in request.url and asked.append(request))
    review(counting.client, 3)
    expect(page.get_by_text("have changed since this count")).to_be_visible()
    assert not asked
    page.get_by_role("link", name="Check random rows").press("Enter")
    expect(page.locator("#view-review")).to_be_visible()
    assert page.evaluate("import('./static/loop/state.js').then(({ loop }) => loop.pass.random)")
    open_view(page, "Counts")
    expect(page.locator("#counted")).to_contain_text(f"People checked {answer['checked_rows'] + 3}")


def test_many_groups_are_paged_printed_on_one_page_and_downloaded_as_text(visit, counting, tmp_path):
    page = visit(counting.url + "/#counts")
    expect(page.get_by_label("Split by").locator("option")).to_have_text(["Nothing", "desk", "opened"])
    split(page, "desk")
    groups = page.get_by_role("group", name="Groups")
    expect(groups).to_contain_text("1–6 of 20")
    groups.get_by_role("button", name="Next").focus()
    press(page, "Enter")
    assert printed_pages(page) == 1
    groups.get_by_label("Find a group").fill("img")
    lines = ok(counting.client.get("/queue/counts?by=desk"))["counts"]
    [line] = [line for line in lines if (line["label"], line["group"]) == ("billing", DESKS[1])]
    expect(page.get_by_role("table", name="billing").locator("tbody tr")).to_have_text(
        re.compile(f"^<img src=x>.*%{line['count']} of 30$")
    )
    path = downloaded(page, lambda: click(page, "Download the table"), tmp_path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [(row["label"], row["group"], int(row["high"])) for row in table_in(path)] == [
        (line["label"], line["group"].replace("=1+1", "'=1+1"), line["high"]) for line in lines
    ]


def test_time_is_to_scale_and_every_chart_fits_a_phone(visit, counting):
    page = visit(counting.url + "/#counts", viewport=PHONE, color_scheme="dark", has_touch=True)
    expect(page.locator("#counted")).to_be_visible()
    widths = [page.evaluate("document.documentElement.scrollWidth")]
    split(page, "desk")
    widths.append(page.evaluate("document.documentElement.scrollWidth"))
    split(page, "desk", "month")
    expect(page.locator("#view-counts .error:visible")).to_contain_text("no date")
    split(page, "opened", "month")
    points = page.locator("#counts polyline").first.get_attribute("points").split()
    january, february, june = (float(point.split(",")[0]) for point in points)
    assert june - february == pytest.approx(4 * (february - january))
    expect(page.locator("#counts")).to_contain_text("leave out 150 rows with no date")
    page.get_by_text("The figures").first.press("Enter")
    expect(page.locator("#counts tbody th")).to_have_text(["(blank)", "2025-01", "2025-02", "2025-06"])
    assert [*widths, page.evaluate("document.documentElement.scrollWidth")] == [PHONE["width"]] * 3
    assert printed_pages(page) == 1


def test_no_model_no_rows_and_many_tags(visit, desk):
    page = visit(desk.url + "/#counts")
    expect(page.locator("#counts")).to_contain_text("There are no rows to count")
    figures = {"group": None, "rows": 900, "low": 0, "high": 900}
    lines = [{"label": f"a_long_name_{'of_' * 20}{at}", "count": at, "share": at / 900} | figures for at in range(500)]
    answer = ok(desk.client.get("/queue/counts")) | {"rows": 900, "counts": lines, "warnings": ["Few are random."]}
    page.route("**/queue/counts*", lambda route: route.fulfill(json=answer))
    click(page, "Count")
    expect(page.get_by_role("group", name="Tags")).to_contain_text("1–20 of 500")
    expect(page.locator("#counts .warning")).to_have_text("Few are random.")
    assert printed_pages(page) == 1

    page.route("**/model", lambda route: route.fulfill(status=503, json={"detail": [{"type": "no_model"}]}))
    page.reload()
    expect(page.get_by_text("There is no model yet to count with")).to_be_visible()
    page.unroute("**/model")
    expect(page.locator("#counted")).to_be_visible()
