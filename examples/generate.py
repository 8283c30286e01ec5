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
ALL_COMPLAINTS = COMPLAINTS | {"privacy": ["please delete my data", "stop emailing me", "who can see my address"]}


def write_pumps(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header, *rows = write_sample(Path(scratch), rows=600).read_text().splitlines(keepends=True)
    (folder / "pumps.csv").write_text("".join([header, *rows[:450]]))
    (folder / "pumps-test.csv").write_text("".join([header, *rows[450:]]))


def tickets(count: int, complaints: dict[str, list[str]], first: int, seed: int) -> list[list[str]]:
    draw, rows = random.Random(seed), []
    for number in range(first, first + count):
        tags = draw.sample(sorted(complaints), draw.choice([1, 1, 2]))
        complaint = " and ".join(draw.choice(complaints[tag]) for tag in tags)
        rows.append([f"T{number}", f"{draw.choice(OPENINGS)}{complaint}.{draw.choice(CLOSINGS)}", ";".join(tags)])
    return rows


def write_tickets(path: Path, rows: list[list[str]], tagged: bool = True) -> None:
    with path.open("w", newline="") as file:
        lines = (row if tagged else row[:2] for row in [["ticket_id", "text", "tags"], *rows])
        csv.writer(file, lineterminator="\n").writerows(lines)


if __name__ == "__main__":
    here = Path(__file__).parent
    write_pumps(here)
    write_tickets(here / "tickets.csv", tickets(150, COMPLAINTS, 1001, seed=0))
    write_tickets(here / "first-50.csv", tickets(50, COMPLAINTS, 2001, seed=1))
    write_tickets(here / "inbox.csv", tickets(600, ALL_COMPLAINTS, 3001, seed=2), tagged=False)
