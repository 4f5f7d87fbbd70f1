"""Nearest neighbours under dynamic time warping: the classic yardstick. It is not served."""

import bisect
import math
from dataclasses import dataclass

import numpy as np
from dtaidistance import dtw
from numpy.typing import NDArray

from shamba_models.series.base import Probabilities, SeriesClassifier
from shamba_models.series.cases import Cases, Floats
from shamba_models.series.scaling import Scaler


@dataclass(kw_only=True, repr=False, eq=False)
class NearestNeighbours(SeriesClassifier):
    """A vote of the nearest `neighbours`, among at most `max_cases` training series.

    `window` is how far a step may be shifted, as a share of the length.
    """

    neighbours: int = 1
    window: float = 1.0
    max_cases: int = 10_000

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        self.scaler_ = Scaler(cases.x)
        sample = cases.at_most(self.max_cases, rng)
        self.series_ = self._time_first(sample.x)
        self.votes_ = np.eye(len(cases.classes))[sample.y] * sample.weight[:, None]
        self._report("storing", 1, 1)

    def _predict(self, x: Floats) -> Probabilities:
        votes = np.array([self.votes_[self._nearest(one)].sum(0) for one in self._time_first(x)])
        shares: Probabilities = votes / votes.sum(axis=1, keepdims=True)
        return shares

    def _time_first(self, x: Floats) -> NDArray[np.float64]:
        return np.ascontiguousarray(self.scaler_.transform(x).transpose(0, 2, 1), np.float64)

    def _nearest(self, query: NDArray[np.float64]) -> list[int]:
        window = math.ceil(self.window * len(query)) + 1
        nearest: list[tuple[float, int]] = []
        # Likely neighbours go first, so that most later alignments are abandoned early.
        for index in np.argsort(((self.series_ - query) ** 2).sum(axis=(1, 2)), kind="stable"):
            bound = nearest[-1][0] if len(nearest) == self.neighbours else None
            if bound == 0:
                break
            distance = dtw.distance_fast(
                query,
                self.series_[index],
                window=window,
                max_dist=bound,
                use_pruning=False,
                use_ndim=True,
            )
            bisect.insort(nearest, (distance, int(index)))
            del nearest[self.neighbours :]
        return [index for _, index in nearest]
