"""A linear classifier for more features than cases, tuned and calibrated on left-out groups.

Ridge regression's leave-one-group-out predictions have a closed form, so one decomposition
serves every penalty and no case is lost to validation.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, special

from shamba_models.graphs.builder import Value
from shamba_models.series.cases import Cases, Floats, Indices

_PENALTIES_PER_FEATURE = np.logspace(-2.5, 2, 10)
_LARGEST_BLOCK = 256
_FARTHEST = 10.0
"""Standardised features are clipped here: one that barely varied in training cannot swamp all."""


@dataclass(frozen=True)
class Ridge:
    mean: Floats
    gain: Floats
    weights: Floats
    """(features, classes)"""
    bias: Floats

    def logits(self, features: Floats) -> Floats:
        standard = np.clip((features - self.mean) * self.gain, -_FARTHEST, _FARTHEST)
        logits: Floats = standard @ self.weights + self.bias
        return logits

    def add_to(self, features: Value) -> Value:
        standard = features.graph.op(
            "Clip", (features - self.mean) * self.gain, -_FARTHEST, _FARTHEST
        )
        return standard @ self.weights + self.bias


def fit_ridge(features: Floats, cases: Cases) -> Ridge:
    """Fit to one-hot classes. `features` is overwritten, as a copy could take gigabytes."""
    mean = features.mean(axis=0, dtype=np.float64).astype(np.float32)
    features -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    # A feature that varies by little more than its rounding error is left out.
    varies = spread > 1e-4 * (1 + np.abs(mean))
    gain = np.divide(1, spread, out=np.zeros_like(spread), where=varies)
    features *= gain
    np.clip(features, -_FARTHEST, _FARTHEST, out=features)

    share = (cases.weight / cases.weight.sum()).astype(np.float32)
    root = np.sqrt(cases.weight).astype(np.float32)[:, None]
    centre = share @ features
    features -= centre
    features *= root
    one_hot = np.eye(len(cases.classes), dtype=np.float32)[cases.y]
    prior = share @ one_hot
    targets = (one_hot - prior) * root

    basis, energy = _left_singular(features)
    # The intercept is one more direction, which no penalty shrinks.
    with_intercept = np.hstack([basis, np.sqrt(share)[:, None]])
    penalties = _PENALTIES_PER_FEATURE * features.shape[1]
    kept = np.hstack([energy / (energy + penalties[:, None]), np.ones((len(penalties), 1))])
    errors = _left_out_errors(with_intercept, kept.astype(np.float32), targets, cases.group)
    best = int(np.argmin((errors**2).sum(axis=(1, 2))))

    dual = basis @ (basis.T @ targets / (energy + penalties[best]).astype(np.float32)[:, None])
    weights = features.T @ dual
    scale, shift = _calibrate(one_hot - errors[best] / root - prior, cases)
    return Ridge(mean, gain, weights * scale, (shift - centre @ weights * scale).astype(np.float32))


def _left_singular(matrix: Floats) -> tuple[Floats, Floats]:
    """Left singular vectors and squared singular values, by way of the smaller Gram matrix."""
    wide = matrix.shape[0] <= matrix.shape[1]
    gram = matrix @ matrix.T if wide else matrix.T @ matrix
    energy, vectors = linalg.eigh(gram, driver="evd", overwrite_a=True)
    real = energy > max(energy[-1], 1) * 1e-6
    energy, vectors = energy[real], vectors[:, real]
    return (vectors if wide else matrix @ (vectors / np.sqrt(energy))), energy


def _left_out_errors(basis: Floats, kept: Floats, targets: Floats, group: Indices) -> Floats:
    """(penalties, cases, classes): each case's error when its group is left out of the fit."""
    projected = basis.T @ targets
    errors = np.stack([targets - basis @ (share[:, None] * projected) for share in kept])
    sizes = np.bincount(group)
    alone = sizes[group] == 1
    errors[:, alone] /= np.maximum(1 - kept @ (basis[alone] ** 2).T, 1e-6)[:, :, None]
    for shared in np.flatnonzero(sizes > 1):
        members = np.flatnonzero(group == shared)
        for rows in np.array_split(members, -(-len(members) // _LARGEST_BLOCK)):
            hat = (basis[rows] * kept[:, None]) @ basis[rows].T
            errors[:, rows] = np.linalg.solve(np.eye(len(rows)) * (1 + 1e-6) - hat, errors[:, rows])
    return errors


def _calibrate(scores: Floats, cases: Cases) -> tuple[float, NDArray[np.float64]]:
    """The scale, and the shift for each class, that turn left-out scores into logits."""
    classes = len(cases.classes)
    # As in Platt scaling, softened targets keep the scale finite when every case is right.
    doubt = 1 / (len(cases) + 2)
    wanted = np.eye(classes)[cases.y] * (1 - doubt) + doubt / classes
    log_prior = np.log(np.bincount(cases.y, cases.weight) / cases.weight.sum())

    def loss(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        scale, shift = point[0], point[1:]
        log_p = special.log_softmax(scale * scores + log_prior + shift, axis=1)
        slope = (np.exp(log_p) - wanted) * cases.weight[:, None]
        value = -cases.weight @ (wanted * log_p).sum(axis=1) + shift @ shift
        return value, np.append((slope * scores).sum(), slope.sum(axis=0) + 2 * shift)

    bounds = [(0.5, 50.0)] + [(-np.inf, np.inf)] * classes
    start = np.append(4.0, np.zeros(classes))
    found = optimize.minimize(loss, start, jac=True, bounds=bounds).x
    return float(found[0]), log_prior + found[1:]
