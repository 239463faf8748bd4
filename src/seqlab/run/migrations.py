"""Runs that earlier releases saved, brought to the present format. Nothing else knows theirs.

Formats 1 and 2 differ only in fields that have defaults. Each step leaves a file that is already
in the present form as it is, so a migration that was cut short on disk can be done again.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from seqlab.run.folder import CHECKPOINT, MANIFEST, OUTLOOK, RESULTS, TABLES, WEIGHTS, Snapshot
from seqlab.run.manifest import FORMAT

Json = dict[str, Any]

NEVER = 2**62  # a refitted linear model is never scored: how far it has seen was not saved
PLAN_NAMES = {
    "token_splits": "bpe_dropout",
    "mixing": "mixup",
    "balanced": "normuon",
    "families": "subword_lr",
}
MODULE_NAMES = {
    "mixer": "attn",
    "attention": "attn",
    "around_mixer.norm": "norm1",
    "cross": "cross_attn",
    "around_cross.norm": "cross_norm",
    "feedforward": "mlp",
    "then": "mlp",
    "around_feedforward.norm": "norm2",
    "rnn": "cell",
    "onward": "left_to_right",
    "backward": "right_to_left",
}
RENAMED_MODELS = (
    "attention", "multihead", "feedforward", "block", "gpt", "rnn", "gru", "lstm", "transformer",
    "hybrid",
)  # fmt: skip
"""A user's own backbone keeps its names."""


def migrate(run: Snapshot, build: Callable[[Snapshot], nn.Module] | None = None) -> bool:
    """Rewrite the snapshot's files, and say whether there was any need.

    To resume, the optimizer's state is needed too, and so a way to `build` the run's network.
    """
    old = run.header()
    if old["seqlab_format"] == FORMAT:
        return False
    with run.reading(MANIFEST):
        is_forecaster = old["settings"]["task"] == "forecast"
        widths = _forecast_files(run, old["facts"]) if is_forecaster else None
        run.write_json(MANIFEST, _manifest(old, widths))
    if old["settings"]["task"] == "classify" and run.has(RESULTS):
        with run.reading(RESULTS):
            results = run.read_json(RESULTS)
            weights = results["blend"].get("weights", results["blend"])
        run.write_json(RESULTS, results | {"blend": {"weights": weights}})
    model = old["plan"]["shape"]["model"]
    if run.has(WEIGHTS):
        weights, notes = run.read_tensors(WEIGHTS)
        run.write_tensors(WEIGHTS, _with_split_head(_with_new_names(weights, model), model), notes)
    if build and run.has(CHECKPOINT):
        network, (tensors, history) = build(run), run.read_tensors(CHECKPOINT)
        with run.reading(CHECKPOINT):
            tensors = _with_new_names(tensors, model)
            tensors = _with_named_optimizer(tensors, network, old["plan"]["optimization"])
        if is_forecaster:  # its losses were in other units
            history = {key: history[key] for key in ("step", "seconds", "next_check")}
        run.write_tensors(CHECKPOINT, _with_split_head(tensors, model), history)
    return True


def _manifest(old: Json, widths: Json | None) -> Json:
    """Every task's options were among the settings, and what is now `meta` was `facts`."""
    settings, meta = old["settings"], dict(old["facts"])
    meta |= meta.pop("limits", {})
    meta["dedup"] = meta.pop("twins", "alphanumeric")
    options = dict(settings)
    options |= {key: _as_list(options.get(key)) for key in ("text", "label")}
    if settings["task"] == "classify":
        meta["columns"] = [*map(_as_list, meta["columns"])]
    if settings["task"] == "forecast":
        _forecast_manifest(options, meta, widths)
    plan = _renamed(old["plan"]) | {"optimization": _renamed(old["plan"]["optimization"])}

    def places(names: list[str]) -> list[str | None]:
        return [None if name.endswith("<DataFrame>") else name for name in names]

    return {
        "seqlab_format": FORMAT,
        "data": places(old["data"]),
        "val": places(settings["val"]),
        "fingerprint": old["fingerprint"],
        "settings": settings,  # of these two, each takes only the fields that are its own
        "options": options,
        "plan": plan,
        "meta": meta,
    }


def _as_list(column: str | None) -> list[str]:
    return [column] if column else []


def _forecast_manifest(options: Json, meta: Json, widths: Json | None) -> None:
    """It read one id column, no known inputs, and no gap as zero."""
    for chosen in (options, meta["columns"]):
        chosen["id"] = _as_list(chosen["id"])
    is_total = options["aggregate"] in ("sum", "count")
    options |= {"known": ["none"], "gaps": "zero" if is_total else "carry"}
    meta["columns"]["known"] = []
    meta |= {"long_season": meta["season"], "point_widths": widths}


def _forecast_files(run: Snapshot, facts: Json) -> Json:
    """Rewrite the tables and the forecast, and return the widths of its intervals. All its series
    were split at the same periods, and its predictor was a plain average, named by its parts."""
    count, horizon = len(facts["names"]), facts["horizon"]
    if run.has(TABLES) and "bounds" not in (tables := run.read_tensors(TABLES)[0]):
        tables |= {
            "scales": _with_naive_squared(tables["scales"]),
            "input_scales": torch.zeros(2, count, 0),
            "bounds": torch.tensor(facts["bounds"])[:, None].repeat(1, count),
            "fitted_until": torch.tensor([[facts["fitted_until"]], [NEVER]]).repeat(1, count),
            "seasons": torch.tensor([facts["season"]] if facts["season"] > 1 else []).long(),
        }
        run.write_tensors(TABLES, tables)
    if not run.has(RESULTS):
        return {"by_step": [step**0.5 for step in range(1, horizon + 1)], "lags": [1]}

    (old, notes), scores = run.read_tensors(OUTLOOK), run.read_json(RESULTS)["held_out"]
    name, intervals = scores["predictor"], notes.pop("intervals")
    by_step, _, lags = intervals[name]
    blend = {
        "name": name,
        "weights": dict.fromkeys(name.split(" + "), 1),
        "width_weights": {"network": 1},
        "factors": {
            key: [factor * sum(steps) / sum(by_step) for factor in by_level]
            for key, (steps, by_level, _) in intervals.items()
        },
        "baseline": scores["baseline"]["name"],
    }
    outlook = {
        "ticks": old["ticks"].repeat(len(old["scaled"]), 1),
        "middles": old["scaled"],
        "widths": old["widths"].repeat(2, 1, 1),
        "factors": old["by_level"],
        "scales": _with_naive_squared(old["scales"]),
        "floors": old["floors"],
    }
    notes = {"choices": {"scored": blend, "final": blend}, "outlook": notes}
    run.write_tensors(OUTLOOK, {f"outlook.{key}": value for key, value in outlook.items()}, notes)
    return {"by_step": by_step, "lags": lags}


def _with_naive_squared(scales: Tensor) -> Tensor:
    """It was not measured. The square of the mean change stands in for the mean of its square."""
    return torch.cat([scales, scales[-1:] ** 2])


def _renamed(fields: Json) -> Json:
    return {PLAN_NAMES.get(name, name): value for name, value in fields.items()}


def _with_new_names(tensors: dict[str, Tensor], model: str) -> dict[str, Tensor]:
    def renamed(name: str) -> str:
        for old, new in MODULE_NAMES.items():
            name = name.replace(f".{old}.", f".{new}.")
        return name.removesuffix("_l0")

    return {renamed(n): t for n, t in tensors.items()} if model in RENAMED_MODELS else tensors


def _with_split_head(tensors: dict[str, Tensor], model: str) -> dict[str, Tensor]:
    """The one head of the `attention` model had its three projections in one matrix."""
    for name in [name for name in tensors if model == "attention" and ".qkv." in name]:
        whole = tensors.pop(name)
        for i, part in enumerate(("query", "key", "value")):
            third = whole.chunk(3)[i] if whole.ndim else whole  # a step count is for all three
            tensors[name.replace("qkv", part)] = third.clone()
    return tensors


def _with_named_optimizer(
    tensors: dict[str, Tensor], network: nn.Module, settings: Json
) -> dict[str, Tensor]:
    """The state was a numbered list: Muon's stacks by shape, then AdamW's lists by learning rate,
    then the shared updates of the embedding and the head."""
    if "optimizer.0" not in tensors:
        return tensors
    numbered = [name for name in tensors if name.startswith("optimizer.")]
    state = iter([tensors.pop(f"optimizer.{i}") for i in range(len(numbered))])
    embeddings = {f"{n}.weight" for n, m in network.named_modules() if isinstance(m, nn.Embedding)}
    by_shape, by_lr = defaultdict(list), defaultdict(list)
    saved = (
        name if f"now.{name}" in tensors else re.sub("query|key|value", "qkv", name)
        for name, _ in network.named_parameters()
    )
    for name in dict.fromkeys(saved):
        shape = tensors[f"now.{name}"].shape
        is_matrix = len(shape) == 2 and min(shape) >= 8
        if name in embeddings:
            by_lr[settings["embedding_lr"]].append(name)
        elif settings["muon"] and is_matrix and name.startswith(("backbone", "encoder", "decoder")):
            by_shape[shape].append(name)
        else:
            by_lr[settings["other_lr"]].append(name)

    for names in by_shape.values():
        for kind in ("momentum", "row_sq") if settings.get("balanced") else ("momentum",):
            for name, value in zip(names, next(state), strict=True):
                tensors[f"optimizer.{name}.{kind}"] = value
    shared = (
        [["embedding.weight.shared"], ["head.weight.shared"]] if settings.get("families") else []
    )
    for names in (*by_lr.values(), *shared):
        for kind in ("exp_avg", "exp_avg_sq", "step"):
            for name, value in zip(names, state, strict=False):
                tensors[f"optimizer.{name}.{kind}"] = value
    return tensors
