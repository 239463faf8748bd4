"""The flags of `train` and `compare`: the general settings, and every task's own options."""

from collections import defaultdict
from dataclasses import field, fields, make_dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from seqlab.config import SharedSettings
from seqlab.tasks import registry


def flags_of(general: type[SharedSettings]) -> Any:
    """A dataclass in which each flag is None unless it was given."""
    specs, helps = {}, defaultdict[str, dict[str, list[str]]](dict)
    for task, kind in [("", general), *((t, registry.options_type(t)) for t in registry.TASKS)]:
        for spec in fields(kind):
            specs[spec.name] = spec
            helps[spec.name].setdefault(spec.metadata["help"], []).append(task)

    def annotation(name: str) -> object:
        kind: Any = Literal[tuple(registry.TASKS)] if name == "task" else specs[name].type
        texts = (f"{', '.join(t)}: {text}" if any(t) else text for text, t in helps[name].items())
        negative = specs[name].metadata["negative"]
        return Annotated[kind | None, Parameter(help=" ".join(texts), negative=negative)]

    flags = [(name, annotation(name), field(default=None)) for name in specs]
    # Without a module of its own, cyclopts takes it for a built-in type and does not look inside.
    return make_dataclass("Flags", flags, namespace={"__module__": __name__}, kw_only=True)
