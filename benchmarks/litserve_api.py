"""KernelRidge behind LitServe, with batching. Its worker process imports this module."""

import joblib
import litserve
import numpy as np

from benchmarks.servers import answer


class KernelRidgeApi(litserve.LitAPI):
    def __init__(self, path: str, **settings) -> None:
        super().__init__(**settings)
        self.path = path

    def setup(self, device: str) -> None:
        self.model = joblib.load(self.path)

    def decode_request(self, request):
        return np.array(request["instances"])

    def batch(self, inputs):
        return inputs

    def predict(self, inputs):
        return np.split(self.model.predict(np.vstack(inputs)), np.cumsum([len(rows) for rows in inputs])[:-1])

    def unbatch(self, outputs):
        return outputs

    def encode_response(self, scores):
        return answer(scores)
