"""A sentence encoder from a folder, or from a repository on Hugging Face."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from jmllc.core.arrays import Array
from jmllc.errors import InputError, listed
from jmllc.model.blocks.sentences import INPUTS, NEEDS_EXTRA, Pooling, SentenceEncoder
from jmllc.problems import quoted, use
from jmllc.workflow.pretrained.configuration import Configuration

ONNX_PUBLISHER = "Xenova"  # of ONNX exports of the sentence-transformers models
NETWORKS = ("onnx/model.onnx", "model.onnx")
SETTINGS_FILES = ["*config*.json", "modules.json"]
WHOLE_OUTPUT = "sentence_embedding"  # of an export that has its pooling and later layers built in
EXPORT_AGAIN = "export it to ONNX for the task feature-extraction"


def downloaded(repository: str, patterns: list[str]) -> Path:
    """All the files that match, so that one that is absent is never taken for one that failed to arrive."""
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
        status = getattr(getattr(error, "response", None), "status_code", None)
        is_refused = status in (401, 403, 404) or (isinstance(error, ValueError) and not isinstance(error, OSError))
        raise InputError(f"cannot download {quoted(repository)} from huggingface.co ({cause})").passing(
            not is_refused
        ) from None


def folder_of(source: str) -> Path:
    if Path(source).is_dir():
        return Path(source)
    try:
        return downloaded(source, [*SETTINGS_FILES, "tokenizer.json", *(f"{name}*" for name in NETWORKS)])
    except InputError as error:
        raise InputError(f"cannot get the encoder, which is not a folder either: {error}").passing(
            error.may_pass
        ) from None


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


def _external_data(source: str, folder: Path, network: Path, graph: Array) -> dict[str, Array]:
    try:
        from jmllc.workflow.pretrained.network import external_files
    except ImportError:
        raise InputError(NEEDS_EXTRA) from None
    files = {name: network.parent / name for name in external_files(graph)}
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
        raise InputError(cause, EXPORT_AGAIN)
    if not (outputs := [name for name in encoder.outputs if "logits" not in name]):
        raise InputError(f"{quoted(source)} is a classifier: it gives logits, and no embedding.", EXPORT_AGAIN)
    return WHOLE_OUTPUT if WHOLE_OUTPUT in outputs and not pooling_given else outputs[0]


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
    encoder = SentenceEncoder(
        name=folder.resolve().name if Path(source).is_dir() else source,
        onnx=np.fromfile(network, np.uint8),
        tokenizer=(folder / "tokenizer.json").read_text("utf-8"),
        pooling="mean",
    )
    try:
        encoder = replace(encoder, external_data=_external_data(source, folder, network, encoder.onnx))
        output = _embedding_output(source, encoder, bool(pooling))
        pools_itself = encoder.outputs[output] == 2
        settings = _configuration(source, folder, bool(pooling) or pools_itself)
        prefix = settings.prefix() if prefix is None else prefix
        encoder = replace(
            encoder,
            pooling="mean" if pools_itself else pooling or settings.pooling(),
            prefix=prefix,
            pools_prefix=settings.pools_prefix or not prefix,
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
