"""A small dense autoencoder, and its use on rows that it was not trained on."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from shamba_featurestore.errors import ShambaError, needs_extra
from shamba_models.tabular.fields import Coded, Floats

with needs_extra("torch"):
    import torch

FOLDS = 5
FEWEST_NORMAL = 25
_MOST_ROWS = 20_000
# Any wider, and it learns to copy an odd amount rather than to expect the usual one.
_WIDEST = 12
_SPARSITY = 0.01
_GUESSES = 5
_BATCH, _STEPS_A_LOOK, _MOST_LOOKS, _PATIENCE = 128, 40, 12, 2


@dataclass(frozen=True)
class Split:
    """Row numbers. Only normal rows train and validate; all of the held-out rows are scored."""

    train: NDArray[np.intp]
    validation: NDArray[np.intp]
    held_out: NDArray[np.intp]


class Autoencoder:
    """Narrows rows to half their width, or to 12, and widens them again, as in 24-12-12-24.

    A NaN is neither learnt nor counted as an error: missing is not unusual in itself.
    """

    def __init__(self, train: Coded, validation: Coded, seed: int = 0) -> None:
        """Train until the validation rows stop being rebuilt better."""
        width = train.shape[1]
        self._usual = torch.from_numpy(train).nanmean(dim=0).nan_to_num()
        narrow = int(np.clip(width // 2, 1, _WIDEST))
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            # tanh saturates, so a value far outside the usual range cannot be rebuilt.
            self._layers = torch.nn.Sequential(
                torch.nn.Linear(width, narrow),
                torch.nn.Tanh(),
                torch.nn.Linear(narrow, narrow),
                torch.nn.ReLU(),
                torch.nn.Linear(narrow, width),
            )
            self._train(torch.from_numpy(train), torch.from_numpy(validation))

    def rebuild(self, x: Coded) -> Coded:
        """Gaps are filled from the last guess, so that they distort nothing that was measured."""
        given, guess = torch.from_numpy(x), self._usual
        with torch.no_grad():
            for _ in range(_GUESSES):
                guess = self._layers(given.where(~given.isnan(), guess))
        return np.asarray(guess)

    def _train(self, train: torch.Tensor, validation: torch.Tensor) -> None:
        optimiser = torch.optim.Adam(self._layers.parameters(), lr=0.01, fused=True)
        losses, states = [], []
        for _ in range(_MOST_LOOKS):
            for rows in torch.randint(len(train), (_STEPS_A_LOOK, _BATCH)):
                optimiser.zero_grad()
                torch.autograd.backward(self._loss(train[rows]))
                optimiser.step()
            with torch.no_grad():
                losses.append(float(self._loss(validation)))
            states.append(copy.deepcopy(self._layers.state_dict()))
            if len(losses) - np.argmin(losses) > _PATIENCE:
                break
        self._layers.load_state_dict(states[np.argmin(losses)])

    def _loss(self, x: torch.Tensor) -> torch.Tensor:
        given = x.where(~x.isnan(), self._usual)
        code = self._layers[:2](given)
        # Huber's loss, so that the few odd rows among the normal do not teach it to expect them.
        errors = torch.nn.functional.huber_loss(self._layers[2:](code), given, reduction="none")
        loss: torch.Tensor = (errors * ~x.isnan()).mean() + _SPARSITY * code.abs().mean()
        return loss


def splits(owners: ArrayLike, normal: NDArray[np.bool_], seed: int) -> Iterator[Split]:
    """Hold out each owner's rows once. A row that was trained on would look too normal."""
    random = np.random.default_rng(seed)
    owner_of_row, names = pd.factorize(np.asarray(owners))
    has_normal = np.bincount(owner_of_row, normal, len(names)) > 0
    if has_normal.sum() < FOLDS or normal.sum() < FEWEST_NORMAL:
        raise ShambaError(
            f"Anomalies: {normal.sum():,} rows of {has_normal.sum():,} good customers are too few "
            f"to learn what is normal. Give at least {FEWEST_NORMAL} rows of {FOLDS} customers."
        )
    # Dealing out the owners of normal rows first gives every fold its share of them.
    turn = np.argsort(np.lexsort((random.random(len(names)), ~has_normal)))
    fold_of_row = turn[owner_of_row] % FOLDS
    for fold in range(FOLDS):
        held_out, validating = fold_of_row == fold, fold_of_row == (fold + 1) % FOLDS
        train, validation = (
            random.permutation(np.flatnonzero(normal & rows))[:_MOST_ROWS]
            for rows in (~held_out & ~validating, validating)
        )
        yield Split(train, validation, np.flatnonzero(held_out))


def threshold(validation_errors: Coded | Floats, flag_rate: float) -> float:
    """Give the error that `flag_rate` of normal rows exceed."""
    if not 0 < flag_rate < 1:
        raise ShambaError(f"Anomalies: the flag rate is {flag_rate}. Give a share such as 0.05.")
    return max(float(np.quantile(validation_errors, 1 - flag_rate, method="weibull")), 1e-9)
