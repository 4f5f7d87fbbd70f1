"""Boosted trees: the default day model. It needs no torch, and gives reasons as it scores."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from shamba_models.bundle.manifest import Record
from shamba_models.bundle.probes import Arrays
from shamba_models.day_models.learner import Lesson, Nodes, Rows
from shamba_models.day_models.shapes import Shapes
from shamba_models.day_models.topics import Topics
from shamba_models.evaluation.metrics import Floats
from shamba_models.graphs.builder import Value
from shamba_models.graphs.trees import add_trees, from_lightgbm, with_contributions
from shamba_models.serving.arrays import DayArrays

# Random cuts, on a few columns at a time, make it hard to learn one farm by heart.
_FIXED: Mapping[str, object] = {
    "objective": "binary",
    "extra_trees": True,
    "lambda_l2": 10,
    "max_bin": 31,
    "bin_construct_sample_cnt": 5000,
    "feature_pre_filter": False,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
# Below this, threads spend longer waiting for each other than working.
_CELLS_FOR_THREADS = 30_000_000
_FEWEST_COLUMNS = 16
_BEYOND_CHANCE = 3.0  # standard errors
QUICK_TREES = {"trees": 60, "learning_rate": 0.12}


class TreeOptions(Record):
    trees: int = Field(150, ge=1, le=10_000)
    leaves: int = Field(15, ge=2, le=1024)
    learning_rate: float = Field(0.06, gt=0, le=1)
    columns_per_default: float = Field(3, gt=0)
    column_share_per_tree: float = Field(0.25, gt=0, le=1)
    min_days_per_leaf: int = Field(40, ge=1)


@dataclass(frozen=True)
class TreeLearner:
    days: DayArrays
    shapes: Shapes
    topics: Topics
    options: TreeOptions
    seed: int

    @cached_property
    def columns(self) -> NDArray[np.float32]:
        return np.concatenate([self.shapes.transform(part) for part in self.days.chunks()])

    def fit(self, lesson: Lesson) -> FittedTrees:
        columns = self.columns[lesson.rows]
        kept = telling_columns(columns, lesson, self.options.columns_per_default)
        columns = columns[:, kept]
        parameters = {
            **_FIXED,
            "num_leaves": self.options.leaves,
            "learning_rate": self.options.learning_rate,
            "feature_fraction": self.options.column_share_per_tree,
            "min_data_in_leaf": self.options.min_days_per_leaf,
            "seed": self.seed,
            "num_threads": 0 if columns.size > _CELLS_FOR_THREADS else 1,
        }
        data = lightgbm.Dataset(columns, lesson.labels, weight=lesson.weights)
        return FittedTrees(self, kept, lightgbm.train(parameters, data, self.options.trees))


@dataclass(frozen=True)
class FittedTrees:
    learner: TreeLearner
    kept: Rows
    booster: lightgbm.Booster

    def logits(self, rows: Rows) -> Floats:
        return self._raw_scores(self.learner.columns[rows])

    def predict(self, arrays: Arrays) -> Floats:
        return self._raw_scores(self.learner.shapes.transform(arrays))

    def add_to(self, tensor: Value, features: Value) -> Nodes:
        shapes, count = self.learner.shapes, len(self.learner.topics.all)
        topic_of = shapes.topics(self.learner.topics)
        trees = [
            with_contributions(replace(tree, feature=self.kept[tree.feature]), topic_of, count)
            for tree in from_lightgbm(self.booster)
        ]
        sums = add_trees(shapes.add_to(tensor, features), trees)
        return Nodes(sums.slice(0, 1, axis=1), sums.slice(1, 1 + count, axis=1))

    def describe(self) -> dict[str, str]:
        columns = f"{len(self.kept)} of {self.learner.columns.shape[1]} columns"
        return {"Trees": f"{self.booster.num_trees()}, on {columns}"}

    def _raw_scores(self, columns: NDArray[np.float32]) -> Floats:
        return np.asarray(
            self.booster.predict(columns[:, self.kept], raw_score=True, num_threads=1)
        )


def telling_columns(columns: NDArray[np.float32], lesson: Lesson, per_default: float) -> Rows:
    """Keep the columns that tell customers apart beyond chance, at most a few for each defaulter.

    Days multiply rows, not defaulters. Given hundreds of columns and twenty defaulters, trees
    learn to recognise those farms by their soil and panels, and miss what they have in common.
    """
    means = pd.DataFrame(columns).groupby([lesson.customers, lesson.labels]).mean()
    labels = means.index.get_level_values(1).to_numpy()
    ranks = means.rank().to_numpy()
    known = np.isfinite(ranks)
    centred = np.where(known, ranks - (known.sum(axis=0) + 1) / 2, 0)
    strength = np.abs(labels @ centred) / np.maximum(np.linalg.norm(centred, axis=0), 1)
    # By chance alone, a column's strength has the labels' standard deviation.
    telling = int((strength > _BEYOND_CHANCE * labels.std()).sum())
    affordable = int(per_default * min(labels.sum(), (1 - labels).sum()))
    count = max(min(telling, affordable), _FEWEST_COLUMNS)
    return np.sort(np.argsort(-strength, kind="stable")[:count])
