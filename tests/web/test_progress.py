"""The "Progress" view: what it says of the trainer, of weak labels and of a lower target, and its print."""

import re
import shlex

import pytest
from playwright.sync_api import expect

from jmllc import load
from tests.feedback.clients import INBOX, ok, review, upload
from tests.generated import weakly_tagged
from tests.support import cli, eventually, serving
from tests.web.browsing import click, open_view


def answer_with(page, client, trainer=(), **changes):
    real = ok(client.get("/progress"))
    page.unroute_all(behavior="wait")
    answer = real | changes | {"trainer": real["trainer"] | dict(trainer)}
    page.route("**/progress?*", lambda route: route.fulfill(json=answer))
    page.reload()


def test_a_model_that_is_behind_for_good_is_not_said_to_be_catching_up(visit, desk):
    upload(desk.client, INBOX.read_bytes())
    review(desk.client, 3)
    page = visit(desk.url + "/#progress")
    for outcome, version, said in [
        ("promoted", "v2", "v2, is not in use. The model in use has not learned 3 checked rows. After a rollback"),
        ("declined", "v2", "below. The model in use has not learned 3 checked rows."),
        ("declined", "v1", "catching up"),  # somebody has promoted it after all
    ]:
        answer_with(page, desk.client, {"state": "idle", "outcome": outcome, "version": version})
        expect(page.locator("#view-progress .trainer")).to_contain_text(said)


def test_the_command_for_a_stopped_trainer_runs_as_given(visit, desk, monkeypatch, tmp_path_factory):
    upload(desk.client, INBOX.read_bytes())
    page = visit(desk.url + "/#progress")
    page.get_by_text("For whoever runs the service").click()
    program, *words = shlex.split(page.locator(".trainer pre:visible").inner_text())
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    cli(*words, "--once")
    assert program == "jmllc"
    eventually(lambda: ok(desk.client.get("/progress"))["expected"])


def test_a_lower_target_is_offered_and_kept_and_the_print_says_what_is_left(visit, desk):
    upload(desk.client, INBOX.read_bytes())
    page, point = visit(desk.url + "/#progress"), {"checked": 200, "tags": 0.1, "rows": 0}
    lower = {"precision": 0.8, "tags": 0.6}
    answer_with(page, desk.client, expected=point, history=[point], advice="stuck", lower_target=lower)
    expect(page.locator("#outlook")).to_contain_text("may say too little")
    expect(page.locator("#lower")).to_contain_text("If 80% right is enough, it is expected to apply 60% of the tags")
    page.emulate_media(media="print")
    expect(page.get_by_text("Every unchecked row still needs a person")).to_be_visible()
    expect(page.get_by_text(re.compile(r"600 waiting.* tags: billing, .*vip"))).to_be_visible()
    page.emulate_media(media="screen")
    click(page, "Aim for 80%")
    page.unroute_all(behavior="wait")
    page.reload()
    expect(page.locator("#applied")).to_be_visible()
    expect(page.get_by_role("button", name="80%", exact=True)).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".key.target")).to_have_text("Target: 80% right")


@pytest.fixture
def weak_desk(tmp_path):
    """A service whose model has learned only weak labels."""
    rows = weakly_tagged(200)
    rows[["text", "llm"]].to_csv(file := tmp_path / "llm.csv", index=False)
    cli("train", "--weak", file, "--weak-labels", "llm", "--kernel", "linear", "--store", store := tmp_path / "store")
    with serving(store, "--feedback", tmp_path / "feedback.db") as server:
        ok(upload(server.client, file.read_bytes(), "?weak_labels=llm"))
        yield server, dict(zip(rows["text"], rows["tags"], strict=True))


def test_weak_labels_are_measured_once_rows_are_checked(visit, weak_desk, tmp_path):
    server, truth = weak_desk
    page = visit(server.url + "/#quality")
    expect(page.get_by_text("None yet. That takes rows which people have checked.")).to_be_visible()
    assert "held-out row" not in page.locator("#view-quality").inner_text()
    open_view(page, "Progress")
    expect(page.locator("#applied")).to_contain_text("goes by the weak labels alone")
    expect(page.locator("#weak")).to_contain_text("Check some rows that have weak labels")

    review(server.client, 40, lambda text: list(filter(None, truth[text].split(";"))))
    cli("learn", "--once", "--store", tmp_path / "store", "--feedback", tmp_path / "feedback.db")
    weak = load(tmp_path / "store").card["weak"]

    def shown(figures, name):
        return [f"{int(100 * share + 0.5)}%" for share in (figures[name], *figures[f"{name}_interval"])]

    overall = "On 40 checked rows, {} ({} to {}) of the weak labels are right".format(
        *shown(weak["overall"], "precision")
    )
    expect(page.locator("#weak")).to_contain_text(overall)
    expect(page.locator("#weak")).to_contain_text("not all drawn at random")
    [bug] = [one for one in weak["per_label"] if one["label"] == "bug"]
    expect(page.locator("#weak tbody tr", has_text="bug")).to_contain_text(
        "{}{} to {}".format(*shown(bug, "precision"))
    )
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="Letter", margin={"top": "1cm", "bottom": "1cm"}))) == 1
