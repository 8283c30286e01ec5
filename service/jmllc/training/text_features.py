"""Fit the features of text columns: a TF-IDF vocabulary, and the groups that a sentence encoder offers."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from jmllc.commands import TrainOptions
from jmllc.core.arrays import Array, Matrix, ratio, slices
from jmllc.core.targets import Targets
from jmllc.data.dataset import Dataset
from jmllc.errors import InputError, Problem, option, use
from jmllc.model.encoding import Block, Encoder
from jmllc.model.schema import Rows
from jmllc.model.sentences import EmbeddingBlock, NameBlock, SentenceEncoder, TokenBlock, unit_tokens
from jmllc.model.words import SIZES, UNSPACED, Sharing, TextBlock, character_terms, folded, word_terms
from jmllc.resources import RESERVED_MEMORY, require_memory, room

ALIKE = 0.66  # the least ratio of two terms' counts in one column

MOST_TERMS = 100_000  # of words, and again of character pieces
MOST_COUNTED = 2_000_000  # beyond this many distinct terms, the rarer half is forgotten while counting
COUNTING_BYTES = 800  # for a word and a piece, with room for what Python will not give back
RELEVANCE_POWER = 0.3

ANCHORS = 1024
NAME_VARIANCE = 0.3  # of the names' group, where the others have about 1

# What follows a column's name in the names of its groups.
WHOLE, FIRST_LAYERS, TOKENS, NAMES = " (encoder)", " (first layers)", " (tokens)", " (names, by token)"
OPTIONAL = (FIRST_LAYERS, TOKENS, NAMES)

PROBED_CHARACTERS = 50_000
ENTRY_BYTES = 12  # of a sparse matrix
ENCODED_COPIES = 3  # of the encoded rows, while a model is fitted
WITHOUT_PIECES = Problem(
    "To keep within the memory, only the texts' whole words are read, and not pieces of words, so typos and other "
    "forms of a word go unrecognised.",
    use("with more, to read both", memory_limit=None),
)


@dataclass(frozen=True)
class EncodedText:
    """One block of a text column's features, with the training rows and the labels' names already encoded."""

    block: Block
    rows: Matrix
    names: Matrix  # (L, width), each label's name or description as if it were the text

    @classmethod
    def of(cls, block: Block, rows: Rows, names: Rows) -> Self:
        """Encode the training `rows`, and a row of `names` for each label, with a fitted block."""
        return cls(block, block.encode(rows), block.encode(names))


# Shared columns. A rare word and most of its pieces occur in the same texts, so joining them halves the columns.


def _nested_pairs(words: list[str], pieces: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the indices of each term and of a term inside it. The pieces are numbered after the words.

    The inner term is in every text that has the outer one, so if their counts are close they are in the same texts.
    """
    word_at = {term: at for at, term in enumerate(words)}
    piece_at = {term: at for at, term in enumerate(pieces, len(words))}
    for word, at in word_at.items():
        if " " in word:
            yield from ((at, word_at[part]) for part in word.split(" ") if part in word_at)
        else:
            windows = (f" {word} "[start : start + SIZES[-1]] for start in range(max(1, len(word) + 3 - SIZES[-1])))
            yield from ((at, piece_at[part]) for part in windows if part in piece_at)
    for piece, at in piece_at.items():
        yield from ((at, piece_at[part]) for part in (piece[1:], piece[:-1]) if part in piece_at)


def shared_columns(words: list[str], pieces: list[str], counts: Array, idf: Array) -> Sharing:
    """Return a column for each term, in which nested terms with close counts are joined, the closest first.

    `counts` says how many texts have each term. Like `idf`, it has the words and then the pieces.
    """
    pairs = np.array(list(_nested_pairs(words, pieces)), int).reshape(-1, 2)
    similarity = counts[pairs].min(axis=1) / counts[pairs].max(axis=1)
    order = np.argsort(-similarity, kind="stable")[: np.sum(similarity >= ALIKE)]
    # A union-find forest, in which each root knows the lowest and the highest count among its terms.
    parent = list(range(len(counts)))
    least, most = counts.tolist(), counts.tolist()

    def root(term: int) -> int:
        while parent[term] != term:
            parent[term] = parent[parent[term]]
            term = parent[term]
        return term

    for outer, inner in pairs[order].tolist():
        one, other = root(outer), root(inner)
        low, high = min(least[one], least[other]), max(most[one], most[other])
        if low >= ALIKE * high:
            parent[one] = other
            least[other], most[other] = low, high
    columns = np.unique([root(term) for term in range(len(counts))], return_inverse=True)[1]
    # A row's words and its pieces are each scaled to one length, so a word usually has a larger value than a piece.
    is_piece = (np.arange(len(counts)) >= len(words)).astype(int)
    usual = idf / np.sqrt(np.bincount(is_piece, counts * idf**2))[is_piece]
    # For terms that always come together with their usual values, this leaves every product of two rows as it was.
    shares = usual / np.sqrt(np.bincount(columns, usual**2))[columns]
    return Sharing(columns.astype(np.int32), shares.astype(np.float32))


# The TF-IDF vocabulary.


def _vocabulary(rows_with: Counter[str], rows: int) -> list[str]:
    least = 2 if rows >= 100 else 1
    terms = sorted(term for term, count in rows_with.items() if count >= least)
    return sorted(terms, key=rows_with.__getitem__, reverse=True)[:MOST_TERMS]


def _forget_rarer(counter: Counter[str], kept: int) -> None:
    for term in sorted(sorted(counter), key=counter.__getitem__)[: len(counter) - kept]:
        del counter[term]


def _count_terms(texts: Array, with_pieces: bool, most: int) -> tuple[list[str], Array]:
    """Return the words and the pieces to keep, each as the lines of one string, and how many texts have each.

    Separate strings would lie scattered among the forgotten ones, whose memory could then not be given back.
    """
    pieces_of = lru_cache(most // 64)(character_terms)
    words, pieces = Counter[str](), Counter[str]()
    for text in map(folded, texts):
        words.update(set(word_terms(text)))
        runs = set(text.split()) if with_pieces else ()
        pieces.update(set().union(*((pieces_of if len(run) < 30 else character_terms)(run) for run in runs)))
        for counter in (words, pieces):
            if len(counter) > most:
                _forget_rarer(counter, most // 2)
    kept = _vocabulary(words, len(texts)), _vocabulary(pieces, len(texts))
    return list(map("\n".join, kept)), np.array([words[term] for term in kept[0]] + [pieces[term] for term in kept[1]])


def fit_text(
    texts: Array, column: int, shared: bool = False, with_pieces: bool = True, spare: float = math.inf
) -> TextBlock:
    """Fit a TF-IDF block to `texts` (n,), for the given column of strings. Counting keeps within `spare` bytes.

    If `shared`, terms that nearly always come together get one column. `with_pieces` adds pieces of words as terms.
    """
    most = int(min(MOST_COUNTED, max(2 * MOST_TERMS, spare / COUNTING_BYTES)))
    listings, counts = _count_terms(texts, with_pieces, most)
    words, pieces = (listing.split("\n") if listing else [] for listing in listings)
    idf = 1 + np.log((1 + len(texts)) / (1 + counts))
    sharing = shared_columns(words, pieces, counts, idf) if shared else None
    return TextBlock(column, words, pieces, idf, sharing, UNSPACED)


def rows_with_terms(block: TextBlock, fitted: TextBlock, rows: int) -> Array:
    """Return for each term of `block` about how many of the `rows` that gave `fitted` had it, going by its idf."""
    counts = np.clip((1 + rows) * np.exp(1 - fitted.weights) - 1, 1, rows).tolist()
    words = dict(zip(fitted.words, counts[: len(fitted.words)], strict=True))
    pieces = dict(zip(fitted.pieces, counts[len(fitted.words) :], strict=True))
    return np.array([words.get(term, 0) for term in block.words] + [pieces.get(term, 0) for term in block.pieces])


def weighed_by_labels(block: TextBlock, X: Matrix, targets: Targets) -> TextBlock:
    """Return the block with more weight on the terms that go with some label in the encoded rows X (n, width)."""
    centred = (targets.positive - targets.rates) * targets.known
    energy = np.bincount(X.indices, X.data**2, X.shape[1])
    explained = sum(np.square(X.T @ centred[:, part]).sum(axis=1) for part in slices(targets.labels, 32))
    relevance = ratio(explained, energy * centred.var(axis=0).sum())  # about 1 by chance
    factors = (relevance + 0.5) ** RELEVANCE_POWER
    return replace(block, weights=block.weights * (factors[block.sharing.columns] if block.sharing else factors))


# The groups of features that a sentence encoder offers for a text column.


@dataclass(frozen=True)
class Sentences:
    """An encoder for training, and how to make the lighter one that a model needs."""

    encoder: SentenceEncoder
    # From whether it needs only the first layers, and whether it needs the tokens. None if it cannot be cut.
    trimmed: Callable[[bool, bool], SentenceEncoder] | None = None
    may_be_cut: bool = False


def _token_groups(encoder: SentenceEncoder, column: int, rows: Rows, names: Rows, seed: int) -> dict[str, EncodedText]:
    """Return the two blocks that read tokens: their nearness to random anchors, and to the labels' names."""
    texts = encoder.read_column(rows, column)
    named = encoder.read_column(names, column)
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
    """Return the blocks that a sentence encoder offers for one text column, by the suffix of each block's name."""
    encoder = sentences.encoder
    width = len(encoder.read_column(names, column)[0].vector)
    suffix = FIRST_LAYERS if encoder.layers else WHOLE
    groups = {suffix: EncodedText.of(EmbeddingBlock(column, width, encoder), rows, names)}
    if sentences.may_be_cut:
        middles = [np.array([text.middle for text in encoder.read_column(some, column)]) for some in (rows, names)]
        groups[FIRST_LAYERS] = EncodedText(EmbeddingBlock(column, middles[0].shape[1], encoder), *middles)
    if encoder.token_output:
        groups |= _token_groups(encoder, column, rows, names, seed)
    return groups


def chosen_groups(
    texts: dict[str, EncodedText], emphasis: dict[str, float], sentences: Sentences
) -> dict[str, EncodedText]:
    """Return the blocks that a recipe's `emphasis` keeps, reading with no more of the encoder than they need.

    An optional block that the recipe does not mention is dropped, provided that the whole encoder is on offer.
    """
    has_whole = any(name.endswith(WHOLE) for name in texts)
    kept = {
        name: text for name, text in texts.items() if emphasis.get(name, not (has_whole and name.endswith(OPTIONAL)))
    }
    if not sentences.trimmed:
        return kept
    only_first_layers = not any(name.endswith(WHOLE) for name in kept)
    needs_tokens = any(name.endswith((TOKENS, NAMES)) for name in kept)
    encoder = sentences.trimmed(only_first_layers, needs_tokens)
    blocks = Encoder([text.block for text in kept.values()], []).reading_with(encoder).blocks
    return {name: replace(text, block=block) for (name, text), block in zip(kept.items(), blocks, strict=True)}


# All the blocks of the text columns.


def label_text(name: str, description: str | None) -> str:
    """Return a label's name split into words, followed by its description if it has one."""
    words = re.sub(r"[_.\-/]+|(?<=[a-z])(?=[A-Z][a-z])", " ", name).strip()
    return f"{words}: {description}" if description else words


def name_rows(dataset: Dataset) -> Rows:
    """Return a row for each label, with its name and description in every column of strings."""
    described = dataset.catalogue.descriptions
    texts = np.array([[label_text(name, described.get(name))] for name in dataset.label_names], object)
    return Rows(np.zeros((len(texts), 0)), np.tile(texts, len(dataset.schema.textual)))


def _encoded_bytes(texts: Array) -> tuple[float, float]:
    """Estimate the most bytes that these texts take when encoded: for their words, and for the pieces of those."""
    step = 1 + sum(map(len, texts)) // PROBED_CHARACTERS
    some = [folded(text) for text in texts[:: min(step, 1 + len(texts) // 8)]]
    words = sum(len(set(word_terms(text))) for text in some)
    pieces = sum(len(set().union(*map(character_terms, text.split()))) for text in some)
    return words * ENTRY_BYTES * len(texts) / len(some), pieces * ENTRY_BYTES * len(texts) / len(some)


def has_room_for_pieces(dataset: Dataset, options: TrainOptions) -> bool:
    """Return whether there is memory for pieces of words, which take several times as much as whole words.

    If not even the words fit, this raises InputError.
    """
    sizes = [_encoded_bytes(dataset.visible_rows.strings[:, at]) for at in dataset.schema.text_columns]
    if not sizes:
        return True
    words, pieces = np.sum(sizes, axis=0)
    require_memory(f"encoding the texts of {len(dataset.sample):,} rows", 2 * words, options.memory_limit)
    return bool(ENCODED_COPIES * (words + pieces) + RESERVED_MEMORY <= room(options.memory_limit))


def encoded_texts(
    dataset: Dataset,
    options: TrainOptions,
    sentences: Sentences | None,
    weighting_targets: Targets | None,
    with_pieces: bool,
) -> dict[str, EncodedText]:
    """Fit and encode every block of the text columns, and return them by name.

    If `weighting_targets` are given, terms are weighted by their relevance to them.
    """
    rows = dataset.visible_rows
    described = dataset.catalogue.descriptions if options.tuned else {}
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
                checked = weighting_targets.checked
                block = weighed_by_labels(block, block.encode(rows[checked]), weighting_targets[checked])
            if block.width:
                texts[name] = EncodedText.of(block, rows, names)
        if sentences:
            groups = embedded_groups(sentences, at, rows, names, options.seed)
            texts |= {name + kind: group for kind, group in groups.items()}
    return texts
