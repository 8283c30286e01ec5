"""A pretrained sentence encoder, run by ONNX Runtime from weights that are saved inside the model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from jmllc.core.arrays import Array, Matrix, slices, unit_rows
from jmllc.errors import InputError
from jmllc.machine import processors
from jmllc.model.blocks.text import LONGEST_TEXT
from jmllc.model.inputs.schema import Rows

MOST_TOKENS = 256
NEEDS_EXTRA = "sentence encoders need the embeddings extra: install jmllc with `pip install '.[embeddings]'`"


@dataclass(frozen=True)
class SentenceEncoder:
    name: str
    onnx: Array  # the bytes of model.onnx
    tokenizer: str  # the text of tokenizer.json
    pooling: Literal["mean", "cls"]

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
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=MOST_TOKENS)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = processors()
        session = onnxruntime.InferenceSession(self.onnx.tobytes(), options, providers=["CPUExecutionProvider"])
        return tokenizer.compile(), session

    def embed(self, texts: list[str]) -> Array:
        """One vector of length 1 for each text."""
        tokenizer, session = self._runtime
        tokens = [encoding.ids for encoding in tokenizer.encode_batch([text[:LONGEST_TEXT] for text in texts])]
        lengths = np.array([len(ids) for ids in tokens])
        order, vectors = np.argsort(lengths, kind="stable"), []  # texts of like length need little padding
        for part in slices(len(texts), 32):
            mask = (np.arange(lengths[order[part]].max()) < lengths[order[part], None]).astype(np.int64)
            ids = np.zeros_like(mask)
            ids[mask == 1] = np.concatenate([tokens[row] for row in order[part]])
            offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            states = session.run(None, {wanted.name: offered[wanted.name] for wanted in session.get_inputs()})[0]
            if states.ndim == 3:
                states = states[:, 0] if self.pooling == "cls" else np.einsum("btd,bt->bd", states, mask)
            vectors.append(states)
        return np.asarray(unit_rows(np.vstack(vectors).astype(np.float64))[np.argsort(order)])


@dataclass(frozen=True)
class EmbeddingBlock:
    column: int
    width: int
    encoder: SentenceEncoder

    def encode(self, rows: Rows) -> Matrix:
        texts = rows.strings[:, self.column].tolist()
        return self.encoder.embed(texts) if texts else np.zeros((0, self.width))
