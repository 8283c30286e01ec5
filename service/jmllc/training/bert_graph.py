"""Build the ONNX graph of a BERT-family encoder from its configuration and its safetensors weights."""

from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, helper
from safetensors.numpy import load_file

from jmllc.core.arrays import Array
from jmllc.training.onnx_graph import Builder

ARCHITECTURES = ("bert", "roberta", "xlm-roberta", "camembert")
OPSET, IR_VERSION = 20, 9
GELU_FORMS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
MASKED = -1e4  # added to the attention scores of padding


def unsupported(config: dict[str, Any]) -> str | None:
    """Name what keeps a configuration from being built, or return None."""
    allowed = {"model_type": ARCHITECTURES, "hidden_act": GELU_FORMS, "position_embedding_type": ["absolute"]}
    stated = {"model_type": None, "hidden_act": "gelu", "position_embedding_type": "absolute"} | config
    return next((f"{name} {stated[name]}" for name in allowed if stated[name] not in allowed[name]), None)


class _Bert(Builder):
    """Builds an encoder from its weights. Each method adds some nodes, and returns the name of their result."""

    def __init__(self, config: dict[str, Any], weights: dict[str, Array]) -> None:
        super().__init__("value")
        self.config, self.weights = config, weights

    def dense(self, x: str, name: str) -> str:
        return self.node("Add", self.node("MatMul", x, self.weights[f"{name}.weight"].T), self.weights[f"{name}.bias"])

    def normalised_sum(self, x: str, y: str, name: str) -> str:
        scale, shift = (self.weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        epsilon = self.config.get("layer_norm_eps", 1e-12)
        return self.node("LayerNormalization", self.node("Add", x, y), scale, shift, epsilon=epsilon)

    def embeddings(self) -> str:
        words, positions, kinds = (
            self.weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
        )
        # RoBERTa's positions start after the id of its padding. A single text is all of the first type.
        first = 0 if self.config["model_type"] == "bert" else self.config.get("pad_token_id", 1) + 1
        placed = self.node("Gather", positions[first:] + kinds[0], "position_ids")
        return self.normalised_sum(self.node("Gather", words, "input_ids"), placed, "embeddings")

    def attention(self, x: str, padding: str, name: str) -> str:
        heads = self.config["num_attention_heads"]

        def by_head(part: str, order: list[int]) -> str:
            split = self.node("Reshape", self.dense(x, f"{name}.self.{part}"), np.array([0, 0, heads, -1]))
            return self.node("Transpose", split, perm=order)

        scores = self.node("MatMul", by_head("query", [0, 2, 1, 3]), by_head("key", [0, 2, 3, 1]))
        scores = self.node("Mul", scores, np.array((heads / self.config["hidden_size"]) ** 0.5, np.float32))
        shares = self.node("Softmax", self.node("Add", scores, padding))
        mixed = self.node("Transpose", self.node("MatMul", shares, by_head("value", [0, 2, 1, 3])), perm=[0, 2, 1, 3])
        joined = self.dense(self.node("Reshape", mixed, np.array([0, 0, -1])), f"{name}.output.dense")
        return self.normalised_sum(joined, x, f"{name}.output")

    def states(self) -> str:
        mask = self.node("Unsqueeze", self.node("Cast", "attention_mask", to=TensorProto.BOOL), np.array([1, 2]))
        padding = self.node("Where", mask, np.array(0, np.float32), np.array(MASKED, np.float32))
        x, form = self.embeddings(), GELU_FORMS[self.config.get("hidden_act", "gelu")]
        for name in map("encoder.layer.{}".format, range(self.config["num_hidden_layers"])):
            x = self.attention(x, padding, f"{name}.attention")
            widened = self.node("Gelu", self.dense(x, f"{name}.intermediate.dense"), approximate=form)
            x = self.normalised_sum(self.dense(widened, f"{name}.output.dense"), x, f"{name}.output")
        return x


def built(config: dict[str, Any], path: Path) -> ModelProto:
    """Return the network that gives each token's last state, for a supported configuration and its file of weights."""
    weights = {}
    for name, values in load_file(path).items():
        # A checkpoint with a head prefixes the encoder's names, and the oldest have their own for a norm's weights.
        name = (
            name.removeprefix("bert.").removeprefix("roberta.").replace(".gamma", ".weight").replace(".beta", ".bias")
        )
        weights[name] = values.astype(np.float32, copy=False)
    builder = _Bert(config, weights)
    output = helper.make_tensor_value_info(builder.states(), TensorProto.FLOAT, ["texts", "tokens", "width"])
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "attention_mask", "position_ids")
    ]
    graph = helper.make_graph(builder.nodes, "encoder", inputs, [output], builder.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
