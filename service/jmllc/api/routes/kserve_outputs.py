"""The answer to an Open Inference Protocol request: whole tensors, one after another, as JSON or in binary."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from starlette.responses import Response

from jmllc.api.bounded.scoring import scored_parts
from jmllc.api.bounded.writing import InParts, json_pieces, respond
from jmllc.api.decoding.instances import Instances
from jmllc.api.decoding.tensors import DATATYPES, HEADER_LENGTH, LABEL_NAMES, OUTPUTS, REVIEW_OUTPUTS
from jmllc.api.exchange import Exchange
from jmllc.core.arrays import Array
from jmllc.model.scorer import Scores

TYPES = OUTPUTS | REVIEW_OUTPUTS
KEPT_CELLS = 2**21  # scores beyond these are computed again for each output, instead of waiting in memory


class _Outputs:
    def __init__(self, exchange: Exchange, instances: Instances) -> None:
        self.exchange, self.model, self.instances = exchange, exchange.served.model, instances
        self.choice = instances.options["choice"]
        self.cells = len(instances) * len(self.model.label_names)
        self.kept: list[Scores] = []
        self.counted = False

    def _scores(self) -> Iterator[Scores]:
        if self.kept:
            yield from self.kept
            return
        for _, scores in scored_parts(self.exchange, self.instances):
            if not self.counted:
                self.exchange.service.metrics.decided(self.model, self.model.decide(scores, self.choice))
            if self.cells <= KEPT_CELLS:
                self.kept.append(scores)
            yield scores
        self.counted = True

    def parts(self, name: str) -> Iterator[Array]:
        for scores in self._scores():
            values = scores.values if name == "scores" else getattr(self.model.decide(scores, self.choice), name)
            yield np.ascontiguousarray(values, DATATYPES[TYPES[name]]).ravel()

    def binary(self, name: str) -> Iterator[bytes]:
        if name == LABEL_NAMES:
            return (len(text).to_bytes(4, "little") + text for text in map(str.encode, self.model.label_names))
        return (part.tobytes() for part in self.parts(name))

    def _names(self, binary: bool) -> dict[str, Any]:
        names, size = self.model.label_names, sum(map(len, self.binary(LABEL_NAMES)))
        content = {"parameters": {"binary_data_size": size}} if binary else {"data": names}
        return {"name": LABEL_NAMES, "datatype": "BYTES", "shape": [len(names)], **content}

    def _tensor(self, name: str, binary: bool) -> dict[str, Any]:
        if name == LABEL_NAMES:
            return self._names(binary)
        shape = len(self.instances), 1 if name == "needs_review" else len(self.model.label_names)
        size = shape[0] * shape[1] * np.dtype(DATATYPES[TYPES[name]]).itemsize
        content = {"parameters": {"binary_data_size": size}} if binary else {"data": InParts(self.parts(name))}
        return {"name": name, "datatype": TYPES[name], "shape": shape, **content}

    def document(self) -> Iterator[bytes]:
        options = self.instances.options
        return json_pieces(
            {
                "model_name": self.exchange.service.settings.model_name,
                "model_version": self.model.version,
                **({} if options["id"] is None else {"id": options["id"]}),
                "outputs": (self._tensor(name, binary) for name, binary in options["outputs"].items()),
            }
        )


async def respond_with_tensors(exchange: Exchange, instances: Instances) -> Response:
    outputs, lane = _Outputs(exchange, instances), exchange.lane(len(instances))
    exchange.hold(8 * min(outputs.cells, KEPT_CELLS))
    binary = [name for name, as_binary in instances.options["outputs"].items() if as_binary]
    if not binary:
        return await respond(exchange, lane, outputs.document())
    # The JSON's length goes in a header, so it is written twice: first only to be measured.
    length = await lane.run(sum, map(len, outputs.document()))
    pieces = chain(outputs.document(), *map(outputs.binary, binary))
    return await respond(exchange, lane, pieces, "application/octet-stream", {HEADER_LENGTH: str(length)})
