"""A linear model on features from thousands of untrained convolution kernels."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special
from sklearn.utils.parallel import Parallel, delayed

from shamba_models.graphs.builder import Value
from shamba_models.graphs.transform import Transform
from shamba_models.series.base import Probabilities, ServedClassifier
from shamba_models.series.cases import Cases, Floats
from shamba_models.series.kernels import (
    BANK_SIZE,
    MOST_FEATURES_A_KERNEL,
    Bank,
    DrawBank,
    draw_rivals,
    draw_shapes,
    draw_signs,
)
from shamba_models.series.ridge import fit_ridge
from shamba_models.series.scaling import Scaler

# Large inputs get fewer kernels, so that memory and time stay bounded.
_MOST_RESPONSES = 7e9
_MOST_TABLE_CELLS = 120_000_000
_LARGEST_GRAM_MATRIX = 5000

_STEPS_IN_CACHE = 2000
_CASES_A_TASK = 64


@dataclass(kw_only=True, repr=False, eq=False)
class MiniRocket(ServedClassifier):
    """Ridge regression on up to `kernels` sign patterns, fitted to at most `max_cases` series."""

    kernels: int = 4096
    max_cases: int = 20_000

    _MIX: ClassVar[dict[DrawBank, float]] = {draw_signs: 1.0}

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        cases = cases.at_most(self.max_cases, rng)
        scaler = Scaler(cases.x)
        scaled = scaler.transform(cases.x)
        total = min(self.kernels, _affordable_kernels(len(cases), scaler.length)) / BANK_SIZE
        counts = {draw: max(round(total * share), 1) for draw, share in self._MIX.items()}
        banks = [
            draw(scaled, index, count, rng)
            for draw, count in counts.items()
            for index in range(count)
        ]
        self.features_ = _Features(scaler, banks)

        self.ridge_ = fit_ridge(self._table(cases.x), cases)

    def _table(self, x: Floats) -> Floats:
        """The features of every training case, worked out on all cores."""
        table = np.empty((len(x), self.features_(x[:1]).shape[1]), np.float32)
        tasks = [slice(start, start + _CASES_A_TASK) for start in range(0, len(x), _CASES_A_TASK)]
        in_order = Parallel(n_jobs=-1, require="sharedmem", return_as="generator")
        for done, part in enumerate(in_order(delayed(self.features_)(x[rows]) for rows in tasks)):
            table[tasks[done]] = part
            self._report("convolving", done + 1, len(tasks))
        return table

    def _predict(self, x: Floats) -> Probabilities:
        logits = self.ridge_.logits(self.features_(x)).astype(np.float64)
        probabilities: Probabilities = special.softmax(logits, axis=1)
        return probabilities

    def _add_to(self, tensor: Value) -> Value:
        return tensor.graph.op("Softmax", self.ridge_.add_to(self.features_.add_to(tensor)))


@dataclass(kw_only=True, repr=False, eq=False)
class MixedKernels(MiniRocket):
    """The same, on sign patterns, shapes cut from the training series, and competing kernels."""

    kernels: int = 9216

    _MIX: ClassVar[dict[DrawBank, float]] = {
        draw_signs: 4 / 9,
        draw_shapes: 2 / 9,
        draw_rivals: 3 / 9,
    }


class _Features:
    def __init__(self, scaler: Scaler, banks: list[Bank]) -> None:
        self.scaler, self.banks = scaler, banks
        self._transform = Transform(self.add_to, (scaler.channels, scaler.length))

    def __call__(self, x: Floats) -> Floats:
        return self._transform(x, batch_size=max(_STEPS_IN_CACHE // self.scaler.length, 1))

    def add_to(self, tensor: Value) -> Value:
        scaled = self.scaler.add_to(tensor)
        pooled = [bank.add_to(scaled, self.scaler.length) for bank in self.banks]
        return tensor.graph.concat(pooled, axis=1)


def _affordable_kernels(cases: int, length: int) -> float:
    # The ridge decomposes a square matrix as wide as the cases or the features, whichever is less.
    features = _MOST_TABLE_CELLS / cases if cases <= _LARGEST_GRAM_MATRIX else _LARGEST_GRAM_MATRIX
    return min(features / MOST_FEATURES_A_KERNEL, _MOST_RESPONSES / (cases * length))
