"""What a user can ask for. Each field is a command-line flag and a keyword of the library."""

import difflib
import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Literal, Self, TypeVar, get_args, get_origin

from cyclopts import Parameter

from seqlab.errors import SeqlabError
from seqlab.files import user_path

DEFAULT_SECONDS = 60.0
T = TypeVar("T")


def option(default: T, help: str, negative: str | tuple[()] = ()) -> T:
    """A field that is also a flag of `train`. `negative` is the flag that makes it false."""
    return field(default=default, metadata={"help": help, "negative": negative})


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen group of settings that checks itself."""

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Build from a caller's keywords, naming any that is misspelt."""
        check_names(keywords, [spec.name for spec in fields(cls)])
        return cls(**keywords)

    def __post_init__(self) -> None:
        for spec in fields(self):
            kinds, value = (spec.type, *get_args(spec.type)), getattr(self, spec.name)
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            if choices and value is not None and value not in choices:
                raise SeqlabError(
                    f"{flag(spec.name)} is one of {', '.join(choices)}, not {value!r}."
                )
            if spec.type == tuple[str, ...]:  # which may be given as one name
                several = [value] if isinstance(value, str | int | float) else value or ()
                object.__setattr__(self, spec.name, tuple(map(str, several)))

    def _require(self, names: str, rule: str, holds: Any) -> None:
        for name in names.split():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and holds(value)):
                raise SeqlabError(f"{flag(name)} must be {rule}, not {value!r}.")

    def _require_counts(self, names: str, least: int = 1) -> None:
        rule = f"a whole number, {least} or more"
        self._require(names, rule, lambda n: isinstance(n, int) and least <= n < 2**63)


@dataclass(frozen=True, kw_only=True)
class SharedSettings(Options):
    """The settings that `train` and `compare` both take."""

    task: str | None = option(None, "The job to learn. Default: generate.")
    time: str | float | None = option(
        None, "Wall time for the whole run: 30s, 5m, 2h, or seconds. Default: 60s."
    )
    steps: int | None = option(
        None, "Train for this many steps instead. Nothing then depends on the clock."
    )
    epochs: float | None = option(None, "Train for this many passes over the data instead.")
    out: str | None = option(None, "The folder to save in. Default: a new one under runs/.")
    seed: int = option(0, "Seeds the weights, the batches and dropout.")
    recipe: Literal["tuned", "classic"] = option(
        "tuned", "The best settings for the budget, or the tutorial's."
    )
    device: str | None = option(
        None, "cpu, cuda, cuda:N or mps. Default: CUDA if present, or else whichever is faster."
    )
    precision: Literal["bf16", "fp32"] | None = option(
        None, "Of matrix products. Default: bf16 where the hardware has it."
    )
    encoding: str | None = option(None, "The encoding of the files. Default: UTF-8.")
    quiet: bool = option(False, "Print no progress or verdict.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out is not None:
            object.__setattr__(self, "out", str(user_path(self.out)))
        if [self.time, self.steps, self.epochs].count(None) < 2:
            raise SeqlabError("Give only one of --time, --steps and --epochs.")
        if self.time is not None:
            object.__setattr__(self, "time", parse_seconds(self.time))
        self._require_counts("steps")
        self._require_counts("seed", least=0)
        self._require("epochs", "above 0", lambda n: 0 < n < math.inf)

    @property
    def seconds(self) -> float | None:
        """The time budget; None where the length of the run is counted in steps."""
        if self.time is not None:
            return float(self.time)
        counted = self.steps or self.epochs or self.recipe == "classic"
        return None if counted else DEFAULT_SECONDS


@dataclass(frozen=True, kw_only=True)
class Settings(SharedSettings):
    """The settings of one training run."""

    model: str | None = option(None, "See `seqlab models`. Default: the best for the task.")
    resume: bool = option(False, "Finish the interrupted run in --out.")
    overwrite: bool = option(False, "Replace the run in --out, once the new one is finished.")
    init: str | None = option(
        None,
        "Start from a run, or from a published model: a folder, or OWNER/MODEL on Hugging Face.",
    )
    accumulate: int = option(1, "Add up this many batches' gradients for each step.")
    compile: bool | None = option(
        None, "Whether to compile the network. Default: where the budget repays it.", "--no-compile"
    )

    width: int | None = option(
        None,
        "Size of the model's vectors. This and the sizes below follow from the data and budget.",
    )
    layers: int | None = option(None, "Number of layers.")
    heads: int | None = option(None, "Number of attention heads.")
    context: int | None = option(None, "Positions in a training example.")
    batch: int | None = option(None, "Examples that each process takes at a time.")
    dropout: float | None = option(None, "Share of activations dropped in training.")
    lr: float | None = option(
        None, "Peak learning rate of the backbone. The other rates keep their ratio to it."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("width", least=2)
        self._require_counts("layers heads context batch accumulate")
        self._require("dropout", "at least 0 and below 1", lambda p: 0 <= p < 1)
        self._require("lr", "above 0", lambda rate: 0 < rate < math.inf)
        if self.init is not None:  # a folder, or a model that `load` or `train` gave
            object.__setattr__(self, "init", str(user_path(getattr(self.init, "path", self.init))))
        if self.model is not None:
            object.__setattr__(self, "model", self.model.lower())
        if self.resume and self.out is None:
            raise SeqlabError("--resume needs --out, the folder of the run to finish.")


@dataclass(frozen=True, kw_only=True)
class TextOptions(Options):
    """Those of any task that reads text."""

    tokenizer: Literal["bpe", "char", "word"] | None = option(
        None, "the kind of token. Default: chosen from the data."
    )
    vocab: int | None = option(None, "the most tokens in the vocabulary.")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("vocab", least=2)


@dataclass(frozen=True, kw_only=True)
class Sampling(Options):
    """How to generate text."""

    length: int | None = None
    """Characters to add to the prompt. Default: 500, or a whole item."""
    n: Annotated[int, Parameter(name="-n")] = 1
    """Number of samples."""
    temperature: float = 0.8
    """Lower is safer and higher is wilder. 0 always takes the likeliest token."""
    top_k: int | None = None
    """Choose among only this many of the likeliest tokens."""
    top_p: float | None = None
    """Choose among only the likeliest tokens that together have this probability."""
    stop: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    """End a sample just before this text."""
    new_only: bool = False
    """Reject items that are in the data."""
    label: str | None = None
    """The category to write in, for a run trained with --label. Default: any."""
    seed: int | None = None
    """Makes the samples repeatable."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("n top_k")
        self._require_counts("length seed", least=0)
        self._require("temperature", "0 or more", lambda t: 0 <= t < math.inf)
        self._require("top_p", "above 0 and at most 1", lambda p: 0 < p <= 1)
        if self.stop == "":
            raise SeqlabError("--stop cannot be empty.")

    @property
    def stops(self) -> list[str]:
        return [self.stop] if self.stop else []


@dataclass(frozen=True, kw_only=True)
class Search(Options):
    """How to search for a translation."""

    beam: int = 5
    """How many partial translations to keep. 1 is greedy."""
    length_penalty: float = 1.0
    """A log probability is divided by the length to this power. Higher favours longer."""
    n_best: int | None = None
    """Give this many translations of each text, with their scores."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(
            "beam n_best",
            "a whole number from 1 to 1000",
            lambda n: isinstance(n, int) and 1 <= n <= 1000,
        )
        self._require("length_penalty", "from 0 to 10", lambda power: 0 <= power <= 10)


def flag(name: str) -> str:
    """A setting's spelling on the command line."""
    return {"n": "-n", "attention": "--no-attention"}.get(name, "--" + name.replace("_", "-"))


def check_names(names: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        near = difflib.get_close_matches(name, known, n=1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise SeqlabError(f"There is no option {name!r}.{hint}")


def parse_seconds(time: str | float) -> float:
    """The seconds in a duration such as 90, 30s, 5m or 1.5h."""
    found = re.fullmatch(r"(\d*\.?\d+) *(s|m|min|h)?", str(time).strip().lower())
    if not found or not float(found[1]):
        raise SeqlabError(f"--time takes a duration such as 30s, 5m or 2h, not {time!r}.")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)
