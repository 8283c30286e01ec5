"""What a person does on the page, and a network that is slow when a test says so."""

import csv
import io

from playwright.sync_api import expect

FEEDBACK_KEY = "sesame"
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


def drop(page, content, name="rows.csv"):
    content = content.encode() if isinstance(content, str) else content
    transfer = page.evaluate_handle(
        """([bytes, name]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(bytes, (byte) => byte.charCodeAt())], name));
            return transfer;
        }""",
        [content.decode("latin-1"), name],
    )
    page.locator(".drop:visible").dispatch_event("drop", {"dataTransfer": transfer})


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
