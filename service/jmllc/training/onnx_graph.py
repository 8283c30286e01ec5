"""Changes to an encoder's ONNX graph: 8-bit weights, the states after a middle layer, and fewer layers."""

from collections.abc import Iterable
from itertools import count, islice
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from jmllc.core.arrays import Array, slices
from jmllc.model.sentences import SentenceEncoder

ATTENTION = ("Softmax", "Attention", "MultiHeadAttention")
LEAST_QUANTISED = 2**12  # weights in a matrix
# Without VNNI, a processor adds pairs of products in 16 bits, which weights beyond ±63 could overflow.
WEIGHT_LEVELS, TABLE_LEVELS = 63, 127
QUANTISING_OPSET = 11
LARGE_TABLE = 2**25  # weights. A multilingual vocabulary is most of its encoder, and gets 4 bits.
NIBBLE_STEP = 0.335  # standard deviations, which is best for 16 levels of a normal distribution


class Builder:
    """Collects new nodes and their weights. The values between them are named by a `prefix` and a number."""

    def __init__(self, prefix: str) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.names = (f"{prefix}{number}" for number in count())

    def node(self, kind: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add a node, whose inputs are the names of values or arrays of weights, and return the name of its result."""
        names = [one if isinstance(one, str) else next(self.names) for one in inputs]
        pairs = zip(inputs, names, strict=True)
        self.constants += (numpy_helper.from_array(one, name) for one, name in pairs if not isinstance(one, str))
        self.nodes.append(helper.make_node(kind, names, [result := next(self.names)], **attributes))
        return result


def as_bytes(model: ModelProto) -> Array:
    """Serialise a network as an array of bytes."""
    return np.frombuffer(model.SerializeToString(), np.uint8)


def _external_weights(model: ModelProto) -> list[TensorProto]:
    constants = (attribute.t for node in model.graph.node for attribute in node.attribute if attribute.HasField("t"))
    return [weight for weight in (*model.graph.initializer, *constants) if uses_external_data(weight)]


def external_files(network: Array) -> list[str]:
    """Return the names of the files beside a serialised network that hold its weights."""
    return sorted(
        {ExternalDataInfo(weight).location for weight in _external_weights(onnx.load_from_string(network.tobytes()))}
    )


def parsed(encoder: SentenceEncoder) -> ModelProto:
    """Return an encoder's network with all its weights inside it."""
    model = onnx.load_from_string(encoder.onnx.tobytes())
    for weight in _external_weights(model):
        where = ExternalDataInfo(weight)
        weight.raw_data = encoder.external_data[where.location][where.offset or 0 :][: where.length].tobytes()
        weight.ClearField("external_data")
        weight.ClearField("data_location")
    return model


def _is_flat(graph: GraphProto) -> bool:
    """Return whether a graph has no branch or loop. Those may use any value, so nothing could safely be removed."""
    return not any(attribute.HasField("g") or attribute.graphs for node in graph.node for attribute in node.attribute)


def layer_outputs(model: ModelProto) -> list[str]:
    """Return the names of the tokens' states after each layer but the last, or none if they cannot be found.

    They are the last values before each attention through which all that is known of the tokens passes.
    """
    graph = model.graph
    flowing = {"input_ids"}
    nodes = []
    for node in graph.node:
        if node.op_type not in ("Shape", "Equal") and not flowing.isdisjoint(node.input):  # not sizes, nor a mask
            nodes.append(node)
            flowing.update(node.output)
    last_use = {name: at for at, node in enumerate(nodes) for name in node.input}
    live = {"input_ids"}
    narrowest = ""
    found = []
    for at, node in enumerate(nodes):
        if node.op_type in ATTENTION:
            found.append(narrowest)
        live = {name for name in (*live, *node.output) if last_use.get(name, -1) > at}
        narrowest = next(iter(live)) if len(live) == 1 else narrowest
    return found[1:] if _is_flat(graph) and all(found) and len(set(found)) == len(found) else []


def _keep_only_needed(graph: GraphProto) -> None:
    needed = {output.name for output in graph.output}
    nodes = []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(node.input)
            nodes.append(node)
    weights = [weight for weight in graph.initializer if weight.name in needed]
    inputs = [one for one in graph.input if one.name in needed]
    for name, kept in (("node", nodes[::-1]), ("initializer", weights), ("input", inputs), ("value_info", [])):
        graph.ClearField(name)
        getattr(graph, name).extend(kept)


def with_outputs(model: ModelProto, names: Iterable[str]) -> ModelProto:
    """Change a network in place to have just these outputs, and nothing that they do not need, and return it."""
    own = {output.name: output for output in model.graph.output}
    shape = ["texts", "tokens", "width"]
    outputs = [own.get(name) or helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]
    model.graph.ClearField("output")
    model.graph.output.extend(outputs)
    _keep_only_needed(model.graph)
    return model


def _in_levels(weights: Array, levels: int, axis: int) -> tuple[Array, Array]:
    """Round weights to whole numbers up to ±`levels`, and return them with the scale of each row or column."""
    scales = np.maximum(np.abs(weights).max(axis=axis, keepdims=True), 1e-30) / np.float32(levels)
    return np.round(weights / scales).astype(np.int8), scales.astype(np.float32)


def _add_product(steps: Builder, source: str, weights: Array) -> None:
    """Add an 8-bit product, in the pattern that ONNX Runtime fuses into one step."""
    levels, scales = _in_levels(weights, WEIGHT_LEVELS, 0)
    rounded, scale, zero = islice(steps.names, 3)
    steps.nodes.append(helper.make_node("DynamicQuantizeLinear", [source], [rounded, scale, zero]))
    sums = steps.node("MatMulInteger", rounded, levels, zero, np.zeros(levels.shape[1], np.int8))
    steps.node("Mul", steps.node("Cast", sums, to=TensorProto.FLOAT), steps.node("Mul", scale, scales[0]))


def _add_lookup(steps: Builder, places: str, table: Array) -> None:
    """Add an 8-bit lookup."""
    levels, scales = _in_levels(table, TABLE_LEVELS, 1)
    found = steps.node("Cast", steps.node("Gather", levels, places), to=TensorProto.FLOAT)
    steps.node("Mul", found, steps.node("Gather", scales, places))


def _add_packed_lookup(steps: Builder, places: str, table: Array) -> None:
    """Add a 4-bit lookup. Each byte has a weight of each half of a row."""
    means = table.mean(axis=0)
    scales, packed = np.empty((len(table), 1), np.float32), np.empty((len(table), table.shape[1] // 2), np.uint8)
    for rows in slices(len(table), 2**13):
        centred = table[rows] - means
        scales[rows] = np.maximum(NIBBLE_STEP * np.sqrt((centred**2).mean(axis=1, keepdims=True)), 1e-30)
        high, low = np.hsplit(np.clip(np.round(centred / scales[rows] + 7.5), 0, 15), 2)
        packed[rows] = 16 * high + low
    halves = np.array(np.divmod(np.arange(256), 16), np.float32) - np.float32(7.5)  # what each byte stands for
    codes = steps.node("Cast", steps.node("Gather", packed, places), to=TensorProto.INT32)
    levels = steps.node("Concat", *(steps.node("Gather", half, codes) for half in halves), axis=-1)
    steps.node("Add", steps.node("Mul", levels, steps.node("Gather", scales, places)), means)


def quantised(model: ModelProto) -> ModelProto | None:
    """Put a network's large matrices in 8 bits, in place, and return it. Return None if it has no such product."""
    graph = model.graph
    opset = max((one.version for one in model.opset_import if one.domain in ("", "ai.onnx")), default=0)
    large = {
        weight.name: weight
        for weight in graph.initializer
        if weight.data_type == TensorProto.FLOAT and len(weight.dims) == 2 and np.prod(weight.dims) >= LEAST_QUANTISED
    }
    products = [node.op_type == "MatMul" and node.input[1] in large for node in graph.node]
    if opset < QUANTISING_OPSET or not any(products) or not _is_flat(graph):
        return None
    nodes = []
    for node, is_product in zip(graph.node, products, strict=True):
        steps = Builder(f"{node.output[0]}.")
        if is_product:
            _add_product(steps, node.input[0], numpy_helper.to_array(large[node.input[1]]))
        elif node.op_type == "Gather" and node.input[0] in large and not any(one.i for one in node.attribute):
            table = numpy_helper.to_array(large[node.input[0]])
            is_packed = table.size >= LARGE_TABLE and table.shape[1] % 2 == 0
            (_add_packed_lookup if is_packed else _add_lookup)(steps, node.input[1], table)
        else:
            nodes.append(node)
            continue
        steps.nodes[-1].output[0] = node.output[0]  # the later nodes read it by this name
        nodes += steps.nodes
        graph.initializer.extend(steps.constants)
    graph.ClearField("node")
    graph.node.extend(nodes)
    _keep_only_needed(graph)
    return model
