"""What rows say of their labels, in the terms of a catalogue."""

import numpy as np

from jmllc.data.labels.statements import Statements, without_repeated_pairs
from jmllc.model.catalogue import Catalogue


def catalogued(said: Statements, catalogue: Catalogue) -> Statements:
    """Old names give way to today's, and a label brings its derived parents. A split leaves its parts unknown."""
    meanings = [catalogue.meaning(name) for name in said.names]
    if all(meaning == {name: True} for name, meaning in zip(said.names, meanings, strict=True)):
        return said
    names = list(dict.fromkeys(name for meaning in meanings for name in meaning))  # the flagged ones stay first
    place_of = {name: at for at, name in enumerate(names)}
    sources = np.repeat(np.arange(len(meanings)), list(map(len, meanings)))
    targets = np.array([place_of[name] for meaning in meanings for name in meaning], int)
    sure = np.array([is_sure for meaning in meanings for is_sure in meaning.values()], bool)

    # One pair for each name that an old pair's label means.
    counts = np.bincount(sources, minlength=len(meanings))[said.labels]
    pairs = np.repeat(np.arange(len(said.rows)), counts)
    links = sources.searchsorted(said.labels)[pairs] + np.arange(len(pairs)) - (counts.cumsum() - counts)[pairs]
    rows, labels, true = without_repeated_pairs(
        said.rows[pairs], targets[links], said.true[pairs] & sure[links], len(names)
    )

    # A label is checked if its own column is, or else all of those that it stands for.
    from_flags = sources < len(said.flagged)
    checked = np.zeros((len(said), targets[from_flags].max(initial=-1) + 1), bool)
    for label in range(checked.shape[1]):
        columns = sources[from_flags & (targets == label)].tolist()
        own = [at for at in columns if said.names[at] == names[label]]
        others = [at for at in columns if at not in own]
        answered = np.asarray(said.checked[:, own].any(axis=1))
        checked[:, label] = answered | (said.checked[:, others].all(axis=1) & bool(others))
        kept = true | (labels != label) | ~answered[rows]
        rows, labels, true = rows[kept], labels[kept], true[kept]
    flagged = labels < checked.shape[1]
    checked[rows[flagged], labels[flagged]] = True
    return Statements(names, rows, labels, true, checked, said.listed)
