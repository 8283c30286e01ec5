"""A pretrained sentence encoder, and the features that come from its vectors and its tokens."""

import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, unit_rows
from jmllc.errors import InputError
from jmllc.model.cells import LONGEST_TEXT
from jmllc.model.schema import Rows
from jmllc.resources import in_threads, processors

Pooling = Literal["mean", "cls", "max", "last", "weighted-mean"]

TOKENS_AT_A_TIME = 2048
MOST_KEPT_TOKENS = 96
INPUTS = ("input_ids", "attention_mask", "token_type_ids", "position_ids")
NEEDS_EXTRA = "sentence encoders need the embeddings extra: install jmllc with `pip install '.[embeddings]'`"

SHARPNESS = 8
MATCHES_AT_A_TIME = 2**22


def pooled(states: Array, mask: Array, pooling: Pooling) -> Array:
    """Pool the token states (texts, tokens, d) that `mask` marks into vectors (texts, d), not yet normalised."""
    if pooling == "cls":
        return states[:, 0]
    if pooling == "last":
        return np.asarray(states[np.arange(len(mask)), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)])
    if pooling == "max":
        return np.asarray(np.where(mask[:, :, None], states, -1e9).max(axis=1))
    weights = mask * np.arange(1, mask.shape[1] + 1) if pooling == "weighted-mean" else mask
    return np.asarray(np.einsum("btd,bt->bd", states, weights))


def _batches(lengths: Array) -> list[list[int]]:
    """Group the texts' indices into batches by length, since texts of similar length need little padding."""
    batches: list[list[int]] = [[]]
    for text in np.argsort(lengths, kind="stable").tolist():
        if batches[-1] and (len(batches[-1]) + 1) * lengths[text] > TOKENS_AT_A_TIME:
            batches.append([])
        batches[-1].append(text)
    return batches


class Embedded(NamedTuple):
    """What the encoder gives for one text. Without a `token_output`, the last two fields are empty."""

    vector: Array  # pooled, of length 1
    middle: Array  # likewise, the mean of the middle layer's states
    tokens: Array  # (tokens, d): the first of those states, in half precision


@dataclass(frozen=True)
class SentenceEncoder:
    """A pretrained sentence encoder, run by ONNX Runtime from weights that are saved inside the model.

    The defaults of the fields are what model format 1 did.
    """

    name: str
    onnx: Array  # the bytes of model.onnx
    tokenizer: str  # the text of tokenizer.json
    pooling: Pooling
    prefix: str = ""
    pools_prefix: bool = True
    most_tokens: int = 256
    lower_case: bool = False
    output: str | None = None  # of the network; by default its first
    external_data: dict[str, Array] = field(default_factory=dict)  # the bytes of the weights' files, by name
    quantised: bool = False  # whether its weights have 8 bits
    layers: int | None = None  # how many are left, if it was cut
    token_output: str | None = None  # the states after a middle layer, if they are used

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    @cached_property
    def _threads(self) -> int:
        return processors()

    @cached_property
    def _runtime(self) -> tuple[Any, Any]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # The official wheels read this once, as they start.
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise InputError(NEEDS_EXTRA) from None
        onnxruntime.disable_telemetry_events()  # The calling program may have started it already.
        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=self.most_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if self.quantised else self._threads
        options.log_severity_level = 4  # fatal errors only
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # BLAS needs the cores next
        if files := self.external_data:
            sizes = [len(data) for data in files.values()]
            options.add_external_initializers_from_files_in_memory(list(files), list(files.values()), sizes)
        session = onnxruntime.InferenceSession(self.onnx.tobytes(), options, providers=["CPUExecutionProvider"])
        return tokenizer.compile(), session

    @cached_property
    def inputs(self) -> list[str]:
        """The names of the network's inputs."""
        return [one.name for one in self._runtime[1].get_inputs()]

    @property
    def outputs(self) -> dict[str, int]:
        """The network's outputs, each with its number of dimensions."""
        return {output.name: len(output.shape) for output in self._runtime[1].get_outputs()}

    def tokens(self, texts: list[str]) -> list[list[int]]:
        """Return the token ids of each text, with the prefix added and cut to `most_tokens`."""
        texts = [self.prefix + text[:LONGEST_TEXT] for text in texts]
        encodings = self._runtime[0].encode_batch([text.lower() for text in texts] if self.lower_case else texts)
        return [encoding.ids or [0] for encoding in encodings]

    def _run(self, tokens: list[list[int]], unpooled: int) -> list[Embedded]:
        lengths = np.array(list(map(len, tokens)))
        mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
        ids = np.zeros_like(mask)
        ids[mask == 1] = np.concatenate(tokens)
        offered = dict(zip(INPUTS, (ids, mask, np.zeros_like(ids), mask.cumsum(axis=1) - 1), strict=True))
        wanted = list(dict.fromkeys(filter(None, [self.output, self.token_output])))
        found = self._runtime[1].run(wanted or None, {name: offered[name] for name in self.inputs})
        mask[:, :unpooled] = 0
        vectors = pooled(found[0], mask, self.pooling) if found[0].ndim == 3 else found[0]
        states = found[-1] if self.token_output else np.zeros((*mask.shape, 0))
        vectors, middles = (unit_rows(part.astype(np.float64)) for part in (vectors, pooled(states, mask, "mean")))
        # The tokens that open and close a text say nothing of a word. An empty text has no others.
        first = self._opening_tokens
        kept = (
            own[first : length - 1] if length > first + 1 else own[:1]
            for own, length in zip(states, lengths, strict=True)
        )
        return list(map(Embedded, vectors, middles, (own[:MOST_KEPT_TOKENS].astype(np.float16) for own in kept)))

    @cached_property
    def _opening_tokens(self) -> int:
        """The number of tokens before a text's own: the special ones and those of the prefix."""
        return len(self.tokens([""])[0]) - 1

    def read(self, texts: list[str]) -> list[Embedded]:
        """Run the network on some texts, and return what it gives for each, in order."""
        tokens = self.tokens(texts)
        unpooled = 0 if self.pools_prefix else self._opening_tokens
        if self.quantised:  # it scales its inputs by the whole batch, so a text must have no neighbours
            batches = [[at] for at in range(len(texts))]
            threads = min(len(texts), self._threads)
        else:
            batches = _batches(np.array(list(map(len, tokens))))
            threads = 1
        run = partial(self._run, unpooled=unpooled)
        groups = ([tokens[at] for at in batch] for batch in batches)
        results = in_threads(run, groups, threads) if threads > 1 else map(run, groups)
        by_place = dict(zip(chain(*batches), chain.from_iterable(results), strict=True))
        return [by_place[at] for at in range(len(texts))]

    def embed(self, texts: list[str]) -> Array:
        """Return a vector of length 1 for each text, as (texts, d)."""
        return np.array([text.vector for text in self.read(texts)])

    def read_column(self, rows: Rows, column: int) -> list[Embedded]:
        """Return what `read` gives for a text column. It is cached on the rows, however many blocks ask."""
        reader, embedded = rows.readings.get(column, (None, []))
        if reader is not self:
            embedded = self.read(rows.strings[:, column].tolist()) if len(rows) else []
            rows.readings[column] = self, embedded
        return list(embedded)


@dataclass(frozen=True)
class EmbeddingBlock:
    """Encodes one text column as the sentence encoder's pooled vectors."""

    column: int
    width: int
    encoder: SentenceEncoder

    def encode(self, rows: Rows) -> Matrix:
        return np.array([text.vector for text in self.encoder.read_column(rows, self.column)]).reshape(-1, self.width)


# Features from a text's tokens. With several tags, each hangs on a few words, which the mean vector blurs.


def unit_tokens(texts: list[Embedded], mean: Array) -> tuple[Array, Array]:
    """Return all the texts' token states (tokens, d), centred and at length 1, and the index of each text's first."""
    lengths = np.array([len(text.tokens) for text in texts])
    tokens = np.vstack([text.tokens for text in texts], dtype=np.float32) - mean
    return unit_rows(tokens), lengths.cumsum() - lengths


def best_matches(texts: list[Embedded], mean: Array, probes: Array) -> Array:
    """Return the highest cosine between each probe and any token of each text, as (texts, probes)."""
    matches = np.empty((len(texts), len(probes)))
    longest = max((len(text.tokens) for text in texts), default=1)
    for part in slices(len(texts), MATCHES_AT_A_TIME // (longest * len(probes))):
        tokens, starts = unit_tokens(texts[part], mean)
        matches[part] = [cosines.max(axis=0) for cosines in np.split(tokens @ probes.T, starts[1:])]
    return matches


@dataclass(frozen=True)
class TokenBlock:
    """Encodes how near a text's nearest token comes to each anchor, centred and at length 1.

    The anchors are random directions. Tokens of the training rows would make held-out rows look unlike new ones.
    """

    column: int
    encoder: SentenceEncoder
    mean: Array  # of the training tokens
    anchors: Array  # (width, d), of ±1
    centre: Array

    @property
    def width(self) -> int:
        return len(self.anchors)

    @cached_property
    def _probes(self) -> Array:
        return np.asarray(unit_rows(self.anchors.astype(np.float32)))

    def nearness(self, rows: Rows) -> Array:
        """Return exp(SHARPNESS × the best cosine) for each row and anchor (n, width), before centring."""
        matches = best_matches(self.encoder.read_column(rows, self.column), self.mean, self._probes)
        return np.asarray(np.exp(SHARPNESS * matches))

    def encode(self, rows: Rows) -> Matrix:
        return unit_rows(self.nearness(rows) - self.centre)


@dataclass(frozen=True)
class NameBlock:
    """Encodes how well a text matches each label's name.

    A label's column is the mean, over its name's tokens, of each one's best match in the text, centred and scaled.
    """

    column: int
    encoder: SentenceEncoder
    mean: Array  # of the training tokens
    tokens: Array  # of all the names, as `unit_tokens` gives them
    starts: Array
    centre: Array
    scale: float

    @property
    def width(self) -> int:
        return len(self.starts)

    def encode(self, rows: Rows) -> Matrix:
        matches = best_matches(self.encoder.read_column(rows, self.column), self.mean, self.tokens)
        means = np.add.reduceat(matches, self.starts, axis=1) / np.diff(self.starts, append=len(self.tokens))
        return (means - self.centre) * self.scale


EncoderBlock = EmbeddingBlock | TokenBlock | NameBlock
