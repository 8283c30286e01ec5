import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from jmllc.store.versions import Store
from tests.generated import TOPICS, frame, problem, tickets
from tests.support import cli, program, serving
from tests.web.browsing import FEEDBACK_KEY, QUIET


@pytest.fixture(scope="module")
def browser():
    # The full browser builds a window for each test, which more than doubles the cost of opening a page.
    executable = shutil.which("chromium-headless-shell") or program("chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=executable, args=[*QUIET, "--no-proxy-server"])
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on a script error, a breach of the page's policy, or a call to another host."""
    faults, contexts = [], []

    def open_page(url, **settings):
        contexts.append(browser.new_context(**{"viewport": {"width": 1280, "height": 900}} | settings))
        page, origin = contexts[-1].new_page(), "/".join(url.split("/")[:3])
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: origin in request.url or faults.append(request.url))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(scope="session")
def ticket_file(tmp_path_factory):
    """No word tells of `urgent` and `vip`, which come together, nor of `spam`, which is commoner and shuns them."""
    table = tickets(300, topics=TOPICS | {"shipping": ["parcel", "Straße", "طرد"]})
    unseen = np.random.default_rng(1).choice(["urgent;vip", "spam", ""], len(table), p=[0.12, 0.2, 0.68])
    table["tags"] = (table["tags"] + ";" + unseen).str.strip(";")
    table.insert(0, "ticket_id", [f"T{at}" for at in range(len(table))])
    table.to_csv(path := tmp_path_factory.mktemp("tickets") / "tickets.csv", index=False)
    return path


@pytest.fixture(scope="session")
def ticket_store(ticket_file):
    cli("train", ticket_file, "--labels", "tags", "--kernel", "rbf", "--store", store := ticket_file.parent / "store")
    return store


@pytest.fixture(scope="session")
def ticket_server(ticket_store, tmp_path_factory):
    store = shutil.copytree(ticket_store, tmp_path_factory.mktemp("feedback") / "store")
    with serving(store, "--feedback", store.parent / "feedback.db", JMLLC_FEEDBACK_KEYS=FEEDBACK_KEY) as server:
        yield server


@pytest.fixture
def desk(ticket_store, tmp_path):
    """A service of the test's own, with an empty database and no trainer."""
    with serving(shutil.copytree(ticket_store, tmp_path / "store"), "--feedback", tmp_path / "feedback.db") as server:
        server.store, server.database = Store(tmp_path / "store"), tmp_path / "feedback.db"
        yield server


@pytest.fixture(scope="session")
def catalogue_server(tmp_path_factory):
    """Forty labels with long names that start alike. The first is on no row, and the next eight are rare noise."""
    X, Y = problem(rows=200, labels=40)
    for at in range(9):
        Y[:, at] = np.random.default_rng(at).permutation(len(Y)) < at
    table = frame(X, Y).rename(columns=lambda name: name.replace("y", "product_category_electronics_phones_"))
    table.to_csv(path := tmp_path_factory.mktemp("catalogue") / "catalogue.csv", index=False)
    cli("train", path, "--labels", "product_*", "--kernel", "linear", "--store", path.parent / "store")
    with serving(path.parent / "store") as server:
        yield server
