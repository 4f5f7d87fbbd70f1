"""A smooth model: a curve for each number, a term for each level, and a kernel for interactions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri
from sklearn.metrics.pairwise import euclidean_distances

from shamba_models.graphs.builder import FLOAT, Value
from shamba_models.tabular.base import Loans
from shamba_models.tabular.design import Basis, Indicators, Ramps, number_columns
from shamba_models.tabular.fields import Coded, Floats
from shamba_models.tabular.linear import fit_ridge

_QUANTILES = (0.005, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.95, 0.995)
_MANY_NUMBERS = 100
_LANDMARKS = 400
_MOST_ROWS = 40_000

# One penalty holds all terms back, so a term's scale is how much it is expected to matter.
_NUMBER_SCALE, _BEND_SCALE, _LEVEL_SCALE, _KERNEL_SCALE = 0.5, 0.5, 0.8, 4.0


@dataclass(frozen=True)
class Smooth:
    basis: Basis
    coefficients: Floats
    to_places: Floats
    """From the basis to the space in which applicants are near or far."""
    landmarks: Floats
    heights: Floats
    intercept: float

    def __call__(self, x: Coded) -> Floats:
        basis = self.basis(x)
        bumps = _nearness(basis @ self.to_places, self.landmarks) @ self.heights
        return np.asarray(basis @ self.coefficients + bumps + self.intercept)

    def add_to(self, x: Value) -> Value:
        basis = self.basis.add_to(x)
        places = basis @ self.to_places
        lengths = x.graph.op("ReduceSum", places * places, [1])
        exponent = places @ (2 * self.landmarks.T) - lengths - (self.landmarks**2).sum(axis=1)
        bumps = x.graph.op("Exp", exponent) @ self.heights[:, None]
        return (basis @ self.coefficients[:, None] + bumps).cast(FLOAT) + self.intercept


def fit_smooth(loans: Loans, seed: int) -> tuple[Smooth, Floats]:
    """Give the model, and each row's log odds had it been left out."""
    random = np.random.default_rng(seed)
    one_of_each_outcome = np.unique(loans.y, return_index=True)[1]
    rows = np.union1d(random.permutation(len(loans.y))[:_MOST_ROWS], one_of_each_outcome)
    x = loans.x[rows]

    numbers = number_columns(loans.fields)
    quantiles = _QUANTILES if len(numbers) <= _MANY_NUMBERS else _QUANTILES[::4]
    basis = Basis(Ramps.learn(x, numbers, quantiles), Indicators.learn(x, loans.fields))
    features = basis(x)
    is_ramp = np.arange(features.shape[1]) < len(basis.ramps.columns)
    to_scores = _to_normal_scores(basis, features) * _NUMBER_SCALE
    to_terms = np.hstack([to_scores, np.diag(np.where(is_ramp, _BEND_SCALE, _LEVEL_SCALE))])

    to_places = np.hstack([to_scores, np.eye(len(is_ramp))[:, ~is_ramp]])
    to_places /= np.sqrt(2 * (features @ to_places).var(axis=0).sum()) or 1
    places = features @ to_places
    landmarks = _landmarks(places, random)
    # Nystrom's map: a ridge penalty on these columns is a Gaussian process prior on the bumps.
    energy, directions = np.linalg.eigh(_nearness(landmarks, landmarks))
    whitening = directions[:, energy > 1e-4] / np.sqrt(energy[energy > 1e-4]) * _KERNEL_SCALE

    terms = np.hstack([features @ to_terms, _nearness(places, landmarks) @ whitening])
    ridge = fit_ridge(terms, loans.y[rows], loans.weights[rows])
    own, of_bumps = np.split(ridge.coefficients, [to_terms.shape[1]])
    model = Smooth(
        basis, to_terms @ own, to_places, landmarks, whitening @ of_bumps, ridge.intercept
    )

    pieces = np.array_split(loans.x, len(loans.x) // _MOST_ROWS + 1)
    left_out = np.concatenate([model(piece) for piece in pieces])
    left_out[rows] = ridge.left_out
    return model, left_out


def _to_normal_scores(basis: Basis, features: Floats) -> Floats:
    """Map the basis to one column for each number, spread like a standard normal."""
    columns = np.unique(basis.ramps.columns)
    mapping = np.zeros((features.shape[1], len(columns)))
    for position, column in enumerate(columns):
        own = np.flatnonzero(basis.ramps.columns == column)
        ramps = features[:, own]
        starts_below = np.r_[0, (ramps < 1).mean(axis=0)]
        starts_at_most = np.r_[(ramps == 0).mean(axis=0), 1]
        heights = np.diff(ndtri(np.clip((starts_below + starts_at_most) / 2, 0.005, 0.995)))
        is_flag = len(own) == 1
        mapping[own, position] = heights / ((ramps @ heights).std() or 1) / (2 if is_flag else 1)
    return mapping


def _landmarks(places: Floats, random: np.random.Generator) -> Floats:
    """Deal each coordinate out afresh, so that no applicant's form is kept in the model."""
    return random.permuted(places, axis=0)[:_LANDMARKS]


def _nearness(places: Floats, landmarks: Floats) -> Floats:
    return np.asarray(np.exp(-euclidean_distances(places, landmarks, squared=True)))
