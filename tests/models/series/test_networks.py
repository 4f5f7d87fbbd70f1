import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss

from shamba_models import create
from shamba_models.graphs.runtime import Session
from tests.models.series.examples import pumping, small


@pytest.mark.parametrize(("hours", "slot_minutes"), [(24, 15), (168, 15), (168, 60), (700, 15)])
def test_the_reported_receptive_field_is_the_real_one_and_near_the_one_asked(hours, slot_minutes):
    length = 3 * hours * 60 // slot_minutes
    model = small(
        "resnet-strided", receptive_field_hours=hours, slot_minutes=slot_minutes, max_steps=1
    ).fit(np.random.default_rng(0).normal(size=(2, length)), [0, 1])

    blocks = model.network_[: len(model.strides_)].double()
    # With positive weights no ReLU is off, so every step within reach has a gradient.
    for name, tensor in blocks.state_dict().items():
        tensor.fill_(0 if name.endswith("running_mean") else 1)
    x = torch.ones(1, 1, length, dtype=torch.double, requires_grad=True)
    output = blocks(x)
    output[0, 0, output.shape[2] // 2].backward()

    assert x.grad.count_nonzero() * slot_minutes / 60 == model.receptive_field_hours_
    assert hours <= model.receptive_field_hours_ <= 1.25 * hours


def test_training_stops_early_when_all_it_learns_is_who_each_customer_is():
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(50), 12)
    x = rng.normal(size=(50, 32))[customer] + rng.normal(size=(600, 32)) / 10
    y = customer % 2
    by_customer = small("mlp", max_steps=200).fit(x, y, groups=customer)
    by_day = small("mlp", max_steps=200).fit(x, y)
    assert by_customer.steps_ <= 100 < by_day.steps_

    strangers, labels = rng.normal(size=(400, 32)), np.arange(400) % 2
    losses = [log_loss(labels, model.predict_proba(strangers)) for model in (by_customer, by_day)]
    assert losses[0] < losses[1] / 2


@pytest.mark.parametrize("name", ["timenet", "pretrained"])
def test_pretraining_uses_unlabelled_series_and_gets_better_at_its_task(name):
    x, y = pumping(6, seed=0)
    unlabelled, _ = pumping(200, seed=1)
    options = {"fine_tune": False, "pretraining_steps": 60, "learning_rate": 0.01}
    alone = small(name, **options).fit(x, y)
    helped = small(name, **options).fit(x, y, unlabelled=unlabelled)
    assert not np.allclose(alone.predict_proba(x), helped.predict_proba(x))
    losses = helped.losses_["pre-training"]
    assert np.mean(losses[-10:]) < 0.85 * np.mean(losses[:5])


@pytest.mark.parametrize("name", ["convrnn", "resnet-strided", "timenet", "pretrained"])
def test_weeks_of_slots_train_and_export(name):
    x, y = pumping(6, seed=0, length=14 * 96 + 5)
    model = small(name, epochs=2).fit(x, y)
    served = Session(model.to_onnx()).run({"tensor": x})["probabilities"]
    np.testing.assert_allclose(served, model.predict_proba(x), atol=2e-5)


def test_convrnn_finds_timing_that_totals_and_spreads_miss():
    rng = np.random.default_rng(0)
    late = np.arange(200) % 2
    starts = 28 + 16 * late + rng.integers(12, size=200)
    x = (np.arange(96) >= starts[:, None]) & (np.arange(96) < starts[:, None] + 10)
    model = create("convrnn", max_steps=40).fit(x[:100], late[:100])
    assert model.score(x[100:], late[100:]) >= 0.95
