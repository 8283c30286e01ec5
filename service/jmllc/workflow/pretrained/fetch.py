"""A sentence encoder from a folder, or from a repository on Hugging Face."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from jmllc.errors import InputError
from jmllc.model.blocks.sentences import NEEDS_EXTRA, Pooling, SentenceEncoder
from jmllc.problems import quoted, use
from jmllc.workflow.pretrained.configuration import Configuration

ONNX_PUBLISHER = "Xenova"  # of ONNX exports of the sentence-transformers models
NETWORKS = ("onnx/model.onnx", "model.onnx")
SETTINGS_FILES = ["*config*.json", "modules.json"]
WHOLE_OUTPUT = "sentence_embedding"  # of an export that has its pooling and later layers built in


def downloaded(repository: str, patterns: list[str]) -> Path:
    """All the files that match, so that one that is absent is never taken for one that failed to arrive."""
    try:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]
    except ImportError:
        raise InputError(NEEDS_EXTRA) from None
    try:
        with disable_progress_bars():
            return Path(snapshot_download(repository, allow_patterns=patterns))
    except Exception as error:  # absent, private or unreachable: the client's error types vary by release
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(f"cannot download {quoted(repository)} from huggingface.co ({cause})") from None


def folder_of(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source)
    try:
        return downloaded(source, [*SETTINGS_FILES, "tokenizer.json", *(f"{name}*" for name in NETWORKS)])
    except InputError as error:
        raise InputError(f"cannot get the encoder, which is not a folder either: {error}") from None


def _configuration(name: str, folder: Path, pooling_given: bool) -> Configuration:
    """An export often leaves the maker's settings behind, and only names the repository that has them."""
    own = Configuration(name, [folder])
    if own.has_pooling or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", own.origin):
        return own
    if pooling_given and Path(name).is_dir():  # a folder must be usable offline
        return own
    try:
        return Configuration(name, [folder, downloaded(own.origin, SETTINGS_FILES)])
    except InputError as error:
        if pooling_given:
            return own
        raise own.refusal(f"has no pooling file, and its original may have one, but we {error}") from None


def fetch_sentence_encoder(name: str, pooling: Pooling | None = None, prefix: str | None = None) -> SentenceEncoder:
    """`pooling` and `prefix` outrank the encoder's own configuration."""
    source = name if "/" in name or Path(name).is_dir() else f"{ONNX_PUBLISHER}/{name}"
    folder = folder_of(source)
    network = next((folder / file for file in NETWORKS if (folder / file).is_file()), None)
    if not network or not (folder / "tokenizer.json").is_file():
        raise InputError(
            f"cannot get the encoder {quoted(source)}. It must be a folder, or a repository on huggingface.co, "
            "that has onnx/model.onnx and tokenizer.json.",
            use("for one", encoder="Xenova/all-MiniLM-L6-v2"),
        )
    beside = sorted(network.parent.glob("model.onnx[._]data*"))
    encoder = SentenceEncoder(
        name=folder.resolve().name if Path(source).is_dir() else source,
        onnx=np.fromfile(network, np.uint8),
        tokenizer=(folder / "tokenizer.json").read_text("utf-8"),
        pooling="mean",
        external_data={file.name: np.fromfile(file, np.uint8) for file in beside},
    )
    try:
        outputs = encoder.outputs
        output = WHOLE_OUTPUT if WHOLE_OUTPUT in outputs and not pooling else next(iter(outputs))
        pools_itself = outputs[output] == 2
        settings = _configuration(source, folder, bool(pooling) or pools_itself)
        encoder = replace(
            encoder,
            pooling="mean" if pools_itself else pooling or settings.pooling(),
            prefix=settings.prefix() if prefix is None else prefix,
            pools_prefix=settings.pools_prefix,
            most_tokens=settings.most_tokens,
            lower_case=settings.lower_case,
            output=output,
        )
        encoder.embed(["test"])
    except InputError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise InputError(f"cannot run the encoder {quoted(source)}: {error}") from None
    return encoder
