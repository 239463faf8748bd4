"""A run's settings for the report: only those that shaped it."""

from pathlib import Path

from seqlab import console
from seqlab.run.folder import TOKENIZER
from seqlab.tasks.model import Model, parameters


def settings_of(model: Model) -> dict[str, str]:
    plan, history = model.plan, model.history
    # Names only: a path can say who wrote the report, and where they work.
    files = ", ".join(Path(name or "data in memory").name for name in model.manifest.data)
    rows: dict[str, object] = {
        "data": console.shorten(files) or "Python's language reference",
        "model": model.name,
    }
    if origin := plan.origin:
        rank, layers = plan.tuning.rank, plan.tuning.layers
        how = f"adapters of rank {rank}" if rank else "whole matrices"
        rows["tuned"] = f"{how}, in {layers} layers" if plan.steps else "only a new head"
        rows |= {"revision": origin.revision, "licence": origin.license or "not stated"}
    if plan.steps:
        rows["parameters"] = f"{parameters(model.module):,}"
        rows |= {size: getattr(plan.shape, size) for size in model.sizes_used()}
        if plan.shape.members > 1:
            rows["ensemble"] = f"{plan.shape.members} networks"
        if model.run.has(TOKENIZER):
            rows["tokenizer"] = f"{model.tokenizer.kind}, {model.tokenizer.size:,} tokens"
        rows |= {
            "batch": plan.batch,
            "learning rate": f"{plan.optimization.lr:.3g}",
            "weight decay": plan.optimization.weight_decay,
            "recipe": model.settings.recipe,
            "seed": model.settings.seed,
            "steps": f"{history['step']:,}",
        }
    rows["time"] = console.duration(model.results.get("seconds", history["seconds"]))
    return {key: str(value) for key, value in rows.items()}
