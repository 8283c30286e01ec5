"""The groups of features that a sentence encoder offers for a text column."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from jmllc.model.blocks.encoder import Encoder
from jmllc.model.blocks.sentences import EmbeddingBlock, SentenceEncoder
from jmllc.model.blocks.tokens import NameBlock, TokenBlock, unit_tokens
from jmllc.model.inputs.schema import Rows
from jmllc.training.encoding.encoded_text import EncodedText

ANCHORS = 1024
NAME_VARIANCE = 0.3  # of the names' group, where the others have about 1

# What follows a column's name in the names of its groups.
WHOLE, FIRST_LAYERS, TOKENS, NAMES = " (encoder)", " (first layers)", " (tokens)", " (names, by token)"
OPTIONAL = (FIRST_LAYERS, TOKENS, NAMES)


@dataclass(frozen=True)
class Sentences:
    """An encoder for training, and how to make the lighter one that a model needs."""

    encoder: SentenceEncoder
    # From whether it needs only the first layers, and whether it needs the tokens. None if it cannot be cut.
    trimmed: Callable[[bool, bool], SentenceEncoder] | None = None
    may_be_cut: bool = False


def _token_groups(encoder: SentenceEncoder, column: int, rows: Rows, names: Rows, seed: int) -> dict[str, EncodedText]:
    texts, named = encoder.read_column(rows, column), encoder.read_column(names, column)
    mean = np.vstack([text.tokens for text in texts]).mean(axis=0, dtype=np.float32)
    anchors = np.random.default_rng(seed).choice(np.array([-1, 1], np.int8), (ANCHORS, len(mean)))
    tokens = TokenBlock(column, encoder, mean, anchors, np.zeros(ANCHORS))
    tokens = replace(tokens, centre=tokens.nearness(rows).mean(axis=0))
    by_name = NameBlock(column, encoder, mean, *unit_tokens(named, mean), np.zeros(len(names)), 1.0)
    matches = by_name.encode(rows)
    by_name = replace(
        by_name, centre=matches.mean(axis=0), scale=float(NAME_VARIANCE / (matches.var(axis=0).sum() or 1)) ** 0.5
    )
    scaled = (matches - by_name.centre) * by_name.scale
    return {
        TOKENS: EncodedText.of(tokens, rows, names),
        NAMES: EncodedText(by_name, scaled, np.eye(len(names)) / by_name.scale),
    }


def embedded_groups(sentences: Sentences, column: int, rows: Rows, names: Rows, seed: int) -> dict[str, EncodedText]:
    """By what follows the column's name."""
    encoder = sentences.encoder
    width = len(encoder.read_column(names, column)[0].vector)
    groups = {
        FIRST_LAYERS if encoder.layers else WHOLE: EncodedText.of(EmbeddingBlock(column, width, encoder), rows, names)
    }
    if sentences.may_be_cut:
        middles = [np.array([text.middle for text in encoder.read_column(some, column)]) for some in (rows, names)]
        groups[FIRST_LAYERS] = EncodedText(EmbeddingBlock(column, middles[0].shape[1], encoder), *middles)
    return groups | (_token_groups(encoder, column, rows, names, seed) if encoder.token_output else {})


def chosen_groups(
    texts: dict[str, EncodedText], emphasis: dict[str, float], sentences: Sentences
) -> dict[str, EncodedText]:
    """Without those that a recipe drops or never met, and with no more of the encoder than the others need."""
    has_whole = any(name.endswith(WHOLE) for name in texts)
    kept = {
        name: text for name, text in texts.items() if emphasis.get(name, not (has_whole and name.endswith(OPTIONAL)))
    }
    if not sentences.trimmed:
        return kept
    encoder = sentences.trimmed(
        not any(name.endswith(WHOLE) for name in kept), any(name.endswith((TOKENS, NAMES)) for name in kept)
    )
    blocks = Encoder([text.block for text in kept.values()], []).reading_with(encoder).blocks
    return {name: replace(text, block=block) for (name, text), block in zip(kept.items(), blocks, strict=True)}
