"""The probes that score a run, as scikit-learn estimators on arrays or tensors.

Labels may be any values [N], or flags [N, labels]. A tensor is fitted on its own device.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data
from torch import Tensor

from pmae import solvers
from pmae.device import default_modes
from pmae.errors import InputError
from pmae.solvers import Labelled, Probe

__all__ = ["KNNProbe", "LinearProbe", "MLPProbe"]
HELD_OUT_EVERY = 10


def _array(values: Any) -> Any:
    if not isinstance(values, Tensor):
        return values
    return (values.float() if values.is_floating_point() else values).detach().cpu().numpy()


def _hold_out(every: Labelled) -> tuple[Labelled, Labelled]:
    """A random tenth of each class. A few images are judged on themselves."""
    order = np.random.default_rng(0).permutation(len(every.labels))
    if every.labels.ndim == 1:
        order = order[_array(every.labels)[order].argsort(kind="stable")]
    if len(order) < 2 * HELD_OUT_EVERY:
        return every, every
    held = np.arange(len(order)) % HELD_OUT_EVERY == HELD_OUT_EVERY // 2
    train, val = (Labelled(*(part[rows] for part in every)) for rows in (order[~held], order[held]))
    return train, val


class _Estimator(ClassifierMixin, BaseEstimator, ABC):
    """After `fit`, `chosen_` has what validation chose."""

    @abstractmethod
    def _solve(self, train: Labelled, val: Labelled | None, classes: int) -> Probe: ...

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"])).to(self.device_)

    def _labelled(self, X: Any, y: Any, reset: bool) -> Labelled:
        X, y = validate_data(self, _array(X), _array(y), reset, dtype=np.float32, multi_output=True)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        if (kind := type_of_target(y, raise_unknown=True)).startswith(("cont", "multiclass-")):
            raise InputError(f"Unknown label type: {kind}. Give classes [N], or flags [N, labels].")
        if reset:
            self.multilabel_ = y.ndim == 2
            self.classes_ = np.arange(y.shape[1]) if self.multilabel_ else np.unique(y)
        if not self.multilabel_:
            if not np.isin(y, self.classes_).all():
                raise InputError("y_val has classes that y lacks.")
            y = self.classes_.searchsorted(y)
        return Labelled(self._tensor(X), self._tensor(y.astype(np.int64)))

    @default_modes()
    def fit(self, X: Any, y: Any, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Choices are made on `X_val` and `y_val`, or else on a tenth of `X`."""
        self.device_ = X.device if isinstance(X, Tensor) else torch.device("cpu")
        train = self._labelled(X, y, reset=True)
        val = None if X_val is None else self._labelled(X_val, y_val, reset=False)
        self.probe_ = self._solve(train, val, len(self.classes_))
        self.chosen_ = self.probe_.chosen
        return self

    @default_modes()
    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, _array(X), reset=False, dtype=np.float32)
        return self.probe_.predict(self._tensor(X)).cpu().numpy()

    def predict(self, X: Any) -> np.ndarray:
        found = self.predict_proba(X)
        return (
            (found > 0.5).astype(int) if self.multilabel_ else self.classes_[found.argmax(axis=1)]
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy from 0 to 1, as everywhere in scikit-learn."""
        return super().score(X, _array(y), _array(sample_weight))


class LinearProbe(_Estimator):
    """Logistic regression on standardised features, with the best `C` on validation.

    The solver `sgd` is the paper's probe, which takes the features as they are and ignores `C`.
    """

    def __init__(
        self,
        C: float | Sequence[float] = solvers.STRENGTHS,
        solver: str = "logistic",
        random_state: int = 0,
    ) -> None:
        self.C, self.solver, self.random_state = C, solver, random_state

    def _solve(self, train: Labelled, val: Labelled | None, classes: int) -> Probe:
        strengths = tuple(sorted(np.ravel(self.C).tolist()))
        if self.solver not in ("logistic", "sgd") or not min(strengths, default=0) > 0:
            raise InputError(f"solver must be logistic or sgd, and C above 0, unlike in {self}.")
        if self.solver == "sgd":
            splits = (train, val) if val else _hold_out(train)
            return solvers.linear_sgd(*splits, classes, self.random_state)
        if not val and len(strengths) > 1:
            strengths = (solvers.logistic(*_hold_out(train), classes, strengths).chosen["C"],)
        return solvers.logistic(train, val or train, classes, strengths)


class MLPProbe(_Estimator):
    """Two hidden layers of 192 on standardised features, at the best epoch on validation."""

    def __init__(self, epochs: int = 100, random_state: int = 0) -> None:
        self.epochs, self.random_state = epochs, random_state

    def _solve(self, train: Labelled, val: Labelled | None, classes: int) -> Probe:
        splits = (train, val) if val else _hold_out(train)
        return solvers.mlp(*splits, classes, self.random_state, self.epochs)


class KNNProbe(_Estimator):
    """An unweighted vote of the `k` nearest by Euclidean distance, with the best on validation."""

    def __init__(self, k: int | Sequence[int] = tuple(solvers.NEIGHBOURS)) -> None:
        self.k = k

    def _solve(self, train: Labelled, val: Labelled | None, classes: int) -> Probe:
        counts = np.ravel(self.k).tolist()
        if not 1 <= min(counts, default=0) <= max(2, len(train.labels)):
            raise InputError(f"k must be from 1 to the number of images, not {self.k!r}.")
        if not val and len(counts) > 1:
            counts = [solvers.knn(*_hold_out(train), classes, counts).chosen["k"]]
        return solvers.knn(train, val or train, classes, counts)
