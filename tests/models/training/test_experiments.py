import numpy as np
import pyarrow as pa
import pytest

from shamba_featurestore.imports import import_labels, import_loans, import_payments
from shamba_featurestore.snapshots import Snapshots
from shamba_models.graphs.builder import Graph
from shamba_models.registry import Registry
from shamba_models.serving import DayModel
from tests.models.training import homes
from tests.models.training.homes import IDS, LABELS, day, meter_home, quick_train, score_everyone
from tests.support.homes import make_store


@pytest.fixture
def meters(tmp_path):
    return meter_home(tmp_path / "home", homes.evening_peaks(), day(20))


def lend_to_all(store, paid_days):
    """Each loan starts 60 days before the readings, and is paid for so many days at once."""
    terms = {"kind": ["paygo"] * 48, "financed": [90_000] * 48, "instalment": [100] * 48}
    import_loans(store, pa.table({"loan": IDS, "customer": IDS, "start": [day(-60)] * 48, **terms}))
    paid = {"paid_at": ["2025-11-02T08:00Z"] * 48, "amount": 100 * paid_days}
    import_payments(store, pa.table({"receipt": IDS, "loan": IDS, **paid}))


def own_graph(path, channels=1, name="tensor", handles_gaps=True, batch=None):
    """Says that use at 19:00 is risky."""
    graph = Graph()
    use = graph.input(name, [batch, channels, 24]).reshape(0, -1).slice(19, 20, axis=1)
    use = use.fill_nan(1.0) if handles_gaps else use
    graph.output("probabilities", graph.op("Sigmoid", (use - 2.0) * [-1.0, 1.0]), [None, 2])
    path.write_bytes(graph.model().SerializeToString())
    return path


def test_a_comparison_gives_every_figure_and_is_recorded_here_and_in_mlflow(
    meters, shamba, tmp_path
):
    from mlflow import MlflowClient

    lend_to_all(meters, np.full(48, 400))
    run = shamba("compare", "--quick", "--out", tmp_path / "r" / "c.html", "--json").json
    results = {result["name"]: result for result in run["results"]}
    assert next(iter(results)) == "boosted-trees"
    assert results.keys() >= {"always-good", "always-bad", "summary-logistic", "payments alone"}
    best = results["boosted-trees"]
    assert best["metrics"]["gain_over_payments"]["low"] > 0.3
    assert best["metrics"]["riskiest_precision"]["value"] == 1
    assert best["metrics"]["good_payers_share"]["value"] == 0  # 32 good payers cannot show 99%
    assert results["always-bad"]["metrics"]["brier"]["value"] == pytest.approx(2 / 3, abs=1e-3)
    assert [check["name"] for check in best["checks"]] == ["shuffled labels", "lock-out"]

    page = (tmp_path / "r" / "c.html").read_text(encoding="utf-8")
    assert page.count("<img") == 4
    assert "Only 16 customers defaulted" in page
    (recorded,) = shamba("models", "runs", "--json").json
    assert (recorded["id"], recorded["settings"]["folds"]) == (run["id"], 3)

    client = MlflowClient((meters.home / "mlruns").as_uri())
    copies = client.search_runs([client.get_experiment_by_name("shamba").experiment_id])
    copy = next(copy for copy in copies if copy.info.run_name == "boosted-trees")
    assert copy.data.metrics["auc"] == best["metrics"]["auc"]["value"]
    assert copy.data.params["snapshot_hash"] == run["snapshot_hash"]


def test_with_few_defaults_the_report_says_so_and_sets_no_threshold(tmp_path, shamba):
    meter_home(tmp_path / "home", homes.evening_peaks(), day(20), LABELS[:21])
    ran = shamba("compare", "summary-logistic", "--quick", "--out", tmp_path / "c.html")
    assert "too few to set thresholds" in ran.err
    assert "Share called" not in ran.out + (tmp_path / "c.html").read_text(encoding="utf-8")


def test_warning_time_runs_from_the_first_flag_to_arrears(meters):
    # Defaulters' credit ends on day 30, so they are over 30 days past due from day 62.
    lend_to_all(meters, np.where(LABELS, 90, 400))
    (meters.home / "shamba.toml").write_text(homes.METERS + "[training]\nriskiest_share = 0.4")
    bundle = quick_train(type(meters)(meters.home, clock=meters.now))
    # Looking back from day 20 a week at a time, day 13 is the first with a score.
    assert bundle.manifest.metrics["warning_days"].value == pytest.approx(62 - 13)


def test_accounts_already_in_arrears_are_left_out(meters):
    lend_to_all(meters, np.where(np.arange(48) < 6, 10, 400))
    data = quick_train(meters, "payments").manifest.data
    assert (data["Customers"], data["Labels left out: already in arrears"]) == (42, 6)


def test_a_large_home_is_sampled_and_the_card_says_so(tmp_path):
    settings = "[training]\nmax_customers = 30"
    store = meter_home(tmp_path, homes.evening_peaks(), day(20), LABELS[:42], settings=settings)
    data = quick_train(store).manifest.data
    assert (data["Customers"], data["Days"]) == (30, 30 * 19)
    assert data["Labels left out: not in the sample of max_customers"] == 12


def test_a_saved_snapshot_gives_the_same_model_after_the_home_has_changed(meters, shamba):
    Snapshots(meters).create("then")
    before = shamba("train", "--quick", "--snapshot", "then", "--json").json
    import_labels(meters, pa.table({"customer": IDS, "label": 1 - LABELS, "as_of": [day(15)] * 48}))
    after = shamba("train", "--quick", "--snapshot", "then", "--json").json
    assert after["graph_sha256"] == before["graph_sha256"]
    assert after["snapshot_hash"] == before["snapshot_hash"]


def test_a_users_own_graph_is_calibrated_and_explained(meters, shamba, tmp_path):
    np.savez(
        tmp_path / "x.npz", tensor=np.full((3, 1, 24), 2.0), probabilities=np.full((3, 2), 0.5)
    )
    path = own_graph(tmp_path / "mine.onnx")
    manifest = shamba("models", "register", path, "--expected", tmp_path / "x.npz", "--json").json
    assert manifest["metrics"]["auc"]["value"] == 1
    model = DayModel(Registry(meters).load("mine-1"), meters.settings)
    scores = score_everyone(meters, model)
    assert scores["c00"]["probability"] > 0.8 > 0.2 > scores["c01"]["probability"]
    assert [r["text"] for r in scores["c00"]["reasons"]] == ["Kwh use after noon raises the risk"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"channels": 2}, "['batch', 2, 24], but this home gives ['batch', 1, 24]"),
        ({"batch": 1}, "with a dynamic first axis"),
        ({"name": "x"}, 'an input named "x"'),
        ({"handles_gaps": False}, "rows with missing values"),
    ],
)
def test_a_users_broken_graph_is_refused_with_its_fault(tmp_path, shamba, fault, message):
    store = make_store(tmp_path / "home", homes.METERS)
    ran = shamba("models", "register", own_graph(tmp_path / "mine.onnx", **fault), check=False)
    assert message in ran.err
    assert Registry(store).list() == []
