"""From a caller's keywords to a task, the general settings and the task's own options."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from seqlab import models
from seqlab.config import Options, Settings, SharedSettings, check_names, flag
from seqlab.data import datasets
from seqlab.data.sources import Inputs, Source
from seqlab.data.tables.records import columns_of
from seqlab.data.text import TABLE_SUFFIXES, suffix
from seqlab.errors import SeqlabError
from seqlab.plan import Origin
from seqlab.pretrained.names import published_name
from seqlab.tasks import registry
from seqlab.tasks.base import AnyTask
from seqlab.tasks.model import Model

Given = Mapping[str, Any]
"""The options that the caller named, even where they named the default."""


class Config(NamedTuple):
    task: AnyTask
    inputs: Inputs
    settings: Settings
    options: Options
    published: str | Origin | None = None
    """The published model to start from: its name, or which one an earlier run had."""


def given_options(
    keywords: Mapping[str, object], general: type[SharedSettings] = Settings
) -> Given:
    """The keywords that have a value, once each is known to be an option of some task."""
    kinds = general, *map(registry.options_type, registry.TASKS)
    check_names(keywords, [field.name for kind in kinds for field in fields(kind)])
    return {name: value for name, value in keywords.items() if value is not None}


def general_settings(given: Given) -> Settings:
    return Settings(**_fields_of(Settings, given))


def task_options(task: str, given: Given) -> Options:
    """Another task's option is refused, unless it is given its default."""
    own = registry.options_type(task)
    for name in given.keys() - {field.name for kind in (Settings, own) for field in fields(kind)}:
        kinds = {other: registry.options_type(other) for other in registry.TASKS}
        takers = {other: kind for other, kind in kinds.items() if name in _fields_of(kind, given)}
        if any(kind(**{name: given[name]}) != kind() for kind in takers.values()):
            raise SeqlabError(f"{flag(name)} is for --task {' or '.join(takers)}, not {task}.")
    return own(**_fields_of(own, given))


def configure(inputs: Inputs, given: Given, base: Model[Any, Any] | None = None) -> Config:
    """Settle the task, take a named data set's own held-out part, and check that all fits."""
    published = base.plan.origin if base else published_name(given.get("init"))
    if base:
        given = _inherited(base, given)
    dataset = datasets.named(inputs.data[0]) if len(inputs.data) == 1 else None
    name = given.get("task") or (dataset.task if dataset else _default_task(inputs, given))
    settings, options = general_settings({**given, "task": name}), task_options(name, given)
    task = registry.find(name, bool(published))
    if published:
        _refuse_sizes(task, given)
    if settings.recipe not in task.recipes:
        raise SeqlabError(f"--task {name} has no {settings.recipe} recipe: no tutorial gives one.")
    if task.needs_data and not inputs.data:
        raise SeqlabError(f"--task {name} needs DATA to learn from.")
    check_model(task, settings.model)
    if dataset and "val" in dataset.parts and not inputs.val and ":" not in str(inputs.data[0]):
        inputs = replace(inputs, val=(f"{inputs.data[0]}:val",))
    return Config(task, inputs, settings, options, published)


def check_model(task: AnyTask, name: str | None) -> None:
    if name and name not in task.own_models:
        models.find(name)


def _refuse_sizes(task: AnyTask, given: Given) -> None:
    usual = {"model": task.own_models, "recipe": ("tuned",)}
    sizes = "width", "layers", "heads", "dropout", "tokenizer", "vocab", "members"
    for name in ("model", "recipe", *sizes):
        if name in given and str(given[name]).lower() not in usual.get(name, ()):
            raise SeqlabError(f"A published model has its own {flag(name)}. Leave it out.")


def _default_task(inputs: Inputs, given: Given) -> str:
    for source in inputs.data if given.get("label") or not given.get("text") else ():
        if _is_table(source):
            raise SeqlabError(
                f"{source} is a table. Say what to learn from it: --task classify, "
                "--task translate, --task forecast, or --task generate with --text COLUMN."
            )
    return registry.DEFAULT_TASK


def _is_table(source: Source) -> bool:
    if isinstance(source, str):
        return suffix(Path(source)) in TABLE_SUFFIXES
    columns = [*columns_of(source.value, str(source)).values()]
    return len(columns) > 1 or not any(isinstance(v, str) for c in columns for v in c[:100] or [""])


def _inherited(base: Model[Any, Any], given: Given) -> Given:
    """With the options that the base's weights fix."""
    shape, own_models = base.plan.shape, base.kind.own_models
    # A blend, or a forecaster that chooses, is not named after its backbone.
    model = (base.settings.model or own_models[0]) if own_models else shape.model
    fixed = {"task": base.task, "model": model, "width": shape.width, "layers": shape.layers}
    fixed |= {"heads": shape.heads} | base.kind.fixed_by(base)
    fixed = {"task": base.task} if base.plan.origin else fixed
    for name in fixed.keys() & given.keys():
        if (given[name].lower() if name == "model" else given[name]) != fixed[name]:
            was = f", {fixed[name]}" if fixed[name] else ""
            raise SeqlabError(
                f"With --init, {flag(name)} stays as in {base.run.path}{was}. Leave it out."
            )
    return {**given, **fixed}


def _fields_of(kind: type[Options], given: Given) -> dict[str, Any]:
    return {field.name: given[field.name] for field in fields(kind) if field.name in given}
