"""Products whose tags obey rules, and depend on each other in a way that no feature shows."""

import numpy as np
import pandas as pd

DEPARTMENTS = ["food", "pets", "toys"]
PARENTS = {"tea": "food", "cats": "pets", "kites": "toys"}
LABELS = sorted([*DEPARTMENTS, *PARENTS, "gift", "wrapped", "sale", "rare"])


def products(rows, seed):
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 6)).round(3)
    noisy = X + 0.35 * random.standard_normal(X.shape)
    tags = {name: noisy[:, :3].argmax(axis=1) == at for at, name in enumerate(DEPARTMENTS)}
    tags |= {child: tags[parent] & (noisy[:, 3] > 0) for child, parent in PARENTS.items()}
    festive = random.random(rows) < 0.3
    tags |= {name: festive ^ (random.random(rows) < 0.05) for name in ("gift", "wrapped")}
    tags |= {"sale": noisy[:, 4] > 0, "rare": X[:, 5] > 2.1}
    frame = pd.DataFrame(X).add_prefix("x").assign(id=[f"P{seed}-{row}" for row in range(rows)])
    return frame.assign(tags=[";".join(name for name in LABELS if tags[name][row]) for row in range(rows)])


def sets(cells):
    return [set(filter(None, cell.split(";"))) for cell in cells.fillna("")]


def flags(cells, names=LABELS):
    return np.array([[name in tags for name in names] for tags in sets(cells)])


def lawful(tags):
    return len(set(tags) & set(DEPARTMENTS)) == 1 and all(PARENTS[tag] in tags for tag in tags if tag in PARENTS)
