"""Fit a TF-IDF vocabulary, or fetch a pretrained sentence encoder."""

import json
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices
from jmllc.core.measures import ratio
from jmllc.core.targets import Targets
from jmllc.errors import InputError, quoted
from jmllc.model.blocks.sentences import NEEDS_EXTRA, SentenceEncoder
from jmllc.model.blocks.text import TextBlock, character_terms, folded, word_terms

MOST_TERMS = 100_000  # of words, and again of character pieces
MOST_COUNTED = 2_000_000  # beyond this many distinct terms, the rarer half is forgotten while counting
BEARING_POWER = 0.3
ONNX_PUBLISHER = "Xenova"  # on Hugging Face, of ONNX exports of the sentence-transformers models


def _vocabulary(rows_with: Counter[str], rows: int) -> list[str]:
    least = 2 if rows >= 100 else 1
    terms = sorted((term for term, count in rows_with.items() if count >= least), key=lambda t: (-rows_with[t], t))
    return terms[:MOST_TERMS]


def fit_text(texts: Array, column: int) -> TextBlock:
    pieces_of = lru_cache(2**15)(character_terms)
    words, pieces = Counter[str](), Counter[str]()
    for text in map(folded, texts):
        words.update(set(word_terms(text)))
        pieces.update(set().union(*((pieces_of if len(run) < 30 else character_terms)(run) for run in text.split())))
        for counter in (words, pieces):
            if len(counter) > MOST_COUNTED:
                for term in sorted(counter, key=lambda term: (counter[term], term))[: len(counter) - MOST_COUNTED // 2]:
                    del counter[term]
    kept = _vocabulary(words, len(texts)), _vocabulary(pieces, len(texts))
    counts = np.array([words[term] for term in kept[0]] + [pieces[term] for term in kept[1]])
    return TextBlock(column, *kept, 1 + np.log((1 + len(texts)) / (1 + counts)))


def weighed_by_labels(block: TextBlock, X: Matrix, targets: Targets) -> TextBlock:
    """With more weight on the terms that go with some label in the encoded rows X."""
    centred = (targets.positive - targets.rates) * targets.known
    energy = np.bincount(X.indices, X.data**2, X.shape[1])
    explained = sum(np.square(X.T @ centred[:, part]).sum(axis=1) for part in slices(targets.labels, 32))
    bearing = ratio(explained, energy * centred.var(axis=0).sum())  # about 1 by chance
    return replace(block, weights=block.weights * (bearing + 0.5) ** BEARING_POWER)


def _file_of(source: str, *names: str) -> Path | None:
    """The first of these files in a folder, or in a repository on Hugging Face."""
    if Path(source).is_dir():
        return next((path for name in names if (path := Path(source, name)).is_file()), None)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise InputError(NEEDS_EXTRA) from None
    try:
        return Path(hf_hub_download(source, names[0]))
    except Exception:  # absent, private or unreachable: the client's error types vary by release
        return None


def fetch_sentence_encoder(name: str) -> SentenceEncoder:
    source = name if "/" in name or Path(name).is_dir() else f"{ONNX_PUBLISHER}/{name}"
    onnx = _file_of(source, "onnx/model.onnx", "model.onnx")
    tokenizer = onnx and _file_of(source, "tokenizer.json")
    if not onnx or not tokenizer:
        raise InputError(
            f"cannot get the encoder {quoted(source)}. --encoder takes a folder, or a repository on huggingface.co, "
            "that has onnx/model.onnx and tokenizer.json, such as Xenova/all-MiniLM-L6-v2."
        )
    pooling = _file_of(source, "1_Pooling/config.json")
    uses_cls = pooling and json.loads(pooling.read_bytes()).get("pooling_mode_cls_token")
    shown = Path(source).resolve().name if Path(source).is_dir() else source
    encoder = SentenceEncoder(
        shown, np.fromfile(onnx, np.uint8), tokenizer.read_text("utf-8"), "cls" if uses_cls else "mean"
    )
    try:
        encoder.embed(["test"])
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"cannot run the encoder {quoted(source)}: {error}") from None
    return encoder
