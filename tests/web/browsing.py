"""What a person does on the page, and a network that is slow when a test says so."""

import csv
import io

from playwright.sync_api import expect

FEEDBACK_KEY = "sesame"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
LAPTOP, PHONE = {"width": 1366, "height": 650}, {"width": 390, "height": 800}


def open_view(page, name):
    page.get_by_role("tab", name=name).click()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def enter(page, **values):
    for name, value in values.items():
        page.get_by_label(name, exact=True).fill(value)
    page.keyboard.press("Enter")


def settled(page):
    """Waits until no part of the page is waiting for the service."""
    expect(page.locator("[aria-busy], .stale")).to_have_count(0)


def drop(page, content, name="rows.csv", others=()):
    content = content.encode() if isinstance(content, str) else content
    transfer = page.evaluate_handle(
        """([bytes, names]) => {
            const [transfer, content] = [new DataTransfer(), Uint8Array.from(bytes, (byte) => byte.charCodeAt())];
            for (const name of names) transfer.items.add(new File([content], name));
            return transfer;
        }""",
        [content.decode("latin-1"), [name, *others]],
    )
    page.locator(".drop:visible").dispatch_event("drop", {"dataTransfer": transfer})


def click(page, name):
    page.get_by_role("button", name=name).filter(visible=True).first.click()


def row_in_sight(page, other_than=None):
    """Its text, once it has been there for long enough to be answered."""
    row = page.locator("#row")
    expect(row).to_be_visible()
    expect(row).not_to_have_text(other_than or "")
    page.wait_for_timeout(450)
    return row.text_content()


def ticked(page):
    return page.locator(".listed .tag:visible:has(:checked) .name")


def add_tag(page, name):
    press(page, "a")
    page.keyboard.type(name)
    press(page, "Enter")


def downloaded(page, action, folder):
    with page.expect_download() as download:
        action()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def table_in(path, delimiter=",", encoding="utf-8-sig"):
    return list(csv.DictReader(io.StringIO(path.read_bytes().decode(encoding), newline=""), delimiter=delimiter))


def signed(value):
    return f"{value:+.3f}".replace("-", "−")


def cell_position(page, row, column, cells):
    box = page.locator("canvas").bounding_box()
    return {"x": (column + 0.5) * box["width"] / cells, "y": (row + 0.5) * box["height"] / cells}


class Held:
    """The next request to a route goes unanswered until it is released."""

    def __init__(self, page, route):
        self.page, self.routes = page, []
        page.route(f"**/{route}*", lambda held: self.routes.append(held), times=1)

    def wait(self):
        for _ in range(1000):
            if self.routes:
                return
            self.page.wait_for_timeout(20)
        raise AssertionError("no request was made")

    def release(self):
        self.routes[0].continue_()
        self.page.wait_for_timeout(400)  # for a late answer to do its harm
