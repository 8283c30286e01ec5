"""The model that jmllc's speed is compared with. As a command: python -m benchmarks.peer_model MODEL IN.csv OUT.csv"""

import sys
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import joblib
import numpy as np
import pandas as pd


@dataclass
class Embedder:
    """A sentence encoder under ONNX Runtime, with mean pooling, on texts of like length together."""

    onnx: bytes
    tokenizer: str
    column: str

    def __getstate__(self) -> dict:
        return {name: value for name, value in vars(self).items() if name != "runtime"}

    @cached_property
    def runtime(self) -> tuple:
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.padding = None
        return tokenizer.compile(), InferenceSession(self.onnx)

    def transform(self, frame) -> np.ndarray:
        tokenizer, session = self.runtime
        tokens = [encoding.ids for encoding in tokenizer.encode_batch(list(frame[self.column]))]
        order, vectors = np.argsort(list(map(len, tokens))), []
        for rows in np.split(order, range(32, len(order), 32)):
            ids = np.array([tokens[row] + [0] * (len(tokens[rows[-1]]) - len(tokens[row])) for row in rows])
            mask = (ids > 0).astype(np.int64)
            [states] = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})
            vectors.append(np.einsum("btd,bt->bd", states, mask))
        X = np.vstack(vectors)[np.argsort(order)]
        return X / np.linalg.norm(X, axis=1, keepdims=True)


@dataclass
class Peer:
    """LightGBM's boosters called directly, or the weights of every label's SVM in one matrix: each at its fastest."""

    names: list[str]
    numbers: list[str] = field(default_factory=list)
    codes: dict[str, dict[str, int]] = field(default_factory=dict)
    trees: list = field(default_factory=list)
    features: Any = None
    weights: Any = None
    bias: Any = None

    def matrix(self, records: list[dict]) -> np.ndarray:
        cells = [
            [row[name] for name in self.numbers] + [known.get(row[name]) for name, known in self.codes.items()]
            for row in records
        ]
        return np.array(cells, float)

    def scores(self, records: list[dict]) -> np.ndarray:
        if self.trees:
            X = self.matrix(records)
            return np.column_stack([booster.predict(X, raw_score=True, num_threads=1) for booster in self.trees])
        return self.features.transform(pd.DataFrame(records).fillna(np.nan)) @ self.weights + self.bias

    def tag(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns that `model.tag` gives, but for the `unfamiliar` flag. LightGBM uses every core."""
        if self.trees:
            codes = [frame[name].map(known).to_numpy(float) for name, known in self.codes.items()]
            X = np.column_stack([frame[self.numbers].to_numpy(float), *codes])
            scores = np.column_stack([booster.predict(X, raw_score=True, num_threads=0) for booster in self.trees])
        else:
            scores = self.features.transform(frame) @ self.weights + self.bias
        columns = {"labels": [list(compress(self.names, signs)) for signs in (scores > 0).tolist()]}
        numbers = {"vector": np.where(scores > 0, 1, -1), "score": scores, "probability": 1 / (1 + np.exp(-scores))}
        for prefix, values in numbers.items():
            columns |= {f"{prefix}:{name}": column for name, column in zip(self.names, values.T, strict=True)}
        return pd.DataFrame(columns, frame.index)


if __name__ == "__main__":
    tagged = joblib.load(sys.argv[1]).tag(pd.read_csv(sys.argv[2]))
    tagged.assign(labels=tagged["labels"].str.join(";")).to_csv(sys.argv[3], index=False)
