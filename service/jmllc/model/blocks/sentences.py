"""A pretrained sentence encoder, run by ONNX Runtime from weights that are saved inside the model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from jmllc.core.arrays import Array, Matrix, unit_rows
from jmllc.errors import InputError
from jmllc.machine import processors
from jmllc.model.inputs.cells import LONGEST_TEXT
from jmllc.model.inputs.schema import Rows

Pooling = Literal["mean", "cls", "max", "last", "weighted-mean"]

TOKENS_AT_A_TIME = 2048
NEEDS_EXTRA = "sentence encoders need the embeddings extra: install jmllc with `pip install '.[embeddings]'`"


def pooled(states: Array, mask: Array, pooling: Pooling) -> Array:
    """One vector for each text, up to its length, from the states (texts, tokens, d) that `mask` marks."""
    if pooling == "cls":
        return states[:, 0]
    if pooling == "last":
        return np.asarray(states[np.arange(len(mask)), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)])
    if pooling == "max":
        return np.asarray(np.where(mask[:, :, None], states, -1e9).max(axis=1))
    weights = mask * np.arange(1, mask.shape[1] + 1) if pooling == "weighted-mean" else mask
    return np.asarray(np.einsum("btd,bt->bd", states, weights))


def _batches(lengths: Array) -> list[list[int]]:
    """Texts of like length need little padding."""
    batches: list[list[int]] = [[]]
    for text in np.argsort(lengths, kind="stable").tolist():
        if batches[-1] and (len(batches[-1]) + 1) * lengths[text] > TOKENS_AT_A_TIME:
            batches.append([])
        batches[-1].append(text)
    return batches


@dataclass(frozen=True)
class SentenceEncoder:
    """The defaults are what model format 1 did."""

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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_runtime"}

    @cached_property
    def _runtime(self) -> tuple[Any, Any]:
        try:
            import onnxruntime
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise InputError(NEEDS_EXTRA) from None
        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=self.most_tokens)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = processors(), 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # BLAS needs the cores next
        if files := self.external_data:
            sizes = [len(data) for data in files.values()]
            options.add_external_initializers_from_files_in_memory(list(files), list(files.values()), sizes)
        session = onnxruntime.InferenceSession(self.onnx.tobytes(), options, providers=["CPUExecutionProvider"])
        return tokenizer.compile(), session

    @property
    def outputs(self) -> dict[str, int]:
        """The network's outputs, each with its number of dimensions."""
        return {output.name: len(output.shape) for output in self._runtime[1].get_outputs()}

    def _tokens(self, texts: list[str]) -> list[list[int]]:
        texts = [self.prefix + text[:LONGEST_TEXT] for text in texts]
        encodings = self._runtime[0].encode_batch([text.lower() for text in texts] if self.lower_case else texts)
        return [encoding.ids or [0] for encoding in encodings]

    def embed(self, texts: list[str]) -> Array:
        """One vector of length 1 for each text."""
        session, tokens = self._runtime[1], self._tokens(texts)
        lengths = np.array([len(ids) for ids in tokens])
        unpooled = 0 if self.pools_prefix else len(self._tokens([""])[0]) - 1  # less the closing token
        batches, vectors = _batches(lengths), []
        for batch in batches:
            mask = (np.arange(lengths[batch].max()) < lengths[batch, None]).astype(np.int64)
            ids = np.zeros_like(mask)
            ids[mask == 1] = np.concatenate([tokens[row] for row in batch])
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            offered["position_ids"] = mask.cumsum(axis=1) - 1
            given = {wanted.name: offered[wanted.name] for wanted in session.get_inputs()}
            states = session.run(self.output and [self.output], given)[0]
            mask[:, :unpooled] = 0
            vectors.append(pooled(states, mask, self.pooling) if states.ndim == 3 else states)
        return np.asarray(unit_rows(np.vstack(vectors).astype(np.float64))[np.argsort(np.concatenate(batches))])


@dataclass(frozen=True)
class EmbeddingBlock:
    column: int
    width: int
    encoder: SentenceEncoder

    def encode(self, rows: Rows) -> Matrix:
        texts = rows.strings[:, self.column].tolist()
        return self.encoder.embed(texts) if texts else np.zeros((0, self.width))
