"""What a user can ask for. Each field is a command-line flag and a keyword of the library."""

import difflib
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from cyclopts import Parameter

from seqlab.errors import SeqlabError
from seqlab.files import user_path

Data = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None
"""One or several files, folders or names of data sets. To forecast, also a DataFrame."""

Task = Literal["generate", "classify", "translate", "forecast"]
DEFAULT_SECONDS = 60.0
TEXT_TASKS = ("generate", "classify", "translate")
TASK_FLAGS = {
    "lines": ("generate",), "records": ("generate",), "tokenizer": TEXT_TASKS, "vocab": TEXT_TASKS,
    "text": ("classify",), "label": ("classify",), "group": ("classify",),
    "source": ("translate",), "attention": ("translate",), "target": ("translate", "forecast"),
    **dict.fromkeys(("horizon", "date", "id", "split", "freq", "aggregate"), ("forecast",)),
    **dict.fromkeys(("season", "date_order", "decimal", "missing"), ("forecast",)),
}  # fmt: skip
"""The settings that only some tasks take."""


class Frame(str):
    """A pandas DataFrame or Series, standing where the name of a file would."""

    frame: Any


@dataclass(frozen=True, kw_only=True)
class Options:
    """A frozen group of settings that checks itself."""

    def __new__(cls, **keywords: Any) -> Self:
        options = super().__new__(cls)
        given = {name for name, value in keywords.items() if value is not None}
        vars(options)["_given"] = given
        return options

    @property
    def given(self) -> set[str]:
        """The settings that the caller named, even where they named the default."""
        return {name for name in vars(self).get("_given", ()) if getattr(self, name) != ()}

    @classmethod
    def of(cls, **keywords: Any) -> Self:
        """Build from a caller's keywords, naming any that is misspelt."""
        names = [field.name for field in fields(cls)]
        for name in keywords.keys() - names:
            near = difflib.get_close_matches(name, names, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise SeqlabError(f"There is no option {name!r}.{hint}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        for field in fields(self):
            kinds, value = (field.type, *get_args(field.type)), getattr(self, field.name)
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            if choices and value is not None and value not in choices:
                raise SeqlabError(
                    f"{flag(field.name)} is one of {', '.join(choices)}, not {value!r}."
                )
            if field.type == tuple[str, ...]:
                object.__setattr__(self, field.name, as_names(value))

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

    task: Task | None = None
    """The job to learn. Default: generate."""
    time: str | float | None = None
    """Wall time for the whole run: 30s, 5m, 2h, or seconds. Default: 60s."""
    steps: int | None = None
    """Train for this many steps instead. Nothing then depends on the clock."""
    epochs: float | None = None
    """Train for this many passes over the data instead."""
    val: tuple[str, ...] = ()
    """Held-out data, given as DATA is. Default: a part of DATA."""
    out: str | None = None
    """The folder to save in. Default: a new one under runs/."""
    seed: int = 0
    """Seeds the weights, the batches and dropout."""
    recipe: Literal["tuned", "classic"] = "tuned"
    """The best settings for the budget, or the tutorial's."""
    device: str | None = None
    """cpu, cuda, cuda:N or mps. Default: CUDA if present, or else whichever is faster."""
    precision: Literal["bf16", "fp32"] | None = None
    """Of matrix products. Default: bf16 where the hardware has it."""
    encoding: str | None = None
    """The encoding of the files. Default: UTF-8."""
    quiet: bool = False
    """Print no progress or verdict."""

    tokenizer: Literal["bpe", "char", "word"] | None = None
    """Default: chosen from the data."""
    lines: Annotated[bool | None, Parameter(negative="--no-lines")] = None
    """generate: whether each line is an item, such as a name. Default: detected."""
    records: bool = False
    """generate: the text between blank lines is an item, such as a tune or a recipe."""
    text: str | None = None
    """classify: the name or number of the column of texts. Default: inferred."""
    label: str | None = None
    """classify: the column of labels. Default: inferred."""
    group: str | None = None
    """classify: a column, such as the author, whose rows must stay on one side of the split."""
    source: str | None = None
    """translate: a table's column to translate from. Default: inferred."""
    target: tuple[str, ...] = ()
    """translate: the column to translate into. forecast: the columns to forecast."""
    attention: Annotated[bool, Parameter(negative="--no-attention")] = True
    """translate: whether a recurrent decoder attends to the source."""
    horizon: int | None = None
    """forecast: how many steps ahead. Default: follows from the frequency."""
    date: tuple[str, ...] = ()
    """forecast: the column, or columns, of the date. Default: inferred."""
    id: str | None = None
    """forecast: the column that says which series a row belongs to."""
    split: str | tuple[float, ...] | None = None
    """forecast: TRAIN,VAL,TEST as row counts or fractions."""
    freq: str | None = None
    """forecast: gather rows into periods: 15min, h, D, B (weekdays), W, M, Q or Y."""
    aggregate: Literal["sum", "mean", "last", "count"] | None = None
    """forecast: how to combine the rows of one period."""
    season: int | None = None
    """forecast: the steps in a cycle. Default: inferred."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    """forecast: how to read 01/02/03. Default: whichever fits the whole column."""
    decimal: Literal["point", "comma"] | None = None
    """forecast: the decimal mark. Default: whichever fits the whole table."""
    missing: tuple[str, ...] = ()
    """forecast: numbers that stand for a missing value, or none. Default: codes such as -999."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.out is not None:
            object.__setattr__(self, "out", str(user_path(self.out)))
        if [self.time, self.steps, self.epochs].count(None) < 2:
            raise SeqlabError("Give only one of --time, --steps and --epochs.")
        if self.time is not None:
            object.__setattr__(self, "time", parse_seconds(self.time))
        if self.lines and self.records:
            raise SeqlabError("Give only one of --lines and --records.")
        self._require_counts("steps horizon season")
        self._require_counts("seed", least=0)
        self._require("epochs", "above 0", lambda n: 0 < n < math.inf)
        check_encoding(self.encoding)
        if self.split is not None:
            object.__setattr__(self, "split", parse_split(self.split))
            if self.val:
                raise SeqlabError("Give only one of --split and --val.")

    @property
    def target_column(self) -> str | None:
        if len(self.target) > 1:
            raise SeqlabError("To translate, --target takes one column.")
        return self.target[0] if self.target else None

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

    model: str | None = None
    """See `seqlab models`. Default: the best for the task."""
    resume: bool = False
    """Finish the interrupted run in --out."""
    overwrite: bool = False
    """Replace the run in --out, once the new one is finished."""
    init: str | None = None
    """Start from this run's weights and vocabulary."""
    accumulate: int = 1
    """Add up this many batches' gradients for each step."""
    compile: Annotated[bool | None, Parameter(negative="--no-compile")] = None
    """Whether to compile the network. Default: where the budget repays it."""

    width: int | None = None
    """Size of the model's vectors. This and the sizes below follow from the data and budget."""
    layers: int | None = None
    """Number of layers."""
    heads: int | None = None
    """Number of attention heads."""
    context: int | None = None
    """Positions in a training example."""
    batch: int | None = None
    """Examples that each process takes at a time."""
    vocab: int | None = None
    """The most tokens in the vocabulary."""
    dropout: float | None = None
    """Share of activations dropped in training."""
    lr: float | None = None
    """Peak learning rate of the backbone. The other rates keep their ratio to it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_counts("width vocab", least=2)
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
    """Reject items that are in the training data."""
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


def as_names(data: Data) -> tuple[str, ...]:
    """One path or name, several or none, as a tuple of strings."""
    if data is None:
        return ()
    if hasattr(data, "iloc"):
        source = Frame("<DataFrame>")
        source.frame = data
        return (source,)
    several = (
        [data] if isinstance(data, str | os.PathLike) or not isinstance(data, Iterable) else data
    )
    return tuple(name if isinstance(name, str) else str(name) for name in several)


def parse_seconds(time: str | float) -> float:
    """The seconds in a duration such as 90, 30s, 5m or 1.5h."""
    found = re.fullmatch(r"(\d*\.?\d+) *(s|m|min|h)?", str(time).strip().lower())
    if not found or not float(found[1]):
        raise SeqlabError(f"--time takes a duration such as 30s, 5m or 2h, not {time!r}.")
    return float(found[1]) * {"m": 60, "min": 60, "h": 3600}.get(found[2], 1)


def parse_split(split: str | Iterable[float]) -> tuple[float, ...]:
    """Three row counts, or three fractions that add up to at most 1."""
    try:
        sizes = tuple(map(float, split.split(",") if isinstance(split, str) else split))
    except (TypeError, ValueError):
        sizes = ()
    positive = len(sizes) == 3 and all(0 < size < math.inf for size in sizes)
    if not positive or not (sum(sizes) < 1.001 or all(size.is_integer() for size in sizes)):
        raise SeqlabError(
            f"--split takes TRAIN,VAL,TEST, such as 0.7,0.1,0.2 or 700,100,200, not {split!r}."
        )
    return sizes


def check_encoding(encoding: str | None) -> None:
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise SeqlabError(f"--encoding {encoding} is not a text encoding.") from None
