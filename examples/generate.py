"""Write the synthetic files that the docs use. Their labels come from these rules, not from people."""

import csv
import random
import tempfile
from pathlib import Path

from jmllc.data.sample import write_sample

OPENINGS = ["", "", "Hello, ", "Good morning, ", "Urgent: ", "Sorry to bother you, but "]
CLOSINGS = ["", "", " Thanks.", " Please advise.", " This is the second time.", " Can someone look today?"]
COMPLAINTS = {
    "billing": ["I was charged twice", "the invoice has the wrong amount", "my refund has not come", "my card failed"],
    "bug": ["the app crashes on start", "the page shows an error", "the export button does nothing", "search hangs"],
    "login": ["I cannot sign in", "my password is rejected", "my account is locked", "the reset link has expired"],
    "shipping": ["my parcel is late", "the courier never came", "the box arrived damaged", "tracking has stopped"],
}


def write_pumps(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = write_sample(Path(scratch), rows=600).read_text().splitlines(keepends=True)
    (folder / "pumps.csv").write_text("".join([header, *rows[:450]]))
    (folder / "pumps-test.csv").write_text("".join([header, *rows[450:]]))


def write_tickets(folder: Path) -> None:
    draw, rows = random.Random(0), [["ticket_id", "text", "tags"]]
    for number in range(1001, 1151):
        tags = draw.sample(sorted(COMPLAINTS), draw.choice([1, 1, 2]))
        complaint = " and ".join(draw.choice(COMPLAINTS[tag]) for tag in tags)
        rows.append([f"T{number}", f"{draw.choice(OPENINGS)}{complaint}.{draw.choice(CLOSINGS)}", ";".join(tags)])
    with (folder / "tickets.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    write_pumps(Path(__file__).parent)
    write_tickets(Path(__file__).parent)
