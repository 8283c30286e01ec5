"""Get a pretrained sentence encoder from a folder or from Hugging Face, and make it as light as a job allows."""

import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jmllc.commands import TrainOptions
from jmllc.core.arrays import Array, unit_rows
from jmllc.data.dataset import Dataset
from jmllc.errors import Hint, InputError, Problem, listed, quoted, use
from jmllc.model.sentences import INPUTS, NEEDS_EXTRA, Pooling, SentenceEncoder
from jmllc.model.words import word_count
from jmllc.training.embedding_cache import Caches
from jmllc.training.text_features import Sentences

# Vectors get length 1, so a mean over the root of the length is the mean.
POOLINGS: dict[str, Pooling] = {
    "mean": "mean",
    "mean_sqrt_len": "mean",
    "cls": "cls",
    "max": "max",
    "lasttoken": "last",
    "weightedmean": "weighted-mean",
}
RUNNABLE_MODULES = ("Transformer", "Pooling", "Normalize")
# These makers give the prefix for classification only in their model cards.
PREFIX_BY_FAMILY = {r"\be5-(small|base|large)(?!-instruct)": "query: ", r"\bnomic-embed-text": "classification: "}
USUAL_TOKENS = 512
NAME_POOLING = use("or whichever its model card names", pooling="mean")
NAME_PREFIX = use("or whichever its model card names", encoder_prefix="query: ")

PUBLISHERS = ("Xenova", "sentence-transformers")  # for a bare name. The first has ONNX exports of the second's models.
NETWORKS, WEIGHTS = ("onnx/model.onnx", "model.onnx"), "model.safetensors"
SETTINGS_FILES = ["*config*.json", "modules.json"]
WHOLE_OUTPUT = "sentence_embedding"  # of an export that has its pooling and later layers built in
EXPORT_ENCODER_AGAIN = "export it to ONNX for the task feature-extraction"

LARGEST_EDITED = 2**31 - 2**26  # bytes; one ONNX file can hold no more
TOKEN_DEPTH = 2 / 3
MOST_TOKEN_ROWS, MOST_USUAL_TOKENS = 10_000, 48  # with more rows, or longer texts, tokens add nothing to the words
PROBES = 16
LEAST_AGREEMENT = 0.9  # the mean cosine with the exact vectors, each less their mean

DEFAULTS = {
    "english": "Xenova/all-MiniLM-L6-v2",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
DOWNLOADS = {"english": "90 MB", "multilingual": "480 MB"}
MOST_ADVISED_ROWS = 20_000  # with more, the words alone have caught up
LEAST_WORDS = 4
# Words that are common in English and rare in other languages, and the share of an English text's words that they are.
ENGLISH = re.compile(r"\b(?:the|and|of|to|my|you|it|that|this|with|for|have|what|how|not|are|can|be|from|why)\b", re.I)
LEAST_ENGLISH_SHARE = 0.06


class Configuration:
    """How an encoder's makers say to use it, as read from the files that sentence-transformers writes."""

    def __init__(self, name: str, *folders: Path) -> None:
        """Take each file from the first of the `folders` that has it. One that none has is empty."""
        self.name, self.folders = name, folders
        self.network = self._read("config.json")
        self.origin = str(self.network.get("_name_or_path", ""))  # the model that this one was exported from
        self.stages = {one["type"].rpartition(".")[2]: one.get("path") for one in self._read("modules.json")}
        self.pooler = self._read(f"{self.stages.get('Pooling') or '1_Pooling'}/config.json")
        self.reader = self._read("sentence_bert_config.json")

    def refusal(self, problem: str, hint: Hint = NAME_POOLING) -> InputError:
        """Return the error that names this encoder and states its `problem`."""
        return InputError(f"the encoder {quoted(self.name)} {problem}.", hint)

    def _read(self, name: str) -> Any:
        path = next((folder / name for folder in self.folders if (folder / name).is_file()), None)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise InputError(f"cannot read {name} of the encoder {quoted(self.name)}: {error}") from None

    def pooling(self) -> Pooling:
        """Return how the token states become one vector. Raise InputError if that is unstated or unsupported."""
        if others := [kind for kind in self.stages if kind not in RUNNABLE_MODULES]:
            raise self.refusal(f"has layers that its ONNX file lacks, {listed(others)}, and may do without")
        named = self.pooler.get("pooling_mode") or [
            re.sub(r"^pooling_mode_|_tokens?$", "", key)
            for key, chosen in self.pooler.items()
            if key.startswith("pooling_mode_") and chosen
        ]
        modes = [named] if isinstance(named, str) else named
        if not modes:
            raise self.refusal("does not say how its tokens are pooled, in 1_Pooling/config.json")
        if len(modes) > 1 or not (known := POOLINGS.get(modes[0].lower().removesuffix("_tokens"))):
            raise self.refusal(f"pools its tokens by {listed(modes)}, which is not supported")
        return known

    def prefix(self) -> str:
        """Return what to put before each text. Raise InputError if a prefix is needed and none is the default."""
        settings = self._read("config_sentence_transformers.json")
        prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
        for name in (settings.get("default_prompt_name") or "", "classification"):
            if name.lower() in prompts:
                return str(prompts[name.lower()])
        names = f"{self.name} {self.origin}".lower()
        for family, text in PREFIX_BY_FAMILY.items():
            if re.search(family, names):
                return text
        # A prompt for queries alone leaves other texts bare. One for documents means that every text needs some prefix.
        if any(prompts.get(name) for name in ("document", "passage", "corpus")):
            raise self.refusal(f"has the prefixes {listed(list(prompts.values()))}, and no default", NAME_PREFIX)
        return ""

    @property
    def most_tokens(self) -> int:
        """How many tokens of a text the encoder reads."""
        if stated := self.reader.get("max_seq_length"):
            return int(stated)
        positions = self.network.get("max_position_embeddings")
        limits = [limit for limit in (self._read("tokenizer_config.json").get("model_max_length"), positions) if limit]
        return int(min((limit for limit in limits if limit < 10**6), default=USUAL_TOKENS))  # 10³⁰ stands for none


# Getting an encoder, from a folder or from Hugging Face.


def downloaded(repository: str, patterns: list[str]) -> Path:
    """Download the files of a Hugging Face repository that match `patterns`, and return their folder.

    It gets all of them or raises InputError, so that a file that failed to arrive is never taken to be absent.
    """
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    try:
        from huggingface_hub import constants, snapshot_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    except ImportError:
        raise InputError(NEEDS_EXTRA) from None
    constants.HF_HUB_DISABLE_TELEMETRY = True  # The calling program may have imported the client already.
    try:
        with disable_progress_bars():
            return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # absent, private or unreachable: the client's error types vary by release
        cause = str(error).strip().partition("\n")[0][:200]
        # The client may wrap a refusal in the error for a file that it has not cached.
        statuses = {getattr(getattr(one, "response", None), "status_code", None) for one in (error, error.__cause__)}
        is_refused = bool(statuses & {401, 403, 404}) or (
            isinstance(error, ValueError) and not isinstance(error, OSError)
        )
        message = f"cannot download {quoted(repository)} from huggingface.co ({cause})"
        raise InputError(message).passing(not is_refused) from None


def folder_of(source: str) -> Path:
    """Return the folder with an encoder's files: `source` itself, or a download of the repository that it names."""
    if Path(source).is_dir():
        return Path(source)
    try:
        return downloaded(source, [*SETTINGS_FILES, "tokenizer.json", *(f"{name}*" for name in NETWORKS)])
    except InputError as error:
        message = f"cannot get the encoder, which is not a folder either: {error}"
        raise InputError(message).passing(error.may_pass) from None


def _located(name: str) -> tuple[str, Path]:
    """Return the folder or the repository that an encoder's name stands for, and the folder that has its files."""
    name = name if Path(name).is_dir() else DEFAULTS.get(name, name)
    *firsts, last = [name] if "/" in name or Path(name).is_dir() else (f"{one}/{name}" for one in PUBLISHERS)
    for source in firsts:
        try:
            return source, folder_of(source)
        except InputError as error:
            if error.may_pass:
                raise
    return last, folder_of(last)


def _network(source: str, folder: Path) -> tuple[Array, dict[str, Array]]:
    """Return an encoder's ONNX graph, which is built if it has only weights, and any files that the graph refers to."""
    try:
        from jmllc.training import bert_graph, onnx_graph
    except ImportError:
        raise InputError(NEEDS_EXTRA) from None
    if network := next((folder / file for file in NETWORKS if (folder / file).is_file()), None):
        graph = np.fromfile(network, np.uint8)
        names = onnx_graph.external_files(graph)
        return graph, _external_data(source, folder, {name: network.parent / name for name in names})
    config = Configuration(source, folder).network
    if config and (fault := bert_graph.unsupported(config)):
        cause = f"the encoder {quoted(source)} has no ONNX file, and one cannot be built for its {fault}."
        raise InputError(cause, EXPORT_ENCODER_AGAIN)
    if config and not Path(source).is_dir():
        downloaded(source, [WEIGHTS])
    if not config or not (folder / WEIGHTS).is_file():
        raise _incomplete(source)
    return onnx_graph.as_bytes(bert_graph.built(config, folder / WEIGHTS)), {}


def _incomplete(source: str) -> InputError:
    return InputError(
        f"cannot get the encoder {quoted(source)}. It must be a folder, or a repository on huggingface.co, that has "
        f"tokenizer.json, and onnx/model.onnx or {WEIGHTS} with config.json.",
        use("for one", encoder="english"),
    )


def _configuration(name: str, folder: Path, pooling_given: bool) -> Configuration:
    """Return an encoder's configuration, completed from its original's repository if need be.

    An export often leaves the maker's settings behind, and only names the repository that has them.
    """
    own = Configuration(name, folder)
    if own.pooler or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", own.origin):
        return own
    if pooling_given and Path(name).is_dir():  # a folder must be usable offline
        return own
    try:
        return Configuration(name, folder, downloaded(own.origin, SETTINGS_FILES))
    except InputError as error:
        if pooling_given:
            return own
        raise own.refusal(f"has no pooling file, and its original may have one, but we {error}") from None


def _external_data(source: str, folder: Path, files: dict[str, Path]) -> dict[str, Array]:
    """Return the contents of the files of weights that an ONNX graph refers to, by their names."""
    if outside := [name for name in files if Path(name).is_absolute() or ".." in Path(name).parts]:
        raise InputError(f"the encoder {quoted(source)} has weights outside its folder: {listed(outside)}.")
    if not Path(source).is_dir() and not all(path.is_file() for path in files.values()):
        downloaded(source, [path.relative_to(folder).as_posix() for path in files.values()])
    if absent := [name for name, path in files.items() if not path.is_file()]:
        raise InputError(f"the encoder {quoted(source)} lacks the files of its weights: {listed(absent)}.")
    return {name: np.fromfile(path, np.uint8) for name, path in files.items()}


def _embedding_output(source: str, encoder: SentenceEncoder, pooling_given: bool) -> str:
    if strange := [name for name in encoder.inputs if name not in INPUTS]:
        cause = (
            f"the encoder {quoted(source)} needs the inputs {listed(strange)}, and a text gives only {listed(INPUTS)}."
        )
        raise InputError(cause, EXPORT_ENCODER_AGAIN)
    outputs = [name for name in encoder.outputs if "logits" not in name]
    if not outputs:
        raise InputError(f"{quoted(source)} is a classifier: it gives logits, and no embedding.", EXPORT_ENCODER_AGAIN)
    return WHOLE_OUTPUT if WHOLE_OUTPUT in outputs and not pooling_given else outputs[0]


def fetch_sentence_encoder(name: str, pooling: Pooling | None = None, prefix: str | None = None) -> SentenceEncoder:
    """Load the encoder in a folder or a Hugging Face repository, and check that it runs.

    `pooling` and `prefix` override the encoder's own configuration.
    """
    source, folder = _located(name)
    if not (folder / "tokenizer.json").is_file():
        raise _incomplete(source)
    try:
        graph, external_data = _network(source, folder)
        tokenizer = (folder / "tokenizer.json").read_text("utf-8")
        shown = folder.resolve().name if Path(source).is_dir() else source
        encoder = SentenceEncoder(shown, graph, tokenizer, "mean", external_data=external_data)
        output = _embedding_output(source, encoder, bool(pooling))
        pools_itself = encoder.outputs[output] == 2
        settings = _configuration(source, folder, bool(pooling) or pools_itself)
        prefix = settings.prefix() if prefix is None else prefix
        encoder = replace(
            encoder,
            pooling="mean" if pools_itself else pooling or settings.pooling(),
            prefix=prefix,
            pools_prefix=not prefix or bool(settings.pooler.get("include_prompt", True)),
            most_tokens=settings.most_tokens,
            lower_case=bool(settings.reader.get("do_lower_case")),
            output=output,
        )
        encoder.embed(["test"])
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"cannot run the encoder {quoted(source)}: {error}") from None
    return encoder


# Making an encoder as light as a job allows, with the tokens of a middle layer where those can help.


def _agree(one: SentenceEncoder, other: SentenceEncoder, texts: list[str]) -> bool:
    """Return whether two encoders give nearly the same vectors for these texts."""
    exact, near = one.embed(texts), other.embed(texts)
    centre = exact.mean(axis=0) if len(set(texts)) > 1 else 0
    return bool(np.mean(np.sum(unit_rows(exact - centre) * unit_rows(near - centre), axis=1)) >= LEAST_AGREEMENT)


def _edited(
    encoder: SentenceEncoder, texts: list[str], in_8_bits: bool, with_tokens: bool
) -> tuple[SentenceEncoder, int]:
    """Return the encoder in 8 bits and with a middle layer's tokens, as far as those are asked for and possible.

    The second result is the number of the layer whose tokens it gives, or 0.
    """
    from jmllc.training import onnx_graph

    assert encoder.output
    model = onnx_graph.parsed(encoder)
    layer = 0
    token_output = None
    if with_tokens and (layers := onnx_graph.layer_outputs(model)):
        layer = min(len(layers), round(TOKEN_DEPTH * (len(layers) + 1)))
        token_output = layers[layer - 1]
    model = onnx_graph.with_outputs(model, filter(None, [encoder.output, token_output]))
    edited = replace(encoder, onnx=onnx_graph.as_bytes(model), external_data={}, token_output=token_output)
    if in_8_bits and onnx_graph.quantised(model):
        quantised = replace(edited, onnx=onnx_graph.as_bytes(model), quantised=True)
        if _agree(encoder, quantised, texts):
            edited = quantised
    if token_output and edited.read(texts[:1])[0].tokens.ndim != 2:
        raise ValueError("its layers do not give a state for each token")
    return edited, layer


def _trimmed(encoder: SentenceEncoder, layer: int, caches: Caches, first_layers: bool, tokens: bool) -> SentenceEncoder:
    """Return the encoder, cut after `layer` if the `first_layers` are enough, and giving `tokens` only if asked."""
    from jmllc.training import onnx_graph

    if not first_layers and tokens:
        return encoder
    middle = encoder.token_output
    if first_layers and middle:
        cut = onnx_graph.as_bytes(onnx_graph.with_outputs(onnx_graph.parsed(encoder), [middle]))
        encoder = replace(encoder, onnx=cut, output=middle, pooling="mean", layers=layer)
    return caches.given_to(replace(encoder, token_output=middle if tokens else None))


def prepared(
    encoder: SentenceEncoder, dataset: Dataset, options: TrainOptions, caches: Caches
) -> tuple[Sentences, list[str]]:
    """Return the encoder as a job should use it, with a cache, and notes on what could not be done to lighten it."""
    columns = dataset.schema.text_columns
    strings = dataset.sample.sampled(200, 0).rows.without_html(columns).strings
    lengths = [np.median(list(map(len, encoder.tokens(strings[:, at].tolist())))) for at in columns]
    with_tokens = (
        options.tuned and dataset.size <= MOST_TOKEN_ROWS and max(lengths, default=np.inf) <= MOST_USUAL_TOKENS
    )
    size = sum(map(len, [encoder.onnx, *encoder.external_data.values()]))
    layer = 0
    if columns and size < LARGEST_EDITED and (with_tokens or not options.exact_encoder):
        texts = [text[:500] for text in strings[:PROBES, columns[0]].tolist()]
        with suppress(Exception):  # any graph may come, and ONNX Runtime's errors share no base class
            encoder, layer = _edited(encoder, texts, not options.exact_encoder, with_tokens)
    failures = []
    if with_tokens and not layer:
        failures.append("cut into layers")
    if not encoder.quantised:
        failures.append("put in 8 bits")
    notes = []
    if failures and not options.exact_encoder:
        notes.append(f"The encoder's graph cannot be {' or '.join(failures)}, so it is used without that.")
    encoder = caches.given_to(encoder)
    trimmed = partial(_trimmed, encoder, layer, caches) if layer else None
    return Sentences(encoder, trimmed, may_be_cut=bool(layer) and not options.exact_encoder), notes


# Advice on when to use an encoder.


def _is_prose(texts: list[str]) -> bool:
    """Return whether the texts are sentences, and not codes, names or formulas, of which an encoder knows little."""
    words = [word_count(" ".join(w for w in text.split() if w.isalpha() or not w.isascii())) for text in texts if text]
    return bool(words) and bool(np.median(words) >= LEAST_WORDS)


def suited_encoder(dataset: Dataset) -> str:
    """Return `english` if nearly all the texts are, as far as their commonest words show, or else `multilingual`."""
    rows = dataset.visible_rows.strings[:: 1 + len(dataset.sample) // 500, dataset.schema.text_columns]
    texts = [" ".join(cells)[:1000] for cells in rows.tolist()]
    words = sum(map(word_count, texts))
    is_plain = sum(len(re.findall(r"[^\W\d_a-zA-Z]", text)) for text in texts) <= 0.05 * words  # few other letters
    is_english = sum(len(ENGLISH.findall(text)) for text in texts) >= LEAST_ENGLISH_SHARE * words
    return "english" if is_plain and is_english else "multilingual"


def encoder_advice(dataset: Dataset, options: TrainOptions) -> list[Problem]:
    """Return the advice to use a sentence encoder, if the job has none and one is likely to help."""
    columns = [dataset.visible_rows.strings[:500, at].tolist() for at in dataset.schema.text_columns]
    if options.encoder or not options.tuned or dataset.size > MOST_ADVISED_ROWS or not any(map(_is_prose, columns)):
        return []
    name = suited_encoder(dataset)
    cause = (
        f"With {dataset.size:,} rows of text, a pretrained sentence encoder is likely to help. It needs "
        f"`pip install '.[embeddings]'`, and downloads {DOWNLOADS[name]} once."
    )
    return [Problem(cause, use(encoder=name))]
