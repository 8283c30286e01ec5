"""How an encoder's makers say to use it, in the files that sentence-transformers writes."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jmllc.errors import InputError, listed
from jmllc.model.blocks.sentences import Pooling
from jmllc.problems import Cure, quoted, use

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


@dataclass(frozen=True)
class Configuration:
    name: str
    folders: list[Path]  # a file is taken from the first that has it

    def refusal(self, problem: str, cure: Cure = NAME_POOLING) -> InputError:
        return InputError(f"the encoder {quoted(self.name)} {problem}.", cure)

    def _read(self, name: str) -> Any:
        path = next((folder / name for folder in self.folders if (folder / name).is_file()), None)
        try:
            return json.loads(path.read_bytes()) if path else {}
        except ValueError as error:
            raise InputError(f"cannot read {name} of the encoder {quoted(self.name)}: {error}") from None

    @property
    def origin(self) -> str:
        return str(self._read("config.json").get("_name_or_path", ""))

    @property
    def _modules(self) -> dict[str, str]:
        """Each stage's folder, by its kind."""
        return {module["type"].rpartition(".")[2]: module.get("path", "") for module in self._read("modules.json")}

    @property
    def _pooling(self) -> dict[str, Any]:
        return dict(self._read(f"{self._modules.get('Pooling') or '1_Pooling'}/config.json"))

    @property
    def has_pooling(self) -> bool:
        return bool(self._pooling)

    def pooling(self) -> Pooling:
        if others := [kind for kind in self._modules if kind not in RUNNABLE_MODULES]:
            raise self.refusal(f"has layers that its ONNX file lacks, {listed(others)}, and may do without")
        named = self._pooling.get("pooling_mode") or [
            re.sub(r"^pooling_mode_|_tokens?$", "", key)
            for key, chosen in self._pooling.items()
            if key.startswith("pooling_mode_") and chosen
        ]
        modes = [named] if isinstance(named, str) else named
        if not modes:
            raise self.refusal("does not say how its tokens are pooled, in 1_Pooling/config.json")
        if len(modes) > 1 or not (known := POOLINGS.get(modes[0].lower().removesuffix("_tokens"))):
            raise self.refusal(f"pools its tokens by {listed(modes)}, which is not supported")
        return known

    @property
    def pools_prefix(self) -> bool:
        return bool(self._pooling.get("include_prompt", True))

    def prefix(self) -> str:
        settings = self._read("config_sentence_transformers.json")
        prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
        for name in (settings.get("default_prompt_name") or "", "classification"):
            if name.lower() in prompts:
                return str(prompts[name.lower()])
        names = f"{self.name} {self.origin}".lower()
        if known := next((text for family, text in PREFIX_BY_FAMILY.items() if re.search(family, names)), None):
            return known
        # A prompt for queries alone leaves other texts bare. One for documents means that every text needs some prefix.
        if any(prompts.get(name) for name in ("document", "passage", "corpus")):
            raise self.refusal(f"has the prefixes {listed(list(prompts.values()))}, and no default", NAME_PREFIX)
        return ""

    @property
    def most_tokens(self) -> int:
        if stated := self._read("sentence_bert_config.json").get("max_seq_length"):
            return int(stated)
        positions = self._read("config.json").get("max_position_embeddings")
        limits = [limit for limit in (self._read("tokenizer_config.json").get("model_max_length"), positions) if limit]
        return int(min((limit for limit in limits if limit < 10**6), default=USUAL_TOKENS))  # 10³⁰ stands for none

    @property
    def lower_case(self) -> bool:
        return bool(self._read("sentence_bert_config.json").get("do_lower_case"))
