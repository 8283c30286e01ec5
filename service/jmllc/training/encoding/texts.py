"""The blocks of the text columns, with the training rows and the labels' names encoded once."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from jmllc.core.arrays import Matrix
from jmllc.core.targets import Targets
from jmllc.data.dataset import Dataset
from jmllc.errors import InputError
from jmllc.model.blocks.encoder import Block
from jmllc.model.blocks.sentences import EmbeddingBlock, SentenceEncoder
from jmllc.model.inputs.schema import Rows
from jmllc.training.encoding.vocabulary import fit_text, weighed_by_labels
from jmllc.training.options import TrainOptions


@dataclass(frozen=True)
class EncodedText:
    block: Block
    rows: Matrix
    names: Matrix  # (L, width), each label's name or description as if it were the text

    @classmethod
    def of(cls, block: Block, rows: Rows, names: Rows) -> Self:
        return cls(block, block.encode(rows), block.encode(names))


def label_text(name: str, description: str | None) -> str:
    words = re.sub(r"[_.\-/]+|(?<=[a-z])(?=[A-Z][a-z])", " ", name).strip()
    return f"{words}: {description}" if description else words


def name_rows(dataset: Dataset, options: TrainOptions) -> Rows:
    """A row for each label, with its name and description in every column of strings."""
    described = options.label_descriptions or {}
    texts = np.array([[label_text(name, described.get(name))] for name in dataset.label_names], object)
    return Rows(np.zeros((len(texts), 0)), np.tile(texts, len(dataset.schema.textual)))


def encoded_texts(
    dataset: Dataset, options: TrainOptions, sentences: SentenceEncoder | None, teaching: Targets | None
) -> dict[str, EncodedText]:
    """By the blocks' names. The known cells of `teaching`, if it is given, say which terms matter."""
    rows, described = dataset.sample.rows, options.label_descriptions or {}
    columns = {feature.name: at for at, feature in enumerate(dataset.schema.textual) if feature.type == "text"}
    if not columns and (sentences or described):
        option = "--encoder" if sentences else "--label-descriptions"
        raise InputError(f"{option} needs a text column. Name one with --text.")
    names = name_rows(dataset, options)
    # Twice, since a term that occurs once is left out of the vocabulary.
    descriptions = np.tile(names.strings[[name in described for name in dataset.label_names], :1].ravel(), 2)
    texts = {}
    for name, at in columns.items():
        if options.tuned or not sentences:  # without a search, nothing could weigh the one against the other
            block = fit_text(np.concatenate([rows.strings[:, at], descriptions]), at, shared=options.tuned)
            if teaching and block.width:
                block = weighed_by_labels(block, block.encode(rows[teaching.checked]), teaching[teaching.checked])
            if block.width:
                texts[name] = EncodedText.of(block, rows, names)
        if sentences:
            embedding = EmbeddingBlock(at, sentences.embed([""]).shape[1], sentences)
            texts[f"{name} (encoder)"] = EncodedText.of(embedding, rows, names)
    return texts
