"""`series-best`: two models that err differently, averaged."""

from dataclasses import dataclass

import numpy as np

from shamba_models.graphs.builder import Value
from shamba_models.series.base import Probabilities, ServedClassifier
from shamba_models.series.cases import Cases, Floats
from shamba_models.series.convolutions import MixedKernels
from shamba_models.series.quant import Quant


@dataclass(kw_only=True, repr=False, eq=False)
class Blend(ServedClassifier):
    """A forest on interval quantiles, and a linear model on convolutions.

    The first knows levels and when things happen. The second knows shapes, wherever they are.
    """

    trees: int = Quant.trees
    kernels: int = MixedKernels.kernels
    max_cases: int = 20_000

    def _fit(self, cases: Cases, rng: np.random.Generator) -> None:
        self.members_ = (
            Quant(trees=self.trees, max_cases=self.max_cases, progress=self.progress),
            MixedKernels(kernels=self.kernels, max_cases=self.max_cases, progress=self.progress),
        )
        for member in self.members_:
            member.set_params(seed=int(rng.integers(2**31)))
            member.fit(cases.x, cases.y, cases.weight, cases.group)

    def _predict(self, x: Floats) -> Probabilities:
        forest, linear = (member.predict_proba(x) for member in self.members_)
        return (forest + linear) / 2

    def _add_to(self, tensor: Value) -> Value:
        forest, linear = (member._add_to(tensor) for member in self.members_)
        return (forest + linear) / 2.0
