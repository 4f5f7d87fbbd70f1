import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

from shamba_featurestore.imports import import_customers, import_labels
from shamba_models.day_models.choices import DEFAULT, Model
from shamba_models.evaluation import metrics
from shamba_models.experiments import checks
from shamba_models.experiments.setup import open_bench
from shamba_models.registry import Registry
from shamba_models.serving import DayModel
from tests.models.series.examples import SMALL
from tests.models.training import homes
from tests.models.training.homes import IDS, LABELS, day, meter_home, quick_train, score_everyone


@pytest.fixture(scope="module")
def meters(tmp_path_factory):
    return meter_home(tmp_path_factory.mktemp("meters"), homes.evening_peaks(), day(20))


def served_auc(store, bundle):
    scores = score_everyone(store, DayModel(bundle, store.settings))
    return metrics.measure(metrics.auc, LABELS, [scores[c]["probability"] for c in IDS])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        (DEFAULT, {}),
        ("best", {"trees": 20}),
        ("quant+boosted-trees:3", {"trees": 10}),
        ("convrnn", SMALL["convrnn"] | {"max_steps": 60}),
        ("mlp:3", SMALL["mlp"]),
    ],
)
def test_a_model_is_trained_exported_and_served_with_reasons(meters, name, options):
    bundle = quick_train(meters, name, **options)
    assert bundle.manifest.metrics["auc"].value > 0.9
    assert all(check.passed for check in bundle.manifest.checks)
    assert served_auc(meters, bundle) > 0.9
    reason = score_everyone(meters, DayModel(bundle, meters.settings))["c00"]["reasons"][0]
    assert "use" in reason["text"]
    assert reason["text"].endswith("raises the risk")


def test_the_card_of_a_strided_resnet_gives_its_receptive_field_in_hours(meters):
    options = {"filters": 2, "max_steps": 2, "receptive_field_hours": 48}
    data = quick_train(meters, "resnet-strided:3", **options).manifest.data
    hours = re.fullmatch(r"(\d+) hours, in a series of 72", data["Receptive field"])[1]
    assert 48 <= int(hours) <= 60
    assert data["Steps"] == "2 in training"


def test_the_holes_that_locked_days_leave_in_a_sequence_tell_nothing(tmp_path):
    use = homes.noise()
    use[:, :, 20:] = 0
    use[LABELS == 1, 1::2] = np.nan
    store = meter_home(tmp_path, use, day(20))
    manifest = quick_train(store, "mlp:3", **SMALL["mlp"]).manifest
    assert manifest.metrics["days_alone_auc"].low < 0.5


@pytest.mark.parametrize(("name", "probability"), [("always-good", 0), ("always-bad", 1)])
def test_the_constant_baselines_can_be_served(meters, name, probability):
    scores = score_everyone(meters, DayModel(quick_train(meters, name), meters.settings))
    assert [s["probability"] for s in scores.values()] == pytest.approx(
        [probability] * 48, abs=1e-3
    )


def test_summary_features_see_an_amount_but_not_its_hour(meters, tmp_path):
    assert quick_train(meters, "summary-logistic").manifest.metrics["auc"].low < 0.5
    heavier = meter_home(tmp_path, homes.noise() + 0.2 * LABELS[:, None, None], day(20))
    assert served_auc(heavier, quick_train(heavier, "summary-logistic")) == 1


def test_a_fresh_process_makes_the_same_graph_and_another_seed_does_not(meters, shamba):
    arguments = ["train", "--quick", "--json", "--home", str(meters.home)]
    code = (
        "import sys; from shamba_deploy.cli import main; sys.modules['mlflow'] = None; "
        "sys.exit(main() or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)
    fresh = Registry(meters).list()[-1].manifest
    here = shamba(*arguments).json
    assert (here["graph_sha256"], here["snapshot_hash"]) == (
        fresh.graph_sha256,
        fresh.snapshot_hash,
    )
    assert shamba(*arguments, "--seed", 1).json["graph_sha256"] != fresh.graph_sha256


def test_days_from_the_labels_date_on_are_not_learnt_from(tmp_path):
    store = meter_home(tmp_path, homes.evening_peaks(days=slice(10, None)), as_of=day(10))
    manifest = quick_train(store).manifest
    assert manifest.data["Days"] == 48 * 9  # At midnight, the eve had not yet closed.
    assert manifest.metrics["auc"].low < 0.5


def test_undated_labels_use_every_day_with_a_warning(tmp_path, shamba):
    store = meter_home(tmp_path / "home", homes.evening_peaks(days=slice(10, None)))
    ran = shamba("train", "--quick", "--promote")
    assert "no as_of date" in ran.err
    assert "Only 16 customers defaulted" in ran.err
    assert Registry(store).live().manifest.data["Days"] == 48 * 20
    assert Registry(store).live().manifest.horizon_days is None


def test_history_uploaded_after_the_labels_is_used_and_said_to_be(tmp_path):
    late = datetime(2026, 5, 1, tzinfo=UTC)
    manifest = quick_train(
        meter_home(tmp_path, homes.evening_peaks(), day(10), known_at=late)
    ).manifest
    assert manifest.data["Days"] == 48 * 10
    assert any("as they are known now" in warning for warning in manifest.warnings)


def test_too_few_labels_are_counted_in_the_refusal(tmp_path, shamba):
    assert "no home" in shamba("train", check=False).err
    meter_home(tmp_path / "home", homes.noise(), day(3))
    error = shamba("train", check=False).err
    assert "has 0 and 0" in error
    assert "under 7 usable days: 48" in error


def test_no_labels_at_all_says_how_to_get_some(store, shamba):
    assert "shamba import labels" in shamba("train", check=False).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "nonesuch"], "Choose from boosted-trees"),
        (["--model", "convrnn:0"], "from 1 to 56 days"),
        (["--model", "dtw"], "cannot be served"),
        (["--model", "payments"], "loans with payments"),
        (["--option", "tres=3"], "It takes trees, leaves"),
        (["--option", "trees"], "as in trees=300"),
        (["--snapshot", "nonesuch"], "nonesuch"),
    ],
)
def test_a_wrong_request_is_refused_with_the_next_step(meters, shamba, arguments, message):
    assert message in shamba("train", "--home", meters.home, *arguments, check=False).err


def test_protected_fields_are_never_read_but_other_answers_are(tmp_path):
    store = meter_home(
        tmp_path, homes.noise(), day(20), settings='[training]\nleave_out = ["clan"]'
    )
    told = np.where(LABELS, "a", "b")
    import_customers(store, pa.table({"customer": IDS, "Gender": told, "clan": told, "crop": told}))
    manifest = quick_train(store).manifest
    assert {field for term in manifest.stage.terms for field in term.fields} == {"crop"}
    assert manifest.metrics["auc"].value > 0.9


def test_a_customer_with_two_labels_is_in_one_fold(tmp_path):
    store = meter_home(tmp_path, homes.evening_peaks(), day(10))
    import_labels(store, pa.table({"customer": IDS, "label": LABELS, "as_of": [day(20)] * 48}))
    bench = open_bench(store, quick=True)
    pairs = set(zip(bench.cohort.customers, bench.crossing().fold_of_case(), strict=True))
    assert (len(bench.cohort), len(pairs)) == (96, 48)
    assert quick_train(store).manifest.metrics["later_period_auc"].value > 0.9


def test_a_held_out_customers_label_has_no_way_into_their_score(meters):
    bench, model = open_bench(meters, quick=True), Model.named(DEFAULT)
    crossing = bench.crossing()
    fold = crossing.fold_of_case()

    class SameFolds(type(crossing)):
        def fold_of_case(self):
            return fold

    flipped = np.where(fold == 0, 1 - crossing.labels, crossing.labels)
    before = bench.validate(model, crossing).probabilities
    after = bench.validate(
        model, SameFolds(**vars(replace(crossing, labels=flipped)))
    ).probabilities
    assert np.array_equal(before[fold == 0], after[fold == 0])
    assert not np.allclose(before[fold != 0], after[fold != 0])


def test_the_shuffle_check_catches_folds_that_split_a_customer(tmp_path):
    fingerprints = np.random.default_rng(1).uniform(0, 20, (48, 1, 24))
    bench = open_bench(meter_home(tmp_path, homes.noise() + fingerprints, day(20)))
    (learner,), crossing = bench.workshop.learners(Model.named(DEFAULT)), bench.crossing()

    class Leaky(type(crossing)):
        def lesson(self, taught, held_out=None):
            return super().lesson(np.ones_like(taught))

    assert checks.shuffle_check(crossing, learner, 2).passed
    assert not checks.shuffle_check(Leaky(**vars(crossing)), learner, 2).passed


def test_lock_outs_that_nothing_recorded_fail_the_check_and_stop_promotion(tmp_path, shamba):
    use = homes.noise()
    use[LABELS == 1, 12:] = 0
    store = meter_home(tmp_path / "home", use, day(20))
    ran = shamba("train", "--quick", "--promote", check=False)
    assert ran.code == 1
    assert "switched off for non-payment" in ran.err
    assert Registry(store).live() is None
    compared = shamba("compare", DEFAULT, "--quick", "--out", tmp_path / "c.html")
    assert 'failed the check "lock-out"' in compared.err
