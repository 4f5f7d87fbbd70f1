"""Small made-up series, and options under which each model fits them in a moment."""

import numpy as np

from shamba_models import create
from shamba_models.catalogue import MODELS

NAMES = [name for name, entry in MODELS.items() if entry.module.startswith("series.")]
SERVED = [name for name in NAMES if name != "dtw"]

SMALL = {
    "series-best": {"trees": 10, "kernels": 512},
    "quant": {"trees": 10},
    "minirocket": {"kernels": 256},
    "dtw": {"max_cases": 45, "neighbours": 3},
    "convrnn": {"filters": 8, "units": 8, "max_steps": 30, "learning_rate": 0.02},
    "mlp": {"units": 32, "max_steps": 30, "learning_rate": 0.01},
    "fcn": {"filters": 16, "max_steps": 60, "learning_rate": 0.02},
    "resnet": {"filters": 4, "max_steps": 30, "learning_rate": 0.02},
    "resnet-strided": {"filters": 4, "max_steps": 30, "learning_rate": 0.02},
    "inceptiontime": {"filters": 3, "members": 2, "max_steps": 30, "learning_rate": 0.02},
    "timenet": {"units": 12, "layers": 2, "pretraining_steps": 10},
    "pretrained": {"filters": 8, "pretraining_steps": 10, "fine_tune": True, "max_steps": 10},
}
HABITS = np.array(["morning", "evening", "pulsed"])


def small(name, seed=0, **options):
    return create(name, seed=seed, **{**SMALL[name], **options})


def pumping(count, seed, length=32):
    """Flow that follows a habit, a channel of noise around 500, and one that never reports."""
    rng = np.random.default_rng(seed)
    habit = np.arange(count) % 3
    time = np.arange(length) / length
    shapes = np.array([20 * (time < 0.3), 10 * (time > 0.4), 15 * (np.arange(length) % 4 < 2)])
    x = rng.normal(size=(count, 3, length)).astype(np.float32)
    x[:, 0] += shapes[habit]
    x[:, 1] += 500
    x[:, 2] = np.nan
    x[rng.random(x.shape) < 0.05] = np.nan
    return x, HABITS[habit]


def awkward():
    """Series with every kind of hole, flat ones, and ones far outside the training range."""
    x, _ = pumping(12, seed=2)
    x[0] = np.nan
    x[1, 0] = np.nan
    x[2, 1] = np.nan
    x[3, :, :20] = np.nan
    x[4, :, 1:] = np.nan
    x[5, :, ::2] = np.nan
    x[6] = 0
    x[7, 0] = 0.1
    x[8] *= 1000
    x[9, 0, 5] = 1e14
    return x


def fit(name, seed=0):
    return small(name, seed).fit(*pumping(60, seed=0))
