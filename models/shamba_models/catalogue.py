"""Every estimator, by name. A model's module is imported only when the model is made."""

from __future__ import annotations

import importlib
import inspect
from typing import TYPE_CHECKING, Literal, NamedTuple

from shamba_featurestore.errors import ShambaError, needs_extra

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Entry(NamedTuple):
    module: str
    """Relative to `shamba_models`."""
    estimator: str
    kind: Literal["series", "table"]
    description: str
    extra: str | None = None
    """The extra of the `shamba` package that the module needs."""


MODELS: dict[str, Entry] = {}


def create(name: str, seed: int = 0, **options: object) -> BaseEstimator:
    """Make an unfitted scikit-learn estimator. `options` are its constructor's."""
    if name not in MODELS:
        raise ShambaError(f'There is no model named "{name}". Choose from {", ".join(MODELS)}.')
    estimator = _load(MODELS[name])
    known = inspect.signature(estimator).parameters
    if unknown := [option for option in options if option not in known]:
        raise ShambaError(
            f'The model "{name}" has no option "{unknown[0]}". It takes {", ".join(known)}.'
        )
    return estimator(seed=seed, **options)


def _load(entry: Entry) -> type[BaseEstimator]:
    path = f"shamba_models.{entry.module}"
    if entry.extra is None:
        module = importlib.import_module(path)
    else:
        with needs_extra(entry.extra):
            module = importlib.import_module(path)
    estimator: type[BaseEstimator] = getattr(module, entry.estimator)
    return estimator
