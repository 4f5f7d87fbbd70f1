import numpy as np
import pytest

from shamba_models import create
from shamba_models.bundle import Reference, check_parity


def series(classes):
    y = np.arange(90) % classes
    x = np.random.default_rng(0).normal(y[:, None, None] * 3, size=(90, 3, 24)).astype(np.float32)
    x[:, 2] = np.nan
    return x, y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", ["always-good", "always-bad", "summary-logistic"])
def test_each_baseline_says_what_its_name_promises_and_so_does_its_graph(name, classes):
    x, y = series(classes)
    model = create(name).fit(x, y)
    expected = {"always-good": 0, "always-bad": classes - 1, "summary-logistic": y}[name]
    assert (model.predict(x) == expected).all()
    reference = Reference({"tensor": x}, lambda arrays: model.predict_proba(arrays["tensor"]))
    check_parity(model.to_onnx().SerializeToString(), reference)
