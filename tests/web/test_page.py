"""What holds for the whole page: keys, prefixes, model changes, hostile names, phones and the keyboard."""

import pytest
from playwright.sync_api import expect

from jmllc import JMLLC, save
from tests.generated import problem
from tests.support import serving
from tests.web.browsing import LAPTOP, PHONE, open_view

READY = {"Try it": "#probabilities .bar", "Correlations": "#partners .bar", "Quality": ".figure"}


def each_view(page):
    for name, part in READY.items():
        open_view(page, name)
        expect(page.locator(part).first).to_be_visible()
        yield page.get_by_role("tabpanel", name=name)


def test_the_key_is_asked_for_behind_a_prefix_and_never_shown(visit, pump_store):
    with serving(pump_store, "--root-path", "/tags", JMLLC_API_KEYS="sécret") as server:
        page, paths = visit(server.url + "/tags/"), []
        page.on("request", lambda request: paths.append(request.url.removeprefix(server.url)))
        for key in ("wrong", "sécret"):
            expect(page.get_by_text("did not accept that key")).to_have_count(int(key != "wrong"))
            page.locator("#key").fill(key)
            page.keyboard.press("Enter")
        expect(page.locator(".curl")).to_contain_text("/tags/predict")
        page.reload()
        assert all("sécret" not in view.inner_text() for view in each_view(page))
        assert {path.split("/")[1] for path in paths} == {"tags"}


def test_a_prefix_works_without_its_closing_slash(visit, pump_store):
    with serving(pump_store, "--root-path", "/tags") as server:
        expect(visit(server.url + "/tags").locator(".curl")).to_contain_text("/tags/predict")


def test_a_new_model_is_noticed_and_its_names_stay_text(visit, own_store):
    names = ["<script>alert(1)</script>", "<img src=x onerror=alert(1)>", "__proto__", "a'b\"c"]
    with serving(own_store) as server:
        page = visit(server.url)
        expect(page.locator("#summary")).to_contain_text("Model v1")
        save(JMLLC().fit(*problem(features=4)), own_store, names, feature_names=names)
        expect(page.locator("#notice")).to_contain_text("from v1 to v2")
        for view in each_view(page):
            assert all(name in view.inner_text() for name in names)
            assert view.locator("script, img").count() == 0
        assert "script-src 'self';" in server.client.get("/").headers["content-security-policy"]


@pytest.mark.parametrize(("scheme", "background"), [("light", "rgb(245, 246, 248)"), ("dark", "rgb(16, 19, 24)")])
def test_every_view_fits_a_phone(visit, pump_server, scheme, background):
    page = visit(pump_server.url, viewport={"width": 360, "height": 740}, color_scheme=scheme, has_touch=True)
    expect(page.locator("body")).to_have_css("background-color", background)
    for _ in each_view(page):
        assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("screen", [PHONE, LAPTOP], ids=["phone", "laptop"])
def test_long_names_wrap_and_tables_fit(visit, catalogue_server, screen):
    page = visit(catalogue_server.url, viewport=screen)
    for view in each_view(page):
        parts = view.locator(".name, th, .scroller").filter(visible=True)
        assert parts.count() >= 10
        assert parts.evaluate_all("(parts) => parts.filter((part) => part.scrollWidth > part.clientWidth + 1)") == []
        assert page.evaluate("document.documentElement.scrollWidth") == screen["width"]
    open_view(page, "Correlations")
    for _ in range(2):
        page.get_by_role("button", name="Zoom in").click()
    expect(page.locator(".row-names span")).to_have_count(6)
    sides = page.locator(".row-names span").all_inner_texts()
    assert len(set(sides)) == 6
    assert screen == PHONE or not any("…" in name for name in sides)  # a phone's map has room for two lines


def test_the_keyboard_reaches_every_view(visit, pump_server):
    page = visit(pump_server.url)
    expect(page.locator("#probabilities .bar")).to_have_count(6)
    for key in ("Tab", "Tab", "ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#partners .bar")).to_have_count(5)
    for key in [*["Tab"] * 5, "Shift+ArrowUp", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    expect(page.get_by_label("Partners of")).to_have_value(page.locator(".row-names span").nth(1).inner_text())
