"""Seeded problems whose causes are known."""

import numpy as np
import pandas as pd


def problem(rows=120, features=5, labels=4, seed=0, noise=0.4):
    """Features, and 0/1 labels that are correlated and not linear in them. The rule is the same for every seed."""
    rule, random = np.random.default_rng(99), np.random.default_rng(seed)
    X = random.standard_normal((rows, features))
    hidden = np.sin(X @ rule.standard_normal((features, 3)) / np.sqrt(features) * 1.5)
    return X, (hidden @ rule.standard_normal((3, labels)) + noise * random.standard_normal((rows, labels)) > 0.3) * 1


def frame(X, Y):
    """Columns x0, x1, … and y0, y1, …"""
    return pd.concat([pd.DataFrame(X).add_prefix("x"), pd.DataFrame(Y).add_prefix("y")], axis=1)


def csv_file(path, *arguments, **keywords):
    frame(*problem(*arguments, **keywords)).to_csv(path, index=False)
    return path


TOPICS = {
    "billing": ["invoice", "refund", "payment"],
    "login": ["password", "account", "locked"],
    "shipping": ["parcel", "courier", "delivery"],
}
FILLER = ["please", "help", "with", "my", "the", "today", "again", "problem", "about", "hello", "since", "urgent"]


def tickets(rows=200, seed=0, topics=TOPICS, filler=FILLER, space=" "):
    """Texts in which each tag is caused by one of its own words."""
    random, records = np.random.default_rng(seed), []
    for _ in range(rows):
        tags = [tag for tag in topics if random.random() < 0.4]
        words = [*random.choice(filler, 5), *(random.choice(topics[tag]) for tag in tags)]
        records.append({"text": space.join(random.permutation(words)), "tags": ";".join(tags)})
    return pd.DataFrame(records)


def weakly_tagged(rows, seed=0):
    """Tickets with so many words for each tag that few rows teach little, and a biased, careless `llm`'s tags."""
    words = ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfghklmnprstvz"), (150, 6))]
    topics = {tag: words[at::5] for at, tag in enumerate(["billing", "bug", "login", "praise", "shipping"])}
    table, random = tickets(rows, seed, topics), np.random.default_rng(seed)
    said = []
    for tags in table["tags"].str.split(";"):
        also = ["bug"] if "login" in tags and "bug" not in tags and random.random() < 0.7 else []
        said.append(";".join(tag for tag in tags + also if tag and random.random() > 0.1) or "[]")
    return table.assign(llm=said)
