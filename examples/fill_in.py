"""Stand in for the person who tags a sheet from `jmllc next`, by the rules that made the example tickets."""

import csv
import sys
from pathlib import Path

from generate import ALL_COMPLAINTS

sheet = Path(sys.argv[1])
rows = list(csv.DictReader(sheet.read_text("utf-8").splitlines()))
for row in rows:
    row["tags"] = ";".join(tag for tag, phrases in ALL_COMPLAINTS.items() if any(one in row["text"] for one in phrases))
with sheet.open("w", encoding="utf-8", newline="") as file:
    writer = csv.DictWriter(file, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
