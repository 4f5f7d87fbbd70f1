"""Every estimator, by name. A model's module is imported only when the model is made."""

import importlib
import inspect
from typing import TYPE_CHECKING, Literal, NamedTuple

from shamba_featurestore.errors import ShambaError, needs_extra

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator


class Entry(NamedTuple):
    module: str
    """Relative to `shamba_models`."""
    estimator: str
    kind: Literal["series", "table"]
    description: str
    extra: str | None = None
    """The extra of the `shamba` package that the module needs."""


MODELS = {
    "series-best": Entry(
        "series.blend",
        "Blend",
        "series",
        "The strongest blend: interval quantiles and three kinds of convolution",
    ),
    "always-good": Entry("baselines", "AlwaysGood", "series", "Says that nobody defaults"),
    "always-bad": Entry("baselines", "AlwaysBad", "series", "Says that everybody defaults"),
    "summary-logistic": Entry(
        "baselines", "SummaryLogistic", "series", "Logistic regression on summary features"
    ),
    "quant": Entry("series.quant", "Quant", "series", "Extra trees on quantiles over intervals"),
    "minirocket": Entry(
        "series.convolutions", "MiniRocket", "series", "A linear model on fixed random convolutions"
    ),
    "dtw": Entry(
        "series.dtw",
        "NearestNeighbours",
        "series",
        "Nearest neighbour under dynamic time warping; for comparison, not served",
        "dtw",
    ),
    "convrnn": Entry(
        "series.networks.convrnn", "ConvRNN", "series", "Strided convolutions, then a GRU", "torch"
    ),
    "mlp": Entry("series.networks.baselines", "MLP", "series", "Three dense layers", "torch"),
    "fcn": Entry(
        "series.networks.baselines",
        "FCN",
        "series",
        "Three convolutions, averaged over time",
        "torch",
    ),
    "resnet": Entry(
        "series.networks.baselines", "ResNet", "series", "Three residual blocks", "torch"
    ),
    "resnet-strided": Entry(
        "series.networks.baselines",
        "StridedResNet",
        "series",
        "A ResNet whose receptive field is set in hours",
        "torch",
    ),
    "inceptiontime": Entry(
        "series.networks.inception",
        "InceptionTime",
        "series",
        "Five networks that look at three widths at once",
        "torch",
    ),
    "timenet": Entry(
        "series.networks.timenet",
        "TimeNet",
        "series",
        "A recurrent autoencoder's embedding, read by logistic regression",
        "torch",
    ),
    "pretrained": Entry(
        "series.networks.pretrained",
        "Pretrained",
        "series",
        "Self-supervised on unlabelled series, then a small head or fine-tuning",
        "torch",
    ),
    "always-repays": Entry("tabular.base", "AlwaysRepays", "table", "The same risk for everyone"),
    "logistic": Entry("tabular.linear", "Logistic", "table", "Logistic regression"),
    "random-forest": Entry("tabular.forests", "RandomForest", "table", "A random forest"),
    "xgboost": Entry("tabular.xgb", "XGBoost", "table", "Shallow boosted trees", "credit"),
    "scorecard": Entry(
        "tabular.scorecard", "Scorecard", "table", "Points that add up on paper", "credit"
    ),
    "table-best": Entry(
        "tabular.best", "TableBest", "table", "A blend of a smooth model, boosting and forests"
    ),
}


def create(name: str, seed: int = 0, **options: object) -> BaseEstimator:
    """Make an unfitted scikit-learn estimator. `options` are its constructor's."""
    if name not in MODELS:
        raise ShambaError(f'There is no model named "{name}". Choose from {", ".join(MODELS)}.')
    estimator = _load(MODELS[name])
    known = inspect.signature(estimator).parameters
    if unknown := [option for option in options if option not in known]:
        raise ShambaError(
            f'The model "{name}" has no option "{unknown[0]}". It takes {", ".join(known)}.'
        )
    return estimator(seed=seed, **options)


def _load(entry: Entry) -> type[BaseEstimator]:
    path = f"shamba_models.{entry.module}"
    if entry.extra is None:
        module = importlib.import_module(path)
    else:
        with needs_extra(entry.extra):
            module = importlib.import_module(path)
    estimator: type[BaseEstimator] = getattr(module, entry.estimator)
    return estimator
