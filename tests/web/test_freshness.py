"""What the page shows belongs to the row in the form and the model being served, and failures pass."""

import pytest
from playwright.sync_api import expect

from jmllc import load
from jmllc.store.versions import Store
from tests.feedback.clients import INBOX, upload
from tests.support import free_port, serving
from tests.web.browsing import Held, click, downloaded, drop, enter, open_view, press, settled


def test_another_store_on_the_same_port_replaces_every_view(visit, pump_store, ticket_store):
    port, tickets = free_port(), load(ticket_store)
    with serving(pump_store, port=port) as server:
        page = visit(server.url + "/#correlations")
        expect(page.locator("#partners")).to_contain_text("leak")
        open_view(page, "Quality")
    expect(page.locator("#outage")).to_contain_text("cannot be reached")
    with serving(ticket_store, port=port):
        expect(page.locator("#notice")).to_contain_text("to another that is also called v1")
        expect(page.locator("#outage")).to_be_hidden()
        expect(page.locator(".figure").first).to_have_text(f"{tickets.card['estimate']['measures']['micro_f1']:.3f}")
        open_view(page, "Correlations")
        expect(page.locator(".row-names span")).to_have_count(len(tickets.label_names))
        assert set(page.locator(".row-names span").all_inner_texts()) == set(tickets.label_names)
        open_view(page, "Try it")
        expect(page.locator("#view-try .field:visible label")).to_have_text(["text"])


def test_a_matrix_from_another_model_is_never_drawn(visit, pump_server, ticket_server):
    page = visit(pump_server.url + "/#correlations")
    expect(page.locator(".correlations")).to_have_attribute("data-kind", "cooccurrence")
    other = ticket_server.client.get("/correlations?kind=learned")
    headers = {"X-Model-ID": other.headers["X-Model-ID"]}
    page.route("**/correlations?*", lambda route: route.fulfill(body=other.content, headers=headers))
    page.get_by_role("button", name="Learned S").click()
    expect(page.locator("#reading")).to_contain_text("The model is changing")
    expect(page.locator(".correlations")).to_have_attribute("data-kind", "cooccurrence")
    page.unroute("**/correlations?*")
    expect(page.locator(".correlations")).to_have_attribute("data-kind", "learned")


def test_an_edit_dims_the_answer_until_its_own_has_come(visit, pump_server):
    page = visit(pump_server.url)
    page.get_by_label("pump", exact=True).select_option("B")
    settled(page)
    expect(page.locator("#verdict")).not_to_contain_text("overheating")
    slow = Held(page, "predict")
    page.get_by_label("temperature").fill("88")
    assert '"pump":"B","temperature":88,' in page.locator(".curl").inner_text()
    slow.wait()
    expect(page.locator("#answers")).to_have_css("opacity", "0.45")
    expect(page.locator("#pending")).to_have_text("Predicting…")
    slow.release()
    expect(page.locator("#verdict")).to_contain_text("overheating")
    expect(page.locator("#answers")).to_have_css("opacity", "1")
    expect(page.locator("#pending")).to_be_empty()


def test_a_late_explanation_does_not_land_under_a_newer_answer(visit, pump_server):
    page = visit(pump_server.url)
    expect(page.locator("#explanation h2")).to_be_visible()
    late = Held(page, "explain")
    enter(page, temperature="90")
    late.wait()
    enter(page, temperature="60", vibration="9")
    settled(page)
    newer = page.locator("#explanation").inner_text()
    late.release()
    assert page.locator("#explanation").inner_text() == newer
    assert "“overheating”" not in newer


def test_a_slow_file_does_not_hide_a_later_files_error(visit, ticket_server):
    page = visit(ticket_server.url)
    slow = Held(page, "predict")
    drop(page, "text\nmy parcel is late\n", "slow.csv")
    slow.wait()
    expect(page.locator("#tagging")).to_have_text("Reading slow.csv…")
    drop(page, "a,b\nx,y\n", "wrong.csv")
    expect(page.locator("#tagging")).to_contain_text("wrong.csv: The model needs columns")
    slow.release()
    expect(page.locator("#tagging")).not_to_contain_text("Ready")


@pytest.mark.parametrize(
    ("route", "view", "part", "status"),
    [
        ("model", "try", "#probabilities .bar", 503),
        ("predict", "try", "#probabilities .bar", 404),
        ("explain", "try", "#explanation .bar", None),
        ("correlations", "correlations", "#partners .bar", 502),
    ],
)
def test_a_failure_passes_when_the_service_recovers(visit, pump_server, route, view, part, status):
    page = visit(f"{pump_server.url}/#{view}")
    page.route(f"**/{route}*", lambda call: call.fulfill(status=status, body="proxy") if status else call.abort())
    page.reload()
    expect(page.get_by_text("Trying again…")).to_be_visible()
    page.unroute(f"**/{route}*")
    expect(page.locator(part).first).to_be_visible()
    expect(page.get_by_text("Trying again…")).to_be_hidden()


def test_a_new_version_is_noticed_though_requests_hang_and_the_users_place_is_kept(visit, own_store):
    with serving(own_store) as server:
        page = visit(server.url)
        enter(page, temperature="90")
        page.locator("#probabilities .bar", has_text="leak").click()
        open_view(page, "Quality")
        page.get_by_role("button", name="Recall").click()
        page.get_by_role("button", name="80%").click()
        open_view(page, "Correlations")
        page.get_by_role("button", name="Residual").click()
        page.get_by_label("Partners of").select_option("cavitation")
        page.get_by_label("Partners of").focus()

        poll, description = Held(page, "readyz"), Held(page, "model")
        poll.wait()
        store = Store(own_store)
        store.promote(store.add(store.load()))
        description.wait()
        expect(page.locator("#summary")).to_contain_text("Model v2")
        expect(page.locator("#outage")).to_be_hidden()

        expect(page.locator(".correlations")).to_have_attribute("data-kind", "residual")
        expect(page.get_by_label("Partners of")).to_have_value("cavitation")
        expect(page.get_by_label("Partners of")).to_be_focused()
        open_view(page, "Quality")
        expect(page.get_by_role("table", name="Labels").locator("[aria-sort=descending]")).to_have_text("Recall")
        expect(page.get_by_role("button", name="80%")).to_have_attribute("aria-pressed", "true")
        open_view(page, "Try it")
        expect(page.get_by_label("temperature")).to_have_value("90")
        expect(page.locator("#explanation h2")).to_have_text("Why not “leak”")


def test_a_new_answer_keeps_the_chosen_label_and_the_focus(visit, pump_server):
    page = visit(pump_server.url)
    leak = page.locator("#probabilities .bar", has_text="leak")
    leak.click()
    slow = Held(page, "predict")
    enter(page, temperature="90")
    slow.wait()
    leak.focus()
    slow.release()
    expect(page.locator("#verdict")).to_contain_text("overheating")
    expect(page.locator("#explanation h2")).to_have_text("Why not “leak”")
    expect(leak).to_be_focused()


def test_another_row_starts_from_its_likeliest_labels(visit, catalogue_server):
    page = visit(catalogue_server.url)
    click(page, "Next")
    expect(page.get_by_text("11–20 of")).to_be_visible()
    enter(page, x1="3")
    expect(page.get_by_text("1–10 of")).to_be_visible()


def test_finish_withdraws_a_file_of_another_model_or_target(visit, desk, tmp_path):
    upload(desk.client, INBOX.read_bytes())
    page = visit(desk.url + "/#finish")
    for change in (lambda: desk.store.promote(desk.store.add(desk.store.load())), lambda: click(page, "80%")):
        downloaded(page, lambda: click(page, "Download the tagged file"), tmp_path)
        expect(page.locator("#finished")).to_have_text("Ready: tagged.csv")
        change()
        expect(page.locator("#finished")).to_contain_text("Download the file again")


def test_back_and_forward_move_between_views(visit, pump_server):
    page = visit(pump_server.url)
    open_view(page, "Quality")
    press(page, "ArrowRight")
    for step, name in [(page.go_back, "Quality"), (page.go_back, "Try it"), (page.go_forward, "Quality")]:
        step()
        expect(page.get_by_role("tabpanel")).to_have_accessible_name(name)
