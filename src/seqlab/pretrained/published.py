"""A published model's folder: what it holds, whether that will do, and loading it."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import huggingface_hub
import psutil
import torch
import transformers

from seqlab.console import shorten
from seqlab.errors import SeqlabError
from seqlab.kernels.attention import is_fusing_faster
from seqlab.plan import Origin, Shape, Tuning
from seqlab.pretrained import hub
from seqlab.pretrained.backbone import PretrainedBackbone, layers_of, matrices_of
from seqlab.pretrained.names import EXAMPLES, is_folder, short_name
from seqlab.pretrained.pooling import Pooling, read_pooling
from seqlab.pretrained.tokenizer import PublishedTokenizer
from seqlab.training.device import Hardware

Kind = Literal["causal", "encoder"]
NOUNS = {"causal": "a causal language model", "encoder": "a text encoder"}
LOCAL = {"trust_remote_code": False, "local_files_only": True}
INDEX = "model.safetensors.index.json"
HASHED = ("config.json", "tokenizer*", "vocab.*", "merges.txt", "*Pooling/*", "sentence_bert_*")
USABLE_MEMORY = 0.7  # of all that the device has


class Sizes(NamedTuple):
    parameters: int
    layers: int
    per_layer: int
    """The parameters in a layer's matrices."""
    sides: int
    """The sum of their rows and columns: an adapter's parameters, for each unit of rank."""
    width: int
    vocabulary: int


@dataclass(frozen=True)
class Published:
    name: str
    folder: Path
    kind: Kind
    hardware: Hardware

    @cached_property
    def origin(self) -> Origin:
        digest = hashlib.sha256()
        settings = sorted(file for pattern in HASHED for file in self.folder.glob(pattern))
        for file in [*self.weights(), *settings] if is_folder(self.name) else ():
            with file.open("rb") as content:
                digest.update(hashlib.file_digest(content, "sha256").digest())
        revision = digest.hexdigest() if is_folder(self.name) else self.folder.name
        card = {}
        with suppress(Exception):  # it may have none, or one that is not YAML
            card = huggingface_hub.metadata_load(self.folder / "README.md") or {}
        terms = card.get("license_name") or card.get("license")
        terms = ", ".join(map(str, terms)) if isinstance(terms, list) else terms
        return Origin(self.name, revision, str(terms) if terms else None)

    def weights(self) -> list[Path]:
        names = ["model.safetensors"]
        if not (self.folder / names[0]).is_file() and (self.folder / INDEX).is_file():
            with self.reading():
                index = json.loads((self.folder / INDEX).read_bytes())
                names = sorted({*index["weight_map"].values()})
        files = [self.folder / name for name in names]
        if not all(file.suffix == ".safetensors" and file.is_file() for file in files):
            raise hub.not_safetensors(self.name)
        return files

    @cached_property
    def config(self) -> Any:
        with self.reading():
            saved = transformers.PreTrainedConfig.get_config_dict(self.folder)[0]
            is_known = saved.get("model_type") in transformers.CONFIG_MAPPING
            has_kernels = any("/" in str(saved[k]) for k in saved if k.endswith("_implementation"))
            if has_kernels or (saved.get("auto_map") and not is_known):
                raise SeqlabError(f"{self.name} needs code of its own, which seqlab never runs.")
            if saved.get("quantization_config") or saved.get("transformers_weights"):
                raise SeqlabError(f"{self.name} is quantized or adapted. Name its original.")
            return transformers.AutoConfig.from_pretrained(self.folder, **LOCAL)

    @cached_property
    def pooling(self) -> Pooling | None:
        with self.reading():
            return read_pooling(self.folder)

    @property
    def tokenizer(self) -> PublishedTokenizer:
        return _tokenizer(self, self.origin)

    def read_tokenizer(self) -> Any:
        with self.reading():
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder, **LOCAL)
        # Without its files, transformers makes one that knows only the special tokens.
        if not hasattr(tokenizer, "backend_tokenizer") or len(tokenizer) < 16:
            raise SeqlabError(f"{self.name} has no tokenizer that the tokenizers library reads.")
        return tokenizer

    @property
    def max_positions(self) -> int:
        """The most tokens that it reads at once."""
        limit = getattr(self.config.get_text_config(), "max_position_embeddings", None) or -1
        return min(self.tokenizer.max_length, limit if limit > 0 else 1 << 20)

    @cached_property
    def sizes(self) -> Sizes:
        """From its configuration alone, so they are known before its weights are downloaded."""
        with self.reading(), torch.device("meta"):
            model = self._auto.from_config(self.config, trust_remote_code=False)
        layers = layers_of(model)
        shapes = [matrix.shape for layer in layers for matrix in matrices_of(layer)]
        if not shapes:
            raise SeqlabError(f"{self.name} has no layers of a kind that seqlab can tune.")
        per_layer, sides = (sum(map(f, shapes)) // len(layers) for f in (torch.Size.numel, sum))
        vocabulary, width = model.get_input_embeddings().weight.shape
        return Sizes(model.num_parameters(), len(layers), per_layer, sides, width, vocabulary)

    def check(self) -> None:
        """Refuse the wrong kind of model, or one that is too large."""
        if self.kind not in (kinds := self._kinds()):
            found = NOUNS[kinds[0]] if kinds else f"a {self.config.model_type} model"
            job = {"causal": "generate", "encoder": "classify"}
            other = f" This one is for --task {job[kinds[0]]}." if kinds else ""
            raise SeqlabError(
                f"{self.name} is {found}. To {job[self.kind]}, --init takes {NOUNS[self.kind]}, "
                f"such as {EXAMPLES[self.kind]}.{other}"
            )
        if self.spare_memory < 0:
            raise SeqlabError(
                f"{self.name} has {self.sizes.parameters:,} parameters, which take "
                f"{self.weight_bytes / 1e9:.1f} GB, and the {self.hardware.device} has "
                f"{memory_of(self.hardware) / 1e9:.1f} GB in all. "
                f"Choose a smaller model, such as {EXAMPLES[self.kind]}."
            )

    @property
    def weight_bytes(self) -> int:
        return self.sizes.parameters * self.hardware.dtype.itemsize

    @property
    def spare_memory(self) -> float:
        """Bytes, once it is loaded."""
        return USABLE_MEMORY * memory_of(self.hardware) - self.weight_bytes

    def backbone(self, shape: Shape, tuning: Tuning | None = None) -> PretrainedBackbone:
        # The prepared matrices take up to one and a half times the memory of the plain ones.
        may_prepare = self.spare_memory > 2 * self.weight_bytes
        may_round = shape.causal and not self.hardware.is_exact
        return PretrainedBackbone(
            self.load(self.hardware.dtype), shape, tuning or Tuning(), may_prepare, may_round
        )

    def load(self, dtype: torch.dtype | Literal["auto"]) -> Any:
        self.weights()
        like = torch.empty(0, dtype=self.hardware.dtype, device=self.hardware.device)
        is_plain = self.kind == "encoder" and not is_fusing_faster(like)  # sampling always gains
        with self.reading():
            model, found = self._auto.from_pretrained(
                self.folder, dtype=dtype, use_safetensors=True, output_loading_info=True,
                attn_implementation="eager" if is_plain else None, **LOCAL,
            )  # fmt: skip
        if missing := sorted(key for key in found["missing_keys"] if "pooler." not in key):
            raise SeqlabError(
                f"{self.name} is not whole as {NOUNS[self.kind]}: it lacks {missing[0]}."
            )
        if is_folder(self.name):  # they are mapped from a file, which its owner may write over
            for parameter in model.parameters():
                parameter.data = parameter.data.clone()
        return model

    @contextmanager
    def reading(self) -> Iterator[None]:
        """With transformers' failures said in one line."""
        try:
            with quietly():
                yield
        except (SeqlabError, MemoryError):
            raise
        except Exception as error:  # it raises every kind
            reason = shorten(str(error) or type(error).__name__, 250)
            raise SeqlabError(f"transformers cannot load {self.name}: {reason}") from error

    def describe(self) -> str:
        origin = self.origin
        terms = f"licence {origin.license}" if origin.license else "no licence stated"
        return f"Starting from {short_name(self.name)} (revision {origin.revision[:8]}, {terms})."

    @property
    def _auto(self) -> Any:
        return (
            transformers.AutoModelForCausalLM if self.kind == "causal" else transformers.AutoModel
        )

    def _kinds(self) -> list[Kind]:
        """BERT also has a causal class, for use as a decoder, but is not trained as one."""
        config = self.config
        if getattr(config, "is_encoder_decoder", False):
            return []
        is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        is_masked = is_masked and not getattr(config, "is_decoder", False)
        is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not is_masked
        found: dict[Kind, object] = {"encoder": is_masked or self.pooling, "causal": is_causal}
        return [kind for kind, holds in found.items() if holds]


def obtain(
    name: str, kind: Kind, hardware: Hardware, paused: Callable[[], AbstractContextManager[object]]
) -> Published:
    """The model that the user named. Its weights are downloaded only if it will do."""
    if is_folder(name):
        (published := Published(name, Path(name), kind, hardware)).check()
        return published
    name, _, revision = name.partition("@")
    with paused():
        repository = hub.Repository(name, revision or "main")
        repository.fetch(hub.SETTINGS)
    (published := Published(name, repository.folder, kind, hardware)).check()
    with paused():
        repository.fetch(hub.WEIGHTS)
    return published


def reopen(origin: Origin, kind: Kind, hardware: Hardware) -> Published:
    """The very model that a run started from, without the network."""
    name, revision = origin.name, origin.revision
    if folder := Path(name) if is_folder(name) else hub.cached_folder(name, revision):
        with suppress(SeqlabError):
            published = Published(name, folder, kind, hardware)
            if published.weights() and published.origin.revision == revision:
                return published
    if is_folder(name):
        raise SeqlabError(
            f"This run holds only what it changed in the model in {name}, which has since "
            "moved or changed. Put it back as it was."
        )
    raise SeqlabError(
        f"This run holds only what it changed in {name}, which is not in the Hugging Face cache. "
        f"To download it again:\n  hf download {name} --revision {revision}"
    )


def memory_of(hardware: Hardware) -> int:
    """All of it, so that a plan does not depend on what else is running."""
    if hardware.device.type == "cuda":
        return torch.cuda.get_device_properties(hardware.device).total_memory
    return psutil.virtual_memory().total


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' progress bars and advice."""
    logging = transformers.logging
    verbosity = logging.get_verbosity()
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@lru_cache(maxsize=1)
def _tokenizer(published: Published, origin: Origin) -> PublishedTokenizer:
    """A training asks twice, and it takes a second. The `origin` changes with its files."""
    return PublishedTokenizer(published.read_tokenizer())
