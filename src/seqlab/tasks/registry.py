"""The tasks, by the name that `--task` takes. Front ends reach a task only through here.

A task's package is imported only when it is used, so that none waits for another's libraries and
`--help` waits for none.
"""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING

from seqlab.config import Options
from seqlab.errors import SeqlabError
from seqlab.extras import needs_extra

if TYPE_CHECKING:
    from seqlab.tasks.base import AnyTask

TASKS: "dict[str, str | AnyTask]" = {
    "generate": "seqlab.tasks.generate",
    "classify": "seqlab.tasks.classify",
    "translate": "seqlab.tasks.translate",
    "forecast": "seqlab.tasks.forecast",
}
"""A task; or a package, whose `task.py` has a `TASK` and whose `options.py` has its `OPTIONS`."""
DEFAULT_TASK = "generate"


def register(name: str, task: "str | AnyTask") -> None:
    if name in TASKS:
        raise SeqlabError(f"There is already a task {name!r}.")
    TASKS[name] = task


def find(name: str, is_published: bool = False) -> "AnyTask":
    """The task; or its form that starts from a published model, in its package's `published.py`."""
    entry = _entry(name)
    if is_published:
        with needs_extra("pretrained"):
            if module := part(name, "published"):
                return module.TASK
        raise SeqlabError(f"--task {name} cannot start from a published model. --init takes a run.")
    return import_module(f"{entry}.task").TASK if isinstance(entry, str) else entry


def options_type(name: str) -> type[Options]:
    entry = _entry(name)
    return import_module(f"{entry}.options").OPTIONS if isinstance(entry, str) else entry.options


def part(name: str, module: str) -> ModuleType | None:
    """A module that a task's package may have: `views` for the report, or `routes` to serve."""
    entry = _entry(name)
    is_there = isinstance(entry, str) and find_spec(f"{entry}.{module}")
    return import_module(f"{entry}.{module}") if is_there else None


def _entry(name: str) -> "str | AnyTask":
    if name not in TASKS:
        raise SeqlabError(f"--task is one of {', '.join(TASKS)}, not {name!r}.")
    return TASKS[name]
