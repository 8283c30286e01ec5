"""Load models that share a worker: what each takes of its memory, and one copy of an encoder that several have."""

import threading
from dataclasses import replace
from weakref import WeakKeyDictionary, WeakValueDictionary

from jmllc.errors import InputError
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.model.model import Model
from jmllc.store.files import content_digest, read_model
from jmllc.store.versions import MODEL_FILE, Store

# Scoring keeps copies of some arrays and an index of the words, and ONNX Runtime a copy of the encoder's weights.
MEMORY_A_FILE_BYTE = 3


def _encoder_bytes(encoder: SentenceEncoder | None) -> int:
    if encoder is None:
        return 0
    return len(encoder.tokenizer) + sum(weights.nbytes for weights in [encoder.onnx, *encoder.external_data.values()])


class ModelMemory:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._own_bytes = WeakKeyDictionary[Model, int]()
        self._encoders, self._lock = WeakValueDictionary[str, SentenceEncoder](), threading.Lock()

    def taken_by(self, models: list[Model]) -> int:
        """An estimate."""
        encoders = {id(model.encoder.sentences): model.encoder.sentences for model in models}
        in_files = sum(map(_encoder_bytes, encoders.values())) + sum(self._own_bytes[model] for model in models)
        return MEMORY_A_FILE_BYTE * in_files

    def _with_shared_encoder(self, model: Model) -> Model:
        if not (own := model.encoder.sentences):
            return model
        digest = content_digest(own.__getstate__())
        with self._lock:
            shared = self._encoders.setdefault(digest, own)
            shared.tokens([""])  # which starts its runtime, once
        return replace(model, encoder=model.encoder.reading_with(shared))

    def load(self, store: Store, version: str | None) -> Model:
        """A model that has scored a row. It is not mapped, or a file that someone overwrote would end the process."""
        path = store.root / (version := store.resolve(version)) / MODEL_FILE
        size = path.stat().st_size if path.is_file() else 0
        if (needed := MEMORY_A_FILE_BYTE * size) > self.limit:
            cause = f"the model needs about {needed / 1e6:,.1f} MB, and all may take {self.limit / 1e6:,.1f} MB."
            raise InputError(cause, "raise `--model-memory`")
        model = self._with_shared_encoder(read_model(path, version, mapped=False))
        self._own_bytes[model] = size - _encoder_bytes(model.encoder.sentences)
        model.predict(model.schema.example())
        return model
