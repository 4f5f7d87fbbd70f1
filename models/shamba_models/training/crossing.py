"""Score every day with models that never saw its customer."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shamba_models.day_models.learner import Learner, Lesson
from shamba_models.evaluation.folds import customer_folds
from shamba_models.evaluation.metrics import Floats
from shamba_models.training.cohort import Cohort, Mask


@dataclass(frozen=True)
class Crossing:
    """One split of a cohort into folds, under its own labels or shuffled ones."""

    cohort: Cohort
    labels: Floats
    folds: int
    seed: int
    most_days: int
    """No fit learns from more days than this."""
    after_fit: Callable[[], None]

    def fold_of_case(self) -> NDArray[np.int64]:
        fold = np.empty(len(self.cohort), np.int64)
        splits = customer_folds(
            self.labels, self.cohort.customers, folds=self.folds, seed=self.seed
        )
        for number, (_, held_out) in enumerate(splits):
            fold[held_out] = number
        return fold

    def lesson(self, taught: Mask, held_out: Mask | None = None) -> Lesson:
        """Give the days of some cases. Cases neither taught nor held out lend unlabelled days."""
        case = self.cohort.timeline.case
        rows = np.flatnonzero(taught[case])
        if len(rows) > self.most_days:
            random = np.random.default_rng(self.seed)
            rows = np.sort(random.choice(rows, self.most_days, replace=False))
        # Customers are the unit of evidence, so a long history weighs no more than a short one.
        customers = self.cohort.customers[case[rows]]
        weights = 1 / np.bincount(customers)[customers]
        spare = ~taught if held_out is None else ~taught & ~held_out
        unlabelled = np.r_[np.flatnonzero(spare[case]), len(case) : len(self.cohort.days.table)]
        return Lesson(
            rows, self.labels[case[rows]], weights / weights.mean(), customers, unlabelled
        )

    def held_out_logits(self, learner: Learner, taught: Mask | None = None) -> Floats:
        """Score each fold's days with a model of the other folds, or of the `taught` in them."""
        fold = self.fold_of_case()
        logits = np.empty(len(self.cohort.timeline.case))
        for number in range(self.folds):
            held_out = fold == number
            others = ~held_out if taught is None else taught & ~held_out
            logits[held_out[self.cohort.timeline.case]] = self._score(learner, others, held_out)
        return logits

    def nested_logits(self, learner: Learner) -> Floats:
        """Give (folds, days): in row k, no logit owes anything to fold k's labels or its own.

        The stage that judges fold k is fitted on the other folds' logits. Had those come from
        models that saw fold k, its labels would leak in. A model that leaves out two folds
        serves them both, which halves the cost of that care.
        """
        fold = self.fold_of_case()
        fold_of_day = fold[self.cohort.timeline.case]
        logits = np.tile(self.held_out_logits(learner), (self.folds, 1))
        for pair in itertools.combinations(range(self.folds), 2):
            held_out = np.isin(fold, pair)
            days = np.flatnonzero(np.isin(fold_of_day, pair))
            the_other = sum(pair) - fold_of_day[days]
            logits[the_other, days] = self._score(learner, ~held_out, held_out)
        return logits

    def _score(self, learner: Learner, taught: Mask, held_out: Mask) -> Floats:
        rows = np.flatnonzero(held_out[self.cohort.timeline.case])
        lesson = self.lesson(taught, held_out)
        both_kinds = len(np.unique(lesson.labels)) == 2
        logits = learner.fit(lesson).logits(rows) if both_kinds else np.zeros(len(rows))
        self.after_fit()
        return logits


def nested_fits(folds: int) -> int:
    """Count the fits behind `nested_logits`."""
    return folds * (folds + 1) // 2


def shuffled_labels(cohort: Cohort, seed: int) -> Floats:
    """Deal the outcomes out again at random, one to a customer."""
    defaulted = np.bincount(cohort.customers, cohort.labels) > 0
    return np.random.default_rng(seed).permutation(defaulted)[cohort.customers].astype(float)
