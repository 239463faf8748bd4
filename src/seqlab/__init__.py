"""Train small sequence models from scratch on your own file.

>>> model = seqlab.train("book.txt", time=30)
>>> model.generate("Once upon a time")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from seqlab.errors import Interrupted, SeqlabError

if TYPE_CHECKING:
    from seqlab.api import compare, load, train
    from seqlab.estimator import TextClassifier
    from seqlab.exports import export
    from seqlab.host import tune_process
    from seqlab.models import register
    from seqlab.models.base import Backbone
    from seqlab.plan import Shape
    from seqlab.web.report import report
    from seqlab.web.server import serve

__version__ = "0.3.0"
__all__ = [
    "Backbone", "Interrupted", "SeqlabError", "Shape", "TextClassifier", "compare", "export",
    "load", "register", "report", "serve", "train", "tune_process",
]  # fmt: skip

# Imported on first use, because PyTorch takes a second to load and `seqlab --help` needs none.
_HOMES = {
    "train": "api", "load": "api", "compare": "api", "TextClassifier": "estimator",
    "report": "web.report", "serve": "web.server", "export": "exports",
    "register": "models", "Backbone": "models.base", "Shape": "plan", "tune_process": "host",
}  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'seqlab' has no attribute {name!r}")
    return getattr(import_module(f"seqlab.{_HOMES[name]}"), name)
