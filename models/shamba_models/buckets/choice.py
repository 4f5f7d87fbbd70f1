"""How many buckets? Three usual answers, which seldom agree."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from shamba_featurestore.errors import ShambaError
from shamba_models.tabular.fields import Coded

_MOST_ROWS = 3000
_REFERENCES = 10


@dataclass(frozen=True)
class Candidate:
    k: int
    inertia: float
    """The mean squared distance to the nearest centre."""
    silhouette: float | None
    gap: float
    gap_error: float


@dataclass(frozen=True)
class Choice:
    candidates: list[Candidate]
    elbow: int
    silhouette: int
    gap: int

    @property
    def middle(self) -> int:
        """The median of the three, and at least two."""
        return max(sorted((self.elbow, self.silhouette, self.gap))[1], 2)


def cluster(points: Coded, k: int, seed: int, starts: int = 10) -> KMeans:
    return KMeans(k, n_init=starts, random_state=seed).fit(points)


def choose_k(points: Coded, *, most: int = 10, seed: int = 0) -> Choice:
    """Try each k from 1 to `most`, on a sample if there are many rows."""
    random = np.random.default_rng(seed)
    points = points[random.permutation(len(points))[:_MOST_ROWS]]
    most = min(most, len(np.unique(points, axis=0)) - 1)
    if most < 2:
        raise ShambaError("Buckets: there are too few distinct rows to group. Give more of them.")
    references = [_uniform_like(points, random) for _ in range(_REFERENCES)]

    candidates = []
    for k in range(1, most + 1):
        fitted = cluster(points, k, seed)
        by_chance = np.log([cluster(other, k, seed, starts=2).inertia_ for other in references])
        candidates.append(
            Candidate(
                k=k,
                inertia=float(fitted.inertia_ / len(points)),
                silhouette=float(silhouette_score(points, fitted.labels_)) if k > 1 else None,
                gap=float(by_chance.mean() - np.log(fitted.inertia_)),
                gap_error=float(by_chance.std() * np.sqrt(1 + 1 / _REFERENCES)),
            )
        )
    return Choice(
        candidates,
        elbow=_elbow(candidates),
        silhouette=max(candidates[1:], key=lambda candidate: candidate.silhouette or 0).k,
        gap=_first_gap(candidates),
    )


def _elbow(candidates: list[Candidate]) -> int:
    """Find the point farthest below the line from the curve's first point to its last."""
    inertia = np.array([candidate.inertia for candidate in candidates])
    chord = np.linspace(inertia[0], inertia[-1], len(inertia))
    return candidates[int(np.argmax(chord - inertia))].k


def _first_gap(candidates: list[Candidate]) -> int:
    """Find the first k whose gap the next does not clearly beat, by Tibshirani's rule."""
    for this, following in pairwise(candidates):
        if this.gap >= following.gap - following.gap_error:
            return this.k
    return candidates[-1].k


def _uniform_like(points: Coded, random: np.random.Generator) -> Coded:
    """Scatter points with no clusters over the box that the data's principal axes span."""
    centred = points - points.mean(axis=0)
    turned = centred @ np.linalg.svd(centred, full_matrices=False).Vh.T
    scattered = random.uniform(turned.min(axis=0), turned.max(axis=0), turned.shape)
    return np.asarray(scattered, np.float32)
