"""Does a promised precision hold from few rows? Models of random draws, and of rows that `next` chose, on test rows.

Harder trials follow: rows that arrive later, training rows with near copies, and test rows that have lost columns.
"""

import argparse
import json
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import bdtr

import jmllc
from benchmarks.common import CACHE, everyday_file, heading, row
from benchmarks.trust import READING
from jmllc.model.decisions import SCOPES
from jmllc.resources import processors

SETS = "ai4i amazon banking boardgames cooking infarction netflix reuters steel tox21 water"
TEXTS = ("banking", "cooking", "reuters")
SIZES, TARGETS, ROUND = (50, 100, 200, 1000), (0.8, 0.9, 0.95), 50
CHOSEN_SIZES = range(ROUND, 301, ROUND)
TEST_ROWS = 2000
HARDER = {
    "later": {"netflix-dated": (200, 1000, 3000), "episodes": (200, 1000), "redefined": (200, 1000)},
    "copies": dict.fromkeys(("banking", "cooking", "amazon"), (50, 200)),
    "lost": dict.fromkeys(("ai4i", "steel", "infarction", "netflix"), (1000,)),
}
REPLIES = ("Any news?", "I am still waiting for an answer.", "Thanks, that helped.")
ENCODER = "all-MiniLM-L6-v2"


def true_labels(rows: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """1, 0 or NaN for the model's labels, and then for any that it has not met."""
    if "labels" not in rows:
        return rows[names]
    found = rows["labels"].fillna("").str.get_dummies(";").drop(columns="", errors="ignore")
    return found.reindex(columns=[*names, *found.columns.difference(names)], fill_value=0)


def measured(model, test: pd.DataFrame) -> list[dict]:
    """A tag that the model has not met is missed, and makes its row wrong. Only wholly checked rows can be right."""
    truth = true_labels(test, model.label_names).to_numpy(float)
    plain, found = model.decide(model.score(model.rows(test))), []

    def widened(cells: np.ndarray) -> np.ndarray:
        return np.pad(cells, [(0, 0), (0, truth.shape[1] - cells.shape[1])])

    true, checked, listed = truth == 1, ~np.isnan(truth), widened(plain.listed)
    f1 = 2 * (listed & true).sum() / ((listed & checked).sum() + true.sum())
    expected = jmllc.evaluate(model, test, expected=True)["micro_f1"]
    for scope, target in product(SCOPES, TARGETS):
        decisions = plain.at_precision(target, scope)
        accepted, passed = widened(decisions.accepted) & checked, ~decisions.needs_review
        lines = model.card["promise"]["overall" if scope == "overall" else "targets"]
        [card] = (line for line in lines if line["precision"] == target)
        judged = passed & checked.all(axis=1)
        figures = {
            "tags": accepted.sum(),
            "tags right": (accepted & true).sum(),
            "rows": judged.sum(),
            "rows right": (judged & (listed == true).all(axis=1)).sum(),
            "recall": (accepted & true).sum() / true.sum(),
            "unreviewed": passed.mean(),
            "card recall": card["recall"],
            "card unreviewed": card["unreviewed"],
            "f1": f1,
            "expected f1": expected,
            "card f1": model.card["estimate"]["measures"]["micro_f1"],
        }
        found.append(
            {"scope": scope, "target": target} | {k: None if v is None else float(v) for k, v in figures.items()}
        )
    return found


def series(name: str, rows: int, change: int, seed: int) -> pd.DataFrame:
    """Faults in episodes that slowly drifting sensors say nothing of, or faults that need more from row `change` on."""
    random = np.random.default_rng(seed)
    sensors = random.normal(size=(rows, 4))
    if name == "episodes":
        sensors, faults = sensors.cumsum(axis=0), (random.random((rows, 3)) < 0.25).repeat(30, axis=0)[:rows]
    else:
        faults = sensors[:, :3] > np.where(np.arange(rows) < change, 0.3, 0.7)[:, None]
    return pd.DataFrame(sensors, columns=list("pqrs")).assign(
        timestamp=pd.date_range("2024-01-01", periods=rows, freq="h"),
        labels=[";".join(np.array(["leak", "wear", "heat"])[some]) for some in faults],
    )


def harder_rows(name: str, way: str, size: int, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training rows and the test rows of a harder trial."""
    if name in ("episodes", "redefined"):
        table = series(name, size + TEST_ROWS, int(0.8 * size), seed)
        return table[:size], table[size:]
    pool, test = pd.read_csv(everyday_file(name, "train")), pd.read_csv(everyday_file(name, "test"))[:TEST_ROWS]
    tagged = pool.sample(size, random_state=seed)
    if way == "copies":
        tagged = pd.concat([tagged, *(tagged.assign(text=f"{reply}\n> " + tagged["text"]) for reply in REPLIES)])
    if way == "lost":
        features = test.columns.drop("labels")
        lost = np.random.default_rng(seed).choice(features, len(features) // 2, replace=False)
        test = test.assign(**dict.fromkeys(lost))
    return tagged, test


def harder_draw(name: str, way: str, size: int, seed: int) -> list[dict]:
    warnings.simplefilter("ignore", UserWarning)
    tagged, test = harder_rows(name, way, size, seed)
    found = measured(jmllc.train(tagged, labels="labels"), test)
    return [{"set": name, "way": way, "size": size, "on": "harder", **one} for one in found]


def draw(name: str, way: str, size: int, seed: int) -> list[dict]:
    warnings.simplefilter("ignore", jmllc.ReadingWarning)
    pool, test = (
        pd.read_csv(everyday_file(name, "train")).sample(frac=1, random_state=seed),
        pd.read_csv(everyday_file(name, "test"))[:TEST_ROWS],
    )
    reading, tagged, found = READING.get(name, {"labels": "labels"}), pool[:size], []
    for rows in CHOSEN_SIZES if way == "chosen" else [size]:
        try:
            model = jmllc.train(tagged, **reading, encoder=ENCODER if way == "encoder" else None)
        except ValueError:  # a small draw of a rare fault may hold no label at all
            return []
        rest = pool.drop(tagged.index)
        # Chosen rows take the hard ones out of the pool, so they are judged on both.
        for where, judged in {"test": test, **({"pool": rest[:TEST_ROWS]} if way == "chosen" else {})}.items():
            found += [{"set": name, "way": way, "size": rows, "on": where, **one} for one in measured(model, judged)]
        if way == "chosen" and rows < CHOSEN_SIZES[-1]:
            tagged = pd.concat([tagged, pool.loc[jmllc.next_rows(model, rest.drop(columns="labels"), ROUND).index]])
    return found


def cached_draw(job: tuple) -> list[dict]:
    """Delete benchmarks/.cache/promise after a change to training."""
    path = CACHE / "promise" / ("-".join(map(str, job)) + ".json")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps((harder_draw if job[1] in HARDER else draw)(*job)))
    return json.loads(path.read_text())


def share(part: pd.Series, whole: pd.Series) -> str:
    return f"{part.sum() / whole.sum():.3f}" if whole.sum() else "–"


def shares(results: pd.DataFrame) -> None:
    usual = results.query("target == 0.9 and way != 'chosen'")
    heading("From 200 rows, at 0.9", "true tags accepted: overall", "right", "each", "right", "rows passed", "right")
    for (name, way), own in usual.query("size == 200").groupby(["set", "way"]):
        overall, each = (own[own["scope"] == scope] for scope in ("overall", "each"))
        tags = [
            cell for d in (overall, each) for cell in (f"{d['recall'].mean():.2f}", share(d["tags right"], d["tags"]))
        ]
        passed = f"{overall['unreviewed'].mean():.2f}", share(overall["rows right"], overall["rows"])
        row(name + ", with the encoder" * (way == "encoder"), *tags, *passed)
    heading("True tags accepted at 0.9 overall", *map(str, SIZES))
    for name, own in usual.query("way == 'random' and scope == 'overall'").groupby("set"):
        means = own.groupby("size")["recall"].mean()
        row(name, *(f"{means[size]:.2f}" if size in means else "–" for size in SIZES))


def promises(results: pd.DataFrame) -> None:
    """A case is a set, a way of drawing, a size and a target. A short draw is over 0.01 below it, beyond noise."""
    heading(
        "Promise", "cases", "that accept any", "below the target", "with over a fifth of draws short", "draws short"
    )
    failures = []
    for what, scope in ("tags", "overall"), ("rows", "overall"), ("rows", "each"):
        counts = defaultdict(int)
        for case, own in results[results["scope"] == scope].groupby(["set", "way", "size", "target"]):
            count, right, target = own[what].astype(int), own[f"{what} right"], case[-1]
            short = (count > 0) & (bdtr(right, count.clip(lower=1), target - 0.01) < 0.05)
            found = 1, count.any(), right.sum() < target * count.sum(), short.mean() > 0.2, short.sum(), len(own)
            for at, value in enumerate(found):
                counts[at] += int(value)
            if found[2] or found[3]:
                failures.append((what, scope, *case, count.sum(), share(right, count), f"{short.sum()} of {len(own)}"))
        row(f"{what}, {scope}", *(counts[at] for at in range(4)), f"{counts[4]} of {counts[5]}")
    heading("Falls short", "promise", "set", "rows", "size", "target", "accepted", "right", "draws short")
    for failure in failures:
        row(*map(str, failure))


def cards(results: pd.DataFrame) -> None:
    heading("Card less service", "share", "draws within 0.1", "largest gap of a case's means")
    for (size, own), name in product(results.query("way == 'random'").groupby("size"), ("recall", "unreviewed")):
        gaps = own[f"card {name}"] - own[name]
        worst = gaps.groupby([own["set"], own["scope"], own["target"]]).mean().abs().max()
        row(f"{size} rows", name, f"{(gaps.abs() <= 0.1).mean():.0%}", f"{worst:.2f}")


def expectations(results: pd.DataFrame) -> None:
    heading("Micro-F1 on the untagged rest", "chosen rows", "the card", "expected", "true", "largest gap")
    for (name, size), own in results.query("on == 'pool' and size > 50").groupby(["set", "size"]):
        means = (f"{own[column].mean():.3f}" for column in ("card f1", "expected f1", "f1"))
        row(name, size, *means, f"{(own['expected f1'] - own['f1']).abs().max():.3f}")


def harder(results: pd.DataFrame) -> None:
    columns = "true tags accepted at 0.8", "right", "at 0.9", "right", "rows passed at 0.9", "right"
    heading("Trial", "set", "rows", *columns, "micro-F1: the card", "true")
    for (way, name, size), own in results.query("scope == 'overall'").groupby(["way", "set", "size"]):
        lower, usual = (own[own["target"] == target] for target in (0.8, 0.9))
        tags = [
            cell for d in (lower, usual) for cell in (f"{d['recall'].mean():.2f}", share(d["tags right"], d["tags"]))
        ]
        passed = f"{usual['unreviewed'].mean():.2f}", share(usual["rows right"], usual["rows"])
        row(way, name, size, *tags, *passed, f"{usual['card f1'].mean():.2f}", f"{usual['f1'].mean():.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS.split())
    parser.add_argument("--draws", type=int, default=10)
    arguments = parser.parse_args()
    jobs = [("banking", "encoder", 200, seed) for seed in range(arguments.draws) if "banking" in arguments.sets]
    for size, name in product(SIZES, arguments.sets):
        if size <= len(pd.read_csv(everyday_file(name, "train"))):
            jobs += [(name, "random", size, n) for n in range(arguments.draws)]
    jobs += [(name, "chosen", ROUND, n) for name in TEXTS if name in arguments.sets for n in range(arguments.draws)]
    for way, sets in HARDER.items() if arguments.sets == SETS.split() else ():
        # All of netflix-dated's 3,000 rows are one draw, however often they are drawn.
        jobs += [
            (name, way, size, n)
            for name, sizes in sets.items()
            for size in sizes
            for n in range(1 if size == 3000 else arguments.draws)
        ]
    with ProcessPoolExecutor(processors()) as workers:
        results = pd.DataFrame(line for found in workers.map(cached_draw, jobs) for line in found)
    for report in (shares, promises, cards):
        report(results.query("on == 'test'"))
    expectations(results)
    harder(results.query("on == 'harder'"))


if __name__ == "__main__":
    main()
