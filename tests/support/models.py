"""A registered day model for tests that need one but are not about training."""

import numpy as np

from shamba_models.aggregation.rolling import Aggregation
from shamba_models.aggregation.stage import Stage
from shamba_models.bundle import Bundle, Reference
from shamba_models.graphs.builder import Graph
from shamba_models.registry import Registry
from shamba_models.serving.manifest import DayManifest, Inputs, Topic


def simple_model(store, *, name="simple", promote=True, weight=-0.3, simulated=True, **manifest):
    """Register a model whose day logit is `weight` x (the first channel's mean - 5).

    So under default settings, less pumping means more risk. Its base rate is 5%.
    """
    inputs = Inputs.of(store.settings)
    graph = Graph()
    mean = graph.input("features", [None, len(inputs.features)]).slice(0, 1, axis=1)
    logit = (mean - 5.0).fill_nan(0.0) * weight
    graph.output("probabilities", graph.op("Sigmoid", logit * [-1.0, 1.0]), [None, 2])
    graph.output("contributions", logit, [None, 1])
    defaults = {
        "topics": [Topic(text="The amount of pumping")],
        "aggregation": Aggregation(
            window_days=28, half_life_days=14, shrinkage_days=7, day_variance=1
        ),
        "stage": Stage(intercept=np.log(0.05 / 0.95), slope=1, covariance=[[0.05, 0], [0, 0.05]]),
        "base_rate": 0.05,
        "horizon_days": 180,
    }
    described = DayManifest(
        name=name, created_at=store.now(), simulated=simulated, inputs=inputs, **defaults | manifest
    )
    examples = np.random.default_rng(0).random((8, len(inputs.features)), np.float32)
    registry = Registry(store)
    bundle = registry.register(
        Bundle(described, graph.model().SerializeToString()), Reference({"features": examples})
    )
    if promote:
        registry.promote(bundle.manifest.id)
    return bundle
