"""The bundled sample: synthetic pump readings and faults, from a seeded generator."""

import csv
from pathlib import Path

import numpy as np

from jmllc.core.arrays import Array, sigmoid

NAME = "synthetic-pumps.csv"
LABELS = "faults"


def write_sample(folder: Path, rows: int = 900, seed: int = 0, is_tagged: bool = True) -> Path:
    """Write a table with an id, a category, a column with gaps and a list of faults, some of which cause others."""
    random = np.random.default_rng(seed)
    pump = random.choice(["A", "B", "C"], rows)
    heat, shake, push, flow, age = random.standard_normal((5, rows))
    flow = 0.5 * push + 0.85 * flow

    def fault(drive: Array) -> Array:
        return random.random(rows) < sigmoid(3.5 * drive)

    wear = fault(shake + 0.6 * age - 0.9)
    blockage = fault(push - 1.2 * flow - 0.8)
    cavitation = fault(0.5 * shake - push + 0.9 * (pump == "C") - 1.3)
    faults = {
        "bearing wear": wear,
        "blockage": blockage,
        "cavitation": cavitation,
        "leak": fault(-0.6 * push - 0.5 * flow + 0.5 * age + 0.9 * cavitation - 1.3),
        "misalignment": fault(0.55 * shake**2 + 0.6 * (pump == "B") + 0.6 * wear - 1.6),
        "overheating": fault(heat + 0.7 * wear + 0.7 * blockage - 1.1),
    }
    columns = {
        "reading": [f"{'R' if is_tagged else 'N'}{1000 + row}" for row in range(rows)],
        "pump": pump,
        "temperature": (68 + 9 * heat).round(1),
        "vibration": np.exp(1 + 0.35 * shake).round(2),
        "pressure": (5.5 + 0.9 * push).round(2),
        "flow": np.where(random.random(rows) < 0.04, "", (120 + 18 * flow).round(1).astype(str)),
        "hours_since_service": np.exp(7 + 0.5 * age).astype(int),
        LABELS: [";".join(name for name, present in faults.items() if present[row]) for row in range(rows)],
    }
    if not is_tagged:
        del columns[LABELS]
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / NAME).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return folder / NAME
