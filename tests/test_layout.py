"""The package has the shape that docs/architecture.md gives it."""

import ast
import re

import pytest
from conftest import ROOT

from seqlab.tasks.registry import TASKS

SOURCE = ROOT / "src/seqlab"
LAYERS = [
    "__init__ __main__ cli web exports estimator",
    "api comparison",
    "tasks",
    "pretrained",
    "training decoding pages",
    "models",
    "kernels",
    "data run",
    "config plan files console errors extras host plots signals",
]
DEPTH = {name: depth for depth, layer in enumerate(LAYERS) for name in layer.split()}


def imports(file):
    """What it imports from seqlab, each as a list of names below the package."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "seqlab":
            yield from ([*node.module.split(".")[1:], alias.name] for alias in node.names)


def test_imports_point_downward():
    upward = [
        (file.name, names)
        for file in SOURCE.rglob("*.py")
        for names in imports(file)
        if DEPTH.get(names[0], 0) < DEPTH[file.relative_to(SOURCE).parts[0].removesuffix(".py")]
    ]
    assert upward == []


@pytest.mark.parametrize("task", TASKS)
def test_only_the_registry_leads_to_a_task(task):
    knowing = {
        file.relative_to(SOURCE).as_posix()
        for file in SOURCE.rglob("*.py")
        if file.parent != SOURCE / "tasks" / task
        and any(names[:2] == ["tasks", task] for names in imports(file))
    }
    for_types = {"api.py", "tasks/model.py"}
    generators_formats = {"exports/hf.py", "exports/gguf.py", "exports/lfm2.py"}
    front_ends = {"generate": generators_formats, "classify": {"estimator.py"}}
    assert knowing - for_types == front_ends.get(task, set())


def test_the_models_hold_no_plumbing():
    for file in (SOURCE / "models").glob("*.py"):
        found = re.findall(r"(?i)autograd\.Function|ContextVar|onnx|--\w+", file.read_text("utf-8"))
        assert found == [], file.name
