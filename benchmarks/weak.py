"""What do weak labels add to a few checked rows, and does the promise hold? With `--time`, what does a refit cost?"""

import argparse
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import binomtest

import jmllc
from benchmarks.common import everyday_file, heading, row, timed
from jmllc.commands import silent
from jmllc.judge.expected import Expectation
from jmllc.loop.choosing import choose
from jmllc.model.decisions import Choice
from jmllc.model.schema import content_keys
from jmllc.resources import processors

CASES = [
    *(f"{name}:llm:{size}" for name, size in product(("banking", "cooking", "casa"), (100, 200))),
    *(f"banking:{source}:100" for source in ("tenth", "quarter", "keywords", "noise", "inverted", "shifted")),
    "banking:llm:50",
    "cooking:noise:200",
]
TARGET, NEW_SHARE, MOST_ROWS, ROUND = 0.9, 0.15, 3000, 25


def flags(cells: pd.Series, names=None) -> pd.DataFrame:
    """A column of lists as one column of booleans for each label."""
    found = cells.str.get_dummies(";").astype(bool)
    return found.drop(columns="", errors="ignore") if names is None else found.reindex(columns=names, fill_value=False)


def listed(table: pd.DataFrame) -> pd.Series:
    return table.apply(lambda cells: ";".join(table.columns[cells]) or "[]", axis=1)


def weak_labels(name: str, source: str, rows: pd.DataFrame, random: np.random.Generator) -> pd.Series:
    """The simulated LLM's labels, or ones that are made from the true labels or from the texts."""
    truth = flags(rows["labels"])
    if source == "llm":
        return listed(flags(pd.read_csv(everyday_file(name, "weak"))["labels"].fillna("")))
    if source == "keywords":  # A label is given where a text has the start of any longer word of its name.
        stems = {label: "|".join(word[:5] for word in label.split("_") if len(word) > 2) for label in truth}
        return listed(pd.DataFrame({label: rows["text"].str.contains(rf"(?i)\b(?:{s})") for label, s in stems.items()}))
    cells = {
        "tenth": lambda: truth & (random.random(truth.shape) > 0.1),
        "quarter": lambda: truth & (random.random(truth.shape) > 0.25),
        "noise": lambda: random.permuted(truth.to_numpy(), axis=0),
        "inverted": lambda: ~truth,
        "shifted": lambda: np.roll(truth, 1, axis=1),  # Another task: each label goes by its neighbour's name.
    }[source]()
    return listed(pd.DataFrame(np.asarray(cells), columns=truth.columns))


def counted(model, rows: pd.DataFrame, **options) -> dict[str, int]:
    """Tag the rows, and count the tags that are true, listed and accepted, and those in a cut chosen in hindsight."""
    said = model.tag(rows.drop(columns="labels"), precision=TARGET, **options)
    truth = flags(rows["labels"], model.label_names).to_numpy()
    chosen, accepted = (
        flags(said[name].str.join(";"), model.label_names).to_numpy() for name in ("labels", "accepted")
    )
    hits = truth.ravel()[np.argsort(-said.filter(like="probability:").to_numpy().ravel())].cumsum()
    return {
        "true": flags(rows["labels"]).to_numpy().sum(),
        "listed": chosen.sum(),
        "found": (chosen & truth).sum(),
        "accepted": accepted.sum(),
        "right": (accepted & truth).sum(),
        "hindsight": hits[hits >= TARGET * np.arange(1, len(hits) + 1)].max(initial=0),
    }


def cleaned(model, pooled: pd.DataFrame, checked: int) -> pd.DataFrame:
    """The pooled rows without the weak ones that cleanlab doubts, given the pooled model's held-out probabilities."""
    from cleanlab.multilabel_classification.filter import find_label_issues

    keys = content_keys(model.rows(pooled["text"].tolist()), loose=True)
    chances = expit(model.held_out.logits[model.held_out.keys.searchsorted(keys)].astype(float))
    labels = [np.flatnonzero(cells).tolist() for cells in flags(pooled["labels"], model.label_names).to_numpy()]
    doubted = find_label_issues(labels, chances, n_jobs=1)
    return pooled[~doubted | (np.arange(len(pooled)) < checked)]


def count_figures(model, rows: pd.DataFrame) -> dict[str, float]:
    """How often the intervals of `count` cover, and their width beside that of the checked rows' own."""
    counts = jmllc.count(model, rows[["text"]])
    true = flags(rows["labels"], model.label_names).sum().to_numpy()
    sample = model.held_out.signs > 0
    own = sum(np.ptp(binomtest(int(k), len(sample)).proportion_ci(method="wilson")) for k in sample.sum(axis=0))
    covered = (counts["low"] <= true) & (true <= counts["high"])
    return {"covered": covered.mean(), "width": (counts["high"] - counts["low"]).sum() / (own * len(rows))}


def draw(job: tuple[str, int, bool]) -> list[dict]:
    case, seed, with_peers = job
    name, source, size = case.split(":")
    warnings.simplefilter("ignore")
    rows, test = (pd.read_csv(everyday_file(name, part)).fillna("") for part in ("train", "test"))
    rows["weak"] = weak_labels(name, source, rows, np.random.default_rng(seed))
    rows = rows.sample(frac=1, random_state=seed)[:MOST_ROWS]
    new, rows = rows[: int(NEW_SHARE * len(rows))], rows[int(NEW_SHARE * len(rows)) :]
    checked, unchecked = rows[: int(size)][["text", "labels"]], rows[int(size) :]
    fresh = pd.concat([new, test[:MOST_ROWS]])[["text", "labels"]]
    weak = rows[["text"]].assign(labels=rows["weak"])
    model = jmllc.train(checked, labels="labels", weak=weak)
    first = model.tag(new[["text"]], precision=TARGET)
    found = {
        "checked alone": counted(jmllc.train(checked, labels="labels"), fresh),
        "with weak rows": counted(model, fresh) | count_figures(model, unchecked),
        "own, new rows": counted(model, new, weak_labels="weak"),
        "own, learned rows": counted(model, unchecked, weak_labels="weak"),
        "own, on review": counted(model, new.assign(weak=new["weak"].where(first["needs_review"])), weak_labels="weak"),
    }
    if with_peers and source == "llm":
        pooled = pd.concat([checked, weak[int(size) :]])
        peer = jmllc.train(pooled, labels="labels")
        found["pooled"] = counted(peer, fresh)
        found["cleanlab"] = counted(jmllc.train(cleaned(peer, pooled, len(checked)), labels="labels"), fresh)
    return [{"case": case, "method": method, **figures} for method, figures in found.items()]


def ordered(job: tuple[str, int, bool]) -> list[dict]:
    """Check rows in rounds, as the queue offers them with a tenth at random, and then as many that are all random."""
    name, source, size = job[0].split(":")
    warnings.simplefilter("ignore")
    rows, test = (pd.read_csv(everyday_file(name, part)).fillna("") for part in ("train", "test"))
    rows["weak"] = weak_labels(name, source, rows, np.random.default_rng(job[1]))
    rows = rows.sample(frac=1, random_state=job[1])[:MOST_ROWS].reset_index(drop=True)
    weak, found = rows[["text"]].assign(labels=rows["weak"]), []
    for method in ("the queue's order", "random"):
        checked = np.arange(ROUND if method != "random" else int(size))
        while True:
            model = jmllc.train(rows.loc[checked, ["text", "labels"]], labels="labels", weak=weak)
            others = rows.drop(checked)
            if len(checked) >= int(size):
                break
            drawn, pool = others.index[: ROUND // 10], others[ROUND // 10 :]
            typed = model.with_remembered(model.rows(pool["text"].tolist()))
            expectation = Expectation(model, Choice(precision=TARGET))
            places = np.arange(len(pool))
            best, _ = choose(
                expectation, model.schema, lambda at, of=typed: [of[at]], places, ROUND - len(drawn), 0, silent
            )
            checked = np.concatenate([checked, drawn, pool.index[best]])
        found.append({"method": f"{method}: new rows", **counted(model, test[:MOST_ROWS])})
        found.append({"method": f"{method}: the rest", **counted(model, others, weak_labels="weak")})
    return [line | {"width": 0} for line in found]


def refit_times() -> None:
    """Time refits of 2,000 rows that are all checked, and of as many weak ones with 100 or 200 of them checked."""
    heading("set", "checked", "seconds", "ratio")
    for name in ("banking", "cooking"):
        rows, weak = (pd.read_csv(everyday_file(name, part))[:2000] for part in ("train", "weak"))
        seconds = {}
        for size in (len(rows), 100, 200):
            with tempfile.TemporaryDirectory() as store:
                options = {"labels": "labels", "store": store, "weak": weak if size < len(rows) else None}
                jmllc.train(rows[:size], **options)
                seconds[size] = min(
                    timed(jmllc.train, rows[:size], reuse_settings=True, **options)[1] for _ in range(3)
                )
            row(name, size, f"{seconds[size]:.2f}", f"{seconds[size] / seconds[len(rows)]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="Each as SET:SOURCE:CHECKED_ROWS.")
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--peers", action="store_true", help="Also train on pooled rows, and after cleanlab.")
    parser.add_argument("--order", action="store_true", help="Compare the queue's order with random rows.")
    parser.add_argument("--time", action="store_true")
    arguments = parser.parse_args()
    if arguments.time:
        return refit_times()
    heading("case", "method", "micro-F1", "true tags accepted", "precision", "draws below", "in hindsight", "counts")
    with ProcessPoolExecutor(processors()) as workers:
        for case in arguments.cases:
            draws = workers.map(
                ordered if arguments.order else draw, product([case], range(arguments.draws), [arguments.peers])
            )
            for method, some in pd.DataFrame([line for lines in draws for line in lines]).groupby("method", sort=False):
                total = some.sum(numeric_only=True)
                shares = [
                    2 * total["found"] / (total["true"] + total["listed"]),
                    total["right"] / total["true"],
                    total["right"] / (total["accepted"] or np.nan),
                ]
                below = int((some["right"] < TARGET * some["accepted"]).sum())
                counts = "{covered:.2f} covered, {width:.2f} wide".format(**total / len(some)) if total["width"] else ""
                figures = ("–" if np.isnan(share) else f"{share:.3f}" for share in shares)
                row(case, method, *figures, below, f"{total['hindsight'] / total['true']:.2f}", counts)


if __name__ == "__main__":
    main()
