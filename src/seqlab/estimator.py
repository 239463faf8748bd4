"""The classifier as a scikit-learn estimator."""

import tempfile
from dataclasses import fields
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from seqlab.api import train
from seqlab.config import Settings, check_names
from seqlab.data.sources import InMemory, Inputs
from seqlab.data.tables.table import table_of
from seqlab.data.text import folded
from seqlab.errors import SeqlabError
from seqlab.run.folder import Snapshot
from seqlab.tasks.classify.model import Classifier
from seqlab.tasks.classify.options import ClassifyOptions
from seqlab.tasks.model import trained_model

LABEL = "__label__"
OPTIONS = [
    field.name
    for field in (*fields(Settings), *fields(ClassifyOptions))
    if field.name not in ("task", "label", "multi_label", "group")
]


class TextClassifier(ClassifierMixin, BaseEstimator):
    """Takes the options of `seqlab.train`. It prints nothing, and saves a run only if given `out`.

    X is a list of texts, or a frame of text columns. y is a label for each text, or a 0/1 matrix.
    After `fit`, `model_` is the trained model, with its `verdict`.
    """

    def __init__(self, **options: Any) -> None:
        self.options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self.options)

    def set_params(self, **options: Any) -> Self:
        check_names(options, OPTIONS)
        self.options = self.options | options
        return self

    def fit(self, X: Any, y: Any) -> Self:
        check_names(self.options, OPTIONS)
        table, y = table_of(InMemory(X)), y.toarray() if hasattr(y, "toarray") else np.asarray(y)
        y = y.ravel() if y.ndim == 2 and y.shape[1] == 1 else y
        check_classification_targets(y)
        if len(y) != len(table.rows):
            raise SeqlabError(f"X has {len(table.rows):,} texts, but y has {len(y):,} labels.")
        self.is_multi_label_ = y.ndim == 2
        self.classes_ = np.arange(y.shape[1]) if self.is_multi_label_ else np.unique(y)
        names = [" ".join(str(label).split()) for label in self.classes_]
        are_distinct = len({*map(folded, names)} - {""}) == len(names)
        self.names_ = np.array(names if are_distinct else [*map(str, range(len(names)))], object)
        if self.is_multi_label_:
            labels = [self.names_[row == 1].tolist() for row in y]
        else:
            labels = self.names_[np.searchsorted(self.classes_, y)].tolist()
        data = {name: table[name] for name in table.names} | {LABEL: labels}
        with tempfile.TemporaryDirectory() as folder:
            options = {"out": Path(folder, "run"), "quiet": True, "text": table.names}
            options |= {name: value for name, value in self.options.items() if value is not None}
            several = None if self.is_multi_label_ else False
            self.model_ = train(data, task="classify", label=LABEL, multi_label=several, **options)
        self.model_.inputs = Inputs()  # it need not hold on to the texts
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self._by_class(self.model_.probabilities(X))

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        probs = self.model_.probabilities(X)
        if self.is_multi_label_:
            return self._by_class(self.model_.blend.chosen(probs)).astype(int)
        return self.classes_[self._by_class(probs).argmax(1)]

    def _by_class(self, values: np.ndarray) -> np.ndarray:
        """In the order of `classes_`. One that had no text to learn from gets zero."""
        places = {name: i for i, name in enumerate(self.model_.classes)}
        return np.pad(values, ((0, 0), (0, 1)))[:, [places.get(name, -1) for name in self.names_]]

    def __getstate__(self) -> dict[str, Any]:
        """With the run's files in place of the model."""
        state = dict(vars(self))
        return state | {"model_": dict(self.model_.run.files)} if "model_" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ |= state
        if "model_" in state:
            run = Snapshot(Path(), Path(), state["model_"], None)
            self.model_ = cast(Classifier, trained_model(run, self.options.get("device")))
