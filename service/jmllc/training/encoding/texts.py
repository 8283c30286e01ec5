"""The blocks of the text columns, with the training rows and the labels' names encoded once."""

import re

import numpy as np

from jmllc.core.arrays import Array
from jmllc.core.targets import Targets
from jmllc.data.dataset import Dataset
from jmllc.errors import InputError
from jmllc.memory import RESERVE, require_memory, room
from jmllc.model.blocks.text import character_terms, folded, word_terms
from jmllc.model.inputs.schema import Rows
from jmllc.problems import Problem, option, use
from jmllc.training.encoding.embeddings import Sentences, embedded_groups
from jmllc.training.encoding.encoded_text import EncodedText
from jmllc.training.encoding.vocabulary import fit_text, weighed_by_labels
from jmllc.training.options import TrainOptions

PROBED_CHARACTERS = 50_000
ENTRY_BYTES = 12  # of a sparse matrix
COPIES = 3  # of the encoded rows, while a model is fitted
WITHOUT_PIECES = Problem(
    "To keep within the memory, only the texts' whole words are read, and not pieces of words, so typos and other "
    "forms of a word go unrecognised.",
    use("with more, to read both", memory_limit=None),
)


def label_text(name: str, description: str | None) -> str:
    words = re.sub(r"[_.\-/]+|(?<=[a-z])(?=[A-Z][a-z])", " ", name).strip()
    return f"{words}: {description}" if description else words


def name_rows(dataset: Dataset) -> Rows:
    """A row for each label, with its name and description in every column of strings."""
    described = dataset.catalogue.descriptions
    texts = np.array([[label_text(name, described.get(name))] for name in dataset.label_names], object)
    return Rows(np.zeros((len(texts), 0)), np.tile(texts, len(dataset.schema.textual)))


def _encoded_bytes(texts: Array) -> tuple[float, float]:
    """At most what the words of these texts take when encoded, and what the pieces of their words do."""
    step = 1 + sum(map(len, texts)) // PROBED_CHARACTERS
    some = [folded(text) for text in texts[:: min(step, 1 + len(texts) // 8)]]
    words = sum(len(set(word_terms(text))) for text in some)
    pieces = sum(len(set().union(*map(character_terms, text.split()))) for text in some)
    return words * ENTRY_BYTES * len(texts) / len(some), pieces * ENTRY_BYTES * len(texts) / len(some)


def has_room_for_pieces(dataset: Dataset, options: TrainOptions) -> bool:
    """Pieces of words take several times the room of words. If not even words fit, the job is refused."""
    sizes = [_encoded_bytes(dataset.visible_rows.strings[:, at]) for at in dataset.schema.text_columns]
    if not sizes:
        return True
    words, pieces = np.sum(sizes, axis=0)
    require_memory(f"encoding the texts of {len(dataset.sample):,} rows", 2 * words, options.memory_limit)
    return bool(COPIES * (words + pieces) + RESERVE <= room(options.memory_limit))


def encoded_texts(
    dataset: Dataset,
    options: TrainOptions,
    sentences: Sentences | None,
    weighting_targets: Targets | None,
    with_pieces: bool,
) -> dict[str, EncodedText]:
    """By the blocks' names. Terms are weighted by their relevance to `weighting_targets`, if those are given."""
    rows, described = dataset.visible_rows, dataset.catalogue.descriptions if options.tuned else {}
    columns = {feature.name: at for at, feature in enumerate(dataset.schema.textual) if feature.type == "text"}
    if not columns and sentences:
        raise InputError(option("encoder") + " needs a text column.", use("to name one", text=None))
    names = name_rows(dataset)
    # Twice, since a term that occurs once is left out of the vocabulary.
    descriptions = np.tile(names.strings[[name in described for name in dataset.label_names], :1].ravel(), 2)
    texts = {}
    for name, at in columns.items():
        if options.tuned or not sentences:  # without a search, nothing could weigh the one against the other
            counted = np.concatenate([rows.strings[:, at], descriptions])
            block = fit_text(counted, at, options.tuned, with_pieces, room(options.memory_limit))
            if weighting_targets and block.width:
                block = weighed_by_labels(
                    block, block.encode(rows[weighting_targets.checked]), weighting_targets[weighting_targets.checked]
                )
            if block.width:
                texts[name] = EncodedText.of(block, rows, names)
        if sentences:
            groups = embedded_groups(sentences, at, rows, names, options.seed)
            texts |= {name + kind: group for kind, group in groups.items()}
    return texts
