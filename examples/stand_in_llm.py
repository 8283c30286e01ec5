"""Stand in for an LLM: tag the example tickets by their rules, with mistakes. As a script, it writes CSV."""

import csv
import random
import sys
from pathlib import Path

from generate import ALL_COMPLAINTS


def ask(text: str) -> list[str]:
    """Miss one tag in ten, and take every refund for a matter of shipping too."""
    draw = random.Random(text)
    tags = {
        tag for tag, phrases in ALL_COMPLAINTS.items() if any(one in text for one in phrases) and draw.random() > 0.1
    }
    return sorted(tags | ({"shipping"} if "refund" in text else set()))


if __name__ == "__main__":
    writer = csv.writer(sys.stdout)
    writer.writerow(["ticket_id", "text", "tags"])
    for name in sys.argv[1:]:
        for row in csv.DictReader(Path(name).read_text("utf-8").splitlines()):
            writer.writerow([row["ticket_id"], row["text"], ";".join(ask(row["text"]))])
