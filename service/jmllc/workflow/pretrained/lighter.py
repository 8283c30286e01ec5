"""Make an encoder as light as a job allows, and have it give the tokens of a middle layer where those can help."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from jmllc.core.arrays import unit_rows
from jmllc.data.dataset import Dataset
from jmllc.model.blocks.sentences import SentenceEncoder
from jmllc.training.encoding.embeddings import Sentences
from jmllc.training.options import TrainOptions
from jmllc.workflow.pretrained.cache import Caches

LARGEST_EDITED = 2**31 - 2**26  # bytes; one ONNX file can hold no more
TOKEN_DEPTH = 2 / 3
MOST_TOKEN_ROWS, MOST_USUAL_TOKENS = 10_000, 48  # with more rows, or longer texts, tokens add nothing to the words
PROBES = 16
LEAST_AGREEMENT = 0.9  # the mean cosine with the exact vectors, each less their mean


def _agree(one: SentenceEncoder, other: SentenceEncoder, texts: list[str]) -> bool:
    exact, near = one.embed(texts), other.embed(texts)
    centre = exact.mean(axis=0) if len(set(texts)) > 1 else 0
    return bool(np.mean(np.sum(unit_rows(exact - centre) * unit_rows(near - centre), axis=1)) >= LEAST_AGREEMENT)


def _edited(
    encoder: SentenceEncoder, texts: list[str], in_8_bits: bool, with_tokens: bool
) -> tuple[SentenceEncoder, int]:
    """Also the number of the layer whose tokens it gives, or 0."""
    from jmllc.workflow.pretrained import network

    assert encoder.output
    model, layer, token_output = network.parsed(encoder), 0, None
    if with_tokens and (layers := network.layer_outputs(model)):
        layer = min(len(layers), round(TOKEN_DEPTH * (len(layers) + 1)))
        token_output = layers[layer - 1]
    model = network.with_outputs(model, filter(None, [encoder.output, token_output]))
    edited = replace(encoder, onnx=network.as_bytes(model), external_data={}, token_output=token_output)
    if in_8_bits and network.quantised(model):
        quantised = replace(edited, onnx=network.as_bytes(model), quantised=True)
        edited = quantised if _agree(encoder, quantised, texts) else edited
    if token_output and edited.read(texts[:1])[0].tokens.ndim != 2:
        raise ValueError("its layers do not give a state for each token")
    return edited, layer


def _trimmed(encoder: SentenceEncoder, layer: int, caches: Caches, first_layers: bool, tokens: bool) -> SentenceEncoder:
    from jmllc.workflow.pretrained import network

    if not first_layers and tokens:
        return encoder
    middle = encoder.token_output
    if first_layers and middle:
        cut = network.as_bytes(network.with_outputs(network.parsed(encoder), [middle]))
        encoder = replace(encoder, onnx=cut, output=middle, pooling="mean", layers=layer)
    return caches.given_to(replace(encoder, token_output=middle if tokens else None))


def prepared(
    encoder: SentenceEncoder, dataset: Dataset, options: TrainOptions, caches: Caches
) -> tuple[Sentences, list[str]]:
    """Also notes on what could not be done."""
    columns = dataset.schema.text_columns
    strings = dataset.sample.sampled(200, 0).rows.without_html(columns).strings
    lengths = [np.median(list(map(len, encoder.tokens(strings[:, at].tolist())))) for at in columns]
    with_tokens = (
        options.tuned and dataset.size <= MOST_TOKEN_ROWS and max(lengths, default=np.inf) <= MOST_USUAL_TOKENS
    )
    layer, size = 0, sum(map(len, [encoder.onnx, *encoder.external_data.values()]))
    if columns and size < LARGEST_EDITED and (with_tokens or not options.exact_encoder):
        texts = [text[:500] for text in strings[:PROBES, columns[0]].tolist()]
        with suppress(Exception):  # any graph may come, and ONNX Runtime's errors share no base class
            encoder, layer = _edited(encoder, texts, not options.exact_encoder, with_tokens)
    failures = ["cut into layers"] * bool(with_tokens and not layer) + ["put in 8 bits"] * (not encoder.quantised)
    notes = [f"The encoder's graph cannot be {' or '.join(failures)}, so it is used whole."]
    encoder = caches.given_to(encoder)
    trimmed = partial(_trimmed, encoder, layer, caches) if layer else None
    return Sentences(encoder, trimmed, bool(layer) and not options.exact_encoder), notes * (
        bool(failures) and not options.exact_encoder
    )
